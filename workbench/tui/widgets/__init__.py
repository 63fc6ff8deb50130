"""The widgets that every area is made of."""
