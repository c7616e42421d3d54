"""The stored matches of a source that is matched by place or address.

A link joins one claim of a record's place or address, named by its origin, to one entity.
"""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.model.clock import END_OF_TIME
from muniment.model.state import Source
from muniment.resolve.moment import Moment
from muniment.store.blobs import Blobs
from muniment.store.tables import get_table

LINKS = pa.schema(
    [
        ("origin", pa.int64()),
        ("key", pa.string()),
        ("entity", pa.string()),
        ("share", pa.string()),
        ("ambiguous", pa.bool_()),
    ]
)


def read_links(blobs: Blobs, source: Source, *, ambiguous: bool = False) -> pa.Table:
    """Those that attach; or, with `ambiguous`, the candidates that were left for a person."""
    if not (links := source.links):
        return LINKS.empty_table()

    def read() -> pa.Table:
        rows = get_table(blobs, links.address)
        return rows.filter(pc.equal(rows["ambiguous"], ambiguous))

    return blobs.recent((links.address, ambiguous), read)


def count_links(blobs: Blobs, source: Source, origin: int) -> int:
    links = read_links(blobs, source)
    return len(links.filter(pc.equal(links["origin"], origin)))


def targets(moment: Moment, jurisdiction: str) -> Moment:
    """What records are matched against: the latest values of the sources that name their entities themselves."""
    refs = moment.refs.get(jurisdiction, ())
    own = tuple(ref for ref in refs if not moment.store.source(ref.address).definition.match.via)
    # Links serve every date, and follow merges as keys do, so they name entities as they are before either.
    decisions = ((address, moment.store.decision(address)) for address in moment.state.decisions)
    timeless = tuple(address for address, decision in decisions if not decision.effective and decision.kind != "merge")
    return Moment(moment.store, replace(moment.state, sources=own, decisions=timeless), moment.position, END_OF_TIME)
