"""Loads recorded transitions and car episodes."""
