"""Which values and rows the data make plausible."""
