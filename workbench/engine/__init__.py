"""The one path that every call and run takes. Internal."""
