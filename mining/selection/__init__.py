"""The rules worth reading, and the forecasts they give."""
