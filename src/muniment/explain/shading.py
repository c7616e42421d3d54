"""Sorting the entities that have a shape into a few shades, for a map: by value, by source or by disagreement."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.conflicts import disputed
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


class Shading(NamedTuple):
    """A map's legend, and a table with the `id` and the `shade` of each entity."""

    legend: Legend
    shades: pa.Table

    @property
    def nbytes(self) -> int:
        """Its size, for a cache."""
        return int(self.shades.nbytes)

    def of(self, entities: Sequence[str]) -> dict[str, int]:
        """The place in the legend of each of these entities that has a shade."""
        own = self.shades.filter(pc.is_in(self.shades["id"], texts(entities)))
        return dict(zip(own["id"].to_pylist(), own["shade"].to_pylist(), strict=True))


def shape_field(view: StoreView) -> str:
    """The first field that holds shapes. Raises NotFoundError if none does."""
    for name, field in view.fields.items():
        if field.type == "geometry":
            return name
    raise NotFoundError("No field holds shapes, so there is nothing to draw.", "Map a field of type geometry.")


def shading(view: StoreView, field: str, by: ShadeBy) -> Shading:
    """A legend for one field, and the shade of each entity that has both a shape and a value."""
    kind, shape = view.fields[field].type, shape_field(view)
    names = list(dict.fromkeys([field, shape]))
    if (kind, by) == ("geometry", "value"):
        raise InputError(f"{field} is a shape, which has no colour.", "Colour it by source, or choose another field.")
    with Database() as db:
        preferred = db.stream(schema_of(names), lambda: preferred_batches(view, names, tokens=False))
        value, source, disputes = quoted(f"{field}.value"), quoted(f"{field}.source"), ""
        if by == "value":
            label = value
        elif by == "source":
            label = f"coalesce({source}, 'A correction or a calculation')"
        else:
            disputes = f"LEFT JOIN {db.name(disputed(view, field))} USING (jurisdiction, entity)"
            label = f"""if("values" IS NULL, '{UNDISPUTED}', '{DISPUTED}')"""
        has_value = f"{value} IS NOT NULL"
        if view.blobs.mask:
            has_value = f"{value} <> {literal(WITHHELD)}"
        db.rows(
            f"""CREATE TEMP TABLE drawn AS SELECT jurisdiction || '/' || entity AS id,
            CASE WHEN {has_value} THEN {label} END AS label
            FROM {preferred} {disputes} WHERE {quoted(f"{shape}.value")} IS NOT NULL"""
        )
        ordered = by == "value" and kind in (*NUMERIC, "date", "timestamp")
        classes = _steps(kind in NUMERIC) if ordered else _kinds(by)
        db.rows(f"CREATE TEMP TABLE classes AS {classes}")
        rows = db.rows(
            """SELECT arg_min(label, place), arg_max(label, place), sum(entities) FROM classes
            GROUP BY shade ORDER BY shade"""
        )
        [(without,)] = db.rows("SELECT count(*) FROM drawn WHERE label IS NULL")
        dense = "SELECT label, dense_rank() OVER (ORDER BY shade) - 1 AS shade FROM classes"
        shades = db.table(f"SELECT id, shade::TINYINT AS shade FROM drawn JOIN ({dense}) USING (label)")
    labels = [Shade(_label(low, high, ordered=ordered), count) for low, high, count in rows]
    return Shading(Legend(field=field, by=by, ordered=ordered, shades=labels, without=without), shades)


def _label(low: str, high: str, *, ordered: bool) -> str:
    if low == high:
        return low
    return f"{low} to {high}" if ordered else "Others"


_COUNTED = "(SELECT label, count(*) AS entities FROM drawn WHERE label IS NOT NULL GROUP BY label)"


def _steps(numeric: bool) -> str:
    """About as many entities in each, and equal values always in the same one."""
    place = "label::DOUBLE" if numeric else "label"
    before = f"sum(entities) OVER (ORDER BY {place}, label) - entities"
    return f"SELECT *, {place} AS place, ({before}) * {STEPS} // sum(entities) OVER () AS shade FROM {_COUNTED}"


def _kinds(by: ShadeBy) -> str:
    order = "label" if by == "disagreement" else "entities DESC, label"
    place = f"row_number() OVER (ORDER BY {order})"
    return f"SELECT *, {place} AS place, least({place}, {KINDS}) AS shade FROM {_COUNTED}"
