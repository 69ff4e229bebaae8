"""The entry function of each command."""
