"""All that we know of LightGBM."""
