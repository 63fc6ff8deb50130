"""The base class of the panes, and the widgets that it is made of."""
