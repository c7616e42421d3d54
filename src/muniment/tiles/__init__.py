"""Lineage for map tiles: which run made each tile, from which versions of its sources, and which tiles are stale.

A run's coverage never leaves out a tile that it made, and a later run paints over an earlier one. A source is pinned to
a version when it is read. Start at `recording` for another pipeline's tiles, at `drawing` for tiles made here, and at
`questions` for what is asked of both.
"""

from collections.abc import Mapping, Sequence
from os import PathLike

GivenSources = Sequence[str] | Mapping[str, str | PathLike[str]]
"""Each is NAME=PATH, NAME@VERSION or a source of the project; or a mapping from names to paths."""
