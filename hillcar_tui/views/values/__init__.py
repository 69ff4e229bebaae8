"""The value layers, legends and markers that every world's view uses."""
