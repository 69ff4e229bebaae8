"""Figures of runs and sweeps. The only package that imports matplotlib."""
