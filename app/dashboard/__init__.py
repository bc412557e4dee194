"""The web page, live from the topics or as one file."""
