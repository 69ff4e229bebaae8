"""Views of grid worlds and Pacman boards."""
