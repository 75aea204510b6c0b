"""`loess`: local regression."""
