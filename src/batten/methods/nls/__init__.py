"""`nls`: a formula with named parameters."""
