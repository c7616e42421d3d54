"""SQL expressions: one deterministic expression over the columns of one record, and nothing else.

DuckDB parses it. Only listed kinds of node and listed functions pass, and what runs is rebuilt from the checked tree.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.rules import Term, Type
from muniment.rules.arithmetic import Node
from muniment.support.columns import Cells, null_if_blank, texts, whole
from muniment.support.engine import compute, first_line
from muniment.support.errors import InputError, nearest

MAX_LENGTH = 20_000
_NODES = {
    "BETWEEN",
    "CASE",
    "CAST",
    "COLUMN_REF",
    "COMPARISON",
    "CONJUNCTION",
    "CONSTANT",
    "FUNCTION",
    "OPERATOR",
    "TYPE",
}
_ALLOWED = """
    + - * / // % ** ^ || ~~ !~~ ~~* !~~* ~~~ ^@ abs ceil ceiling exp floor greatest isfinite isnan least ln log log10
    log2 mod pow power round round_even sign sqrt trunc decimal_division pi sin cos tan asin acos atan atan2 degrees
    radians ascii chr concat concat_ws contains ends_with format ilike_escape instr lcase left len length like_escape
    lower lpad ltrim md5 nfc_normalize position prefix printf regexp_extract regexp_extract_all regexp_full_match
    regexp_matches regexp_replace regexp_split_to_array replace reverse right rpad rtrim sha256 split split_part
    starts_with str_split string_split string_split_regex strip_accents strpos substr substring suffix translate trim
    ucase upper url_decode url_encode if ifnull nullif array_to_string list_contains list_distinct list_extract
    list_sort list_value json_array_length json_extract json_extract_string json_valid ->> date_add date_diff date_part
    date_sub date_trunc datediff datepart day dayofweek dayofyear epoch epoch_ms hour last_day make_date make_timestamp
    minute month quarter second strftime strptime timezone to_days to_hours to_minutes to_months to_seconds
    to_timestamp to_weeks to_years try_strptime week year
"""
FUNCTIONS = frozenset(_ALLOWED.split())
_KEYWORDS = {"localtime", "localtimestamp", "session_user"} | {
    f"current_{word}" for word in ("date", "time", "timestamp", "user", "role", "schema", "catalog")
}
_SQL_TYPES = {"text": "VARCHAR", "integer": "BIGINT", "float": "DOUBLE", "boolean": "BOOLEAN", "date": "DATE"}
_DECIMAL_SCALES = (6, 20)
_ONE_UNIT = {"abs", "greatest", "least", "ifnull", "nullif", "OPERATOR_COALESCE", "if", "%", "mod"}
_UNITLESS = {
    "||",
    "concat",
    "concat_ws",
    "format",
    "printf",
    "sign",
    "OPERATOR_NOT",
    "OPERATOR_IS_NULL",
    "OPERATOR_IS_NOT_NULL",
}


@dataclass(frozen=True)
class Expression:
    text: str
    names: tuple[str, ...]
    """The columns that it reads, in order of first use. `sql` knows them as c0, c1 and so on."""
    sql: str
    tree: Node

    def result_type(self, types: Sequence[Type]) -> str:
        """Its SQL type for inputs of these types. This is also where a mistyped expression is refused."""
        return _bind(self, tuple(types), _DECIMAL_SCALES[0])

    def run(
        self, columns: Sequence[pa.Array], types: Sequence[Type], rows: int, *, exact_floats: bool = False
    ) -> Cells:
        """The result as text. A blank input is NULL, and a NULL result is blank."""
        result_type = self.result_type(types)
        given = {f"c{index}": null_if_blank(column) for index, column in enumerate(columns)} or {"c": pa.nulls(rows)}
        # A double holds 15 digits for certain; the rest is noise of the binary arithmetic.
        noisy = result_type in ("DOUBLE", "FLOAT") and not exact_floats
        text = f"({self.sql})::VARCHAR"
        if noisy:
            text = f"format('{{:.15g}}', ({self.sql}))"
        result = pa.nulls(rows, pa.string())
        # A wide scale leaves little room before the point, so it is tried only for rows that need it.
        scales = _DECIMAL_SCALES if "decimal" in types else _DECIMAL_SCALES[:1]
        for scale in scales:
            if not result.null_count:
                break
            fits = [f"coalesce(length(split_part(c{index}, '.', 2)), 0) <= {scale}" for index in _decimals(types)]
            query = f"SELECT CASE WHEN fits THEN TRY(coalesce({text}, '')) END FROM ({_typed(types, scale, fits)})"
            try:
                result = pc.coalesce(result, whole(compute(given, query).column(0)))
            except duckdb.Error as error:
                if scale == _DECIMAL_SCALES[0]:
                    raise self._fault(error) from None
        failed = f"{self.text} cannot be computed: a failed cast, a division by zero or too many digits"
        return Cells.of(pc.fill_null(result, "")).refuse(result.is_null(), failed)

    def _fault(self, error: Exception) -> InputError:
        message = first_line(error)
        for index, name in reversed(list(enumerate(self.names))):
            message = message.replace(f"c{index}", name)
        return InputError(
            f"`{self.text}` cannot run. {message}", "Raw columns are text: cast one to compute with it, as in x::INT."
        )


def _decimals(types: Sequence[Type]) -> list[int]:
    return [index for index, kind in enumerate(types) if kind == "decimal"]


def _typed(types: Sequence[Type], scale: int, fits: Sequence[str] = ()) -> str:
    """A query for the inputs in their SQL types, with a column `fits` that says whether a row's decimals do."""
    names = _SQL_TYPES | {"decimal": f"DECIMAL(38, {scale})", "timestamp": "TIMESTAMP"}
    casts = [f"TRY_CAST(c{index} AS {names[kind]}) AS c{index}" for index, kind in enumerate(types)]
    widths = [f"coalesce(length(split_part(c{index}, '.', 1)), 0) <= {38 - scale}" for index in _decimals(types)]
    all_fit = " AND ".join(["true", *fits, *widths])
    columns = ", ".join([f"({all_fit}) AS fits", *casts])
    return f"SELECT {columns} FROM given"


@cache
def _bind(expression: Expression, types: tuple[Type, ...], scale: int) -> str:
    given = {f"c{index}": texts([None]) for index in range(len(types) or 1)}
    try:
        query = f"SELECT typeof({expression.sql}) FROM ({_typed(types, scale)})"
        return str(compute(given, query).column(0)[0].as_py())
    except duckdb.Error as error:
        raise expression._fault(error) from None


@cache
def parse(text: str) -> Expression:
    """A checked expression. Raises InputError if it is not one expression, or uses what a rule may not."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"the expression is longer than the limit of {MAX_LENGTH:,} characters.", "Use a lookup table."
        )
    try:
        statement, selected = _as_statement(text)
        names: list[str] = []
        _check(selected, text, names)
        rebuilt = _call("json_deserialize_sql", json.dumps(statement))[len("SELECT ") :]
        return Expression(text, tuple(names), rebuilt, _tree(selected))
    except RecursionError:
        raise InputError("the expression nests too deeply.", "Split it, or use a lookup table.") from None


def _as_statement(text: str) -> tuple[Any, Any]:
    """DuckDB's tree of a bare SELECT of the expression, and the expression's own node within that tree."""
    parsed = _parsed(f"SELECT {text}\n")
    if parsed["error"]:
        advice = "Put a column name with spaces in \"double quotes\", and a text in 'single quotes'."
        raise InputError(f"`{text}` is not SQL: {parsed['error_message']}.", advice)
    node = {}
    if len(parsed["statements"]) == 1:
        node = parsed["statements"][0]["node"]
    # It is one expression if, put into a bare SELECT, it gives the very statement that was parsed.
    selected = node.get("select_list", [])[:1]
    bare = _parsed("SELECT 1")
    bare["statements"][0]["node"]["select_list"] = selected
    if node != bare["statements"][0]["node"] or selected[0]["alias"]:
        raise InputError(f"`{text}` is more than one expression.", "Write only what would follow SELECT.")
    return bare, selected[0]


def _call(function: str, argument: str) -> str:
    return str(compute({"text": texts([argument])}, f"SELECT {function}(text) FROM given").column(0)[0].as_py())


def _parsed(statement: str) -> Any:
    return json.loads(_call("json_serialize_sql", statement))


def _check(node: Any, text: str, names: list[str]) -> None:
    """Refuse what is not allowed, collect the columns, and rename each to its number."""
    kind = node.get("class") if isinstance(node, dict) else None
    if kind and kind not in _NODES:
        raise InputError(
            f"`{text}` uses a {kind.lower()}, which a rule may not.", "A rule sees one record and no table."
        )
    if kind == "FUNCTION":
        _check_function(node, text)
    if kind == "COLUMN_REF":
        name = ".".join(node["column_names"])
        if name.lower() in _KEYWORDS:
            raise InputError(f"`{text}` uses {name}.", "A rule must give the same result on every run.")
        if name not in names:
            names.append(name)
        node["column_names"] = [f"c{names.index(name)}"]
    for child in _inside(node):
        _check(child, text, names)


def _check_function(node: Any, text: str) -> None:
    function = node["function_name"].lower()
    if node["schema"] not in ("", "main", "pg_catalog"):
        raise InputError(f"`{text}` calls a function with a dot.", f"Write {function}({node['schema']}) instead.")
    if function in FUNCTIONS:
        return
    advice = "A rule must give the same result on every run."
    if close := nearest(function, FUNCTIONS):
        advice = f"Did you mean {close}()?"
    raise InputError(f"`{text}` calls {function}(), which is not among the functions allowed in a rule.", advice)


def _inside(node: Any) -> list[Any]:
    """What a piece of JSON holds directly."""
    if isinstance(node, dict):
        return list(node.values())
    if isinstance(node, list):
        return node
    return []


def _tree(node: Any) -> Node:
    """The expression as far as exact arithmetic and units need it."""
    kind, name = node["class"], node.get("function_name", node["type"])
    if kind == "COLUMN_REF":
        return Node("column", number=Fraction(node["column_names"][0][1:]))
    if kind == "CONSTANT" and _is_plain_number(node["literal"]):
        return Node("constant", number=Fraction(node["literal"]["text"]))
    children = tuple(map(_tree, _children(node)))
    if name in ("+", "-", "*", "/"):
        if len(children) != 2:  # -x is 0 - x
            children = (Node("constant"), *children)
        return Node(name, children)
    if name in ("round", "round_even", "trunc", "floor", "ceil", "ceiling") or kind == "CAST":
        return Node("same", children[:1])
    if name == "sqrt":
        return Node("power", children[:1], Fraction(1, 2))
    if name in ("pow", "power", "**", "^") and children[1].kind == "constant" and abs(children[1].number) < 5:
        return Node("power", children[:1], children[1].number)
    if kind in ("COMPARISON", "BETWEEN"):
        return Node("unitless", (Node("same", children),))
    if kind == "CONJUNCTION" or name in _UNITLESS:
        return Node("unitless", children)
    if name in _ONE_UNIT or kind == "CASE":
        return Node("same", children)
    return Node("other", children)


def _is_plain_number(literal: Any) -> bool:
    """Whether it is written in base ten, and is small enough to be worked with exactly."""
    if literal["kind"] not in ("INTEGER", "NUMERIC"):
        return False
    written = literal["text"].lower()
    exponent = written.partition("e")[2]
    return len(written) < 60 and len(exponent) < 4 and "x" not in written and "b" not in written


def _children(node: Any) -> list[Any]:
    """The nearest expressions inside this one."""
    found: list[Any] = []
    for child in _inside(node):
        if isinstance(child, dict) and "class" in child:
            found.append(child)
        else:
            found += _children(child)
    return found


def term_of(text: str) -> Term:
    """An expression over a record's columns, with the columns that it reads. Raises InputError if it cannot run."""
    expression = parse(text.strip())
    expression.result_type(["text"] * len(expression.names))
    return Term(tuple((name,) for name in expression.names), expression.text)


def require_condition(expression: Expression, types: Sequence[Type]) -> None:
    """Raise InputError unless an expression is true or false for inputs of these types."""
    if expression.result_type(types) != "BOOLEAN":
        raise InputError(f"`{expression.text}` is not a condition.", "It must be true or false, as a comparison is.")
