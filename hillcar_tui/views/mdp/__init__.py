"""Views of MDPs that have no map."""
