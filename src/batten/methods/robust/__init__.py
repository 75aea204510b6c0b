"""What the methods that resist outliers share."""
