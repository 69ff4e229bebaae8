"""Extracts trajectories, Q-tables and update logs from a student's files."""
