"""Selection: one total order on a field's claims, stated once for Python and for SQL.

No criterion looks at when a capture was loaded or at where a row stands in it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from muniment.model.rules import NUMERIC
from muniment.model.state import Field, Source
from muniment.resolve.claims import Claim
from muniment.sql import pick, quoted
from muniment.store.tables import raw_name

TIE = "tie"


class Criterion(NamedTuple):
    name: str
    said: str
    of: Callable[[Any], Any]
    """Given a claim that has a source and a record."""
    sql: str
    """Over rows that have `s`, their source's index."""
    descending: bool = False


def criteria(field: Field, sources: Sequence[Source]) -> list[Criterion]:
    """`sources` are those of one jurisdiction, in the order written."""
    names, value = [source.name for source in sources], quoted(f"{field.name}.value")
    stating = [source.name for source in sources if field.name in source.definition.fields]
    listed = [] if isinstance(field.prefer, str) else field.prefer
    order = list(dict.fromkeys([*(name for name in listed if name in stating), *stating]))
    ranks = [order.index(name) if name in order else 0 for name in names]
    by_source = Criterion(
        "source", f"first in: {', '.join(order)}", lambda c: order.index(c.source.name), f"{ranks}[s + 1]"
    )
    newest = Criterion("newest", "newest effective date", lambda c: c.date, "date", descending=True)
    confidence = Criterion(
        "confidence",
        "highest confidence",
        lambda c: float(c.record.confidence or 1),
        "coalesce(confidence::DOUBLE, 1)",
        True,
    )
    slots = {s: source.definition.slots(field.name) for s, source in enumerate(sources) if source.name in stating}
    raws = " ".join(f"WHEN {s} THEN [{', '.join(map(quoted, map(raw_name, slots[s])))}]::VARCHAR[]" for s in slots)
    first = {"newest": [], "confidence": [confidence]}[field.prefer] if isinstance(field.prefer, str) else [by_source]
    by_number = Criterion(
        TIE, "a tie, broken by the lower value", lambda c: float(c.value), f"TRY_CAST({value} AS DOUBLE)"
    )
    return [
        *first,
        newest,
        confidence,
        Criterion(TIE, "a tie, broken by the record's key", lambda c: c.record.key, "key"),
        *([by_number] if field.type in NUMERIC else []),
        Criterion(TIE, "a tie, broken by the lower value", lambda c: c.value, value),
        Criterion(TIE, "a tie, broken by the source's name", lambda c: c.source.name, pick(names, "s")),
        Criterion(TIE, "a tie, broken by the raw text", lambda c: c.raw, f"CASE s {raws} END"),
    ]


def ranked(claims: Sequence[Claim], order: Sequence[Criterion]) -> list[Claim]:
    """Best first. Rows that agree are one claim, which stands where the best of them does."""
    result = list(claims)
    for criterion in reversed(order) if len(result) > 1 else ():
        result.sort(key=criterion.of, reverse=criterion.descending)
    best: dict[str, Claim] = {}
    for claim in result:
        best.setdefault(claim.token, claim)
    return list(best.values())


def deciding(winner: Claim, loser: Claim, order: Sequence[Criterion]) -> Criterion:
    return next((criterion for criterion in order if criterion.of(winner) != criterion.of(loser)), order[-1])


def sort_key(order: Sequence[Criterion]) -> str:
    terms = (f"{criterion.sql}, '{'DESC' if criterion.descending else 'ASC'} NULLS LAST'" for criterion in order)
    return f"create_sort_key({', '.join(terms)})"
