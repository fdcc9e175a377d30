"""The fewest changes to a row that reverse a decision."""
