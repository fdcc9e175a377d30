"""How strongly features move together, and the data around the worst implausible profile."""
