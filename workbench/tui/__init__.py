"""The review UI: a package for each pane of the screen, and the widgets that they share."""
