"""Accumulated local effects: what a feature does where the data lie, beside its partial dependence."""
