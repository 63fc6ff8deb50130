"""The review UI: a module for each pane of the screen, and the widgets that they share."""
