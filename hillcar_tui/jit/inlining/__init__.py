"""Rewrites a kernel and the functions that it calls as one function."""
