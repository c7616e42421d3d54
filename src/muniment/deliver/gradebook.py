"""Counting the grades of a table."""

from collections import Counter
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.deliver.grade import CONTRADICTED, DECLARED, REPRODUCED
from muniment.model.deliveries import Cell, Grades
from muniment.support.columns import whole

_SAMPLES = 20


class Gradebook:
    """The counts of graded tables, and a few cells of each grade."""

    def __init__(self, columns: Sequence[str], samples: int | None = _SAMPLES) -> None:
        self._columns, self._most = columns, samples
        self._counts = {name: Counter[str]() for name in columns}
        self._samples: dict[str, list[tuple[object, int, Cell]]] = {CONTRADICTED: [], DECLARED: [], REPRODUCED: []}
        self.rows = self.known = self.outranked = 0

    def add(self, table: pa.Table, order: str = "id", locate: Callable[[object], str | None] = lambda _: None) -> None:
        self.rows, self.known = self.rows + len(table), self.known + whole(table["known"]).true_count
        for index, name in enumerate(self._columns):
            grades = table[f"{index}.grade"]
            self._counts[name].update(
                {row["values"] or "blank": row["counts"] for row in pc.value_counts(grades).to_pylist()}
            )
            token, preferred = table[f"{index}.token"], pc.fill_null(table[f"{index}.against"], "")
            self.outranked += whole(pc.not_equal(token, preferred)).true_count
            for grade, cells in self._samples.items():
                most = self._most if grade == CONTRADICTED else 3
                names = list(
                    dict.fromkeys(["id", order, str(index), *(f"{index}.{n}" for n in ("token", "said", "against"))])
                )
                own = table.select(names).filter(pc.equal(grades, grade))
                for row in own.sort_by(order).slice(0, most).to_pylist() if len(own) else ():
                    against = (
                        (row[f"{index}.said"], row[f"{index}.against"])
                        if grade == CONTRADICTED
                        else (None, row[f"{index}.token"])
                    )
                    cells.append(
                        (
                            row[order],
                            index,
                            Cell(
                                row["id"],
                                name,
                                row[str(index)][:200],
                                grade,
                                against[0] and against[0][:200],
                                against[1],
                                locate(row[order]),
                            ),
                        )
                    )
                cells.sort(key=lambda cell: cell[:2])
                del cells[len(cells) if most is None else most :]

    @property
    def by_column(self) -> dict[str, Grades]:
        return {name: Grades(**counts) for name, counts in self._counts.items()}

    @property
    def samples(self) -> list[Cell]:
        return [cell for cells in self._samples.values() for *_, cell in cells]
