"""A folder for each method: its verb, its solver, its fit and its records."""
