"""The input modes. The active mode has the focus, and supplies the key bindings and the control bar."""
