"""The redacted copy of one table of a captured file, for all the sources that read it."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import ERASED
from muniment.model.erasure import Mention
from muniment.model.layout import in_words, locate
from muniment.read.protocol import Batch
from muniment.read.reading import Reading
from muniment.read.redacted import columns_to_copy, write_copy
from muniment.redact.targets import ErasedRecords, Finder
from muniment.redact.texts import Search
from muniment.support.columns import texts, trimmed

_SHORTEST_ID = 4
_MOST_MENTIONS = 50


@dataclass
class Copy:
    """A redacted copy in a scratch file, and what it has lost."""

    path: Path
    lost: dict[int, set[str]] = field(default_factory=dict)
    """By the position of a row, the columns whose cells were erased just now."""
    texts: set[str] = field(default_factory=set)
    """What those cells said."""
    mentions: list[Mention] = field(default_factory=list)


class Copier:
    """Writes a reading without the suppressed and the unmapped cells of the targets' records."""

    def __init__(
        self, reading: Reading, targets: Sequence[ErasedRecords], search: Search, *, looks_elsewhere: bool
    ) -> None:
        """If it `looks_elsewhere`, it notes the other rows whose unmapped cells hold an erased text."""
        self._reading, self._search, self._looks_elsewhere = reading, search, looks_elsewhere
        self._columns = columns_to_copy(reading)
        self._finders = [Finder(target, reading) for target in targets]
        mapped = {name for finder in self._finders for name in finder.mapped}
        self._unmapped = [name for name in self._columns if name not in mapped]
        self._identifying = {name for finder in self._finders for name in finder.identifying}
        self._ids = {name for target in targets for name in (*target.entities, *target.keys)}

    def write(self, original: str, folder: Path) -> Copy:
        """The copy. `original` is the address of the file that was published."""
        copy = Copy(folder / secrets.token_hex(8))
        for target in (finder.target for finder in self._finders):
            if numbers := target.twin_numbers.get(original):
                self._reading.twin_numbers.setdefault(target.definition.match_version, {}).update(numbers)
        write_copy(copy.path, self._reading, original, lambda batch: self._redacted(batch, copy))
        return copy

    def _redacted(self, batch: Batch, copy: Copy) -> Batch:
        cells = dict(zip(self._columns, batch.cells, strict=True))
        doomed = self._doomed(batch, cells)
        left, changed = erase_cells(cells, doomed, copy.texts)
        faults = batch.faults
        if changed:
            rows = list(changed)
            copy.lost.update(zip(batch.positions.take(rows).to_pylist(), changed.values(), strict=True))
            for finder in self._finders:
                for name, position, is_kept in finder.verdicts(cells, batch.positions, changed):
                    self._reading.verdicts.setdefault(name, {}).setdefault(position, is_kept)
            faults = pc.if_else(pc.and_(marked(rows, len(faults)), faults.is_valid()), ERASED, faults)  # it may quote
        if self._looks_elsewhere:
            self._note_mentions(batch, left, copy)
        return Batch(batch.positions, list(left.values()), faults)

    def _doomed(self, batch: Batch, cells: Mapping[str, pa.Array]) -> dict[int, set[str]]:
        """By the index of a row, the columns that it is to lose."""
        doomed, is_told = defaultdict[int, set[str]](set), pa.repeat(False, len(batch.faults))
        for finder in self._finders:
            hits, own = finder.find(cells, batch.faults)
            is_told = pc.or_(is_told, own)
            for hit in hits:
                if batch.faults[hit.index].is_valid:  # its cells may be under the wrong columns
                    doomed[hit.index].update(self._all_but_ids(cells, hit.index))
                elif not hit.needs_the_text or self._has_the_text(cells, hit.index):
                    doomed[hit.index].update(hit.columns, self._unmapped)
        strays = pc.indices_nonzero(pc.or_(batch.faults.is_valid(), pc.invert(pc.fill_null(is_told, False))))
        if len(strays) and cells:
            ids = texts(name for name in self._ids if len(name) >= _SHORTEST_ID)
            columns = [column.take(strays) for column in cells.values()]
            signs = (pc.or_(pc.is_in(trimmed(own), ids), self._search.rare.in_cells(own)) for own in columns)
            for index in strays.filter(reduce(pc.or_, signs)).to_pylist():
                doomed[index].update(self._all_but_ids(cells, index))
        return doomed

    def _all_but_ids(self, cells: Mapping[str, pa.Array], index: int) -> list[str]:
        return [name for name, column in cells.items() if column[index].as_py().strip() not in self._ids]

    def _has_the_text(self, cells: Mapping[str, pa.Array], index: int) -> bool:
        return any(self._search.rare.within(cells[name][index].as_py()) for name in self._unmapped)

    def _note_mentions(self, batch: Batch, cells: Mapping[str, pa.Array], copy: Copy) -> None:
        naming = [cells[name] for name in self._columns if name in self._identifying]
        for name in self._unmapped if self._search.rare else ():
            for index in pc.indices_nonzero(self._search.rare.in_cells(cells[name]))[:_MOST_MENTIONS].to_pylist():
                place = in_words(locate(self._reading.layouts, batch.positions[index].as_py()))
                where = f"{self._reading.name} {place}"
                if naming:
                    where += f" ({naming[0][index].as_py().strip()})"
                copy.mentions += self._search.mention(where, name, cells[name][index].as_py())


def erase_cells(
    cells: Mapping[str, pa.Array], doomed: Mapping[int, set[str]], said: set[str]
) -> tuple[dict[str, pa.Array], dict[int, set[str]]]:
    """The columns without the doomed cells, and by row those that were not blank. What they held is added to `said`."""
    left, changed = dict(cells), defaultdict[int, set[str]](set)
    for name, column in cells.items() if doomed else ():
        rows = [index for index, names in doomed.items() if name in names]
        held = zip(rows, column.take(pa.array(rows, pa.int64())).to_pylist(), strict=True)
        going = {index: text for index, text in held if text and text != ERASED}
        for index in going:
            changed[index].add(name)
        if going:
            said.update(going.values())
            left[name] = pc.if_else(marked(going, len(column)), ERASED, column)
    return left, changed


def marked(indexes: Iterable[int], rows: int) -> pa.Array:
    """For each of so many rows, whether its index is one of these."""
    mask = np.zeros(rows, bool)
    mask[list(indexes)] = True
    return pa.array(mask)
