"""Renders a view model as styled text, for the app and the command line."""
