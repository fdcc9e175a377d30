"""All that we know of XGBoost."""
