"""The valid interpretations of the course's assignment, and its known mistakes."""
