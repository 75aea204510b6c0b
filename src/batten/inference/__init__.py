"""Tables from a fit: intervals, tests, effects and checks."""
