"""How the predictions and the features moved from one sample to another."""
