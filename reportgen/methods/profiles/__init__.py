"""Ceteris paribus profiles, and what is read from them."""
