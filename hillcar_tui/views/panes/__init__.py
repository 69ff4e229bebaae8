"""The panes that surround a world's view."""
