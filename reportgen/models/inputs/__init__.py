"""Gives a model each column as it was trained on it."""
