"""Outcomes and errors by group, the features that make the gaps, and the proxies."""
