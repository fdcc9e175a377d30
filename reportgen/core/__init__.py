"""Errors, limits, seeds and the writing of numbers: what every other part may use."""
