"""Measurements of speed and size. Run one as `python -m benchmarks.<topic>`."""
