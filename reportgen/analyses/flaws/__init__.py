"""The search for flaws. Each is a function of a `Case` that yields caveats, marked with `@searches`."""
