"""Writing tiles as MBTiles, PMTiles or a folder. Equal tiles are stored once, by their SHA-256."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from pmtiles import tile as pm
from pmtiles.writer import finalize_header

from muniment.support.errors import InputError
from muniment.support.work import scratch
from muniment.tiles.grid import Tile, degrees
from muniment.tiles.marks import format_of, is_gzip, packed, unpacked

Tiles = Iterable[tuple[Tile, bytes]]
_TYPES = {
    "pbf": pm.TileType.MVT,
    "png": pm.TileType.PNG,
    "jpg": pm.TileType.JPEG,
    "webp": pm.TileType.WEBP,
    "avif": pm.TileType.AVIF,
}
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE metadata (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE images (tile_id BLOB PRIMARY KEY, tile_data BLOB);
    CREATE TABLE map (
        zoom_level INTEGER, tile_column INTEGER, tile_row INTEGER, tile_id BLOB,
        PRIMARY KEY (zoom_level, tile_column, tile_row)
    ) WITHOUT ROWID;
    CREATE VIEW tiles AS SELECT zoom_level, tile_column, tile_row, tile_data FROM map JOIN images USING (tile_id);
"""


def write_archive(path: Path, kind: str, tiles: Tiles, metadata: dict[str, Any]) -> None:
    """`metadata` is read once the tiles have been."""
    if kind == "mbtiles":
        _mbtiles(path, tiles, metadata)
    elif kind == "pmtiles":
        with scratch() as folder:
            _pmtiles(path, folder, _mbtiles(folder / "staged", tiles, metadata))
    else:
        for (zoom, x, y), data in tiles:
            (path / f"{zoom}/{x}").mkdir(parents=True, exist_ok=True)
            (path / f"{zoom}/{x}/{y}.{metadata.get('ending') or format_of(data)}").write_bytes(data)
        described = {name: value for name, value in metadata.items() if name != "ending"}
        (path / "metadata.json").write_text(json.dumps(_rows(described), indent=1), encoding="utf-8")


def _rows(metadata: dict[str, Any]) -> dict[str, str]:
    inner = {name: value for name, value in metadata.items() if isinstance(value, list | dict)}
    rows = {name: str(value) for name, value in metadata.items() if name not in inner}
    if inner:
        rows["json"] = json.dumps(inner)
    return rows


def _mbtiles(path: Path, tiles: Tiles, metadata: dict[str, Any]) -> dict[str, Any]:
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(_SCHEMA)
        kind = "pbf"
        for (zoom, x, y), data in tiles:
            if not (0 <= zoom <= 30 and max(x, y) < 1 << zoom):
                raise InputError(f"An archive cannot hold the tile {zoom}/{x}/{y}.", "Write a folder for another grid.")
            if data:
                kind = format_of(data)
            stored = data
            if kind == "pbf" and not is_gzip(data):
                stored = packed(unpacked(data))
            name = hashlib.sha256(stored).digest()
            db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", (name, stored))
            db.execute("INSERT OR REPLACE INTO map VALUES (?, ?, ?, ?)", (zoom, x, (1 << zoom) - 1 - y, name))
        low, high = db.execute("SELECT coalesce(min(zoom_level), 0), coalesce(max(zoom_level), 0) FROM map").fetchone()
        extent = """SELECT min(tile_column), max(tile_row) + 1, max(tile_column) + 1, min(tile_row)
            FROM map WHERE zoom_level = ?"""
        left, top, right, bottom = ((edge or 0) / (1 << high) for edge in db.execute(extent, (high,)).fetchone())
        (west, north), (east, south) = degrees(left, 1 - top), degrees(right, 1 - bottom)
        whole = {
            "bounds": f"{west},{south},{east},{north}",
            "center": f"{(west + east) / 2},{(south + north) / 2},{low}",
        }
        whole |= {name: value for name, value in metadata.items() if name not in ("ending", "scheme")}
        whole |= {"format": kind, "minzoom": low, "maxzoom": high}
        db.executemany("INSERT INTO metadata VALUES (?, ?)", _rows(whole).items())
    return whole


def _pmtiles(path: Path, folder: Path, metadata: dict[str, Any]) -> None:
    """The library's own writer takes two tiles for equal if Python's hash() does."""
    entries: list[pm.Entry] = []
    places: dict[bytes, tuple[int, int]] = {}
    with closing(sqlite3.connect(folder / "staged")) as db, (folder / "data").open("w+b") as data:
        db.create_function(
            "hilbert", 3, lambda zoom, x, row: pm.zxy_to_tileid(zoom, x, (1 << zoom) - 1 - row), deterministic=True
        )
        for number, name in db.execute(
            "SELECT hilbert(zoom_level, tile_column, tile_row), tile_id FROM map ORDER BY 1"
        ):
            if name not in places:
                [image] = db.execute("SELECT tile_data FROM images WHERE tile_id = ?", (name,)).fetchone()
                places[name] = data.tell(), len(image)
                data.write(image)
            offset, length = places[name]
            if entries and entries[-1].offset == offset and entries[-1].tile_id + entries[-1].run_length == number:
                entries[-1].run_length += 1
            elif length:
                entries.append(pm.Entry(number, offset, length, 1))
        if not entries:
            raise InputError(
                "There is no tile to write, and a PMTiles archive needs one.", "Check that there are shapes."
            )
        header = _pmtiles_header(metadata)
        count = sum(entry.run_length for entry in entries)
        _, *parts = finalize_header(header, count, entries, len(places), metadata, True, data.tell())  # type: ignore[no-untyped-call]
        with path.open("wb") as file:
            # It takes the last entry's zoom for the highest, though that entry's run may go on into the next.
            file.writelines([pm.serialize_header(header | {"max_zoom": metadata["maxzoom"]}), *parts])
            data.seek(0)
            shutil.copyfileobj(data, file)


def _pmtiles_header(metadata: dict[str, Any]) -> Any:
    try:
        west, south, east, north = (round(float(n) * 1e7) for n in str(metadata["bounds"]).strip("[]").split(","))
        lon, lat, zoom = map(float, str(metadata["center"]).strip("[]").split(","))
    except ValueError:
        raise InputError(
            "Its metadata's `bounds` or `center` is not a list of numbers.", "Mend or remove it."
        ) from None
    return {
        "min_lon_e7": west,
        "min_lat_e7": south,
        "max_lon_e7": east,
        "max_lat_e7": north,
        "center_zoom": int(zoom),
        "center_lon_e7": round(lon * 1e7),
        "center_lat_e7": round(lat * 1e7),
        "tile_type": _TYPES[metadata["format"]],
        "tile_compression": pm.Compression.GZIP if metadata["format"] == "pbf" else pm.Compression.NONE,
    }
