"""Conditional Shapley values, whose worths are v(S) = E[f(X) | X_S = x_S]."""
