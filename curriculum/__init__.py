"""Data: trajectories, simulated domains, synthesis, load and schedules. Imports no torch."""
