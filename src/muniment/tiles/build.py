"""Building an archive from the preferred values. A later build draws only stale tiles, and copies the rest."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from muniment.deliver.files import path_from, replacing
from muniment.model import clock
from muniment.model.canonical import version_of
from muniment.model.rules import NUMERIC
from muniment.model.tiles import WEB_MERCATOR, Drawing, Drawn, Making, TilesBuilt, TileSource
from muniment.resolve.privacy import Privacy, privacy_of
from muniment.resolve.view import StoreView
from muniment.rules import geometry
from muniment.store.transaction import new_id
from muniment.support.columns import texts, whole
from muniment.support.engine import compute
from muniment.support.errors import InputError, MunimentError
from muniment.support.sql import literal, quoted
from muniment.support.work import Progress, in_order, quietly, scratch
from muniment.tiles import intervals, tippecanoe
from muniment.tiles.archives import Archive, open_archive
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.drawn import changed_tiles, drawn_batches, touched, withheld_in
from muniment.tiles.grid import Tile, grid_of
from muniment.tiles.marks import with_stamp
from muniment.tiles.runs import Entered, record, rests_on_purged, runs_of, sources_of
from muniment.tiles.sources import capture_of
from muniment.tiles.stamping import RUN, STORE, TILESET, stamped_metadata
from muniment.tiles.writing import write_archive


class Due(NamedTuple):
    stale: TileCoverage | None
    """None where every tile is to be drawn."""
    entities: int = 0
    why: str | None = None


def in_archive(view: StoreView, tileset: str, path: Path) -> Entered | None:
    """The run that an archive says it is from. It is not the last one if a build was killed just before its end."""
    with suppress(MunimentError), open_archive(path) as archive:
        for entered in runs_of(view.store, tileset):
            if entered.run.id == archive.metadata.get(RUN):
                return entered
    return None


def marked_since(view: StoreView, drawn: Drawn) -> list[str]:
    """The fields in a run's tiles that give personal cells away now, and did not when it drew them."""
    view = view.of_kind(drawn.drawing.kind)
    then = view.earlier(drawn.position)
    today, as_drawn, before = privacy_of(view), privacy_of(then), Privacy(then, marked_in=then)
    found = [name for name in drawn.drawing.fields if today.reveals(name) or as_drawn.reveals(name)]
    return [name for name in found if not before.reveals(name)]


def due(view: StoreView, base: Entered | None, drawing: Drawing) -> Due:
    """Which tiles have gone stale since the run `base`, or why all must be drawn."""
    if not base or not base.made.drawn:
        return Due(None, why="there is no earlier archive")
    drawn, view = base.made.drawn, view.of_kind(drawing.kind)
    then = view.earlier(drawn.position).on(drawn.as_of)
    names = [drawing.geometry, *drawing.fields]
    if marked := marked_since(view, drawn):
        return Due(None, why=f"it held what is now personal ({', '.join(marked)})")
    if drawn.drawing != drawing or any(
        name not in view.fields or then.fields[name].type != view.fields[name].type for name in names
    ):
        return Due(None, why="its fields or zooms have changed")
    if drawn.withheld != withheld_in(view, drawing):
        return Due(None, why="other values are withheld now")
    if rests_on_purged(view, base):
        return Due(None, why="evidence that it was drawn from has been purged")
    return Due(*changed_tiles(then, view, drawing))


def build(
    view: StoreView,
    tileset: str,
    drawing: Drawing,
    path: Path,
    folder: Path,
    full: bool,
    actor: str | None,
    progress: Progress,
) -> TilesBuilt:
    """Draw what is due, replace the archive at `path`, and record the run."""
    _require_own(view, tileset, path)
    renderer = tippecanoe.version()
    base = in_archive(view, tileset, path)
    started = clock.now()
    work = _work_to_do(view, tileset, drawing, base, renderer, full)
    if work.stale and not work.stale.zooms:
        return TilesBuilt(
            path=str(path),
            run=None,
            position=None,
            tiles=0,
            kept=0,
            entities=0,
            fields=list(drawing.fields),
            whole=None,
        )

    run_id = new_id()
    features = _Features(view, drawing, work.stale, progress)
    with scratch() as temporary, replacing(path) as draft, ExitStack() as archives:
        output = tippecanoe.draw(features.lines(), drawing, temporary)
        new = archives.enter_context(open_archive(output)) if output else None
        old = archives.enter_context(open_archive(path)) if base else None
        merge = _Merge(old, new, work.stale, run_id)
        tiles = merge.tiles()
        filler = (drawing.minzoom, 0, 0), with_stamp(b"", run_id) or b""  # a PMTiles cannot be empty
        first = next(tiles, filler)
        write_archive(draft, path.suffix.lower()[1:], chain([first], tiles), _metadata(view, tileset, drawing, run_id))

        coverage = merge.coverage()
        drawn = Drawn(drawing, path_from(folder, path), view.position, view.as_of, withheld_in(view, drawing))
        making = Making(tileset, drawn_sources(view, drawing), renderer, started)
        entered = record(view.store, actor, making, coverage, id=run_id, drawn=drawn)
    return TilesBuilt(
        path=str(path),
        run=run_id,
        position=entered.run.position,
        tiles=entered.made.tiles,
        kept=merge.kept,
        entities=features.count,
        fields=list(drawing.fields),
        whole=work.why,
    )


def _work_to_do(
    view: StoreView, tileset: str, drawing: Drawing, base: Entered | None, renderer: str, full: bool
) -> Due:
    """What is due, unless the archive's other tiles cannot be kept."""
    if full:
        return Due(None, why="that was asked for")
    work = due(view, base, drawing)
    if base and work.stale:
        if base != next(runs_of(view.store, tileset), None):
            return Due(None, why="the archive is not that of the last run")
        if base.made.making.renderer != renderer:
            return Due(None, why="the renderer has changed")
    return work


class _Merge:
    """The next archive: stale tiles as they were just drawn, and the rest as they were."""

    def __init__(self, old: Archive | None, new: Archive | None, stale: TileCoverage | None, run_id: str) -> None:
        self._old = old
        self._new = new
        self._stale = stale
        self._run_id = run_id
        self.kept = 0

    def tiles(self) -> Iterator[tuple[Tile, bytes]]:
        if self._old and self._stale:
            for tile, data in self._old.tiles():
                if not self._stale.has(*tile):
                    self.kept += 1
                    yield tile, data
        if self._new:
            fresh = ((tile, data) for tile, data in self._new.tiles() if not self._stale or self._stale.has(*tile))
            yield from in_order(self._stamped, fresh)

    def coverage(self) -> TileCoverage:
        """A tile that is gone was this run's doing too."""
        if self._stale:
            return self._stale
        grid = grid_of(WEB_MERCATOR)
        return TileCoverage.union(grid, [archive.coverage(grid) for archive in (self._new, self._old) if archive])

    def _stamped(self, drawn: tuple[Tile, bytes]) -> tuple[Tile, bytes]:
        tile, data = drawn
        return tile, with_stamp(data, self._run_id) or b""


def sketch(view: StoreView, drawing: Drawing, folder: Path) -> Path | None:
    """Draw an MBTiles in `folder`, with no stamp and no run. None if there is nothing to draw."""
    return tippecanoe.draw(_Features(view, drawing, None, quietly).lines(), drawing, folder)


def _require_own(view: StoreView, tileset: str, path: Path) -> None:
    if path.suffix.lower() not in (".pmtiles", ".mbtiles"):
        raise InputError(f"{path.name} names no format that tiles are built in.", "End it with .pmtiles or .mbtiles.")
    if path.exists():
        with open_archive(path) as archive:
            if (archive.metadata.get(STORE), archive.metadata.get(TILESET)) != (view.store.id, tileset):
                raise InputError(
                    f"{path} holds other tiles than this store's {tileset}.", "Move it away, or name another file."
                )


def drawn_sources(view: StoreView, drawing: Drawing) -> tuple[TileSource, ...]:
    """What tiles would be made from if they were drawn now."""
    names = set(view.closure(drawing.geometry, *drawing.fields))
    stating = [source.name for source in sources_of(view, drawing)]
    sources = []
    for name in stating:
        if version := capture_of(view, name):
            sources.append(TileSource(name, version, captured=True))
    sources.append(TileSource("(rules and decisions)", _rules(view, stating, names)))
    sources.append(TileSource("(drawing)", version_of(drawing), "style"))
    return tuple(sources)


def _rules(view: StoreView, stating: list[str], names: set[str]) -> str:
    definitions = [view.source(name).definition for name in stating]
    read = view.joined(*names)
    read.setdefault(view.kind, set()).update(names)
    versions = [
        [one.match_version, one.competing, *(one.versions(name) for name in sorted(read[one.kind]))]
        for one in definitions
    ]
    fields = [view.of_kind(kind).fields[name] for kind in sorted(read) for name in sorted(read[kind])]
    return version_of(versions, fields, view.state.decisions)


def _attribute_type(kind: str) -> str:
    if kind in NUMERIC:
        return "Number"
    if kind == "boolean":
        return "Boolean"
    return "String"


def _json_value(column: str, kind: str) -> str:
    """SQL for a value as JSON. A tile's numbers are doubles, so one with more digits than those hold becomes text."""
    text = f"to_json(replace({column}, chr(0), chr(65533)))::VARCHAR"  # tippecanoe would end a text at a NUL
    if kind not in (*NUMERIC, "boolean"):
        return text
    if kind == "float":
        return column
    return f"if(length(translate({column}, '-.', '')) <= 15, {column}, {text})"


def _metadata(view: StoreView, tileset: str, drawing: Drawing, id: str) -> dict[str, Any]:
    fields = {name: _attribute_type(view.fields[name].type) for name in drawing.fields}
    layer = {
        "id": tippecanoe.LAYER,
        "fields": {"entity": "String"} | fields,
        "minzoom": drawing.minzoom,
        "maxzoom": drawing.maxzoom,
    }
    return stamped_metadata({"vector_layers": [layer]}, view.store.id, tileset, id)


class _Features:
    """The entities to draw, as the lines of GeoJSON that tippecanoe reads."""

    def __init__(self, view: StoreView, drawing: Drawing, stale: TileCoverage | None, progress: Progress) -> None:
        self._view = view
        self._drawing = drawing
        self._stale = stale
        self._progress = progress
        self.count = 0

    def lines(self) -> Iterator[bytes]:
        for count, lines in in_order(self._write, drawn_batches(self._view, self._drawing, self._drawing.fields)):
            self.count += count
            self._progress("tiles: drawing", self.count, None)
            yield lines

    def _deepest_zooms(self, shapes: Any) -> intervals.Numbers:
        """For each shape, the highest zoom at which it touches a tile that is to be drawn, or -1."""
        if not self._stale:
            return np.full(len(shapes), self._drawing.maxzoom)
        deepest = np.full(len(shapes), -1)
        for zoom, index, x, y in touched(shapes, self._drawing):
            is_stale = intervals.contains(self._stale[zoom], intervals.interleave(x, y))
            deepest[index[is_stale]] = zoom
        return deepest

    def _write(self, batch: pa.Table) -> tuple[int, bytes]:
        shapes = geometry.read(whole(batch["shape"]))
        deepest = self._deepest_zooms(shapes)
        wanted = deepest >= 0
        members = ["""'"entity":' || to_json(id)::VARCHAR"""]
        for name in self._drawing.fields:
            value = _json_value(quoted(f"{name}.value"), self._view.fields[name].type)
            members.append(f"to_json({literal(name)})::VARCHAR || ':' || {value}")
        own = batch.drop_columns("shape").filter(pa.array(wanted))
        given = {name: whole(own[name]) for name in own.column_names}
        given |= {"shape": texts(shapely.to_geojson(shapes[wanted]).tolist()), "deepest": pa.array(deepest[wanted])}
        line = f"""concat('{{"type":"Feature","tippecanoe":{{"maxzoom":', deepest, '}},"properties":{{',
            concat_ws(',', {", ".join(members)}), '}},"geometry":', shape, '}}', chr(10))"""
        lines = compute(given, f"SELECT {line} FROM given").column(0).cast(pa.large_binary()).to_pylist()
        return len(lines), b"".join(lines)
