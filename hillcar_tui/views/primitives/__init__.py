"""Canvases, plots, colour scales, text layout and themes."""
