"""Counting the grades of a table."""

from collections import Counter
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.grade import CONTRADICTED, DECLARED, REPRODUCED
from muniment.model.deliveries import Cell, Grades
from muniment.support.columns import whole

_SAMPLES = 20
_OTHER_SAMPLES = 3
_SHOWN = 200
"""How many characters of a value a sample has."""
Locate = Callable[[object], str | None]


class Gradebook:
    """The counts of graded tables, and a few cells of each grade."""

    def __init__(self, columns: Sequence[str], samples: int | None = _SAMPLES) -> None:
        """`samples` is how many contradicted cells to keep. With None, all are kept."""
        self._columns = columns
        self._most = {CONTRADICTED: samples, DECLARED: _OTHER_SAMPLES, REPRODUCED: _OTHER_SAMPLES}
        self._counts = {name: Counter[str]() for name in columns}
        self._samples: dict[str, list[tuple[object, int, Cell]]] = {grade: [] for grade in self._most}
        self.rows = 0
        self.known = 0
        """The rows whose entity the store has."""
        self.outranked = 0
        """The cells whose value is that of a claim other than the preferred one."""

    def add(self, table: pa.Table, order: str = "id", locate: Locate = lambda _: None) -> None:
        """Count a table that `graded` gave. The samples are the first by the column `order`, which `locate` words."""
        self.rows += len(table)
        self.known += whole(table["known"]).true_count
        for index, name in enumerate(self._columns):
            for row in pc.value_counts(table[f"{index}.grade"]).to_pylist():
                self._counts[name][row["values"] or "blank"] += row["counts"]
            preferred = pc.fill_null(table[f"{index}.against"], "")
            self.outranked += whole(pc.not_equal(table[f"{index}.token"], preferred)).true_count
            for grade in self._samples:
                self._sample(table, index, grade, order, locate)

    def _sample(self, table: pa.Table, index: int, grade: str, order: str, locate: Locate) -> None:
        names = dict.fromkeys(["id", order, str(index), f"{index}.token", f"{index}.said", f"{index}.against"])
        rows = table.select(list(names)).filter(pc.equal(table[f"{index}.grade"], grade))
        if not len(rows):
            return
        most = self._most[grade]
        samples = self._samples[grade]
        for row in rows.sort_by(order).slice(0, most).to_pylist():
            evidence = None
            token = row[f"{index}.token"]
            if grade == CONTRADICTED:
                evidence = row[f"{index}.said"][:_SHOWN]
                token = row[f"{index}.against"]
            cell = Cell(
                key=row["id"],
                column=self._columns[index],
                value=row[str(index)][:_SHOWN],
                grade=grade,
                evidence=evidence,
                token=token,
                locator=locate(row[order]),
            )
            samples.append((row[order], index, cell))
        samples.sort(key=lambda sample: sample[:2])
        self._samples[grade] = samples[:most]

    @property
    def by_column(self) -> dict[str, Grades]:
        """How many cells of each column have each grade."""
        return {name: Grades(**counts) for name, counts in self._counts.items()}

    @property
    def samples(self) -> list[Cell]:
        """The contradicted cells first, then the declared, then the reproduced."""
        return [cell for samples in self._samples.values() for _, _, cell in samples]
