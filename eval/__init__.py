"""Suites, rollouts, verdicts, fits and reports."""
