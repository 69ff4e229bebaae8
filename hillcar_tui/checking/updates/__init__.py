"""Checks individual updates from a log or a traced script."""
