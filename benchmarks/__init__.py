"""Measurements of speed and size. Run them as `python -m benchmarks [NAME...]`."""
