"""Whether the models read a column, and which features stand in for it."""
