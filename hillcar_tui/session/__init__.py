"""The interactive controller: worker thread, animations, what-if runs and file commands."""
