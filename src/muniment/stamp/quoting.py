"""Before a run commits, its quotations are compared with its pages."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model import stamps
from muniment.model.captures import ComparedColumn
from muniment.model.rules import RuleDefinition
from muniment.model.stamps import has_no_rule
from muniment.proof.quotes import Misquote, by_page
from muniment.rules.as_given import reading_of
from muniment.stamp.pending import PendingCapture
from muniment.store.tables import get_table
from muniment.support.columns import each_distinct, filled, whole
from muniment.support.errors import InputError


def require_true_quotes(one: PendingCapture) -> None:
    """Raise InputError if a value, a blank or a reason for quarantine rests on text that its page lacks there.

    It sets `one.compared`: the attributes that a reader found wherever they were quoted, and all pages describe alike.
    One is left out if a quotation of it passes and yet gives another value than its cell, as 12.1 for 12.10 in a text.
    """
    quotes = [
        (field, stamps.raw_cell(field, index)[0], stamps.step_cell(field)[0], name)
        for field, line in one.registered.fields.items()
        for index, name in enumerate(line.attribute)
    ]
    if not quotes or one.layout.counts == "record":
        return
    columns = list(dict.fromkeys(["position", *(column for _, cell, step, _ in quotes for column in (cell, step))]))
    stamped = {field for field, _ in one.steps}
    as_given = {field: step.rule for (field, _), step in one.steps.items() if has_no_rule(step.rule)}
    published = lru_cache(maxsize=2)(one.read_page)  # a large page's rows fill many parts

    first: Misquote | None = None
    records: set[int] = set()
    found: dict[str, ComparedColumn] = {}
    unread: set[str] = set()
    for part in one.parts:
        for index, rows in by_page(get_table(one.blobs, part, columns)):
            if not one.blobs.exists(one.pages[index].address):  # a purge ran meanwhile, and the commit will say so
                return
            page = published(index)
            for field, cell, step, name in quotes:
                positions, quoted = whole(rows["position"]), whole(rows[cell])
                is_quoted = filled(quoted)
                if field in stamped:  # a map keeps the fields that its worker has stopped giving
                    is_quoted = pc.or_(is_quoted, pc.not_equal(whole(rows[step]), stamps.LEFT_OUT))
                if is_quoted.false_count:
                    positions, quoted = positions.filter(is_quoted), quoted.filter(is_quoted)
                cells, misquotes = page.compare(name, positions, quoted)
                if misquotes:
                    first = first or misquotes[0]
                    records.update(positions[misquote.row].as_py() for misquote in misquotes)
                column = page.columns.get(name)
                if cells.null_count or (column and found.setdefault(name, column) != column):
                    unread.add(name)
                if column and field in as_given and _changes_a_value(as_given[field], column, quoted, cells):
                    unread.add(name)
    if first:
        raise InputError(
            f"{one.name}: {len(records):,} of its records are not as its pages have them. {first.problem}",
            "Nothing was recorded. Give each record its attributes as published, and its locator counted from 1. "
            "If your parser is right to read the page otherwise, locate the records by `place`.",
        )
    one.compared = tuple(found[name] for name in sorted(found.keys() - unread))


def _changes_a_value(rule: RuleDefinition, column: ComparedColumn, quoted: pa.Array, cells: pa.Array) -> bool:
    differs = pc.not_equal(quoted, cells)
    if not differs.true_count:
        return False
    ours, theirs = (each_distinct([one.filter(differs)], reading_of(rule, column)).values for one in (quoted, cells))
    return bool(pc.and_(filled(ours), pc.not_equal(ours, theirs)).true_count)
