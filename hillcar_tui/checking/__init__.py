"""Checks a student's work and diagnoses its mistakes."""
