"""Bases as functions, grids and model comparison."""
