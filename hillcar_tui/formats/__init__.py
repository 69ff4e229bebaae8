"""Decodes files into rows, arrays and TOML, and writes files atomically."""
