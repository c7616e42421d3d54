"""Selection, stated once for Python and for SQL. It has two total orders:

1. `record_order` says which of one source's records for an entity leads. Only that one speaks, unless it `combines`.
2. `criteria` ranks a field's claims from the records that speak.

No criterion looks at when a capture was loaded or at where a row stands in it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from muniment.model.rules import NUMERIC
from muniment.model.state import FieldDefinition, Source
from muniment.model.withheld import WITHHELD
from muniment.resolve.claims import Claim
from muniment.resolve.records import Record
from muniment.store.tables import raw_name
from muniment.support.sql import pick, quoted

T = TypeVar("T")
TIE = "tie"
_LOWER_VALUE, _RAW_TEXT = "a tie, broken by the lower value", "a tie, broken by the raw text"
_AS_BEFORE = "a tie, broken by the rows' values before any was withheld"


class StandingRecord(NamedTuple):
    """A record that stands on the day that is asked about."""

    source: Source
    record: Record
    date: str
    """Its effective date, counting its latest confirmation."""


class Criterion(NamedTuple):
    """One step of an order, for Python and for SQL. `said` is how an answer words it."""

    name: str
    said: str
    of: Callable[[Any], Any]
    """Given a standing record, or a claim of one."""
    sql: str
    """Over rows that have `s`, their source's index."""
    descending: bool = False


_NEWEST = Criterion("newest", "newest effective date", lambda c: c.date, "date", descending=True)
_CONFIDENCE = Criterion(
    "confidence",
    "highest confidence",
    lambda c: float(c.record.confidence or 1),
    "coalesce(confidence::DOUBLE, 1)",
    descending=True,
)
_LISTED = Criterion("listed", "listed in a later release", lambda c: c.record.t, "listed", descending=True)
_KEY = Criterion(TIE, "a tie, broken by the record's key", lambda c: c.record.key, "key")


def outward_order(source: Source, entity: str) -> list[Criterion]:
    """The start of `record_order`, which needs none of a record's values.

    A polygon's share leaves out the ground that newer ones took from it, so among polygons the share comes first.
    """
    if source.links and source.links.has_shares:
        return [_CONFIDENCE, _NEWEST, _KEY]
    definition, order = source.definition, [_NEWEST, _CONFIDENCE]
    if definition.gathers_events:
        # Two records of one sale are its publisher's earlier and later word, whichever day each gives it.
        order.insert(0, _LISTED)
    if definition.match.by_key and definition.selection > 1 and not definition.combines:
        # After a merge, the survivor is not to take the retired entity's values because that one's id sorts first.
        order.append(Criterion("own", "its key is this entity's id", lambda c: c.record.key != entity, "key <> entity"))
    return [*order, _KEY]


def record_order(
    source: Source, entity: str = "", ranks: Mapping[tuple[int, int], int] | None = None
) -> list[Criterion]:
    """Which of a source's records for an entity leads. SQL needs no `entity` or `ranks`, since each row has its own."""
    return [*outward_order(source, entity), *inward_order(source, ranks or {})]


def inward_order(source: Source, ranks: Mapping[tuple[int, int], int]) -> list[Criterion]:
    """Rows that share a key are told apart by their values, in the order of the field map, and then their raw text.

    Those that have lost cells keep the order that they had, which `ranks` gives: see `resolve.row_order`.
    """
    order, definition = [], source.definition
    if source.repeats_keys and definition.selection > 1:
        order.append(Criterion(TIE, _AS_BEFORE, lambda c: ranks.get((c.record.t, c.record.position), 0), "kept_rank"))
        for field in definition.stated:
            order += _by_value(field, numeric=definition.fields[field].rule.type in NUMERIC)
        order += map(_by_raw_text, definition.slots(*definition.stated))
    return order


def _by_value(field: str, *, numeric: bool) -> list[Criterion]:
    value = quoted(f"{field}.value")
    order = [Criterion(TIE, "a tie, broken by a blank", lambda c: not c.record.value(field), f"{value} = ''")]
    if numeric:
        number = f"TRY_CAST({value} AS DOUBLE)"
        order.append(Criterion(TIE, _LOWER_VALUE, lambda c: _number(c.record.value(field)), number))
    return [*order, Criterion(TIE, _LOWER_VALUE, lambda c: c.record.value(field), value)]


def _number(value: str) -> float:
    """One that is withheld comes last, as it does in SQL."""
    if value == WITHHELD:
        return math.inf
    return float(value or 0)


def _by_raw_text(slot: int) -> Criterion:
    return Criterion(TIE, _RAW_TEXT, lambda c: c.record.raw(slot), quoted(raw_name(slot)))


def criteria(field: FieldDefinition, sources: Sequence[Source]) -> list[Criterion]:
    """The order in which a field's claims are preferred. `sources` are one jurisdiction's, in the order written."""
    names = [source.name for source in sources]
    stating = {s: source for s, source in enumerate(sources) if field.name in source.definition.fields}
    first = []
    if field.prefer == "confidence":
        first = [_CONFIDENCE]
    elif not isinstance(field.prefer, str):
        first = [_by_source(field.prefer, [source.name for source in stating.values()], names)]
    raws = []
    for s, source in stating.items():
        cells = ", ".join(quoted(raw_name(slot)) for slot in source.definition.slots(field.name))
        raws.append(f"WHEN {s} THEN [{cells}]::VARCHAR[]")
    return [
        *first,
        _NEWEST,
        _CONFIDENCE,
        _KEY,
        *_by_value(field.name, numeric=field.type in NUMERIC)[1:],  # a claim is never blank
        Criterion(TIE, "a tie, broken by the source's name", lambda c: c.source.name, pick(names, "s")),
        Criterion(TIE, _RAW_TEXT, lambda c: c.raw, f"CASE s {' '.join(raws)} END"),
    ]


def _by_source(listed: Sequence[str], stating: Sequence[str], names: Sequence[str]) -> Criterion:
    order = list(dict.fromkeys([*(name for name in listed if name in stating), *stating]))
    ranks = [order.index(name) if name in order else 0 for name in names]
    return Criterion("source", f"first in: {', '.join(order)}", lambda c: order.index(c.source.name), f"{ranks}[s + 1]")


def best_first(items: Sequence[T], order: Sequence[Criterion]) -> list[T]:
    """Records or claims, sorted by an order. Those that no criterion tells apart stay as they were given."""
    result = list(items)
    if len(result) < 2:
        return result
    for criterion in reversed(order):
        result.sort(key=criterion.of, reverse=criterion.descending)
    return result


def ranked(claims: Sequence[Claim], order: Sequence[Criterion]) -> list[Claim]:
    """Best first. Rows that agree are one claim, which stands where the best of them does."""
    if len(claims) < 2:
        return list(claims)
    best: dict[str, Claim] = {}
    for claim in best_first(claims, order):
        best.setdefault(claim.token, claim)
    return list(best.values())


def deciding(winner: object, loser: object, order: Sequence[Criterion]) -> Criterion:
    """The first criterion that tells two claims, or two records, apart."""
    return next((criterion for criterion in order if criterion.of(winner) != criterion.of(loser)), order[-1])


def sort_key(order: Sequence[Criterion], last: str | None = None) -> str:
    """SQL for a value that is least for the best row. The column `last` breaks any tie that remains."""
    terms = []
    for criterion in order:
        direction = "DESC" if criterion.descending else "ASC"
        terms.append(f"{criterion.sql}, '{direction} NULLS LAST'")
    if last:
        terms.append(f"{last}, 'ASC NULLS LAST'")
    return f"create_sort_key({', '.join(terms)})"
