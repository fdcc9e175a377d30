"""Curves and contributions of many rows of the data."""
