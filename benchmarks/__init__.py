"""Every timing of the project. Run `python -m benchmarks`, with the `bench` extra installed."""
