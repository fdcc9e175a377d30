"""Conditional Shapley values beside the marginal ones."""
