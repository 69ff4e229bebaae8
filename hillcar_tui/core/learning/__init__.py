"""Exploration strategies, update rules, and the training loop that runs them."""
