"""Checks a trajectory against the assignment's dynamics."""
