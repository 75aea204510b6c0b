"""Penalised likelihood: IRLS, the criteria of smoothness, and their search."""
