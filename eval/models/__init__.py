"""Local models and the shared-prefix forward pass."""
