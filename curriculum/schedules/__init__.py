"""The order in which examples are trained."""
