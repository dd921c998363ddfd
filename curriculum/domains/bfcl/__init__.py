"""BFCL's simulators, loaded from its makers' wheel."""
