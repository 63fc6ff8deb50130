"""The step language, its checker and executor, and the goal loop. Internal."""
