"""The models side by side: their curves, their contributions and, on the log scale, their relativities."""
