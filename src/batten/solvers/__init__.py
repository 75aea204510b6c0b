"""Fitting algorithms. Each returns a frozen fit."""
