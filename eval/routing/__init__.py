"""Sending each task to the cheapest model that can bear its load."""
