"""Tasks, their cache and the runner."""
