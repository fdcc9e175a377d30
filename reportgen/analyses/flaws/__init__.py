"""The search for flaws. A new one is a function of a `Case` that yields caveats, listed in `search.SEARCHES`."""
