"""Upgrades of a plain tree from each released format to the next."""
