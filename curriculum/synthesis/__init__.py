"""Executed, checked conversations of a requested load."""
