"""`regsubsets`: the best few columns of a linear model."""
