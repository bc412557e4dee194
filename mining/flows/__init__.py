"""Temporal association rules in network flows."""
