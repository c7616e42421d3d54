"""Shapes, from any of their written forms to one canonical text, and their areas.

The canonical text is WKT in longitude and latitude (EPSG:4326): flat, valid, to 9 places, and in normal form.
"""

import json
import re
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyproj
import shapely

from muniment.columns import Cells, RefusedError, blanks, texts
from muniment.errors import InputError
from muniment.rules import esri

DEGREES = "EPSG:4326"
PLACES = 9
_EQUAL_AREA = "EPSG:6933"
_MULTIPLE = (shapely.GeometryType.MULTIPOINT, shapely.GeometryType.MULTILINESTRING, shapely.GeometryType.MULTIPOLYGON)
pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]


@cache
def transformer(source: str, target: str = DEGREES) -> Any:
    try:
        return pyproj.Transformer.from_crs(pyproj.CRS(source).to_2d(), target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f'"{source[:60]}" is not a known coordinate system.', 'Set `crs`, as in "EPSG:2263".'
        ) from None


def parse(column: pa.Array, crs: str | None) -> Cells:
    shapes, cells = _shapes(column, crs)
    written = texts(shapely.to_wkt(shapes, rounding_precision=PLACES, trim=True, output_dimension=2).tolist())
    return cells._replace(values=pc.fill_null(written, ""))


def area(column: pa.Array, crs: str | None) -> Cells:
    """In square metres on the ellipsoid, to the square centimetre."""
    shapes, cells = _shapes(column, crs)
    areas = shapely.area(flattened(shapes))
    cells = cells._replace(values=texts("" if area != area else f"{area:.4f}" for area in areas.tolist()))
    return cells.refuse(pa.array((areas == 0).tolist(), pa.bool_()), "it is not a polygon, so it has no area")


def read(column: pa.Array) -> Any:
    """Shapes from canonical text. A blank gives None."""
    return shapely.from_wkt(np.array([text or None for text in column.to_pylist()], dtype=object))


def flattened(shapes: Any) -> Any:
    """On an equal-area projection, so that no area is ever taken in degrees."""
    return _projected(shapes, transformer(DEGREES, _EQUAL_AREA))


def _projected(shapes: Any, change: Any) -> Any:
    return shapely.transform(shapes, change.transform, interleaved=False)


def _shapes(column: pa.Array, crs: str | None) -> tuple[Any, Cells]:
    shapes, systems, reasons = _written(column.to_pylist(), crs)
    for system in set(systems[shapely.is_geometry(shapes)].tolist()):
        if system is None:
            raise InputError("nothing says which coordinate system its shapes are in.", 'Set `crs`, as in "EPSG:4326".')
        chosen = systems == system
        shapes[chosen] = _projected(shapely.force_2d(shapes[chosen]), transformer(system))
    shapes[shapely.is_empty(shapes)] = None
    present = shapely.is_geometry(shapes)
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    astray = np.unique(owners[~((np.abs(points[:, 0]) <= 180) & (np.abs(points[:, 1]) <= 90))])
    shapes[astray], reasons[astray] = None, "its coordinates are not on the earth; check `crs`"
    for index in np.flatnonzero(_widths(shapes) > 180).tolist():
        if (_widths(shapely.get_parts(shapes[index])) > 180).any():
            shapes[index], reasons[index] = None, "it crosses the 180th meridian, and must be cut there"
    shapes = shapely.transform(shapes, lambda points: np.round(points, PLACES) + 0.0)
    broken = shapely.is_geometry(shapes) & ~shapely.is_valid(shapes)
    repaired = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    shapes[broken] = shapely.set_precision(repaired, 10.0**-PLACES)
    collapsed = present & shapely.is_empty(shapes)
    shapes[collapsed], reasons[collapsed] = None, "nothing is left of it once repaired"
    # One polygon is the same shape whether or not its format wraps it.
    wrapped = np.isin(shapely.get_type_id(shapes), _MULTIPLE) & (shapely.get_num_geometries(shapes) == 1)
    shapes[wrapped] = shapely.get_geometry(shapes[wrapped], 0)
    return shapely.normalize(shapes), Cells(blanks(len(column)), texts(reasons.tolist()))


def _widths(shapes: Any) -> Any:
    bounds = shapely.bounds(shapes)
    return bounds[:, 2] - bounds[:, 0]


def _written(cells: list[str], crs: str | None) -> tuple[Any, Any, Any]:
    """Each cell's shape, coordinate system and reason for having no shape."""
    cells = [cell[2:] if cell.startswith(("\\x", "0x")) else cell for cell in cells]  # as databases print bytes
    given = np.array(cells, dtype=object)
    shapes, reasons = np.full(len(cells), None), np.full(len(cells), None)
    systems = np.full(len(cells), crs, dtype=object)
    starts = np.array([cell[:1] for cell in cells], dtype="U1")
    with np.errstate(invalid="ignore"):
        binary = starts == "0"
        shapes[binary] = _decoded(shapely.from_wkb, given[binary])
        plain = ~np.isin(starts, ["", "0", "{", "S", "s"])
        shapes[plain] = _decoded(shapely.from_wkt, given[plain])
    for index in np.flatnonzero(np.isin(starts, ["{", "S", "s"])).tolist():
        try:
            shapes[index], systems[index] = _one(cells[index], crs)
        except RefusedError as refusal:
            reasons[index] = str(refusal)
    codes = shapely.get_srid(shapes)
    for code in set(codes[codes > 0].tolist()):
        systems[codes == code] = f"EPSG:{code}"
    reasons[(starts != "") & ~shapely.is_geometry(shapes) & np.equal(reasons, np.array(None))] = (
        "not a shape of straight lines in WKT, WKB, GeoJSON or Esri JSON"
    )
    return shapes, systems, reasons


def _decoded(decode: Any, cells: Any) -> Any:
    try:
        return decode(cells, on_invalid="ignore")
    except NotImplementedError:  # a curve, for which shapely has no type
        if len(cells) == 1:
            return np.full(1, None)
        return np.concatenate([_decoded(decode, half) for half in np.array_split(cells, 2)])


def _one(text: str, crs: str | None) -> tuple[Any, str | None]:
    try:
        if tagged := re.match(r"SRID=([0-9]+);", text, re.IGNORECASE):
            return shapely.from_wkt(text[tagged.end() :], on_invalid="ignore"), f"EPSG:{tagged[1]}"
        if '"type"' in text:
            return shapely.geometry.shape(json.loads(text)), crs or DEGREES
        return esri.shape_of(json.loads(text)), crs
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, shapely.errors.ShapelyError):
        return None, crs
