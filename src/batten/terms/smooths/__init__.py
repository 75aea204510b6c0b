"""Smooth terms, from their arguments and the data."""
