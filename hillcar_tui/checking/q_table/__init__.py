"""Checks a final Q-table by its values."""
