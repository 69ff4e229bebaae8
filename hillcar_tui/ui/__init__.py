"""The Textual app: panes, key bindings, frame scheduling and dialogs."""
