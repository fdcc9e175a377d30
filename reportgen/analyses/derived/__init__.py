"""The formulas of derived columns, and their values for each instance."""
