"""Exact arithmetic on decimal text, rounded once, half to even.

A result is a fraction of two whole numbers. DuckDB computes it when a bound shows that they fit its integers, and
Python's `Fraction` otherwise. The answer is unique, so which of them gave it never shows.
"""

import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from math import gcd
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.support.columns import Cells, RefusedError, at_most, blanks, each_distinct, filled, joined, whole
from muniment.support.engine import compute

QUOTIENT_PLACES = 18
"""The places to which a quotient that may never end is rounded, unless the field sets `places`."""
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_INT64_DIGITS = 18
_BY_ZERO = "division by zero"


class Node(NamedTuple):
    """`column`, `constant` or an operator. For units there are also `same`, `power`, `unitless` and `other`."""

    kind: str
    children: tuple["Node", ...] = ()
    number: Fraction = Fraction(0)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_arithmetic(self) -> bool:
        """Whether `calculate` can work it out."""
        return all(node.kind in ("column", "constant", *_OPERATORS) for node in self.walk())

    def times(self, factor: Fraction) -> "Node":
        """This tree, multiplied by a constant."""
        if factor == 1:
            return self
        return Node("*", (self, Node("constant", number=factor)))


def calculate(tree: Node, columns: Sequence[pa.Array], places: int | None) -> Cells:
    """Canonical text for each row. A blank input gives a blank."""
    rounded_to = places
    if places is None and not _ends(tree):
        rounded_to = QUOTIENT_PLACES
    pending = reduce(pc.and_, map(filled, columns))
    short = reduce(pc.and_, (at_most(column, _INT64_DIGITS) for column in columns), pending)
    cells = Cells.of(blanks(len(pending)))
    if short.true_count > 1:  # a query costs far more than one row does in Python
        done = _in_sql(tree, [only(column, short) for column in columns], rounded_to)
        if done:
            cells = cells.patch(short, done)
            pending = pc.and_not(pending, short)
    if pending.true_count:
        rest = [only(column, pending) for column in columns]
        cells = cells.patch(pending, each_distinct(rest, lambda *row: _in_python(tree, row, rounded_to)))
    if places is None:
        return cells._replace(values=without_trailing_zeros(cells.values))
    return cells


def only(column: pa.Array, where: pa.Array) -> pa.Array:
    """The cells that are marked, without a copy if all are."""
    if not where.false_count:
        return column
    return column.filter(where)


def without_trailing_zeros(numbers: pa.Array) -> pa.Array:
    """Decimal text without zeros at the end of its fraction: 1.50 is 1.5, and 2.0 is 2."""
    padded = pc.and_(pc.ends_with(numbers, "0"), pc.match_substring(numbers, "."))
    if not padded.true_count:
        return numbers
    return pc.if_else(padded, pc.ascii_rtrim(pc.ascii_rtrim(numbers, "0"), "."), numbers)


def _places_of(denominator: int) -> int | None:
    """How many decimal places one over this has. None if they never end."""
    for places in range(denominator.bit_length()):
        if 10**places % denominator == 0:
            return places
    return None


def _ends(tree: Node) -> bool:
    """Whether the result has finitely many places whatever the inputs."""
    for node in tree.walk():
        if node.kind == "/":
            divisor = node.children[1]
            if divisor.kind != "constant" or _places_of(abs(divisor.number.numerator)) is None:
                return False
        if _places_of(node.number.denominator) is None:
            return False
    return True


def _in_python(tree: Node, row: Sequence[str], places: int | None) -> str:
    def value(node: Node) -> Fraction:
        if node.kind in _OPERATORS:
            return Fraction(_OPERATORS[node.kind](*map(value, node.children)))
        if node.kind == "column":
            return Fraction(row[int(node.number)])
        return node.number

    try:
        result = value(tree)
    except ZeroDivisionError:
        raise RefusedError(_BY_ZERO) from None
    if places is None:
        places = _places_of(result.denominator) or 0
    scaled = round(result * 10**places)
    units, fraction = divmod(abs(scaled), 10**places)
    sign = "-" if scaled < 0 else ""
    if not places:
        return f"{sign}{units}"
    return f"{sign}{units}.{fraction:0{places}d}"


class _Whole(NamedTuple):
    """A whole number in SQL, as a constant factor and the rest, with a bound on the rest's size."""

    factor: int
    sql: str = ""
    bound: int = 1

    def times(self, other: "_Whole") -> "_Whole":
        sql = " * ".join(filter(None, (self.sql, other.sql)))
        return _Whole(self.factor * other.factor, sql, self.bound * other.bound)

    @property
    def size(self) -> int:
        return max(abs(self.factor), 1) * self.bound

    def __str__(self) -> str:
        if not self.sql:
            return f"(({self.factor})::WHOLE)"
        if self.factor == 1:
            return f"({self.sql})"
        return f"(({self.factor})::WHOLE * {self.sql})"


def _in_sql(tree: Node, columns: Sequence[pa.Array], places: int | None) -> Cells | None:
    """The results by DuckDB, or None if they might not fit its integers."""
    given: dict[str, pa.Array] = {}
    leaves = [_leaf(column, f"c{index}", given) for index, column in enumerate(columns)]
    divisors: list[_Whole] = []
    top, bottom = _fraction(tree, leaves, divisors)
    if not bottom.factor:
        return None
    if places is None:
        places = _places_of(abs(bottom.factor)) or 0
    top, bottom = _reduced(top.times(_Whole(10**places)), bottom)
    largest = 2 * max(number.size for number in (top, bottom, *divisors))
    if largest >= 2**126:
        return None
    sound = " AND ".join(["true", *(f"{divisor} <> 0" for divisor in divisors)])
    # n / d to the nearest whole number. A tie rounds up only from an odd quotient.
    query = f"""
        SELECT (q + (2 * (n - q * d) > d - (q & 1))::INT)::VARCHAR, negative FROM (
            SELECT *, n // d AS q FROM (
                SELECT abs(t) AS n, abs(b) AS d, (t < 0) <> (b < 0) AS negative
                FROM (SELECT {top} AS t, CASE WHEN {sound} THEN {bottom} END AS b FROM given)))"""
    integer_type = "BIGINT" if largest < 2**63 else "HUGEINT"
    result = compute(given, query.replace("WHOLE", integer_type))
    digits, negative = map(whole, result.columns)
    return _as_text(digits, negative, places)


def _as_text(digits: pa.Array, negative: pa.Array, places: int) -> Cells:
    """Give each result its point and its sign. Null digits stand for a division by zero."""
    text = digits
    if places:
        text = pc.binary_replace_slice(pc.ascii_lpad(digits, places + 1, "0"), -places, -places, ".")
    if negative.true_count:
        text = joined(pc.if_else(pc.and_(negative, pc.not_equal(digits, "0")), "-", ""), text)
    return Cells.of(pc.fill_null(text, "")).refuse(digits.is_null(), _BY_ZERO)


def _leaf(column: pa.Array, name: str, given: dict[str, pa.Array]) -> tuple[_Whole, _Whole]:
    """A column as whole numbers over one power of ten. Adds to `given` the columns that its SQL reads."""
    point, length = pc.find_substring(column, "."), pc.binary_length(column)
    if pc.max(point).as_py() < 0:
        given[name] = column.cast(pa.int64())
        return _Whole(1, f"{name}::WHOLE", 10 ** pc.max(length).as_py()), _Whole(1)
    before = pc.if_else(pc.less(point, 0), length, point)
    after = pc.max_element_wise(pc.subtract(pc.subtract(length, before), 1), 0)
    scale = pc.max(after).as_py()
    given[name] = pc.replace_substring(column, ".", "").cast(pa.int64())
    given[f"{name}_pad"] = pa.array([10 ** (scale - places) for places in range(scale + 1)]).take(after)
    bound = 10 ** (pc.max(before).as_py() + scale)
    return _Whole(1, f"{name}::WHOLE * {name}_pad", bound), _Whole(10**scale)


def _fraction(node: Node, leaves: Sequence[tuple[_Whole, _Whole]], divisors: list[_Whole]) -> tuple[_Whole, _Whole]:
    """A node's numerator and denominator. Adds to `divisors` whatever must not be zero."""
    if node.kind == "column":
        return leaves[int(node.number)]
    if node.kind == "constant":
        return _Whole(node.number.numerator), _Whole(node.number.denominator)
    # The operands are a/b and c/d.
    (a, b), (c, d) = (_fraction(child, leaves, divisors) for child in node.children)
    if node.kind == "*":
        return _reduced(a.times(c), b.times(d))
    if node.kind == "/":
        divisors.append(c)
        return _reduced(a.times(d), b.times(c))
    small_b, small_d = _reduced(b, d)
    left, right = a.times(small_d), c.times(small_b)
    return _Whole(1, f"({left} {node.kind} {right})", left.size + right.size), b.times(small_d)


def _reduced(top: _Whole, bottom: _Whole) -> tuple[_Whole, _Whole]:
    shared = gcd(top.factor, bottom.factor) or 1
    return top._replace(factor=top.factor // shared), bottom._replace(factor=bottom.factor // shared)
