"""What tells one model from another: digests, fingerprints and library versions."""
