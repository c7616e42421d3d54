"""Numbers of a page that no double holds. A worker's parser rounds them without a word, so they are looked for here."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from muniment.proof.sameness import has_a_doubles_digits, passes_for
from muniment.read.json_text import decode_as_written, encoded
from muniment.rules.stamped_values import converters
from muniment.stamp.pending import PendingCapture
from muniment.stamp.sheet import RAW
from muniment.support.columns import RefusedError

_LONG = r"[0-9]{16}|[0-9.]{17}|\b[0-9]+[eE][-+]?[0-9]{3,}\b"
"""More digits than a double always holds, or an exponent that it may not reach."""
_NUMBER_OR_JSON = r"^\s*([\[{]|-?[0-9.][0-9.eE+-]*\s*$)"
_WHOLE = re.compile(r"-?[0-9]+")
_NEAR = 1e-14
"""Some parsers, such as that of pandas, miss the nearest double by a little."""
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
            is_long = pc.and_(*(pc.match_substring_regex(cells, pattern) for pattern in (_LONG, _NUMBER_OR_JSON)))
            for number, cell in zip(*(one.filter(is_long).to_pylist() for one in (page.positions, cells)), strict=True):
                self._by_record[number][name] = cell.strip()

    def restore(self, number: int, cells: list[str]) -> set[str]:
        """Give a record's rounded cells the page's own digits. Returns the fields whose values need those."""
        harmed: set[str] = set()
        for name, published in self._by_record.pop(number, {}).items():
            at = self._source.sheet.attributes.index(name)
            restored = _restored(cells[at], published)
            if restored != cells[at]:
                harmed.update(field for field in self._readers(at) if self._differ(field, [cells[at], restored]))
                cells[at] = restored
        return harmed

    def _readers(self, at: int) -> list[str]:
        return [field for field, cells in self._source.sheet.raws.items() if RAW + at in cells]

    def _differ(self, field: str, numbers: Sequence[str]) -> bool:
        """They do not if the field is made of doubles, or has few places."""
        definition = self._source.fields[field]
        if definition.type in ("float", "geometry"):
            return not all(numbers)
        _, convert = converters(definition)
        try:
            return len({convert(Decimal(number)) for number in numbers}) > 1
        except (RefusedError, ArithmeticError):  # a list or an object is no number
            return True


def is_rounded(quote: str, cell: str) -> bool:
    """Whether the quotation of a number is not true, but is what a parser's double kept of it."""
    try:
        double = float(cell)
        if passes_for(quote, cell) or not Decimal(cell).is_finite():
            return False
        if math.isinf(double):  # JavaScript writes that as null
            return not quote or float(quote) == double
        if _WHOLE.fullmatch(cell) and Decimal(cell) == Decimal(repr(double)):
            return False
        return math.isclose(float(quote), double, rel_tol=_NEAR) and has_a_doubles_digits(quote)
    except (ArithmeticError, ValueError):
        return False


def _restored(quote: str, cell: str) -> str:
    """The quotation, with the page's digits for each number in it that was rounded."""
    if quote == cell:
        return quote
    if is_rounded(quote, cell):
        return cell
    if not quote.startswith(("[", "{")) or passes_for(quote, cell):
        return quote
    try:
        ours = decode_as_written(quote)
        restored = encoded(_with_digits_of(decode_as_written(cell), ours))
    except (ValueError, RecursionError):
        return quote
    if restored == encoded(ours):
        return quote
    return restored


def _with_digits_of(published: object, quoted: object) -> object:
    """The page's side of an object may be flat: the text of each member, by its dotted path."""
    if isinstance(quoted, dict) and isinstance(published, dict):
        return {name: _with_digits_of(_member(published, name), item) for name, item in quoted.items()}
    if isinstance(quoted, list) and isinstance(published, str):
        published = decode_as_written(published)
    if isinstance(quoted, list) and isinstance(published, list) and len(quoted) == len(published):
        return list(map(_with_digits_of, published, quoted))
    digits = published if isinstance(published, str) else encoded(published)
    if is_rounded(encoded(quoted), digits):
        return msgspec.Raw(digits.encode())
    return quoted


def _member(published: dict[str, object], name: str) -> object:
    if name in published:
        return published[name]
    within = f"{name}."
    return {path.removeprefix(within): item for path, item in published.items() if path.startswith(within)}


def _may_hold_one(chunks: Iterable[bytes]) -> bool:
    end = b""
    for chunk in chunks:
        if pc.match_substring_regex(pa.scalar(end + chunk), f"{_LONG}|{_NOT_PLAIN_TEXT}").as_py():
            return True
        end = chunk[-20:]  # a number may lie across two
    return False
