"""Which column identifies a record. A wrong key mixes up parcels, so only an obvious one is taken."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.infer import names
from muniment.infer.names import KeyRank
from muniment.infer.table import TextTable
from muniment.model.names import fold, is_unnamed
from muniment.support.columns import filled, without_zero_fraction
from muniment.support.errors import InputError, counted
from muniment.support.work import in_parallel

_LONGEST_KEY = 200
_LONGEST_ROW_NUMBER = 9
_BY_CHANCE = 50
"""In fewer rows than this, a column of plain numbers may well be unique without being an id."""
_LISTED = 5
_FRACTION_OR_DAY = r"^-?[0-9]*[.,][0-9]+$|^[0-9]{4}-[0-9]{2}-[0-9]{2}|^[0-9]{1,2}[/.][0-9]{1,2}[/.][0-9]{4}"


class Candidate(NamedTuple):
    column: str
    rank: KeyRank
    distinct: int
    blank: int
    all_digits: bool


def choose_key(table: TextTable, file: str, neighbours: Collection[str] | None, personal: Collection[str]) -> str:
    """The one obvious key. Raises InputError, which lists the likely ones, if there is none.

    `neighbours` are the key columns of the jurisdiction's other sources, or None if it has no others. A `personal`
    column is never chosen, since a key shows wherever its entity is named.
    """
    if table.column_traits and all(traits.crs for traits in table.column_traits.values()):
        raise InputError(f"{file} has shapes, but no column that could be their key.", "Go without, with --no-key.")
    if not table.rows:
        raise InputError(f"{file} holds no records.", "Export or download it again.")
    columns = [column for column in table.parts[0].column_names if not is_unnamed(column)]
    named = [column for column in columns if names.key_rank(column) != KeyRank.NONE]
    # Counting distinct cells is the costly part, so the other columns wait until the names have failed.
    likely = _likely(table, named)
    obvious = _obvious(likely, table.rows)
    if not obvious:
        likely += _likely(table, [column for column in columns if column not in named])
        obvious = _obvious(likely, table.rows)
    if obvious and obvious.column in personal:
        raise _no_obvious_key(file, likely, table.rows, personal, collides=False)
    if obvious and (neighbours is None or _can_join(obvious, neighbours)):
        return obvious.column
    raise _no_obvious_key(file, likely, table.rows, personal, collides=obvious is not None)


def obvious_among(table: TextTable, columns: Sequence[str]) -> str | None:
    """The one obvious key among some columns, if there is one."""
    obvious = _obvious(_likely(table, columns), table.rows)
    return obvious.column if obvious else None


def nearly_unique(table: TextTable, columns: Sequence[str], shared: Sequence[str]) -> list[str]:
    """Those that tell nine rows in ten apart. A table of codes may repeat a line, or end with a blank one.

    The `shared` ones, which another kind has as text, count even if named like a quantity, as `TaxDistrict` is.
    """
    distinct = {candidate.column: candidate.distinct for candidate in _likely(table, columns)}
    distinct |= {column: len(table.distinct(column)) for column in shared if column not in distinct}
    return [column for column, count in distinct.items() if count >= 0.9 * table.rows]


def _likely(table: TextTable, columns: Sequence[str]) -> list[Candidate]:
    """Those that tell at least half of the rows apart, the best first."""
    measured = in_parallel(lambda column: _measure(table, column), columns)
    likely = [candidate for candidate in measured if candidate and candidate.distinct * 2 >= table.rows]
    return sorted(likely, key=lambda candidate: (candidate.rank, -candidate.distinct))


def _measure(table: TextTable, column: str) -> Candidate | None:
    """How well a column tells rows apart. None if it could not be a key."""
    rank, traits = names.key_rank(column), table.column_traits[column]
    is_quantity = names.names_a_quantity(column) and not names.names_a_code(column)
    if rank == KeyRank.NONE and (traits.epoch or is_quantity):
        return None
    cells = pa.chunked_array([without_zero_fraction(part) for part in table.cells(column)])
    stated = cells.filter(filled(cells))
    longest = pc.max(pc.binary_length(stated)).as_py()
    if not len(stated) or longest > _LONGEST_KEY:
        return None
    if rank == KeyRank.NONE and pc.any(pc.match_substring_regex(stated, _FRACTION_OR_DAY)).as_py():
        return None
    all_digits = pc.all(pc.ascii_is_decimal(stated)).as_py()
    if rank == KeyRank.ROW_NUMBER and (not all_digits or longest > _LONGEST_ROW_NUMBER):
        rank = KeyRank.SOME_ID
    return Candidate(
        column=column,
        rank=rank,
        distinct=pc.count_distinct(stated).as_py(),
        blank=len(cells) - len(stated),
        all_digits=all_digits,
    )


def _obvious(likely: Sequence[Candidate], rows: int) -> Candidate | None:
    """The only unique column among the best named.

    So a row number does not win over a parcel number that sometimes repeats: a person must choose between those.
    """
    unique = [candidate for candidate in likely if candidate.rank == likely[0].rank and candidate.distinct == rows]
    if not unique:
        return None
    best = unique[0]
    if best.rank == KeyRank.NONE and best.all_digits and rows < _BY_CHANCE:
        return None
    if len(unique) == 1 or best.rank == KeyRank.ROW_NUMBER:
        return best
    return None


def _can_join(candidate: Candidate, neighbours: Collection[str]) -> bool:
    """Sources of one jurisdiction share their ids, and district 7 must not be taken for parcel 7."""
    if candidate.rank <= KeyRank.RELATED_PARCEL_ID or not candidate.all_digits:
        return True
    return candidate.rank != KeyRank.ROW_NUMBER and fold(candidate.column) in map(fold, neighbours)


def _no_obvious_key(
    file: str, likely: Sequence[Candidate], rows: int, personal: Collection[str], *, collides: bool
) -> InputError:
    if likely:
        lines = [f"{file} has no one obvious key. Of its {counted(rows, 'row')}:"]
        lines += [f"  {_describe(candidate, rows, personal)}" for candidate in likely[:_LISTED]]
    else:
        lines = [f"No one column tells the {counted(rows, 'row')} of {file} apart."]
    if collides:
        lines.append("Its numbers might be taken for the ids of other sources in the same jurisdiction.")
    advice = (
        "Name the key with --key COLUMN, and repeat that for a key of several columns. "
        "Or go without, with --no-key: a record is then identified by its cells."
    )
    return InputError("\n".join(lines), advice)


def _describe(candidate: Candidate, rows: int, personal: Collection[str]) -> str:
    # Rounded down, so that only a unique column shows 100%.
    share = f"{candidate.distinct * 1000 // rows / 10:g}%"
    text = f"{candidate.column}: {candidate.distinct:,} distinct ({share})"
    if candidate.blank:
        text += f", {candidate.blank:,} blank"
    if candidate.rank == KeyRank.ROW_NUMBER:
        text += "; a row number, which may change in the next release"
    if candidate.column in personal:
        text += "; it looks personal, and a key shows in every id, export and tile"
    return text
