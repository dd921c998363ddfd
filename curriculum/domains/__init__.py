"""Simulated worlds that tool calls run in."""
