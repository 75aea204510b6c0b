"""The verbs, and the models that they return."""
