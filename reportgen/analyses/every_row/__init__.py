"""What the checks with `rows: all` need to know of every row of the data."""
