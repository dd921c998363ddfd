"""The load version. k has the unit 1/load, so any change to these or to the extraction rules needs a new name."""

LOAD_VERSION = "1"

LAMBDA = 0.5
"""The weight of each wrong value of the same kind in the context."""

OMEGA = 18.0
"""The weight of extraneous load in the total, as `scripts/bench/load_auc.py` estimates it from real outcomes."""
