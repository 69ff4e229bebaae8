"""The worlds: their dynamics for the learners, and their transition models for the planners."""
