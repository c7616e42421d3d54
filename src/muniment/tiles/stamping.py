"""Stamping tiles that something else made, always into a new file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from muniment.deliver.files import replacing
from muniment.deliver.saving import output_path
from muniment.model.tiles import StampedTiles
from muniment.resolve.workspace import StrPath, Workspace
from muniment.support.errors import InputError, MunimentError
from muniment.support.work import Progress
from muniment.tiles.archives import kind_of, open_archive
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Tile
from muniment.tiles.index import TileIndex, index_of
from muniment.tiles.marks import LAYER, format_of, note_layers, read_stamp, with_stamp
from muniment.tiles.runs import Entered, find_tile_run, runs_of
from muniment.tiles.writing import write_archive

STORE, TILESET, RUN = "muniment_store", "muniment_tileset", "muniment_run"


def stamped_metadata(
    metadata: dict[str, Any], store: str, tileset: str, run: str, *, vector: bool = True
) -> dict[str, Any]:
    """An archive's metadata with its store, tileset and run, and for vector tiles the stamp's layer."""
    found = {"name": tileset} | metadata
    if vector:
        layers = [layer for layer in metadata.get("vector_layers", ()) if layer.get("id") != LAYER]
        found["vector_layers"] = [*layers, {"id": LAYER, "fields": {"run": "String"}}]
    return found | {STORE: store, TILESET: tileset, RUN: run}


def _maker_of(index: TileIndex, file: Path) -> Entered:
    with suppress(InputError):
        tile = index.grid.tile("/".join(file.absolute().parts[-3:]))
        if found := index.at(tile[0], index.grid.code(*tile)):
            return found
    if len(list(islice(runs_of(index.store, index.tileset), 2))) > 1:
        raise InputError("its path is no Z/X/Y that a run covers.", "Say with --run which run made it.")
    return index.last


def stamp_copy(workspace: Workspace, tileset: str, source: StrPath, file: StrPath, run: str | None) -> StampedTiles:
    """Stamp a copy of `source`. A killed run is committed first, so that every stamp names a run in the ledger."""
    index = index_of(workspace.store_to_write(create=False), tileset)
    chosen = None if run is None else find_tile_run(index.store, run)
    if chosen and chosen.made.making.tileset != tileset:
        raise InputError(f"Run {run} is of {chosen.made.making.tileset}.", f"Name a run of {tileset}.")
    return stamp(index, Path(source), output_path(workspace, file), chosen, workspace.progress)


def _stamp_single(index: TileIndex, source: Path, target: Path, run: Entered | None) -> StampedTiles:
    try:
        stamped = with_stamp(source.read_bytes(), (run or _maker_of(index, source)).run.id)
    except MunimentError as error:
        raise error.at(str(source)) from None
    if stamped is None:
        raise InputError(
            f"{source} is an image with no place for a stamp.", "Vector tiles, PNG, JPEG and WebP have one."
        )
    with replacing(target) as draft:
        draft.write_bytes(stamped)
    return StampedTiles(path=str(target), tiles=1, stamped=1, kept=0, uncovered=0, unstampable=0)


def stamp(index: TileIndex, source: Path, target: Path, run: Entered | None, progress: Progress) -> StampedTiles:
    """Each tile gets the latest run that covers it, unless it has a stamp; or else `run`, if that covers it."""
    last = run or index.last
    grid = index.grid
    if target.exists():
        raise InputError(f"{target} exists.", "Stamping writes a new file, so name one that does not.")
    if kind_of(source) == "tile":
        return _stamp_single(index, source, target, run)
    only = TileCoverage.of_run(index.store.blobs, run.made) if run else None
    remembered = lru_cache(256)(with_stamp)
    counts: Counter[str] = Counter()

    def run_of(tile: Tile) -> Entered | None:
        if only is None:
            return index.at(tile[0], grid.code(*grid.tile(tile)))
        if only.has(*tile):
            return run
        return None

    def one(tile: Tile, data: bytes) -> tuple[str, bytes]:
        covering = run_of(tile)
        earlier = read_stamp(data)
        overrules = run and covering and covering.exact and earlier != run.run.id
        if earlier and not overrules:
            return "kept", data
        if not covering:
            return "uncovered", data
        stamped = remembered(data, covering.run.id)
        if not stamped:
            return "unstampable", data
        return "stamped", stamped

    with open_archive(source) as archive:
        metadata = dict(archive.metadata)
        layers: dict[str, dict[str, str]] = {}

        def tiles() -> Iterator[tuple[Tile, bytes]]:
            for done, (tile, data) in enumerate(archive.tiles()):
                try:
                    outcome, new = one(tile, data)
                    if format_of(data) == "pbf" and not metadata.get("vector_layers"):
                        note_layers(data, layers)
                except MunimentError as error:
                    raise error.at(f"{source}, tile {'/'.join(map(str, tile))}") from None
                counts.update((outcome, format_of(data)))
                progress(f"{source.name}: stamping", done, None)
                yield tile, new
            if layers:  # GDAL reads no layer that is not listed
                metadata["vector_layers"] = [{"id": name, "fields": fields} for name, fields in sorted(layers.items())]
            metadata.update(
                stamped_metadata(metadata, index.store.id, index.tileset, last.run.id, vector="pbf" in counts)
            )

        kind = target.suffix.lower().removeprefix(".")
        if kind not in ("mbtiles", "pmtiles"):
            kind = "folder"
        if kind == "folder" and source.is_dir():
            metadata["ending"] = next(
                (path.suffix[1:] for path in source.glob("*/*/*") if path.suffix in (".mvt", ".jpeg")), None
            )
        with replacing(target, folder=kind == "folder") as draft:
            write_archive(draft, kind, tiles(), metadata)
    total = counts["stamped"] + counts["kept"] + counts["uncovered"] + counts["unstampable"]
    return StampedTiles(
        path=str(target),
        tiles=total,
        stamped=counts["stamped"],
        kept=counts["kept"],
        uncovered=counts["uncovered"],
        unstampable=counts["unstampable"],
    )
