"""`compare: performance` and its check: metrics with intervals, calibration, lift and the confusion table."""
