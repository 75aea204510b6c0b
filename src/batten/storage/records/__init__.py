"""The records of format 2, by subject. Those of whole models are in `batten.methods.records`."""
