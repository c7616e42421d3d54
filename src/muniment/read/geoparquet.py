"""Which columns of a Parquet file are shapes. GeoParquet, GeoArrow and Parquet's own types each have a way to say."""

import json
import math
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from muniment.read.crs_names import DEGREES
from muniment.support.columns import texts
from muniment.support.errors import UnreadableError

_LEVELS = {"point": 0, "linestring": 1, "multipoint": 1, "polygon": 2, "multilinestring": 2, "multipolygon": 3}
"""GeoArrow's encodings, and how many lists lie around a point in each."""


class Shapes(NamedTuple):
    """What a file says of a column of shapes."""

    crs: str | None
    encoding: str = "wkb"

    @property
    def is_geoarrow(self) -> bool:
        """Whether its shapes are nested lists of coordinates."""
        return self.encoding in _LEVELS


def shape_columns(file: pq.ParquetFile) -> dict[str, Shapes]:
    """By name. Where a column is described twice, GeoParquet's word stands."""
    try:
        return _of_geoarrow(file.schema_arrow) | _of_native_types(file) | _of_geoparquet(file)
    except (ValueError, AttributeError):
        raise UnreadableError("its GeoParquet metadata is damaged.", "Download it again.") from None


def as_wkt(column: pa.ChunkedArray, encoding: str) -> pa.Array:
    """GeoArrow's nested lists of coordinates, as text."""
    try:
        return texts(_wkt(shape, encoding) for shape in column.to_pylist())
    except (TypeError, LookupError):
        raise UnreadableError(f'its shapes are not the "{encoding}" that it declares.', "Export it again.") from None


def _of_geoparquet(file: pq.ParquetFile) -> dict[str, Shapes]:
    columns = json.loads((file.metadata.metadata or {}).get(b"geo", b"{}")).get("columns", {})
    # No `crs` means longitude and latitude, and a null one that the system is unknown.
    return {
        name: Shapes(_written(column.get("crs", DEGREES)), column.get("encoding", "wkb").lower())
        for name, column in columns.items()
    }


def _of_native_types(file: pq.ParquetFile) -> dict[str, Shapes]:
    found = {}
    for column in file.schema:
        if not str(column.logical_type).startswith(("Geometry", "Geography")):
            continue
        crs = _written(json.loads(column.logical_type.to_json()).get("crs")) or DEGREES
        if crs.startswith("projjson:"):  # the name of an entry in the file's metadata
            crs = (file.metadata.metadata or {}).get(crs.removeprefix("projjson:").encode(), b"").decode()
        found[column.path] = Shapes(None if crs in ("", "srid:0") else crs)
    return found


def _of_geoarrow(schema: pa.Schema) -> dict[str, Shapes]:
    found = {}
    for field in schema:
        metadata = field.metadata or {}
        kind, details = metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata")
        if isinstance(field.type, pa.ExtensionType):  # the program that called us has registered GeoArrow's types
            kind, details = field.type.extension_name, field.type.__arrow_ext_serialize__()
        if kind.startswith("geoarrow.") and kind != "geoarrow.box":
            found[field.name] = Shapes(_written(json.loads(details or b"{}").get("crs")), kind.partition(".")[2])
    return found


def _written(crs: object) -> str | None:
    if not crs:
        return None
    if isinstance(crs, str):
        return crs
    return msgspec.json.encode(crs).decode()


def _wkt(shape: Any, encoding: str) -> str:
    if not shape:
        return ""
    if encoding != "point":
        return f"{encoding.upper()} {_coordinates(shape, _LEVELS[encoding])}"
    x, y = _point(shape)
    if x is None or math.isnan(x):
        return ""
    return f"POINT ({x!r} {y!r})"


def _coordinates(part: Any, levels: int) -> str:
    if not levels:
        return "{!r} {!r}".format(*_point(part))
    if not part:
        return "EMPTY"
    return f"({', '.join(_coordinates(inner, levels - 1) for inner in part)})"


def _point(point: Any) -> tuple[Any, Any]:
    if isinstance(point, dict):
        return point["x"], point["y"]
    return point[0], point[1]
