"""A module or a package for each analysis, with its spec entry, result, computation, difference and section."""
