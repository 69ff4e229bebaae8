"""The model: settings, MDP types and the Method contract."""
