"""Conversations as tokens, rendered alike for training and inference."""
