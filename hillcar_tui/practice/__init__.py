"""Practice questions, grading, lessons and lesson progress."""
