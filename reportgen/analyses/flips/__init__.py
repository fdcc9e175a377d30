"""The values of one feature at which a decision changes."""
