"""Every stored row of some keys. Of the rows that a later full table replaced, most questions need only the places."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from muniment.model.state import Source
from muniment.store.blobs import Blobs
from muniment.store.stretches import Stretch, stretches
from muniment.store.tables import Filter, Shape, read_stretches

Row = Mapping[str, Any]
_FEW_KEYS = 100


class _Kept(NamedTuple):
    source: Source
    """It is kept alive, so that its id cannot come to mean another."""
    rows: list[Row]


class _OldRow(Mapping[str, Any]):
    """A row whose raw text and claims are read when one of them is first asked for."""

    def __init__(self, record: Row, read: Callable[[], dict[tuple[int, int], Row]]) -> None:
        self._record, self._read = record, read

    def _whole(self) -> Row:
        return self._read()[self._record["t"], self._record["position"]]

    def __getitem__(self, name: str) -> Any:
        return self._record[name] if name in self._record else self._whole()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole())

    def __len__(self) -> int:
        return len(self._whole())


def rows_of_keys(blobs: Blobs, source: Source, keys: Collection[str], wanted: Filter, shape: Shape) -> list[Row]:
    """The rows of all of a source's tables that `wanted` picks for having one of these keys, in order."""
    every = stretches(source, range(len(source.tables)))

    def read(some: Sequence[Stretch], shape: Shape) -> list[Row]:
        return [row for part in read_stretches(blobs, source, some, shape, wanted) for row in part.to_pylist()]

    def kept(some: Sequence[Stretch], shape: Shape) -> list[Row]:
        """One question may ask for the same key's history several times."""
        name = id(source), frozenset(keys), tuple(stretch.tables for stretch in some), *shape.schema.names
        return blobs.recent(name, lambda: _Kept(source, read(some, shape))).rows

    def by_place(stretch: Stretch) -> dict[tuple[int, int], Row]:
        return {(row["t"], row["position"]): row for row in kept([stretch], shape)}

    fresh_start = source.fresh_start(len(source.tables))
    old = [stretch for stretch in every if stretch.tables.stop <= fresh_start]
    if not old or len(keys) >= _FEW_KEYS:
        return read(every, shape)
    readers: dict[int, Callable[[], dict[tuple[int, int], Row]]] = {}
    for stretch in old:
        readers |= dict.fromkeys(stretch.tables, cache(partial(by_place, stretch)))
    return [*(_OldRow(row, readers[row["t"]]) for row in kept(old, Shape())), *kept(every[len(old) :], shape)]
