"""The ids and addresses that a search looks through, and the form in which they are compared."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from muniment.resolve.entities import EntityResolver
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView

_GAP = r"[^\pL\pN]+"
_COLUMNS = pa.schema([(name, pa.string()) for name in ("entity", "id", "address", "words", "retired")])


def index_of(view: StoreView, field: str | None) -> pa.Table:
    """A row for each entity, and then for each that a merge or a split has `retired`. `field` has the addresses."""
    parts = [_COLUMNS.empty_table()]
    for batch in preferred_batches(view, [field] if field else [], tokens=False):
        addresses = batch[f"{field}.value"] if field else pa.nulls(len(batch), pa.string())
        entities = pc.binary_join_element_wise(batch["jurisdiction"], batch["entity"], "/")
        parts.append(_rows(entities, batch["entity"], addresses, pa.nulls(len(batch), pa.string())))
    index = pa.concat_tables(parts)
    if retired := list(_retired(view, field)):
        ended = _rows(*(pa.array(column, pa.string()) for column in zip(*retired, strict=True)))
        standing = index.filter(pc.invert(pc.is_in(index["entity"], ended["entity"])))
        return pa.concat_tables([standing, ended])
    return index


def bare(ids: pa.Array) -> pa.Array:
    """Ids without their punctuation, case, accents or leading zeros."""
    return pc.utf8_ltrim(pc.replace_substring_regex(_folded(ids), _GAP, ""), "0")


def spaced(addresses: pa.Array) -> pa.Array:
    """Addresses as plain words in capitals, with a space on both sides of each."""
    words = pc.replace_substring_regex(_folded(addresses), _GAP, " ")
    return pc.binary_join_element_wise("", pc.replace_substring_regex(words, r"(\d)(ST|ND|RD|TH)\b", r"\1"), "", " ")


def _folded(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\pM+", "")
    return pc.utf8_upper(texts)


def _rows(entities: pa.Array, ids: pa.Array, addresses: pa.Array, retired: pa.Array) -> pa.Table:
    return pa.table([entities, bare(ids), addresses, spaced(addresses), retired], schema=_COLUMNS)


def _retired(view: StoreView, field: str | None) -> Iterator[tuple[str, str, str | None, str]]:
    """The entity, its id, the last address that a record gave it, and what became of it."""
    fates = dict.fromkeys(view.decisions.merged, "merged") | dict.fromkeys(view.decisions.split, "split")
    for here in sorted({jurisdiction for jurisdiction, _ in fates}):
        ids = sorted(id for jurisdiction, id in fates if jurisdiction == here)
        addresses = _last_addresses(view, here, ids, field) if field else {}
        for id in ids:
            yield f"{here}/{id}", id, addresses.get(id), fates[here, id]


def _last_addresses(view: StoreView, here: str, ids: list[str], field: str) -> dict[str, str]:
    """By the entity that each record itself names, since a merge gives the records to another."""
    dated = []
    for key_history in EntityResolver(view.about(field), here, ids, [field]).key_histories.values():
        source = key_history.source
        if field in source.definition.fields and not source.withdrawn:
            for record in key_history.records():
                if address := record.value(field):
                    dated.append((source.dates[record.t], record.entity, address))
    return {entity: address for _, entity, address in sorted(dated)}
