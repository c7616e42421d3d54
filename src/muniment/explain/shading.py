"""Sorting the entities that have a shape into a few shades, for a map: by value, by source or by disagreement."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.conflicts import disputed
from muniment.explain.steps import steps_of
from muniment.model.overviews import Legend, Shade, ShadeBy
from muniment.model.rules import NUMERIC
from muniment.model.withheld import WITHHELD
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.view import StoreView
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.errors import InputError, NotFoundError
from muniment.support.sql import literal, quoted

KINDS, STEPS = 10, 6
DISPUTED, UNDISPUTED = "Sources disagree", "No disagreement"
ANY_FIELD = "*"
"""In place of a field's name, for a map of disagreement about any of them."""
NO_VALUE = -1
"""The shade of an entity that has a shape, and no value."""


class Shading(NamedTuple):
    """A map's legend, and a table of the entities that have a shape: their `id` and `shade`, and an `x` and `y`."""

    legend: Legend
    shades: pa.Table

    @property
    def nbytes(self) -> int:
        """Its size, for a cache."""
        return int(self.shades.nbytes)

    def of(self, entities: Sequence[str]) -> dict[str, int]:
        """The place in the legend, or NO_VALUE, of each of these entities that has a shape."""
        own = self.shades.filter(pc.is_in(self.shades["id"], texts(entities)))
        return dict(zip(own["id"].to_pylist(), own["shade"].to_pylist(), strict=True))


def shape_field(view: StoreView) -> str:
    """The first field that holds shapes. Raises NotFoundError if none does."""
    for name, field in view.fields.items():
        if field.type == "geometry":
            return name
    raise NotFoundError("No field holds shapes, so there is nothing to draw.", "Map a field of type geometry.")


def shading(view: StoreView, field: str, by: ShadeBy) -> Shading:
    """A legend for one field, or for disagreement about ANY_FIELD, and the shade of each entity that has a shape."""
    shape = shape_field(view)
    if field == ANY_FIELD:
        coloured, asked = shape, list(view.fields)
    else:
        coloured, asked = field, [field]
    kind = view.fields[coloured].type
    if (kind, by) == ("geometry", "value"):
        raise InputError(f"{field} is a shape, which has no colour.", "Colour it by source, or choose another field.")
    with Database() as db:
        _label_entities(db, view, coloured, by, asked)
        ordered = by == "value" and kind in (*NUMERIC, "date", "timestamp")
        classes = _steps(db, numeric=kind in NUMERIC) if ordered else _kinds(by)
        db.rows(f"CREATE TEMP TABLE classes AS {classes}")
        rows = db.rows(
            """SELECT arg_min(label, place), arg_max(label, place), sum(entities) FROM classes
            GROUP BY shade ORDER BY shade"""
        )
        [(without,)] = db.rows("SELECT count(*) FROM drawn WHERE label IS NULL")
        dense = "SELECT label, dense_rank() OVER (ORDER BY shade) - 1 AS shade FROM classes"
        shades = db.table(
            f"""SELECT id, coalesce(shade, {NO_VALUE})::TINYINT AS shade, x, y
            FROM drawn LEFT JOIN ({dense}) USING (label)"""
        )
    labels = [Shade(_label(low, high, ordered=ordered), count) for low, high, count in rows]
    return Shading(Legend(field=field, by=by, ordered=ordered, shades=labels, without=without), shades)


def _label_entities(db: Database, view: StoreView, field: str, by: ShadeBy, disputable: Sequence[str]) -> None:
    """Make the table `drawn`. An entity's place is the first point of its shape, which is near enough from afar."""
    names = list(dict.fromkeys([field, shape_field(view)]))
    preferred = db.stream(schema_of(names), lambda: preferred_batches(view, names, tokens=False))
    value, shape, disputes = quoted(f"{field}.value"), quoted(f"{names[-1]}.value"), ""
    if by == "value":
        label = value
    elif by == "source":
        label = f"coalesce({quoted(f'{field}.source')}, 'A correction or a calculation')"
    else:
        found = pa.concat_tables(disputed(view, name).select(["jurisdiction", "entity"]) for name in disputable)
        disputes = f"LEFT JOIN (SELECT DISTINCT *, true AS disputed FROM {db.name(found)}) USING (jurisdiction, entity)"
        label = f"if(disputed, '{DISPUTED}', '{UNDISPUTED}')"
    has_value = f"{value} IS NOT NULL"
    if view.blobs.mask:
        has_value = f"{value} <> {literal(WITHHELD)}"
    point = rf"regexp_extract(left({shape}, 100), '\(([-0-9.e]+) ([-0-9.e]+)', ['x', 'y'])"
    db.rows(
        f"""CREATE TEMP TABLE drawn AS
        SELECT id, label, TRY_CAST(point.x AS FLOAT) AS x, TRY_CAST(point.y AS FLOAT) AS y
        FROM (SELECT jurisdiction || '/' || entity AS id, CASE WHEN {has_value} THEN {label} END AS label,
        {point} AS point FROM {preferred} {disputes} WHERE {shape} IS NOT NULL)"""
    )


def _label(low: str, high: str, *, ordered: bool) -> str:
    if low == high:
        return low
    return f"{low} to {high}" if ordered else "Others"


_COUNTED = "(SELECT label, count(*) AS entities FROM drawn WHERE label IS NOT NULL GROUP BY label)"


def _steps(db: Database, *, numeric: bool) -> str:
    place = "label::DOUBLE" if numeric else "label"
    counted = db.table(f"SELECT *, {place} AS place FROM {_COUNTED} ORDER BY place, label")
    shades = steps_of(counted["entities"].to_numpy(), STEPS)
    return f"FROM {db.name(counted.append_column('shade', pa.array(shades)))}"


def _kinds(by: ShadeBy) -> str:
    order = "label" if by == "disagreement" else "entities DESC, label"
    place = f"row_number() OVER (ORDER BY {order})"
    return f"SELECT *, {place} AS place, least({place}, {KINDS}) AS shade FROM {_COUNTED}"
