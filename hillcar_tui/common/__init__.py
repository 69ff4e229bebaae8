"""Errors, logging, number formatting, type aliases and execution of user modules."""
