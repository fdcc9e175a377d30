"""Errors, limits, array types and the writing of numbers: what every other part may use."""
