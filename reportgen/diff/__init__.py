"""What changed between two reports, beyond the tolerance and the sampling noise."""
