"""Tasks with reference solutions."""
