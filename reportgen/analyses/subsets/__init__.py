"""Mean curves for parts of the data."""
