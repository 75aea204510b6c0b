"""Linear models that resist outliers."""
