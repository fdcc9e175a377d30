"""All that we know of scikit-learn."""
