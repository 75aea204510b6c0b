"""The public model, and what each method supplies to it."""
