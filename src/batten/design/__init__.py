"""A formula and data become terms, constraints and penalties, frozen for prediction."""
