"""Passes over rows, and their kernels."""
