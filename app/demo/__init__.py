"""A simulated freeway, run through the real pipeline."""
