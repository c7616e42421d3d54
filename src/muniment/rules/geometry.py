"""Shapes, from any of their written forms to one canonical text, and their areas.

The canonical text is WKT in longitude and latitude (EPSG:4326): flat, valid, to 9 places, and in normal form.
"""

import json
import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from muniment.model.rules import RuleDefinition
from muniment.read import crs_names
from muniment.rules import esri, nesting
from muniment.rules.projection import to_degrees, transformer
from muniment.support.columns import Cells, RefusedError, blanks, texts
from muniment.support.errors import InputError

DEGREES = crs_names.DEGREES
PLACES = 9
_EQUAL_AREA = "EPSG:6933"
_MULTIPLE = (shapely.GeometryType.MULTIPOINT, shapely.GeometryType.MULTILINESTRING, shapely.GeometryType.MULTIPOLYGON)


def parse(column: pa.Array, crs: str | None, rule: RuleDefinition | None = None) -> Cells:
    """Canonical text. `crs` is the column's system, and `rule` says whether the user set it."""
    shapes, cells = _shapes(column, crs, rule)
    written = texts(shapely.to_wkt(shapes, rounding_precision=PLACES, trim=True, output_dimension=2).tolist())
    return cells._replace(values=pc.fill_null(written, ""))


def area(column: pa.Array, crs: str | None, rule: RuleDefinition | None = None) -> Cells:
    """In square metres on the ellipsoid, to the square centimetre."""
    shapes, cells = _shapes(column, crs, rule)
    areas = shapely.area(flattened(shapes))
    cells = cells._replace(values=texts("" if math.isnan(area) else f"{area:.4f}" for area in areas.tolist()))
    return cells.refuse(pa.array((areas == 0).tolist(), pa.bool_()), "it is not a polygon, so it has no area")


def read(column: pa.Array) -> Any:
    """Shapes from canonical text. A blank gives None."""
    return shapely.from_wkt(np.array([text or None for text in column.to_pylist()], dtype=object))


def flattened(shapes: Any) -> Any:
    """On an equal-area projection, so that no area is ever taken in degrees."""
    return _projected(shapes, transformer(DEGREES, _EQUAL_AREA))


def _projected(shapes: Any, change: Any) -> Any:
    return shapely.transform(shapes, change.transform, interleaved=False)


def _shapes(column: pa.Array, crs: str | None, rule: RuleDefinition | None) -> tuple[Any, Cells]:
    """Each cell's canonical shape, or None, and blank cells that carry the reasons for refusal."""
    setting = rule.crs if rule else None
    # The first engine took any datum on trust, and overlooked a system that was declared inside a JSON shape.
    first_engine = rule is not None and rule.engine == 1
    shapes, systems, reasons = _written(column.to_pylist(), crs, overruled=first_engine or setting is not None)
    for system in set(systems[shapely.is_geometry(shapes)].tolist()):
        if system is None:
            raise InputError("nothing says which coordinate system its shapes are in.", 'Set `crs`, as in "EPSG:4326".')
        chosen = systems == system
        if first_engine:
            change = transformer(system)
        else:
            change = to_degrees(system, chosen=system == setting)
        shapes[chosen] = _projected(shapely.force_2d(shapes[chosen]), change)
    shapes[shapely.is_empty(shapes)] = None
    _refuse_misplaced(shapes, reasons)
    shapes = _rounded_and_repaired(shapes)
    collapsed = shapely.is_geometry(shapes) & shapely.is_empty(shapes)
    shapes[collapsed], reasons[collapsed] = None, "nothing is left of it once repaired"
    # One polygon is the same shape whether or not its format wraps it.
    wrapped = np.isin(shapely.get_type_id(shapes), _MULTIPLE) & (shapely.get_num_geometries(shapes) == 1)
    shapes[wrapped] = shapely.get_geometry(shapes[wrapped], 0)
    return shapely.normalize(shapes), Cells(blanks(len(column)), texts(reasons.tolist()))


def _refuse_misplaced(shapes: Any, reasons: Any) -> None:
    """Take out each shape that cannot be written in longitude and latitude, and note why."""
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    on_earth = (np.abs(points[:, 0]) <= 180) & (np.abs(points[:, 1]) <= 90)
    astray = np.unique(owners[~on_earth])
    shapes[astray], reasons[astray] = None, "its coordinates are not on the earth; check `crs`"
    for index in np.flatnonzero(_widths(shapes) > 180).tolist():
        if (_widths(shapely.get_parts(shapes[index])) > 180).any():
            shapes[index], reasons[index] = None, "it crosses the 180th meridian, and must be cut there"


def _rounded_and_repaired(shapes: Any) -> Any:
    shapes = shapely.transform(shapes, lambda points: np.round(points, PLACES) + 0.0)  # the sum turns -0 into 0
    broken = shapely.is_geometry(shapes) & ~shapely.is_valid(shapes)
    repaired = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    shapes[broken] = shapely.set_precision(repaired, 10.0**-PLACES)
    return shapes


def _widths(shapes: Any) -> Any:
    bounds = shapely.bounds(shapes)
    return bounds[:, 2] - bounds[:, 0]


def _written(cells: list[str], crs: str | None, *, overruled: bool) -> tuple[Any, Any, Any]:
    """Each cell's shape, coordinate system and reason for having no shape.

    With `overruled`, `crs` replaces what a JSON shape declares.
    """
    cells = [cell[2:] if cell.startswith(("\\x", "0x")) else cell for cell in cells]  # as databases print bytes
    given = np.array(cells, dtype=object)
    shapes, reasons = np.full(len(cells), None), np.full(len(cells), None)
    systems = np.full(len(cells), crs, dtype=object)
    starts = np.array([cell[:1] for cell in cells], dtype="U1")
    for index, cell in enumerate(cells):
        if len(cell) > nesting.SHORTEST and nesting.is_too_deep(cell):
            starts[index], reasons[index] = "", f"it nests deeper than the limit of {nesting.MAX_DEPTH} levels"
    with np.errstate(invalid="ignore"):
        binary = starts == "0"
        shapes[binary] = _decoded(shapely.from_wkb, given[binary])
        plain = ~np.isin(starts, ["", "0", "{", "S", "s"])
        shapes[plain] = _decoded(shapely.from_wkt, given[plain])
    for index in np.flatnonzero(np.isin(starts, ["{", "S", "s"])).tolist():
        try:
            shapes[index], systems[index] = _one(cells[index], crs, overruled=overruled)
        except RefusedError as refusal:
            reasons[index] = str(refusal)
    codes = shapely.get_srid(shapes)
    for code in set(codes[codes > 0].tolist()):
        systems[codes == code] = f"EPSG:{code}"
    unexplained = (starts != "") & ~shapely.is_geometry(shapes) & np.equal(reasons, np.array(None))
    reasons[unexplained] = "not a shape of straight lines in WKT, WKB, GeoJSON or Esri JSON"
    return shapes, systems, reasons


def _decoded(decode: Any, cells: Any) -> Any:
    try:
        return decode(cells, on_invalid="ignore")
    except NotImplementedError:  # a curve, for which shapely has no type
        if len(cells) == 1:
            return np.full(1, None)
        return np.concatenate([_decoded(decode, half) for half in np.array_split(cells, 2)])


def _one(text: str, crs: str | None, *, overruled: bool) -> tuple[Any, str | None]:
    """The shape and the system of a cell in JSON, or in WKT with an SRID. The shape is None if it is unsound."""
    try:
        if tagged := re.match(r"SRID=([0-9]+);", text, re.IGNORECASE):
            system = f"EPSG:{tagged[1]}" if int(tagged[1]) else crs  # PostGIS writes 0 for none
            return shapely.from_wkt(text[tagged.end() :], on_invalid="ignore"), system
        given = json.loads(text)
        system = crs
        if not overruled:
            system = _declared_in(given) or crs
        if '"type"' in text:
            return shapely.geometry.shape(given), system or DEGREES
        return esri.shape_of(given), system
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, shapely.errors.ShapelyError):
        return None, crs


def _declared_in(shape: dict[str, Any]) -> str | None:
    """A shape's own system, else its parts', or for a whole feature its geometry's."""
    own = crs_names.declared_by(shape)
    parts = shape.get("geometries") or [shape.get("geometry")]
    systems = {_declared_in(part) or own for part in parts if part}
    if len(systems) > 1:
        raise RefusedError("its parts are in different coordinate systems")
    if not systems:
        return own
    return systems.pop()
