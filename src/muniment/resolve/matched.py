"""The stored links of a reference that is filled by place or address. Both resolvers choose among them here.

A link joins a place or address, named by its digest in `located`, to one claim of another entity's, for a period.
Every value that a source or a correction ever gave has its links, so whichever is preferred on a day finds its own.
`holder` is an entity that has had the value. `on_a_word` says that a worker or a correction gave the other's claim.
A link with a `doubt` fills nothing: it is a candidate, left for a person.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.decisions.records import MatchDecision
from muniment.model.periods import Period
from muniment.resolve.links import on_day
from muniment.resolve.view import StoreView
from muniment.store.tables import among, kept_table
from muniment.support.columns import texts, whole

_DIGITS = 32
_TEXTS = ("located", "holder", "entity", "token", "share", "doubt", "since", "until")
REFERENCE_LINKS = pa.schema([*((name, pa.string()) for name in _TEXTS), ("on_a_word", pa.bool_())])


class ReferenceLink(NamedTuple):
    """One link of a place or address. Where merged entities or several polygons give more, the least is taken."""

    entity: str
    token: str
    share: str | None
    doubt: str | None
    period: Period


def digest_of(value: str) -> str:
    """The name of a place or address among links."""
    return sha256(value.encode()).hexdigest()[:_DIGITS]


def digest_sql(value: str) -> str:
    """`digest_of`, from SQL for a value."""
    return f"sha256({value})[:{_DIGITS}]"


def digests_of(values: pa.Array) -> pa.Array:
    """`digest_of` each of these, and a null for each null."""
    from muniment.support.engine import compute  # it loads DuckDB, which most answers do without

    return whole(compute({"value": values}, f"SELECT {digest_sql('value')} FROM given").column(0))


def reference_links(view: StoreView, jurisdiction: str, field: str) -> pa.Table:
    """Every link and candidate of a field, on any day."""
    stored = [source.references[field] for source in view.sources(jurisdiction) if field in source.references]
    return pa.concat_tables([REFERENCE_LINKS.empty_table(), *(kept_table(view.blobs, one.address) for one in stored)])


def first_day_met(view: StoreView, jurisdiction: str, field: str) -> str | None:
    """The first day on which there was anything to match a field against."""
    stored = (source.references[field] for source in view.sources(jurisdiction) if field in source.references)
    return next((one.first_day for one in stored), None)


def chosen_links(view: StoreView, jurisdiction: str, field: str) -> pa.Table:
    """Those that fill a field on the view's day, in order of `located`. The first for each is the one taken."""
    links = on_day(reference_links(view, jurisdiction, field), view.as_of)
    links = links.filter(links["doubt"].is_null())
    return links.sort_by([(name, "ascending") for name in ("located", "entity", "token")]).combine_chunks()


def links_of_values(
    view: StoreView, jurisdiction: str, field: str, values: Iterable[str]
) -> dict[str, list[ReferenceLink]]:
    """For each of these places or addresses that has any, its links on every day, in the order of `chosen_links`."""
    by_digest = {digest_of(value): value for value in values}
    links = reference_links(view, jurisdiction, field)
    found = defaultdict[str, set[ReferenceLink]](set)
    for row in links.filter(among("located", texts(by_digest))(links)).to_pylist():
        period = Period(row["since"], row["until"])
        found[by_digest[row["located"]]].add(
            ReferenceLink(row["entity"], row["token"], row["share"], row["doubt"], period)
        )
    return {value: sorted(own, key=lambda link: (link.entity, link.token)) for value, own in found.items()}


def ever_linked_to(view: StoreView, jurisdiction: str, field: str, ids: Collection[str]) -> set[str]:
    """The entities whose place or address has ever led to one of these. It may name too many."""
    links = reference_links(view, jurisdiction, field)
    holders = links["holder"].filter(pc.and_(among("entity", texts(ids))(links), links["doubt"].is_null()))
    # A person may have given one of those records to another entity.
    moved = {one.entity for one in view.decisions.all_of(MatchDecision) if one.jurisdiction == jurisdiction}
    return {*holders.to_pylist(), *moved} - {""} if len(holders) else set()
