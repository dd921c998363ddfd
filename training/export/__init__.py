"""From a checkpoint to a folder that a server can load."""

MAX_LOGIT_ERROR = 0.05
"""Relative to the adapter's change of the logits. It is here so that the command line can read it without torch."""
