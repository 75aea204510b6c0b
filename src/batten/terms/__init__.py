"""What a model is: its terms, with their columns and penalties."""
