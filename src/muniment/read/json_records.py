"""JSON, JSON Lines, GeoJSON, Esri JSON and TopoJSON: finding a file's records.

A position is the line in JSON Lines, and otherwise the record's place in its list, from 1.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, tee
from typing import Any, TextIO

from muniment.model.layout import Layout, ReadOptions
from muniment.read import topojson
from muniment.read.choice import without_helpers
from muniment.read.crs_names import DEGREES
from muniment.read.features import are_features, sheet_of_list
from muniment.read.geojson import collection_of
from muniment.read.json_lines import SPACE, decode_line, records_of, sheet_of_lines
from muniment.read.json_text import (
    MAX_DEPTH,
    TRUNCATION_FLAG,
    decode_document,
    without_deepest_shapes,
)
from muniment.read.protocol import Member, Sheet, choose, hits
from muniment.read.text import detect_encoding, open_text
from muniment.support.errors import UnreadableError, suggest

MAX_DOCUMENT = 2 << 30
_TOP = "."
_HELPER_LIST = re.compile(
    r"(.*\.)?(_?links|fields|columns|errors|warnings|messages|facets|facet_groups)|(meta|metadata|crs)\..*",
    re.IGNORECASE,
)


def read(member: Member, options: ReadOptions, hints: Sequence[str]) -> Sheet:
    """The records of one JSON document, or of JSON Lines."""
    encoding = options.encoding or detect_encoding(member.path)
    try:
        with open_text(member.path, encoding) as file:
            if isinstance(options, Layout):
                by_line = options.counts == "line"
            else:
                by_line = _has_lines(file)
        with open_text(member.path, encoding) as file:
            if by_line:
                return _read_lines(file, Layout(encoding=encoding), hints)
            if member.path.stat().st_size > MAX_DOCUMENT:
                problem = f"it is larger than the limit of {MAX_DOCUMENT >> 30} GiB for one JSON document."
                raise UnreadableError(problem, "Save it as JSON Lines, which has no limit.")
            text = file.read()
        try:
            return _read_document(text, encoding, options.layer, hints)
        except RecursionError:
            return _read_document(without_deepest_shapes(text), encoding, options.layer, hints)
    except RecursionError:
        problem = f"it nests deeper than the limit of {MAX_DEPTH} levels."
        raise UnreadableError(problem, "Check that it is the right file.") from None


def _has_lines(file: TextIO) -> bool:
    """One document may have a record on each line too, but never two whole objects without a comma between them."""
    start = list(islice((line for line in file if line.strip(SPACE)), 3))
    if len(start) < 2:
        return bool(start) and start[0].startswith("\x1e")
    whole = [line.lstrip(SPACE).startswith("{") and isinstance(decode_line(line), dict) for line in start]
    if whole[0]:
        return True
    if len(start) == 2 and start[0].startswith(("//", "#", "`")):
        return False  # one document under a comment, which its error will name
    return all(whole[1:]) and not start[0].rstrip().endswith("[")


def _read_lines(file: TextIO, layout: Layout, hints: Sequence[str]) -> Sheet:
    lines, ahead = tee(file)
    sample = [record for _, record in islice(records_of(enumerate(ahead, 1)), 10)]
    del ahead  # or it would keep every line
    if are_features(sample):
        return sheet_of_list(layout, records_of(enumerate(lines, 1)), sample, [], hints)
    return sheet_of_lines(layout, lines, hints, DEGREES)


def _read_document(text: str, encoding: str, layer: str | None, hints: Sequence[str]) -> Sheet:
    if sheet := collection_of(text, Layout(encoding=encoding, counts="feature"), hints):
        return sheet
    document = decode_document(text)
    lists = _lists_of(document)
    # A source's `layer` is for those of its releases that can have several.
    if isinstance(document, list):
        layer = _TOP
    elif isinstance(document, dict) and document.get("type") == "FeatureCollection" and "features" in lists:
        layer = "features"
    elif layer is None:
        layer = _choose_list(lists, hints)
    elif f"objects.{layer}.geometries" in lists:  # a TopoJSON layer, by its own name
        layer = f"objects.{layer}.geometries"
    if layer not in lists:
        raise UnreadableError(f'it has no list of records at "{layer}".', suggest(layer, lists))
    records, holders = lists[layer]
    sheet = _sheet(Layout(encoding=encoding, layer=layer, counts="feature"), records, holders, hints)
    envelopes = [*holders, *(holder.get("properties") for holder in holders), document]
    truncated = any(isinstance(one, dict) and one.get(TRUNCATION_FLAG) is True for one in envelopes)
    return replace(sheet, truncated=truncated)


def _sheet(layout: Layout, records: list[Any], holders: list[dict[str, Any]], hints: Sequence[str]) -> Sheet:
    if holders and topojson.is_topology(holders[0]):
        records = topojson.as_features(holders[0], records)
    return sheet_of_list(layout, enumerate(records, 1), records[:10], holders, hints)


_Found = tuple[list[Any], list[dict[str, Any]]]
"""A list of records, and the objects that hold it, from the outermost in."""


def _lists_of(document: object) -> dict[str, _Found]:
    if isinstance(document, list):
        return {_TOP: (document, [])}
    if topojson.is_topology(document):
        topojson.wrap_lone_shapes(document)
    return dict(_lists_in(document, "", [])) | {_TOP: ([document], [])}


def _lists_in(value: object, path: str, outer: list[dict[str, Any]]) -> Iterator[tuple[str, _Found]]:
    if not isinstance(value, dict):
        return
    holders = [*outer, value]
    for name, item in value.items():
        if isinstance(item, list) and (not item or isinstance(item[0], dict)):
            yield path + name, (item, holders)
        yield from _lists_in(item, f"{path}{name}.", holders)


def _choose_list(lists: dict[str, _Found], hints: Sequence[str]) -> str:
    if len(lists) == 1:
        return _TOP
    document = lists[_TOP][0][0]
    if document.get("type") == "Feature" and not hints:
        return _TOP
    columns: dict[str, Sequence[str]] = {
        path: _sheet(Layout(), records[:100], holders, hints).columns
        for path, (records, holders) in lists.items()
        if path != _TOP or not topojson.is_topology(document)
    }
    if not hits(columns.get(_TOP, ()), hints):
        columns.pop(_TOP, None)
    columns = without_helpers(columns, hints, filter(_HELPER_LIST.fullmatch, columns))
    if not hints:
        columns = without_helpers(columns, hints, [path for path in columns if not lists[path][0]])
    return choose(columns, hints, "layer")
