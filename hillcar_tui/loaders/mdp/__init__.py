"""Loads an MDP from a transition table, the matrices P and R, or a Python module."""
