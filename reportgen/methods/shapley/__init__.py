"""Shapley values of one game, by engines that differ in cost and never in meaning."""
