"""Saved runs, their migrations, autosave and exports."""
