"""A column's type: the one that its format declares, or else one that every cell fits without loss.

The cells are tried with the very rule that a build will use, so a type that is chosen here quarantines nothing.
"""

import json
import re
from collections.abc import Collection
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from muniment.infer import names
from muniment.infer.table import TextTable
from muniment.model.added import ColumnChoice
from muniment.model.rules import ENGINE, NUMERIC, RuleDefinition, Type
from muniment.model.state import Mapping
from muniment.read.protocol import ColumnTraits
from muniment.rules.convention import AmbiguousError
from muniment.rules.dates import formats_for
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, at_most, filled, may_hold, texts
from muniment.support.work import in_parallel

# Narrower than what the rules accept. `12E3`, `(4)`, `+44` and `114 550` are as likely to be codes as numbers.
_NUMBER = "^-?[$€£¥]? ?-?(?:[0-9][0-9.,\u00a0\u202f\u2019']*|[.][0-9]+)(?:[eE]-[0-9]+)?(?: ?€)?$"
_LEADING_ZERO = r"^\D*0[0-9]"
_DAY = (
    r"^(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}|[0-9]{8}T[0-9]{4}"
    r"|[0-9]{1,4}[- ][A-Za-z]{3,9}[-., ]+[0-9]|[A-Za-z]{3,9}\.? [0-9]{1,2}\w*,? [0-9]{4})"
)
_FINER_THAN_MICROSECONDS = r"[.,][0-9]{6}0*[1-9]"
_SHAPE = r"(?i)^(?:SRID=[0-9]+;)?(?:(?:MULTI)?(?:POINT|LINESTRING|POLYGON) ?Z?M? ?\(|0[01][0-9A-F]{40,}$)"
_PLACEHOLDERS = ("-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "none", "null", "<null>", "unknown")
_BOOLEANS = ("true", "false", "yes", "no")
_LONGEST_VALUE = 60
_FEW = 50
_CODE_WIDTH = 5
"""Numbers that all have the same width, and at least this one, are codes. Years are shorter."""


def choose_types(blobs: Blobs, table: TextTable, key: Collection[str]) -> dict[str, ColumnChoice]:
    """What each column should be. The key's columns stay text."""

    def choose(name: str) -> ColumnChoice:
        traits = table.column_traits[name]
        if name in key or traits.crs or traits.epoch:
            return as_published(traits)
        return _Column(blobs, table, name).choose()

    columns = table.fields()
    return dict(zip(columns, in_parallel(choose, columns), strict=True))


def as_published(traits: ColumnTraits) -> ColumnChoice:
    """Text, unless the column's text would mean nothing to a person."""
    if traits.crs:
        return ColumnChoice("geometry", unexamined=True)
    if traits.epoch:
        return ColumnChoice("timestamp", unexamined=True)
    return ColumnChoice("text", unexamined=True)


class _Column:
    """One column under examination."""

    def __init__(self, blobs: Blobs, table: TextTable, name: str) -> None:
        self._blobs = blobs
        self._name = name
        self._traits = table.column_traits[name]
        self._parts = table.cells(name)

    def choose(self) -> ColumnChoice:
        declared = self._traits.declared
        if declared and declared not in ("text", "geometry"):
            return self._as_declared(declared, self._distinct)
        found = self._undeclared()
        if found == ColumnChoice("text") and not declared and not names.names_a_code(self._name):
            return self._spoilt_numbers()
        if found.type == "text" and declared:
            return found._replace(doubtful=False)
        if found.type == "text":
            return found
        quoted_number = self._traits.quoted and found.type in NUMERIC
        if declared or (quoted_number and not names.names_a_quantity(self._name)):
            return ColumnChoice("text", f'published as text, though every cell fits "{found.type}"', nearly=found.type)
        return found

    @cached_property
    def _distinct(self) -> pa.Array:
        distinct = pc.unique(pa.chunked_array(self._parts, pa.string()))
        return distinct.filter(filled(distinct))

    def _first_filled(self) -> pa.Array | None:
        """A few cells that are not blank, or None if all are."""
        for part in self._parts:
            is_filled = filled(part)
            if is_filled.true_count:
                return part.filter(is_filled)[:_FEW]
        return None

    def _undeclared(self) -> ColumnChoice:
        """The type that the cells suggest, whatever the format says."""
        first = self._first_filled()
        if first is None:
            return ColumnChoice("text", unexamined=True)
        if _all_match(first[:1], _SHAPE):
            what_to_write = 'it holds shapes: "geometry", with `crs` unless they name their own'
            return ColumnChoice("text", what_to_write, nearly="geometry")
        too_long = (at_most(part, _LONGEST_VALUE).false_count for part in self._parts)
        if any(too_long) or any(map(_is_wordy, first.to_pylist())):
            return ColumnChoice("text")
        distinct = self._distinct
        is_placeholder = pc.is_in(pc.ascii_lower(distinct), texts(_PLACEHOLDERS))
        choice = self._from_cells(distinct.filter(pc.invert(is_placeholder)))
        if choice.type == "text" or not is_placeholder.true_count:
            return choice
        # Only a person can say that "-" is a blank, and not a zero or "does not apply".
        null = json.dumps(sorted(distinct.filter(is_placeholder).to_pylist()))
        return ColumnChoice("text", f'to make it "{choice.type}", give its rule null = {null}', nearly=choice.type)

    def _spoilt_numbers(self) -> ColumnChoice:
        """Someone who expects to sum this column should learn which cell is in the way."""
        first = [cell for part in self._parts[:1] for cell in part[:_FEW].to_pylist() if cell]
        mostly_words = 2 * sum(map(_is_wordy, first)) > len(first)
        if mostly_words:
            return ColumnChoice("text")
        distinct = self._distinct
        others = distinct.filter(pc.invert(pc.match_substring_regex(distinct, _NUMBER)))
        mostly_numbers = 0 < 2 * len(others) < len(distinct)
        if not mostly_numbers or _any_match(distinct, _LEADING_ZERO):
            return ColumnChoice("text")
        kind: Type = "decimal" if _any_match(distinct, "[0-9][.,][0-9]") else "integer"
        comment = f'"{kind}" would put cells such as {_quoted(others[0].as_py())} in quarantine'
        return ColumnChoice("text", comment, nearly=kind)

    def _as_declared(self, kind: Type, distinct: pa.Array) -> ColumnChoice:
        if kind in NUMERIC and self._is_code(distinct):
            return ColumnChoice("text", "a code", nearly="integer")
        # NaN is how many programs write a missing fraction.
        null = ("nan",) if kind == "float" and _any_match(distinct, "^nan$") else ()
        cells = self._convert(distinct, kind, null)
        if refused := _first_refused(distinct, cells):
            return ColumnChoice("text", f'declared "{kind}", but holds {refused}', nearly=kind)
        return ColumnChoice(kind, null=null)

    def _from_cells(self, distinct: pa.Array) -> ColumnChoice:
        if not len(distinct):
            return ColumnChoice("text")
        if len(distinct) <= 6 and _are_booleans(distinct):
            return ColumnChoice("boolean")
        is_code = names.names_a_code(self._name)
        if not is_code and names.names_a_date(self._name) and _all_match(distinct, "^[12][0-9]{7}$"):
            return self._as_dates(distinct)
        if _all_match(distinct, _DAY):
            # A parcel number may have the form of a day, but hardly that of a time.
            has_times = _all_match(distinct, "[0-9]:[0-9]")
            if is_code and not has_times:
                return ColumnChoice("text")
            return self._as_dates(distinct)
        if _all_match(distinct, _NUMBER):
            return self._as_numbers(distinct)
        return ColumnChoice("text")

    def _is_code(self, distinct: pa.Array) -> bool:
        """By its name. `school_dist` holds codes, but long fractions show that `road_dist` holds distances."""
        if names.key_rank(self._name) != names.KeyRank.NONE:
            return True
        return names.names_a_code(self._name) and not _any_match(distinct, r"\.[0-9]{2,}[1-9]|,")

    def _as_numbers(self, distinct: pa.Array) -> ColumnChoice:
        if _any_match(distinct, _LEADING_ZERO):
            return ColumnChoice("text", "a code")
        if self._is_code(distinct):
            return ColumnChoice("text", "a code", nearly="integer")
        is_quantity = names.names_a_quantity(self._name)
        if not is_quantity and _look_like_codes(distinct):
            return ColumnChoice("text", 'probably a code; if it is a quantity: "integer"', nearly="integer")
        if _are_plain_integers(distinct):
            return ColumnChoice("integer")
        return self._as_formatted_numbers(distinct, is_quantity=is_quantity)

    def _as_formatted_numbers(self, distinct: pa.Array, *, is_quantity: bool) -> ColumnChoice:
        """For numbers with signs, fractions, groups of thousands or a currency."""
        try:
            cells = self._convert(distinct, "decimal")
        except AmbiguousError as error:
            ways = 'format = "1,234.5" or format = "1.234,5"'
            return _in_doubt(f'{_quoted(error.example)} reads two ways: "decimal", with {ways}')
        signs = [sign for sign in "$€£¥" if may_hold(distinct, sign.encode()) and _any_match(distinct, f"[{sign}]")]
        if len(signs) > 1 or _first_refused(distinct, cells):
            return ColumnChoice("text")
        fractions = cells.values.filter(pc.match_substring(cells.values, "."))
        if not is_quantity and len(pc.unique(fractions)) < len(fractions):
            return ColumnChoice("text", 'as "decimal", cells such as 1.1 and 1.10 would be the same', nearly="decimal")
        comment = f"written with {signs[0]}: give it a `unit` to keep the currency" if signs else None
        # `12.0` is whole, but its column may hold 12.5 next time.
        written_whole = not len(fractions) and not _any_match(distinct, r"[.,][0-9]{0,2}\D*$|[.,][0-9]{4}")
        if written_whole and self._convert(distinct, "integer").values.equals(cells.values):
            return ColumnChoice("integer", comment)
        return ColumnChoice("decimal", comment)

    def _as_dates(self, distinct: pa.Array) -> ColumnChoice:
        if _all_match(distinct, r"^[0-9]{1,2}[-/.]\w+[-/.][0-9]{2}\b"):
            example = distinct[0].as_py()
            ways = f"{formats_for(example)}, and a pivot_year such as 1940"
            return _in_doubt(f'{_quoted(example)} leaves the century open: "date", with {ways}')
        try:
            cells = self._convert(distinct, "timestamp")
        except AmbiguousError as error:
            example = distinct.filter(pc.starts_with(distinct, error.example))[0].as_py()
            return _in_doubt(f'{_quoted(example)} reads two ways: "date", with {formats_for(example)}')
        if refused := _first_refused(distinct, cells):
            mostly_refused = cells.reasons.null_count * 2 < len(distinct)
            if mostly_refused:
                return ColumnChoice("text")
            return ColumnChoice("text", f'"date" would put cells such as {refused} in quarantine', nearly="date")
        # Parcel numbers such as 12-03-1004 have the form of dates. Years 1 and 9999 stand for "always".
        if not _all_match(cells.values, "^(?:1[5-9]|2[01]|0001|9999)"):
            return ColumnChoice("text")
        if _all_match(cells.values, "T00:00:00$"):
            return ColumnChoice("date")
        zoned = pc.ends_with(cells.values, "Z")
        some_zoned = zoned.true_count and zoned.false_count
        if some_zoned or _any_match(distinct, _FINER_THAN_MICROSECONDS):
            return ColumnChoice("text", nearly="timestamp")
        return ColumnChoice("timestamp")

    def _convert(self, distinct: pa.Array, kind: Type, null: tuple[str, ...] = ()) -> Cells:
        """As a build would, which settles the decimal mark or the order of day and month over all the rows."""
        rule = RuleDefinition(ENGINE, "from", "column", kind, attributes=((self._name,),), null=null)
        evaluator = Evaluator(self._blobs, Mapping(rule, ""))
        convention = evaluator.convention(
            lambda look: [look([part], len(part)) for part in self._parts], lambda _: self._traits
        )
        return evaluator.run([distinct], len(distinct), convention)


def _in_doubt(what_to_write: str) -> ColumnChoice:
    return ColumnChoice("text", what_to_write, doubtful=True)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    # Arrow compiles a pattern at each call. Most columns are short, or fail at once, and are spared that.
    if not all(re.search(pattern, cell, re.ASCII) for cell in cells[:_FEW].to_pylist()):
        return False
    return len(cells) <= _FEW or not pc.match_substring_regex(cells, pattern).false_count


def _any_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(cells, pattern).true_count)


def _is_wordy(cell: str) -> bool:
    """One such cell settles that its column is text, without the cost of finding all of its distinct cells."""
    if cell.lower() in (*_PLACEHOLDERS, *_BOOLEANS):
        return False
    return not re.search(f"{_NUMBER}|{_DAY}", cell, re.ASCII)


def _are_booleans(distinct: pa.Array) -> bool:
    """Y and N are left alone, as they may be two of many codes."""
    words = set(pc.ascii_lower(distinct).to_pylist())
    return words <= {"true", "false"} or words == {"yes", "no"}


def _are_plain_integers(distinct: pa.Array) -> bool:
    return not (pc.ascii_is_decimal(distinct).false_count or at_most(distinct, 18).false_count)


def _look_like_codes(distinct: pa.Array) -> bool:
    """Long runs of digits, all of one width. A lone 0 for "none" does not count against that."""
    stated = distinct.filter(pc.not_equal(distinct, "0"))
    if not len(stated) or pc.ascii_is_decimal(stated).false_count:
        return False
    widths = pc.min_max(pc.binary_length(stated)).as_py()
    if widths["max"] > 15:
        return True
    all_round = _all_match(stated, "00$")
    return bool(widths["min"] == widths["max"] >= _CODE_WIDTH and not all_round)


def _first_refused(distinct: pa.Array, cells: Cells) -> str | None:
    refused = distinct.filter(cells.reasons.is_valid())
    if not len(refused):
        return None
    return _quoted(refused[0].as_py())


def _quoted(cell: str) -> str:
    """Fit for a comment, whatever characters it holds."""
    return json.dumps(cell[:40])
