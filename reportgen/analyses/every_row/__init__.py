"""What `contribution`, `not-a-reason` and `agreement` need to know of every row of the data."""
