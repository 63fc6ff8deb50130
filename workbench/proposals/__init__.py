"""Proposals, and the gates that judge them. Internal."""
