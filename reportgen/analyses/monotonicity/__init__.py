"""Whether predictions move only one way along a feature."""
