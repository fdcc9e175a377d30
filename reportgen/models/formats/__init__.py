"""A package or a module for each model library or file format: all that we know of it."""
