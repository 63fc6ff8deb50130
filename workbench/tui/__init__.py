"""The review UI: a package for each area of the screen, and the widgets that they share."""
