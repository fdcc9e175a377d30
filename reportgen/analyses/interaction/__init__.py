"""Two features of one instance, varied together."""
