"""The questions that the maps ask, answered as far as the visitor may know."""

import shlex
import time
from datetime import UTC, datetime
from typing import NamedTuple

from muniment.explain import words
from muniment.explain.secrecy import WithheldError, secrecy_of
from muniment.explain.shading import ANY_FIELD, Shading, shading, shape_field
from muniment.model.canonical import short
from muniment.model.overviews import ShadeBy
from muniment.model.tiles import Changed, Drawn, GeoJSON, TileSource, TileWhy
from muniment.model.withheld import WITHHELD
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError
from muniment.tiles import overview
from muniment.tiles.build import drawn_sources, in_archive
from muniment.tiles.dots import dots
from muniment.tiles.drawn import changed_in_tile, count_reshaped
from muniment.tiles.grid import Bounds, Tile
from muniment.tiles.index import TileIndex, index_of
from muniment.tiles.questions import find_stale, store_to_ask
from muniment.tiles.stale import StaleTiles
from muniment.web.shared_viewer import ASK_THE_KEEPER
from muniment.web.viewer import Viewer

_STALE_SECONDS = 60
_RESHAPED_BY_RULE = "The field that it was drawn from is no longer a shape."


class SourceVersion(NamedTuple):
    """A source of a tile, in words: what the tile was drawn from and, if that makes it stale, what there is now."""

    name: str
    then: str
    now: str | None


class TileStanding(NamedTuple):
    """One tile's run, and whether and why it is stale."""

    made: TileWhy
    centre: tuple[float, float]
    stale: bool
    sources: list[SourceVersion]
    renewal: str
    """The command that draws the stale tiles again, or lists them."""
    entities: dict[str, list[str]]
    """For a tile that was drawn from entities, those in it that have changed, with their fields."""
    kind: str | None


class Atlas:
    """The maps of one request. `shown` is the project as the visitor may see it, and `viewer` the whole of it."""

    def __init__(self, viewer: Viewer, shown: Viewer) -> None:
        self._viewer = viewer
        self._shown = shown
        self._workspace = viewer._workspace

    def shading(self, kind: str | None, field: str, by: ShadeBy) -> Shading:
        """The shade of each entity. Whether sources disagree is no secret, even about a personal field."""
        if field != ANY_FIELD:
            return self._shown.within(kind).shading(field, by)
        if by != "disagreement":
            raise InputError("All fields at once can be coloured only by disagreement.", "Choose one field.")
        view = self._viewer.within(kind)._workspace.view()
        return view.recent(("shading", field, by), lambda: shading(view, field, by))

    def dots(self, kind: str | None, field: str, by: ShadeBy, bounds: Bounds) -> GeoJSON:
        """The entities in a box, from afar. Raises WithheldError if the visitor may not see where they are."""
        if self._shown.within(kind).withholds(shape_field(self._viewer.within(kind)._workspace.view())):
            raise WithheldError("The map is withheld.", ASK_THE_KEEPER)
        return dots(self.shading(kind, field, by), bounds)

    def outdated_shapes(self, tileset: str) -> str | None:
        """A sentence on how an archive's shapes differ from today's, if they do."""
        drawn, now = self._in_archive(tileset), self._workspace.view()
        now = now.of_kind(drawn.drawing.kind)
        field = now.fields.get(drawn.drawing.geometry)
        if not field or field.type != "geometry":
            return _RESHAPED_BY_RULE
        then = now.earlier(drawn.position).on(drawn.as_of)
        count = now.recent(("reshaped", drawn), lambda: count_reshaped(then, now, drawn.drawing))
        if not count:
            return None
        verb = "has" if count == 1 else "have"
        return f"Since they were drawn on {words.day(drawn.as_of)}, {count:,} {verb} been added, changed or removed."

    def renewal(self, tileset: str) -> str:
        """The command that draws a tileset's stale tiles again or, for another program's, lists them."""
        if self._index(tileset).last.made.drawn:
            return shlex.join(["muniment", "tiles", "build", tileset])
        return shlex.join(["muniment", "tiles", "stale", tileset, "-o", "redo.txt"])

    def stale(self, tileset: str) -> StaleTiles:
        """A tileset's stale tiles. Finding them may mean hashing a planet, so the answer is kept for a minute."""
        store = store_to_ask(self._workspace)
        name = "stale tiles", tileset, store.ledger.size(), time.monotonic() // _STALE_SECONDS
        return store.blobs.recent(name, lambda: find_stale(self._workspace, tileset))

    def extents(self, tileset: str) -> dict[int, Bounds]:
        """For each zoom of a tileset, the box around its tiles."""
        index = self._index(tileset)
        name = "extents", index.last.run.id
        return index.store.blobs.recent(name, lambda: {z: overview.extent(index, z) for z in sorted(index.zooms)})

    def first_tile(self, tileset: str, zoom: int) -> Tile:
        """One of a tileset's tiles at a zoom, as an example."""
        index = self._index(tileset)
        painting = index.zooms[zoom]
        x, y = index.grid.place(zoom, int(painting.where(painting.runs > 0)[0]))
        return zoom, int(x), int(y)

    def runs_in_view(self, tileset: str, zoom: int, bounds: Bounds) -> GeoJSON:
        """A tileset's tiles in a box, as GeoJSON, each with its run and whether it is stale."""
        if zoom not in self.extents(tileset):
            raise NotFoundError(f"No run of {tileset} made tiles at zoom {zoom}.")
        return overview.in_view(self._index(tileset), self.stale(tileset).coverage, zoom, bounds)

    def tile(self, tileset: str, given: str) -> TileStanding:
        """How the tile Z/X/Y stands. Raises InputError if it is no tile, and NotFoundError if no run made it."""
        index, found = self._index(tileset), self.stale(tileset)
        tile = index.grid.tile(given)
        made = self._shown.tiles_why(tileset, tile)
        is_stale = bool(found.coverage.has(*tile))
        changes = {}
        if is_stale:
            changes = _changes_since(made, [*found.outdated, *self._changes_of_drawn(index, made, found)])
        sources = [self._versions(source, changes.get(source.name)) for source in made.sources]
        for change in changes.values():
            if change.before is None:
                sources.append(SourceVersion(change.name, "Not used", _version(str(change.after))))
        entities, kind = {}, None
        if is_stale and found.entities and any(one.name == tileset for one in self._shown.drawn()):
            drawn = self._in_archive(tileset)
            now = self._workspace.view().of_kind(drawn.drawing.kind)
            then, kind = now.earlier(drawn.position).on(drawn.as_of), now.kind_name
            with self._viewer.heavy:
                entities = now.recent(("changed", drawn, tile), lambda: changed_in_tile(then, now, drawn.drawing, tile))
        longitudes, latitudes = zip(*index.grid.outline(*tile), strict=True)
        return TileStanding(
            made=made,
            centre=((min(longitudes) + max(longitudes)) / 2, (min(latitudes) + max(latitudes)) / 2),
            stale=is_stale,
            sources=sources,
            renewal=self.renewal(tileset),
            entities=entities,
            kind=kind,
        )

    def _changes_of_drawn(self, index: TileIndex, made: TileWhy, found: StaleTiles) -> list[Changed]:
        """Tiles of entities go stale by values, so `found` names no source. These have changed since a tile's run."""
        drawn = index.last.made.drawn
        if not (drawn and found.entities):
            return []
        before = {source.name: source.version for source in made.sources}
        present = drawn_sources(self._workspace.view().of_kind(drawn.drawing.kind), drawn.drawing)
        changes = [Changed(one.kind, one.name, before.get(one.name), one.version) for one in present]
        return [change for change in changes if change.before != change.after]

    def _index(self, tileset: str) -> TileIndex:
        return index_of(store_to_ask(self._workspace), tileset)

    def _in_archive(self, tileset: str) -> Drawn:
        """How the archive that is here was drawn. It may be older than the last run."""
        index = self._index(tileset)
        assert index.last.made.drawn
        path = self._workspace.folder / index.last.made.drawn.path
        view, status = StoreView.at(index.store), path.stat()
        name = "archive", path, status.st_ino, status.st_mtime_ns, index.last.run.id
        entered = view.blobs.recent(name, lambda: in_archive(view, tileset, path)) or index.last
        return entered.made.drawn or index.last.made.drawn

    def _versions(self, source: TileSource, change: Changed | None) -> SourceVersion:
        then, now = self._in_words(source, source.version), None
        if change:
            now = self._in_words(source, str(change.after))
            if source.path and (path := self._workspace.folder / source.path).is_file():
                now += f", last written on {words.day(datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat())}"
        return SourceVersion(source.name, then, now)

    def _in_words(self, source: TileSource, version: str) -> str:
        """A version by its file's name and its date, where it has them."""
        if source.name.startswith("(") and self._shown.shared:  # a digest of rules could confirm a guess at a name
            return WITHHELD
        if source.path:
            return f"{source.path} ({_version(version)})"
        view = self._workspace.view()
        if not source.captured or all(ref.name != source.name for ref in view.whole.sources):
            return _version(version)
        for capture in reversed(view.source(source.name).captures):
            if capture.address == version:
                name = capture.name
                if self._shown.shared and secrecy_of(view).is_named_by_requests(source.name):
                    name = WITHHELD
                if capture.published:
                    return f"{name}, published {words.day(capture.published)}"
                return f"{name}, collected {words.day(capture.collected)}"
        return _version(version)


def _changes_since(made: TileWhy, outdated: list[Changed]) -> dict[str, Changed]:
    """By source, those of a tileset's changes that one tile was not drawn from, nor found good for."""
    versions = {source.name: source.version for source in made.sources}
    return {
        change.name: change
        for change in outdated
        if change.before == versions.get(change.name) and made.good_for.get(change.name) != change.after
    }


def _version(version: str) -> str:
    if version.startswith("sha256:"):
        return f"sha256:{short(version)}…"
    return version
