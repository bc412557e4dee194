"""Flow exports to rules: their readers and the Python API."""
