"""All that we know of statsmodels."""
