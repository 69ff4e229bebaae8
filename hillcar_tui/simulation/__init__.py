"""One run (step, train, rewind), and parameter sweeps."""
