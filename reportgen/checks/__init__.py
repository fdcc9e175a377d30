"""A module for each check: its entry in the spec, its title, and how it is decided from the results."""
