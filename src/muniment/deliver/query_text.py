"""What a query's text says of the views and columns that it reads, so that no others need be computed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from muniment.support.engine import Database
from muniment.support.sql import literal


class QueryText:
    """A query as DuckDB parses it. Every name is in small letters."""

    def __init__(self, db: Database, text: str) -> None:
        [(parsed,)] = db.rows(f"SELECT json_serialize_sql({literal(text)})")
        self._tree = json.loads(parsed)
        self._nodes = list(_nodes(self._tree))
        self._words = set(re.findall(r"\w+", text.lower()))
        self._tables: dict[str, set[str]] = {}
        """For each name and alias, the tables that it stands for anywhere in the query."""
        for node in self._nodes:
            if node.get("type") == "BASE_TABLE":
                table = node["table_name"].lower()
                for name in (table, node["alias"].lower()):
                    self._tables.setdefault(name, set()).add(table)

    def may_read(self, view: str) -> bool:
        """Whether it may read a view, whose name could also be a column's or a keyword."""
        if any(node.get("error") or node.get("type") in ("TABLE_FUNCTION", "SHOW_REF") for node in self._nodes):
            return view in self._words
        return view in self._tables.get(view, ())

    def columns_named(self) -> set[str] | None:
        """Every word of the query, unless it might reach a column that it does not name."""
        if any(map(self._may_reach_any_column, self._nodes)):
            return None
        return self._words

    def qualified_columns(self) -> dict[int, tuple[str, str]]:
        """By position in the result, the table and the given name of each column that is selected as TABLE.COLUMN."""
        found = {}
        for statement in self._tree.get("statements", ()):
            for index, item in enumerate(statement["node"].get("select_list", ())):
                if any(node.get("class") == "STAR" for node in _nodes(item)):  # later positions are unknown
                    break
                if item["class"] == "COLUMN_REF" and len(item["column_names"]) == 2:
                    qualifier, column = item["column_names"]
                    tables = self._tables.get(qualifier.lower(), set())
                    if len(tables) == 1:
                        found[index] = min(tables), item["alias"] or column
        return found

    def _may_reach_any_column(self, node: dict[str, Any]) -> bool:
        if node.get("class") == "COLUMN_REF":
            *qualifiers, name = (part.lower() for part in node["column_names"])
            # In `sale.parcel`, parcel is a column. By itself, it may be a whole row.
            if name in self._tables and not (qualifiers and qualifiers[-1] in self._tables):
                return True
        return bool(
            node.get("error")
            or node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("ref_type") == "NATURAL"
            or node.get("type") in ("PIVOT", "SHOW_REF")
            or node.get("column_name_alias")
        )


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        yield from _nodes(list(tree.values()))
    elif isinstance(tree, list):
        for child in tree:
            yield from _nodes(child)
