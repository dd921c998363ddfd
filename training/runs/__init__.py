"""A recipe, carried out in a run folder."""
