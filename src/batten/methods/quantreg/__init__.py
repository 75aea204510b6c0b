"""`quantreg`: linear quantile regression."""
