"""What a fitted model is made of, described in terms that belong to no library."""
