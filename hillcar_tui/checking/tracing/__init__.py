"""Runs a student's script in a child process and traces its updates."""
