"""The widgets that every pane is made of."""
