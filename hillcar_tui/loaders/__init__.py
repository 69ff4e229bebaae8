"""Loads a World, a Recording, a policy or a rule from a name or a file."""
