"""Provenance for values that a worker or a dataframe job computes by itself."""
