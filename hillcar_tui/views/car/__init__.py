"""Views of the car worlds."""
