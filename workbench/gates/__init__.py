"""The checks that a proposal goes through: one module for each gate, listed in runner.py."""
