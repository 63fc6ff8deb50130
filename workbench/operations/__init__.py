"""What `Workbench` does for one front end or command by combining several parts."""
