"""How each of DuckDB's types is written, as SQL. Whatever a format has no type for becomes text, without loss."""

from typing import cast

from duckdb.sqltypes import DuckDBPyType

from muniment.deliver.outgoing import Kind, OutgoingColumn
from muniment.model.state import FieldDefinition
from muniment.support.sql import literal

_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")}
_FLOATS = {"float", "double"}
_TIMESTAMPS = {"timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone"}
_LISTS, _STRUCTS = {"list", "array"}, {"struct", "tuple"}
_NESTED = {*_LISTS, *_STRUCTS, "map"}
_IN_PARQUET = {*_INTEGERS, *_FLOATS, *_TIMESTAMPS, "boolean", "decimal", "varchar", "blob", "date", "time"} - {
    "uhugeint"
}


def described(name: str, cell: str, type_: DuckDBPyType, field: FieldDefinition | None) -> tuple[OutgoingColumn, str]:
    """The column, and the expression of its text. One that is named after a field is written as an export writes it."""
    if type_.id in _NESTED:
        return OutgoingColumn(name, "json", bare=True), f"{_json(cell, type_)}::VARCHAR"
    kind = _kind(type_, field)
    bare = field is None and kind in ("integer", "double", "boolean")
    return OutgoingColumn(name, kind, bare), _text(cell, type_, keep_zeros=bool(field and field.places))


def _kind(type_: DuckDBPyType, field: FieldDefinition | None) -> Kind:
    if type_.id in _INTEGERS:
        return "integer"
    if type_.id in _FLOATS:
        return "float" if field and field.type == "float" else "double"
    if type_.id in ("decimal", "boolean", "date"):
        return cast(Kind, type_.id)
    if type_.id == "varchar" and field and field.type == "geometry":
        return "geometry"
    return "text"


def _text(cell: str, type_: DuckDBPyType, *, keep_zeros: bool = False) -> str:
    text = f"{cell}::VARCHAR"
    if type_.id == "blob":
        return f"lower(hex({cell}))"
    if type_.id in _FLOATS:
        return rf"regexp_replace({text}, '\.0$', '')"
    if type_.id in _TIMESTAMPS:
        return rf"regexp_replace(regexp_replace({text}, '(\d) (\d)', '\1T\2'), '\+00$', 'Z')"
    if type_.id == "decimal":
        precision, scale = (size for _, size in type_.children)
        if precision == scale:  # DuckDB writes .5
            text = f"replace({text}, '.', '0.')"
        if scale and not keep_zeros:
            text = f"rtrim(rtrim({text}, '0'), '.')"
    return text


def _parts(type_: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    """An array's children include its size."""
    return [(name, child) for name, child in type_.children if isinstance(child, DuckDBPyType)]


def _json(cell: str, type_: DuckDBPyType, depth: int = 0) -> str:
    """DuckDB's own `to_json` writes NaN, which is not JSON, and decimals as numbers, which readers round."""
    item = f"item_{depth}"
    if type_.id in _LISTS:
        [(_, child)] = _parts(type_)
        return f"to_json(list_transform({cell}, lambda {item}: {_json(item, child, depth + 1)}))"
    if type_.id == "map":
        [(_, key), (_, value)] = _parts(type_)
        entry = f"{{key: {_text(f'{item}.key', key)}, value: {_json(f'{item}.value', value, depth + 1)}}}"
        return f"to_json(map_from_entries(list_transform(map_entries({cell}), lambda {item}: {entry})))"
    if type_.id in _STRUCTS:
        members = []
        for position, (name, child) in enumerate(_parts(type_), 1):
            member = _json(f"struct_extract_at({cell}, {position})", child, depth + 1)
            if type_.id == "struct":
                members.append(literal(name))
            members.append(member)
        function = "json_array" if type_.id == "tuple" else "json_object"
        return f"CASE WHEN {cell} IS NOT NULL THEN {function}({', '.join(members)}) END"
    if type_.id in _FLOATS:
        return f"if(isfinite({cell}), to_json({cell}), to_json({cell}::VARCHAR))"
    if type_.id in _INTEGERS or type_.id == "boolean":
        return f"{cell}::VARCHAR::JSON"
    return f"to_json({_text(cell, type_)})"


def fits_parquet(type_: DuckDBPyType) -> bool:
    """Whether Parquet holds this type, and all the types inside it, as they are."""
    if type_.id in ("list", "struct", "map"):
        parts = _parts(type_)
        return bool(parts) and all(fits_parquet(child) for _, child in parts)
    return type_.id in _IN_PARQUET
