"""Lineage for map tiles. The unit of record is a run with its coverage, never a tile."""
