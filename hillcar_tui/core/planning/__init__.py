"""The Bellman backup, and the planners that are built on it."""
