"""The records of format 2, by subject. Those of each fit are beside its method."""
