"""Schedules times seeds, from one recipe."""
