"""Settles what a model's outputs mean, and holds them to the guards."""
