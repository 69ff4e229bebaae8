"""Translates a user's rule into scalar assignments that numba evaluates exactly as Python does."""
