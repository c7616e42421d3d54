"""Finding the header among the first rows of a grid, below any titles."""

from collections import Counter
from collections.abc import Sequence

from muniment.errors import UnreadableError
from muniment.read.protocol import Row, hits

SAMPLE_ROWS = 100
MAX_COLUMNS = 16_384


def filled_count(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(sample: Sequence[Row], hints: Sequence[str]) -> Row:
    """The row that names the most wanted columns; among equals the fullest, then the first."""
    if not any(filled_count(row.cells) for row in sample):
        raise UnreadableError("it is empty.", "Export or download it again.")
    return max(sample, key=lambda row: (hits(row.cells, hints), filled_count(row.cells), -row.position))


def name_columns(header: Sequence[str]) -> list[str]:
    """A name for every column. Repeated names are all numbered, so that none is picked by accident."""
    if len(header) > MAX_COLUMNS:
        raise UnreadableError(f"it has more than the limit of {MAX_COLUMNS:,} columns.", "Check its separator.")
    names = [cell.strip() or unnamed(index) for index, cell in enumerate(header)]
    totals, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if totals[name] > 1:
            seen[name] += 1
            names[index] = f"{name} ({seen[name]})"
    return names


def unnamed(index: int) -> str:
    return f"(column {index + 1})"


def is_unnamed(name: str) -> bool:
    return name.startswith("(column ")
