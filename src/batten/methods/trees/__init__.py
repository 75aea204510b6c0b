"""`tree`: one tree, a random forest or gradient boosting."""
