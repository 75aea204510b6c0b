"""Function bases and their penalties, one to a file."""
