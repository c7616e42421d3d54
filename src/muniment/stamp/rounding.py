"""Numbers of a page that no double holds. A worker's parser rounds them without a word, so they are looked for here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from muniment.proof.sameness import is_rounded
from muniment.rules.stamped_values import converters
from muniment.stamp.pending import PendingCapture
from muniment.stamp.sheet import RAW
from muniment.support.columns import RefusedError

_LONG = "[0-9]{16}|[0-9.]{19}"
_NOT_PLAIN_TEXT = r"\x00"


class LongNumbers:
    """Those of one page's mapped attributes. Most pages have none, which a search of their bytes shows."""

    def __init__(self, source: PendingCapture, index: int) -> None:
        self._source = source
        self._by_record: dict[int, dict[str, str]] = defaultdict(dict)
        """By line, row or feature, and then by attribute."""
        if not _may_hold_one(source.blobs.chunks(source.pages[index].address)):
            return
        page = source.read_page(index)
        for name, cells in page.cells.items():
            is_long = pc.match_substring_regex(cells, rf"^\s*-?[0-9.]*({_LONG})[0-9.eE+-]*\s*$")
            for number, cell in zip(*(one.filter(is_long).to_pylist() for one in (page.positions, cells)), strict=True):
                self._by_record[number][name] = cell.strip()

    def restore(self, number: int, cells: list[str]) -> set[str]:
        """Give a record's rounded cells the page's own digits. Returns the fields whose values need those."""
        harmed: set[str] = set()
        for name, published in self._by_record.pop(number, {}).items():
            at = self._source.sheet.attributes.index(name)
            if is_rounded(cells[at], published):
                harmed.update(field for field in self._readers(at) if self._differ(field, [cells[at], published]))
                cells[at] = published
        return harmed

    def _readers(self, at: int) -> list[str]:
        return [field for field, cells in self._source.sheet.raws.items() if RAW + at in cells]

    def _differ(self, field: str, numbers: Sequence[str]) -> bool:
        """They do not if the field is a float, or has few places."""
        _, convert = converters(self._source.fields[field])
        try:
            return len({convert(Decimal(number)) for number in numbers}) > 1
        except RefusedError:
            return True


def _may_hold_one(chunks: Iterable[bytes]) -> bool:
    end = b""
    for chunk in chunks:
        if pc.match_substring_regex(pa.scalar(end + chunk), f"{_LONG}|{_NOT_PLAIN_TEXT}").as_py():
            return True
        end = chunk[-20:]  # a number may lie across two
    return False
