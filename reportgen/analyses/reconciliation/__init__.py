"""Holds each model to the predictions that the real system recorded."""
