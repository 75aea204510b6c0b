"""Text, plots and HTML from tables."""
