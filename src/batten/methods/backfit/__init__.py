"""`backfit`: the additive models of R's `gam` package."""
