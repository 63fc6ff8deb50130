"""The journal of runs, steps and calls. Internal."""
