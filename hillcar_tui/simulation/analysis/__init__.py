"""Read-only queries about a run."""
