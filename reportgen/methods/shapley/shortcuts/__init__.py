"""Faster routes to the same Shapley values, each checked against the model's own predictions."""
