"""The spec and the results as passive records, and their files."""
