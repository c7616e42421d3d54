"""Keys that need care. Spreadsheets wrap them in formulas, round them and add totals; identical rows share one."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from muniment.support.columns import Cells, RefusedError, each_distinct, filled, joined, may_hold, whole

TOTALS = "a row of totals, not a record"
NO_FIGURES = "the columns that identify it are all blank or unreadable, as in a row of units or a footnote"
_WORD = "(?:grand |sub-? ?)?(?:totals?|totales?|totaux|totaal|totalt|summe|gesamt|gesamtsumme|insgesamt)"
_COUNTED = "accounts|count|lots|parcels|pins|properties|records|rows|sales"
_ONLY_TOTAL = f"(?i)^{_WORD}(?: (?:{_COUNTED}))?[ :]*$"
_SUMMARY = r"(?i)^(?:average|avg|count|max|maximum|mean|median|min|minimum|sum)(?: [a-z ]+)?[ .:]*$"
_TOTAL_IN_PHRASE = f"(?i)^[*= -]*{_WORD}(?:[ :]|$)| {_WORD}[ :*]*$"
_FIGURE = r"^[^\pL]*[0-9][^\pL]*$|[0-9]{3}"
_NO_FIGURE = r"^[^0-9]*$|\pL{4}.* .*\pL{4}"
_PHRASE = r"\pL{4}.* | .*\pL{4}"
_EXPONENT = r"^[1-9](?:(?:\.[0-9]+)?[eE]\+[0-9]{1,3}|\.[0-9]+[eE][0-9]{2})$"


def without_formula(column: pa.Array) -> pa.Array:
    """Exports write ="00123" so that a spreadsheet keeps the zeros. The cell says 00123."""
    if not may_hold(column, b"="):
        return column
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(column, '^="([^"]*)"$', r"\1"))


def refuse_totals(ids: Cells) -> Cells:
    """Refuse "Total PINs". Among ids with digits, refuse any phrase with "total"; among names, it may be a firm."""
    if not may_hold(ids.values, b"t", b"T", b"m", b"M"):
        return ids
    totals = pc.match_substring_regex(ids.values, _TOTAL_IN_PHRASE)
    if not totals.true_count:
        return ids
    others = ids.values.filter(pc.and_not(filled(ids.values), totals))
    if not _mostly_have_digits(others):
        totals = pc.match_substring_regex(ids.values, _ONLY_TOTAL)
    return ids.refuse(totals, TOTALS)


def totals_among_figures(column: pa.Array) -> pa.Array:
    """The cells that say "Total" or "Median" in a column of ids, dates or amounts. Among words it may be a value."""
    nothing = pa.repeat(False, len(column))
    if not may_hold(column, *(letter.encode() for letter in "tTmMvV")):
        return nothing
    totals = pc.match_substring_regex(column, f"{_ONLY_TOTAL}|{_SUMMARY}")
    if totals.true_count and _mostly_have_digits(column.filter(pc.and_not(filled(column), totals))):
        return totals
    return nothing


def without_figures(columns: Sequence[pa.Array]) -> pa.Array:
    """The rows in which each cell is blank, or is a sign or words where its column has ids, dates or amounts."""
    found = pa.repeat(True, len(columns[0]))
    for column in columns:
        cells = column.filter(found)
        no_figure = pc.match_substring_regex(cells, _NO_FIGURE)
        is_phrase = pc.match_substring_regex(cells, _PHRASE)
        # "Page 1 of 6" is no id, except in a column of such as "Block 100 Lot 6".
        if (
            is_phrase.true_count
            and 2 * pc.match_substring_regex(column, _PHRASE).true_count < filled(column).true_count
        ):
            no_figure = pc.or_(no_figure, is_phrase)
        if pc.and_(no_figure, filled(cells)).true_count and not _mostly_figures(column):
            no_figure = pc.invert(pc.match_substring_regex(cells, r"[\pL\pN]"))
        found = pc.replace_with_mask(found, found, no_figure)
        if not found.true_count:
            break
    return found


def _mostly_figures(column: pa.Array) -> bool:
    """Short codes such as R1 do not count, since AG may well be among them."""
    return bool(2 * pc.match_substring_regex(column, _FIGURE).true_count >= filled(column).true_count)


def _mostly_have_digits(cells: pa.Array) -> bool:
    return bool(2 * pc.match_substring_regex(cells, "[0-9]").true_count >= len(cells))


def refuse_rounded(column: pa.Array) -> Cells:
    """Refuse 1.70413E+13, which stands for millions of ids. A code such as 12E3 is not written so, and stays."""
    cells = Cells.of(column)
    if not may_hold(column, b"+", b"."):
        return cells
    scientific = pc.match_substring_regex(column, _EXPONENT)
    if not scientific.true_count:
        return cells
    return cells.patch(scientific, each_distinct([column.filter(scientific)], _with_all_digits))


def as_id(text: str) -> str:
    """What `without_zero_fraction` and `refuse_rounded` make of one text. Raises RefusedError if it was rounded."""
    if re.match(_EXPONENT, text):
        return _with_all_digits(text)
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


def _with_all_digits(text: str) -> str:
    digits, exponent = re.split("[eE]", text)
    if int(exponent) > len(digits.partition(".")[2]):
        raise RefusedError("an id that a spreadsheet has rounded, as in 1.70413E+13; export its column as text")
    return text


def with_twins_numbered(
    parts: Sequence[pa.Table], order_of: Callable[[pa.Table], pa.Array] | None = None
) -> list[pa.Table]:
    """The parts of a capture that has no key, with a key for each of its identical rows: `#…`, `#…-2`, `#…-3`.

    They are numbered in the order of their cells, or else of the text that `order_of` gives for each.
    """
    keys = pa.chunked_array([whole(part["key"]) for part in parts], pa.string())
    counts = pc.value_counts(keys)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(repeated):
        return list(parts)
    is_twin = whole(pc.is_in(keys, repeated))
    twins = pa.concat_tables(parts).filter(is_twin)
    if order_of:
        twins = twins.select(["key", "position"]).append_column("order", order_of(twins))
    return with_keys(parts, pc.replace_with_mask(keys, is_twin, _numbered(twins)))


def with_keys(parts: Sequence[pa.Table], keys: pa.Array | pa.ChunkedArray) -> list[pa.Table]:
    """The parts with other keys, of which there is one for each of their rows."""
    changed, start = [], 0
    for part in parts:
        own = whole(keys.slice(start, len(part)))
        changed.append(part.set_column(part.column_names.index("key"), "key", own))
        start += len(part)
    return changed


def _numbered(twins: pa.Table) -> pa.Array:
    # Twins may still differ in padding, or in an export's row number. That orders them, so that their places do not.
    others = [name for name in twins.column_names if name not in ("key", "position")]
    order = pc.sort_indices(twins, [(name, "ascending") for name in ("key", *others, "position")])
    keys = whole(twins["key"])
    place = np.argsort(order.to_numpy()) + 1
    place_of_first = pc.rank(keys, tiebreaker="min").cast(pa.int64()).to_numpy()
    numbers = pa.array(place - place_of_first + 1)
    return pc.if_else(pc.equal(numbers, 1), keys, joined(keys, "-", numbers.cast(pa.string())))


def without_numbers(keys: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The keys of a source that has none, each without the number that tells it from its twins."""
    return whole(pc.list_element(pc.split_pattern(keys, "-", max_splits=1), 0))


def are_twins(key: str, other: str) -> bool:
    """Whether two keys of a source that has none are those of identical rows."""
    return key.partition("-")[0] == other.partition("-")[0]
