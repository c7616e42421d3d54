"""Aggregates of members' values, for one entity or for many at once.

Invariant: a result is exact, and depends on the members' values and ids alone. Each function is brought down to a few
numbers for each entity, and an ordinary derived rule then does the arithmetic, the units, the rounding and the check.
"""

from collections.abc import Mapping as ByField
from decimal import Context, Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.model.rules import NUMERIC, Aggregate, Input, Type
from muniment.model.state import Mapping
from muniment.rules import expressions
from muniment.rules.arithmetic import without_trailing_zeros
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, filled, texts, whole
from muniment.support.engine import compute

_DIGITS_OF_A_DOUBLE = 15
_DIGITS_TO_SUM = 28
"""DuckDB's decimals have 38, and ten are left for the carries of a sum."""


class Aggregated(NamedTuple):
    """The result for each entity."""

    cells: Cells
    counted: pa.Array
    """For each member, whether it passed the filter and had the value that was needed."""
    deciding: list[pa.Array]
    """For each entity, the members that a function picked, as indexes: one, or the two around a quantile."""
    failed: pa.Array | None = None
    """For each member, whether the filter cannot be computed for it. None if it can for all."""


def aggregate(
    blobs: Blobs, mapping: Mapping, owners: pa.Array, size: int, values: ByField[str, pa.Array]
) -> Aggregated:
    """Aggregate members, which are in order of id and have a blank for no value, for `size` entities.

    `owners` has the index of each member's entity.
    """
    over = mapping.rule.over
    assert over
    counted, unjudged = _counted(over, values, len(owners))
    result = _of_counted(blobs, mapping, owners, size, values, counted)
    if not unjudged.true_count:
        return result
    # Leaving such a member out would give a number that looks sound.
    in_doubt = pc.is_in(pa.arange(0, size), owners.filter(unjudged).cast(pa.int64()))
    reason = f"{over.where} cannot be computed for a member: a failed cast, a division by zero or too many digits"
    return result._replace(cells=result.cells.refuse(in_doubt, reason), failed=unjudged)


def _of_counted(
    blobs: Blobs, mapping: Mapping, owners: pa.Array, size: int, values: ByField[str, pa.Array], counted: pa.Array
) -> Aggregated:
    over = mapping.rule.over
    assert over
    rows = pc.indices_nonzero(counted).cast(pa.int64())
    groups = owners.take(rows).cast(pa.int64())
    counts = np.bincount(np.from_dlpack(groups), minlength=size)
    types = {item.field: item.type for item in over.inputs}

    def finished(expression: str, operands: list[pa.Array], kind: Type) -> Cells:
        kind = "decimal" if kind in NUMERIC else kind
        inputs = tuple(Input(name, kind) for name in "abc"[: len(operands)])
        rule = replace(mapping.rule, expression=expression, inputs=inputs, over=None)
        given = [pc.fill_null(operand.cast(pa.string()), "") for operand in operands]
        return Evaluator(blobs, Mapping(rule, mapping.version)).run(given, size)

    if over.function == "count":
        return Aggregated(finished("a", [_arrow(counts)], "integer"), counted, [])
    column = values[str(over.of)]
    if over.function == "distinct":
        pairs = pa.table({"owner": groups, "value": column.take(rows)}).group_by(["owner", "value"]).aggregate([])
        distinct = np.bincount(np.from_dlpack(whole(pairs["owner"])), minlength=size)
        return Aggregated(finished("a", [_arrow(distinct)], "integer"), counted, [])
    if over.function == "sum":
        return Aggregated(finished("a", [_sums(groups, column.take(rows), size)], "decimal"), counted, [])
    if over.function == "mean":
        sums = _sums(groups, column.take(rows), size)
        return Aggregated(finished("a / b", [sums, _arrow(counts)], "decimal"), counted, [])

    # The sort is stable, so a tie falls to the member with the lowest id, whichever field is then taken from it.
    ordered_by = str(over.by or over.of)
    keys = pa.table({"owner": groups, "key": _sort_keys(values[ordered_by].take(rows), types[ordered_by])})
    direction = "descending" if over.function in ("max", "arg_max") else "ascending"
    in_order = rows.take(pc.sort_indices(keys, [("owner", "ascending"), ("key", direction)]))
    starts = np.cumsum(counts) - counts

    def member_at(rank: np.ndarray) -> pa.Array:
        return in_order.take(pc.if_else(pc.equal(_arrow(counts), 0), None, _arrow(starts + rank)))

    fraction = Fraction(over.fraction or 0)
    if over.function == "quantile":  # between the two nearest values, as percentile_cont is in SQL
        rank, rest = np.divmod((counts - 1) * fraction.numerator, fraction.denominator)
        low, high = member_at(rank), member_at(rank + (rest > 0))
        steps = pc.dictionary_encode(_arrow(rest))
        weights = texts(f"{Decimal(step) / fraction.denominator:f}" for step in steps.dictionary.to_pylist())
        operands = [column.take(low), column.take(high), weights.take(steps.indices)]
        return Aggregated(finished("a + (b - a) * c", operands, "decimal"), counted, [low, high])
    rank = np.zeros(size, np.int64)
    if over.function == "quantile_disc":  # the first value that has at least that share at or below it
        rank = np.maximum((counts * fraction.numerator - 1) // fraction.denominator, 0)
    picked = member_at(rank)
    return Aggregated(finished("a", [column.take(picked)], types[str(over.of)]), counted, [picked])


def needed_of_some(over: Aggregate, result: Aggregated) -> dict[str, pa.Array]:
    """For each field that a result does not rest on in every member, a boolean for each member: whether it does there.

    A token chains no more than this, so the proof of the last buyer has nothing of the earlier ones.
    """
    always = {over.reference.lower()}
    if over.where:
        always.update(name.lower() for name in expressions.parse(over.where).names)
    found = {}
    if over.by:
        [taken] = result.deciding
        found[str(over.of)] = pc.is_in(pa.arange(0, len(result.counted)), taken.drop_null())
    if compared := over.by or over.of:
        found[compared] = result.counted
        if not over.where:  # only a blank goes uncounted
            always.add(compared.lower())
    return {field: needed for field, needed in found.items() if field.lower() not in always}


def _arrow(numbers: np.ndarray) -> pa.Array:
    """Through the buffer, since the command line's `why` loads Arrow without its bridge to NumPy."""
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers.astype(np.int64))])


def _counted(over: Aggregate, values: ByField[str, pa.Array], members: int) -> tuple[pa.Array, pa.Array]:
    """Which members count, and which might but for a filter that fails on them.

    `arg_max` picks a member whether or not it has the value to take, so that all such fields are of one member.
    """
    counted, unjudged = pa.repeat(True, members), pa.repeat(False, members)
    if needed := over.by or over.of:
        counted = filled(values[needed])
    if over.where and members:
        condition = expressions.parse(over.where)
        inputs = {item.field.lower(): item for item in over.inputs}
        tested = [inputs[name.lower()] for name in condition.names]
        passed = condition.run([values[item.field] for item in tested], [item.type for item in tested], members)
        unjudged = pc.and_(counted, passed.reasons.is_valid())
        counted = pc.and_(counted, pc.equal(passed.values, "true"))
    return counted, unjudged


def _longest(column: pa.Array) -> int:
    return int(pc.max(pc.binary_length(column)).as_py() or 0)


def _sort_keys(column: pa.Array, kind: Type) -> pa.Array:
    """What sorts as the values do. The canonical text of anything but a number sorts as it is."""
    if kind == "timestamp":
        return pc.utf8_rtrim(column, "Z")  # or a whole second would come after its fractions
    if kind not in NUMERIC:
        return column
    if _longest(column) <= _DIGITS_OF_A_DOUBLE:
        return column.cast(pa.float64())
    return pc.index_in(column, texts(sorted(column.unique().to_pylist(), key=Decimal)))


def _sums(groups: pa.Array, numbers: pa.Array, size: int) -> pa.Array:
    """The exact sum of each group, as text. Null for one without numbers."""
    places = _longest(pc.replace_substring_regex(numbers.unique(), r"^[^.]*\.?", ""))
    if _longest(numbers) + places <= _DIGITS_TO_SUM:
        query = f"SELECT owner, sum(number::DECIMAL(38, {places}))::VARCHAR AS total FROM given GROUP BY owner"
        found = compute({"owner": groups, "number": numbers}, query)
        owners, totals = whole(found["owner"]), whole(found["total"])
    else:
        exact, sums = Context(prec=10_000), dict[int, Decimal]()
        for group, number in zip(groups.to_pylist(), numbers.to_pylist(), strict=True):
            sums[group] = exact.add(sums.get(group, 0), Decimal(number))
        owners, totals = pa.array(list(sums), pa.int64()), texts(f"{total:f}" for total in sums.values())
    return without_trailing_zeros(totals).take(pc.index_in(pa.arange(0, size), owners))
