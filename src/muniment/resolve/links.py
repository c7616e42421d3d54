"""The stored matches of a source that is matched by place or address.

A link joins one claim of a record's place or address, named by its origin, to one entity, from the day `since` up to
the day before `until`. `share` is what the record covers together with the polygons that say the same, less what newer
ones took; `own_share` is what it covers by itself, if that differs. A link with a `doubt` attaches nothing: it is a
candidate, left for a person.
"""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.model.clock import END_OF_TIME, START_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.entities import MergeDecision
from muniment.model.state import Source
from muniment.resolve.view import StoreView
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table
from muniment.support.columns import NO_TEXT

LINKS = pa.schema(
    [
        ("origin", pa.int64()),
        *((name, pa.string()) for name in ("key", "entity", "share", "own_share", "doubt", "since", "until")),
    ]
)


def stored_links(blobs: Blobs, address: str) -> pa.Table:
    """Every link and candidate, with the columns of LINKS."""
    rows = get_table(blobs, address)
    if "ambiguous" in rows.column_names:  # as format 1 wrote them
        nothing = pa.nulls(len(rows), pa.string())
        doubt = pc.if_else(rows["ambiguous"], "ambiguous", NO_TEXT)
        always = pa.repeat(START_OF_TIME, len(rows))
        return pa.table([*rows.columns[:4], nothing, doubt, always, nothing], schema=LINKS)
    return rows


def read_links(blobs: Blobs, source: Source, *, doubtful: bool = False) -> pa.Table:
    """Those that attach, on any day; or, with `doubtful`, the candidates that were left for a person."""
    if not (links := source.links):
        return LINKS.empty_table()

    def read() -> pa.Table:
        rows = stored_links(blobs, links.address)
        return rows.filter(pc.equal(rows["doubt"].is_valid(), doubtful))

    return blobs.recent((links.address, doubtful), read)


def on_day(links: pa.Table, day: str) -> pa.Table:
    """The links that hold on one day."""
    not_ended = pc.fill_null(pc.greater(links["until"], day), True)
    return links.filter(pc.and_(pc.less_equal(links["since"], day), not_ended))


def count_links(blobs: Blobs, source: Source, origin: int, day: str) -> int:
    """How many entities one claim of a place or address is linked to on a day."""
    links = read_links(blobs, source)
    return len(on_day(links.filter(pc.equal(links["origin"], origin)), day))


def targets(view: StoreView, jurisdiction: str, day: str = END_OF_TIME) -> StoreView:
    """What records are matched against: the values of the sources that name their entities themselves."""
    refs = view.refs.get(jurisdiction, ())
    own = tuple(ref for ref in refs if not view.store.source(ref.address).definition.match.via)
    # Links follow merges and splits as keys do, so they name entities as they are before either.
    timeless = tuple(address for address in view.state.decisions if _is_timeless(view.store.decision(address)))
    return StoreView(view.store, replace(view.whole, sources=own, decisions=timeless), view.position, day, view.kind)


def _is_timeless(decision: Decision) -> bool:
    return not decision.begins and not isinstance(decision, MergeDecision)


def day_met(source: Source, day: str) -> str:
    """The day whose shapes or addresses a source's links of this day were made against."""
    if source.links and source.links.first_day:
        return max(day, source.links.first_day)
    return END_OF_TIME
