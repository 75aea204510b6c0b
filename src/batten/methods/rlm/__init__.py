"""`rlm`: linear models by M-estimation."""
