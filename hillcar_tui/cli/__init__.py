"""Argument parsing, printing and signal handling."""
