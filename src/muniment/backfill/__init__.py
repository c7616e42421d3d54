"""Provenance for the rows of a table that Muniment did not make: planned, approved, and only then applied."""
