"""A module for each caveat: its code, its title, when it can be judged, and what it finds in the results."""
