"""What is recorded of a run that made tiles, and what the API says about tiles."""

from typing import Any, Literal

from muniment.model.answers import Answer, Why
from muniment.model.canonical import Frozen
from muniment.model.names import MAIN
from muniment.model.runs import Subject

TILES = "tiles"
WEB_MERCATOR = "WebMercatorQuad"
ZOOMS = 12, 16
Box = tuple[int, int, int, int, int]
"""A zoom, and the first and last column and row: z, x0, y0, x1, y1."""


class TileSource(Frozen, frozen=True, omit_defaults=False):
    """Data or a style that tiles were made from, and its version."""

    name: str
    version: str
    kind: Literal["data", "style"] = "data"
    path: str | None = None
    """Where it was hashed, from the project's folder."""
    captured: bool = False
    """It is a source of the project, and its version is the address of a capture."""


class Drawing(Frozen, frozen=True):
    """How entities become tiles."""

    geometry: str
    fields: tuple[str, ...]
    minzoom: int
    maxzoom: int
    kind: str = MAIN


class Drawn(Frozen, frozen=True):
    """For tiles drawn from entities: how, into which archive, and the run and day whose values they show."""

    drawing: Drawing
    path: str
    position: int
    as_of: str
    withheld: str | None = None
    """A digest of which of its values were suppressed, if any could be."""


class Making(Frozen, frozen=True):
    """All of a run but its coverage. A journal starts with this."""

    tileset: str
    sources: tuple[TileSource, ...]
    renderer: str
    started: str
    grid: str = WEB_MERCATOR
    """A name that morecantile knows, or a TileMatrixSet as JSON."""


class VersionStep(Frozen, frozen=True):
    """A source that went from one version to another."""

    name: str
    before: str
    after: str


class OnlyChanged(Frozen, frozen=True):
    """What a run says of the tiles that it did not make: these steps touch none of them."""

    steps: tuple[VersionStep, ...]
    zooms: tuple[int, ...] = ()
    """The zooms that it speaks for. With none, all."""

    def speaks_for(self, zoom: int) -> bool:
        """Whether it says so of the tiles at this zoom."""
        return not self.zooms or zoom in self.zooms


class TileRun(Subject, frozen=True):
    """Its blobs are the intervals of its listed tiles, if it has any, and then its `checksums`."""

    making: Making
    boxes: tuple[Box, ...]
    tiles: int
    """How many were made."""
    covered: dict[str, int]
    """How many its roll-up has at each zoom, which may be more than were made."""
    partial: str | None = None
    """Why it stopped early."""
    drawn: Drawn | None = None
    budget: float | None = None
    """That of its roll-up. A run of format 1 has none, and stored the roll-up in place of the tiles that it made."""
    only_changed: OnlyChanged | None = None
    checksums: str | None = None
    """The address of a table with a CRC-32 for each tile of the archive or folder that was recorded."""


class TileRunInfo(Answer, frozen=True):
    """A run that made tiles: from what, with what, and how many."""

    run: str
    position: int
    tileset: str
    actor: str
    started: str
    time: str
    sources: list[TileSource]
    renderer: str
    tiles: int
    zooms: list[int]
    exact: bool
    """It is known just which tiles it made."""
    over_coverage: float
    """The tiles that its roll-up has and that it did not make, over those that it made."""
    partial: str | None
    known_at: int | None
    """For tiles drawn from entities, the run and the date whose values they show."""
    as_of: str | None
    only_changed: OnlyChanged | None


class Recorded(TileRunInfo, frozen=True):
    """A run of tiles that has just been recorded."""

    warnings: list[str] = []
    status: int | None = None
    """The exit status of a command."""


class Changed(Answer, frozen=True):
    """A source, style or renderer whose version differs."""

    kind: Literal["data", "style", "renderer"]
    name: str
    before: str | None
    after: str | None


class TileDiff(Answer, frozen=True):
    """What differs between the inputs of two runs of tiles."""

    before: str
    after: str
    causes: list[str]
    changes: list[Changed]


class Served(Answer, frozen=True):
    """What a user received, beside the latest run."""

    run: TileRunInfo
    runs_behind: int
    seconds_behind: int
    changes: list[Changed]


class TileWhy(TileRunInfo, frozen=True):
    """The run that made one tile."""

    tile: str
    served: Served | None = None
    values: list[Why] = []
    """Of the entities at a pixel, as that run drew them."""
    good_for: dict[str, str] = {}
    """By source, the last later version that is known to leave this tile as it is."""


class Stale(Answer, frozen=True):
    """The tiles that were made from something which has since changed."""

    tileset: str
    count: int
    by_zoom: dict[int, int]
    outdated: list[Changed]
    entities: int | None
    """For tiles drawn from entities, how many have changed."""
    tiles: list[str]
    path: str | None
    warnings: list[str]


class RolledUp(Answer, frozen=True):
    """A run's coverage in short form, which may take in tiles that it did not make."""

    run: str
    tiles: int
    covered: int
    over_coverage: float
    count: int
    prefixes: dict[int, list[str]]
    """The quadkeys of each zoom; for a grid that has none, `intervals`."""
    intervals: dict[int, list[tuple[int, int, int]]]
    """Each a row, and its first and last column."""


class StampedTiles(Answer, frozen=True):
    """What became of each tile when stamps were put in."""

    path: str
    tiles: int
    stamped: int
    kept: int
    """They had a stamp, and keep their bytes."""
    uncovered: int
    unstampable: int


class TilesBuilt(Answer, frozen=True):
    """The result of drawing entities into an archive of tiles."""

    path: str
    run: str | None
    """None if no tile was stale."""
    position: int | None
    tiles: int
    kept: int
    entities: int
    fields: list[str]
    whole: str | None
    """Why every tile was built."""
    left_out: list[str] = []
    """The fields that the last build drew and this one did not, since they have been marked personal."""


class Tileset(Answer, frozen=True):
    """A named set of tiles, and its latest run."""

    name: str
    runs: int
    last: TileRunInfo
    path: str | None
    """For one that is drawn from entities, its archive."""


class Tilesets(Answer, frozen=True):
    """Every tileset of the store."""

    tilesets: list[Tileset]


GeoJSON = dict[str, Any]
