"""A sparse linear model around one instance, beside its Shapley values."""
