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
from muniment.resolve.view import StoreView
from muniment.rules import geometry
from muniment.store.transaction import new_id
from muniment.support.columns import texts, whole
from muniment.support.engine import compute
from muniment.support.errors import InputError, MunimentError
from muniment.support.sql import literal, quoted
from muniment.support.work import Progress, in_order, quietly, scratch
from muniment.tiles import intervals, tippecanoe
from muniment.tiles.archives import open_archive
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.drawn import changed_tiles, drawn_batches, touched
from muniment.tiles.grid import Tile, grid_of
from muniment.tiles.marks import with_stamp
from muniment.tiles.runs import Entered, record, rests_on_purged, runs_of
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
        return next((one for one in runs_of(view.store, tileset) if one.run.id == archive.metadata.get(RUN)), None)
    return None


def due(view: StoreView, base: Entered | None, drawing: Drawing) -> Due:
    if not (base and (drawn := base.made.drawn)):
        return Due(None, why="there is no earlier archive")
    then = view.earlier(drawn.position).on(drawn.as_of)
    names = [drawing.geometry, *drawing.fields]
    if drawn.drawing != drawing or any(
        name not in view.fields or then.fields[name].type != view.fields[name].type for name in names
    ):
        return Due(None, why="its fields or zooms have changed")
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
    _require_own(view, tileset, path)
    renderer, base, started = tippecanoe.version(), in_archive(view, tileset, path), clock.now()
    last = next(runs_of(view.store, tileset), None)
    work = Due(None, why="that was asked for") if full else due(view, base, drawing)
    if base and work.stale and (base.made.making.renderer != renderer or base != last):
        work = Due(None, why="the renderer has changed" if base == last else "the archive is not that of the last run")
    if work.stale and not work.stale.zooms:
        return TilesBuilt(str(path), None, None, 0, 0, 0, list(drawing.fields), None)
    grid, id, features, kept = grid_of(WEB_MERCATOR), new_id(), _Features(view, drawing, work.stale, progress), 0
    with scratch() as temporary, ExitStack() as stack, replacing(path) as draft:
        output = tippecanoe.draw(features.lines(), drawing, temporary)
        new = stack.enter_context(open_archive(output)) if output else None
        old = stack.enter_context(open_archive(path)) if base else None

        def unchanged() -> Iterator[tuple[Tile, bytes]]:
            nonlocal kept
            for tile, data in old.tiles() if old and work.stale else ():
                if work.stale and not work.stale.has(*tile):
                    kept += 1
                    yield tile, data

        fresh = ((tile, data) for tile, data in (new.tiles() if new else ()) if not work.stale or work.stale.has(*tile))
        stamped = in_order(lambda pair: (pair[0], with_stamp(pair[1], id) or b""), fresh)
        tiles = chain(unchanged(), stamped)
        first = next(tiles, ((drawing.minzoom, 0, 0), with_stamp(b"", id) or b""))  # a PMTiles cannot be empty
        write_archive(draft, path.suffix.lower()[1:], chain([first], tiles), _metadata(view, tileset, drawing, id))
        # A tile that is gone was this run's doing too.
        coverage = work.stale or TileCoverage.union(grid, [side.coverage(grid) for side in (new, old) if side])
        drawn = Drawn(drawing, path_from(folder, path), view.position, view.as_of)
        making = Making(tileset, _sources(view, drawing), renderer, started)
        entered = record(view.store, actor, making, coverage, id=id, drawn=drawn)
        stack.close()
    return TilesBuilt(
        str(path), id, entered.run.position, entered.made.tiles, kept, features.count, list(drawing.fields), work.why
    )


def sketch(view: StoreView, drawing: Drawing, folder: Path) -> Path | None:
    """An MBTiles for looking at, with no stamp and no run."""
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


def _sources(view: StoreView, drawing: Drawing) -> tuple[TileSource, ...]:
    names = set(view.closure(drawing.geometry, *drawing.fields))
    stating = [source.name for source in view.sources() if names.intersection(source.definition.fields)]
    captures = [TileSource(name, version, captured=True) for name in stating if (version := capture_of(view, name))]
    return (
        *captures,
        TileSource("(rules and decisions)", _rules(view, stating, names)),
        TileSource("(drawing)", version_of(drawing), "style"),
    )


def _rules(view: StoreView, stating: list[str], names: set[str]) -> str:
    definitions = [view.source(name).definition for name in stating]
    versions = [
        [one.match_version, one.competing, *(one.versions(name) for name in sorted(names))] for one in definitions
    ]
    return version_of(versions, [view.fields[name] for name in sorted(names)], view.state.decisions)


def _attribute_type(kind: str) -> str:
    if kind in NUMERIC:
        return "Number"
    return "Boolean" if kind == "boolean" else "String"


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
    def __init__(self, view: StoreView, drawing: Drawing, stale: TileCoverage | None, progress: Progress) -> None:
        self._view, self._drawing, self._stale, self._progress, self.count = view, drawing, stale, progress, 0

    def lines(self) -> Iterator[bytes]:
        for count, lines in in_order(self._write, drawn_batches(self._view, self._drawing, self._drawing.fields)):
            self.count += count
            self._progress("tiles: drawing", self.count, None)
            yield lines

    def _write(self, batch: pa.Table) -> tuple[int, bytes]:
        drawing, shapes = self._drawing, geometry.read(whole(batch["shape"]))
        deepest = np.full(len(batch), -1 if self._stale else drawing.maxzoom)
        for zoom, index, x, y in touched(shapes, drawing) if self._stale else ():
            deepest[index[intervals.contains(self._stale[zoom], intervals.interleave(x, y))]] = zoom  # type: ignore[index]
        wanted, members = deepest >= 0, ["""'"entity":' || to_json(id)::VARCHAR"""]
        for name in drawing.fields:
            value, kind = quoted(f"{name}.value"), self._view.fields[name].type
            # A tile's numbers are doubles, and tippecanoe would end a text at a NUL.
            text = f"to_json(replace({value}, chr(0), chr(65533)))::VARCHAR"
            exact = f"if(length(translate({value}, '-.', '')) <= 15, {value}, {text})" if kind != "float" else value
            members.append(
                f"to_json({literal(name)})::VARCHAR || ':' || {exact if kind in (*NUMERIC, 'boolean') else text}"
            )
        own = batch.drop_columns("shape").filter(pa.array(wanted))
        given = {name: whole(own[name]) for name in own.column_names}
        given |= {"shape": texts(shapely.to_geojson(shapes[wanted]).tolist()), "deepest": pa.array(deepest[wanted])}
        line = f"""concat('{{"type":"Feature","tippecanoe":{{"maxzoom":', deepest, '}},"properties":{{',
            concat_ws(',', {", ".join(members)}), '}},"geometry":', shape, '}}', chr(10))"""
        lines = compute(given, f"SELECT {line} FROM given").column(0).cast(pa.large_binary()).to_pylist()
        return len(lines), b"".join(lines)
