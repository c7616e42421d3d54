"""Twins are records without an id that agree in what identifies them. Their other cells say which is which."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count, product
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import ERASED
from muniment.model.names import Attribute
from muniment.model.state import SourceDefinition
from muniment.rules.keys import without_numbers
from muniment.support.columns import texts

_MOST_COMPARISONS = 250_000
"""Past this, the twins that have no exact match are paired in the order of their keys."""
_DEED_NUMBER = re.compile(
    r"(?i)deed|instrument|excise|book|page|receipt|reception|liber$|folio|crfn|ref(erence)?$|doc(ument)?$"
    r"|(doc|document|recording|sale|transaction|entry|filing|ref|reference).?(id|n[our]|#)"
)
_NO_DEED_NUMBER = re.compile(r"(?i)date|type|code|price|amount|tax$")


class Twin(NamedTuple):
    row: int
    key: str
    spelling: tuple[str, ...]
    """Its identifying cells, as they were written."""
    others: tuple[str, ...]


Pair = tuple[Twin, Twin]


def deed_columns(definition: SourceDefinition) -> list[Attribute]:
    """Those that are named like the number of a deed, and neither identify a record nor are personal."""
    personal = [definition.attributes[slot] for slot in definition.slots(*definition.personal)]
    others = [one for one in definition.attributes if one not in (*definition.match.content, *personal)]
    return [one for one in others if _DEED_NUMBER.search(one[0]) and not _NO_DEED_NUMBER.search(one[0])]


def paired(standing: Sequence[Twin], listed: Sequence[Twin]) -> list[Pair]:
    """Pairs of a standing twin and one that a later release lists, the most alike first."""
    telling = sorted({*_telling_cells(standing), *_telling_cells(listed)})
    olds, news = (_in_order(side, telling) for side in (standing, listed))
    pairs: list[Pair] = []
    for find in (_wholly_alike, _alike_but_for_spelling, _most_alike):
        found = list(find(olds, news))
        if find is _most_alike and pairs:
            # Others were found as they were, so nothing was respelled: one with nothing in common is another record.
            found = [pair for pair in found if likeness(pair)]
        pairs += found
        if len(found) == min(len(olds), len(news)):
            break
        old_rows, new_rows = {old.row for old, _ in found}, {new.row for _, new in found}
        olds = [old for old in olds if old.row not in old_rows]
        news = [new for new in news if new.row not in new_rows]
    return pairs


def _telling_cells(twins: Sequence[Twin]) -> Iterator[int]:
    """Those in which they differ. A cell that all have alike says nothing of which is which."""
    for place, cells in enumerate(zip(*(twin.others for twin in twins), strict=True)):
        if len(set(cells)) > 1:
            yield place


def _in_order(twins: Sequence[Twin], telling: Sequence[int]) -> list[Twin]:
    by_key = sorted(twins, key=lambda twin: (len(twin.key), twin.key))
    return [twin._replace(others=tuple(twin.others[place] for place in telling)) for twin in by_key]


def likeness(pair: Pair) -> int:
    """In how many of their other cells they agree. One that was erased may have said anything."""
    return sum(old in (new, ERASED) for old, new in zip(pair[0].others, pair[1].others, strict=True))


def _wholly_alike(olds: list[Twin], news: list[Twin]) -> Iterator[Pair]:
    return _equal_in(lambda twin: (twin.spelling, twin.others), olds, news)


def _alike_but_for_spelling(olds: list[Twin], news: list[Twin]) -> Iterator[Pair]:
    return _equal_in(lambda twin: twin.others, olds, news)


def _equal_in(cells: Callable[[Twin], Hashable], olds: list[Twin], news: list[Twin]) -> Iterator[Pair]:
    waiting = defaultdict[Hashable, deque[Twin]](deque)
    for old in olds:
        waiting[cells(old)].append(old)
    for new in news:
        if equal := waiting[cells(new)]:
            yield equal.popleft(), new


def _most_alike(olds: list[Twin], news: list[Twin]) -> Iterator[Pair]:
    if len(olds) * len(news) > _MOST_COMPARISONS:
        yield from zip(olds, news, strict=False)
        return
    old_rows, new_rows = set[int](), set[int]()
    for old, new in sorted(product(olds, news), key=lambda pair: -likeness(pair)):
        if old.row not in old_rows and new.row not in new_rows:
            old_rows.add(old.row)
            new_rows.add(new.row)
            yield old, new


def with_free_numbers(keys: pa.Array, standing: pa.Array) -> pa.Array:
    """The keys of new records. One that a standing record has gets the lowest number that is free."""
    clashes = pc.is_in(keys, standing.filter(pc.is_in(standing, keys)))
    if not clashes.true_count:
        return keys
    clashing = keys.filter(clashes)
    hashes = without_numbers(clashing)
    taken = set()
    for side in (keys, standing):
        taken.update(side.filter(pc.is_in(without_numbers(side), hashes)).to_pylist())
    numbers = defaultdict[str, Iterator[int]](lambda: count(2))
    renamed = {}
    for key, first in sorted(zip(clashing.to_pylist(), hashes.to_pylist(), strict=True)):
        free = first
        while free in taken:
            free = f"{first}-{next(numbers[first])}"
        taken.add(free)
        renamed[key] = free
    return pc.replace_with_mask(keys, clashes, texts(renamed[key] for key in clashing.to_pylist()))
