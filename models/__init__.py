"""Configuration and the data that the other packages pass to each other."""
