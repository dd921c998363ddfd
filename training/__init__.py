"""The trainer and the run pipeline."""
