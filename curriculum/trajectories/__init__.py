"""The trajectory record and its readers."""
