"""`gamboost`: componentwise boosting."""
