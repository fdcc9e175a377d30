"""How pairs of players act together: over the data, and for one instance."""
