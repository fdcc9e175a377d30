"""Numerical methods over arrays, frames and a predict function. They know nothing of specs or pages."""
