"""Resampling, workflows, tuning and subsets."""
