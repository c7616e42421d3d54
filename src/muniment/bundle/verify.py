#!/usr/bin/env python3
"""Check this evidence bundle. It needs Python 3.9 or later, and nothing else. It only reads, and uses no network.

    python3 verify.py                  check the bundle that this file is in
    python3 verify.py --key KEY        and require that KEY signed it. Get KEY from its holder, not from this bundle.
    python3 verify.py --with FILE      and compare it with a file that you have from its publisher
    python3 verify.py --against FILE   and require that its seals are in a checkpoint that you kept

The checks, in order:

1. Every file is the one that seal.txt lists, that list is signed, and the BagIt manifests agree.
2. The checkpoint is signed, and each run is in the ledger that it signs.
3. Those runs name each seal, rule and decision. Each disclosed row leads, with its salt, to the root of its seal.
4. Each token is the hash of its value, its raw text, its rule and its evidence. Each input is about the right entity.
5. The raw text is what was sealed. Where the published file is enclosed or given, it is what that has in that place.
6. A simple rule gives the value from its raw text, and a simple formula or aggregate gives it from its inputs.
7. Each box in report.html is what this script writes from those facts. What the rest of it marks as a fact is one.
8. Each file that you gave is one that the bundle names, and each seal is in a checkpoint that you gave.

`Bundle`, near the end, makes these checks. What comes before it opens no file of its own accord: hashes, signatures,
seals, reading published files, making values again, and writing the report's boxes. What it cannot do for certain is
listed as "Could not check".

Exit status: 0 if all that can be checked holds; 1 if anything fails; 3 if what you asked for could not all be checked.
"""

from __future__ import annotations

import argparse
import ast
import base64
import csv
import gzip
import hashlib
import html
import io
import json
import math
import operator
import re
import signal
import sys
import unicodedata
import zipfile
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

NEVER_SHOWN = [
    "who published the files, or when: a hash shows neither, and names and times are the ledger's own word",
    "that the publishers were right",
    "that no other claim was left out, or that the signer keeps no other ledger",
    "that the report's sentences outside its boxes are true, beyond the values, units, cells and dates in them",
]
NO_OTHER_MEMBER = (
    "that an aggregate has no other member, or that a member has no value where it shows none: "
    "a bundle proves the records that it holds, and cannot show that there are no more"
)
MAIN = "entity"
"""The kind of an entity, where none is given."""
MANIFESTS = ("manifest-sha256.txt", "tagmanifest-sha256.txt")
LEFT_BY_COMPUTERS = (".DS_Store", "Thumbs.db", "desktop.ini")
MEMBER_SPAN = 10**9
MAX_SLOTS = 20
Json = Any


class FailedError(Exception):
    """A check has found something false."""


class UnreadError(Exception):
    """This script cannot read or work out something for certain. That is not a failure, and not a pass."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise FailedError(problem)


# Hashes


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def version_of(definition: Json) -> str:
    """The hash of canonical JSON (RFC 8785), for what a rule can hold."""

    def ordered(item: Json) -> Json:
        if isinstance(item, dict):
            return {key: ordered(item[key]) for key in sorted(item, key=lambda key: key.encode("utf-16-be"))}
        return [ordered(inner) for inner in item] if isinstance(item, list) else item

    return "sha256:" + sha256(json.dumps(ordered(definition), ensure_ascii=False, separators=(",", ":")).encode()).hex()


def rule_version(rule: Json) -> str:
    """A rule whose text is withheld can only say what its version is."""
    return str(rule.get("withheld") or version_of(rule))


def encode(texts: Iterable[str]) -> bytes:
    return b"".join(b"%d:%s" % (len(text.encode()), text.encode()) for text in texts)


def token_digest(context: list[str], items: list[str]) -> str:
    return sha256(sha256(encode(context)).hex().encode() + encode(items)).hex()


def sides_of(index: int, size: int) -> list[bool]:
    """For each hash of a leaf's inclusion proof (RFC 9162), whether it stands on the left."""
    require(0 <= index < size, "it is beyond the checkpoint")
    sides, last = [], size - 1
    while last:
        if index % 2 or index < last:
            sides.append(index % 2 == 1)
        index, last = index // 2, last // 2
    return sides


def merkle_root(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    """The root that an inclusion proof leads to."""
    sides = sides_of(index, size)
    require(len(sides) == len(proof), "its proof is too long or too short")
    node = sha256(b"\0" + leaf)
    for on_left, sibling in zip(sides, proof):
        node = sha256(b"\1" + sibling + node) if on_left else sha256(b"\1" + node + sibling)
    return node


def root_after(subtrees: list[bytes], size: int, leaves: list[bytes]) -> bytes:
    """The root of a ledger of `size` runs, given as its perfect subtrees from left to right, once these are added."""
    subtrees = list(subtrees)
    for index, node in enumerate(leaves, size):
        while index % 2:
            node, index = sha256(b"\1" + subtrees.pop() + node), index // 2
        subtrees.append(node)
    root = subtrees.pop()
    while subtrees:
        root = sha256(b"\1" + subtrees.pop() + root)
    return root


# Signatures: Ed25519 (RFC 8032), on the curve -x² + y² = 1 + D x² y² modulo P.

P, ORDER = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P


def point_from(data: bytes) -> tuple[int, int]:
    odd, y = divmod(int.from_bytes(data, "little"), 2**255)
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    x = x if x * x % P == square else x * pow(2, (P - 1) // 4, P) % P
    require(y < P and x * x % P == square and (x or not odd), "its signature is not sound")
    return (x if x % 2 == odd else P - x), y


def add_fractions(a: tuple[int, int, int], b: tuple[int, int, int]) -> tuple[int, int, int]:
    """Here (x, y, z) is the point (x/z, y/z). Dividing is slow, so it is left for last."""
    xs, ys, zs = a[0] * b[0] % P, a[1] * b[1] % P, a[2] * b[2] % P
    both = D * xs * ys % P
    under_x, under_y = zs * zs + both, zs * zs - both
    return zs * (a[0] * b[1] + a[1] * b[0]) * under_y % P, zs * (ys + xs) * under_x % P, under_x * under_y % P


def divided(point: tuple[int, int, int]) -> tuple[int, int]:
    inverse = pow(point[2], -1, P)
    return point[0] * inverse % P, point[1] * inverse % P


def add(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return divided(add_fractions((*a, 1), (*b, 1)))


def times(point: tuple[int, int], number: int) -> tuple[int, int]:
    total = (0, 1, 1)
    for bit in bin(number)[2:]:
        total = add_fractions(total, total)
        if bit == "1":
            total = add_fractions(total, (*point, 1))
    return divided(total)


def public_key(key: str) -> bytes:
    return base64.b64decode(key.strip().split("+", 2)[2], validate=True)


def signed_text(note: str, key: str) -> str:
    """The text of a C2SP signed note, if this key has signed it."""
    text, _, lines = note.rpartition("\n\n")
    name, public, message = key.split("+")[0], public_key(key), text.encode() + b"\n"
    found = re.fullmatch(f"— {re.escape(name)} ([A-Za-z0-9+/]{{91}}=)\n", lines)
    signature = base64.b64decode(found[1]) if found else b""
    require(signature[:4] == sha256(name.encode() + b"\n" + public)[:4], "it is not signed by the key that it names")
    first, scalar = signature[4:36], int.from_bytes(signature[36:], "little")
    challenge = int.from_bytes(hashlib.sha512(first + public[1:] + message).digest(), "little") % ORDER
    base, signer = point_from((4 * pow(5, -1, P) % P).to_bytes(32, "little")), point_from(public[1:])
    good = times(base, scalar) == add(point_from(first), times(signer, challenge))
    require(good and scalar < ORDER and times(signer, 8) != (0, 1), "its signature does not match its text")
    return text + "\n"


# Seals. Each group of columns has a tree, whose leaves are salted hashes of rows. A node has up to 32 children.

KEY, ENTITY = "(record key)", "(record entity)"


def from_hex(digits: str, size: int) -> bytes:
    require(re.fullmatch(f"[0-9a-f]{{{2 * size}}}", digits), "it has a salt or a hash that is misspelt")
    return bytes.fromhex(digits)


def leaf_of(row: Json) -> bytes:
    items = [from_hex(row["salt"], 16), b"%d" % row["position"], *(cell.encode() for cell in row["cells"])]
    return sha256(b"".join(b"\xff" + item for item in items))


def sealed_root(leaves: dict[int, bytes], rows: int, path: list[str]) -> str:
    """The root that some leaves lead to, in a tree of so many rows. `path` has each hash that they cannot give."""
    require(all(0 <= index < rows for index in leaves), "it has a row beyond its last")
    others = (from_hex(digits, 32) for digits in path)
    known, width, levels = leaves, rows, 0
    while width > 1 or levels < 2:
        above = {}
        for parent in sorted({index // 32 for index in known}):
            children = range(32 * parent, min(32 * parent + 32, width))
            above[parent] = sha256(b"\1" + b"".join([known.get(child) or next(others) for child in children]))
        known, width, levels = above, (width + 31) // 32, levels + 1
    require(next(others, None) is None, "its path is too long")
    return known[0].hex()


class ProvenSeal(NamedTuple):
    """What a seal is of, the run that lists it, and by position the cells that are proven to be in it."""

    subject: Json
    run: int | None
    rows: dict[int, dict[str, str]]


def proven_rows(header: Json, lines: Iterable[Json]) -> dict[int, dict[str, str]]:
    """The cells of some disclosed rows, by position. The lines of each group end with its path."""
    rows: dict[int, dict[str, str]] = {}
    leaves: dict[int, dict[int, bytes]] = {}
    for line in lines:
        group = header["groups"][range(len(header["groups"])).index(line["group"])]
        if "path" in line:
            root = sealed_root(leaves.pop(line["group"]), header["rows"], line["path"])
            require(root == group["root"], "its rows are not the ones that were sealed")
            continue
        own = leaves.setdefault(line["group"], {})
        require(line["index"] not in own, "it has a row twice")
        require(len(line["cells"]) == len(group["columns"]), "it has a row of other columns")
        own[line["index"]] = leaf_of(line)
        rows.setdefault(line["position"], {}).update(zip(group["columns"], line["cells"]))
    require(not leaves, "it has rows without a path")
    return rows


# Reading published files


class Number(str):
    """A JSON number, as it was written."""


decode_json = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False).decode


def read_records(data: bytes, layout: Json, reader: str) -> dict[int, Json]:
    """A file's records by their line or place, read as `layout` says. Raises UnreadError for other kinds."""
    kind = reader.split("/")[0]
    if kind == "delimited":
        return delimited_records(text_in(data, layout), layout)
    if kind in ("json", "arcgis", "socrata"):
        return json_records(text_in(data, layout), layout, kind)
    raise UnreadError(f"{kind} files")


def text_in(data: bytes, layout: Json) -> str:
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if f"/{layout.get('member')}".endswith(f"/{name}")]
            if len(names) != 1:
                raise UnreadError("a nested archive")
            if archive.getinfo(names[0]).compress_type == 9:
                raise UnreadError("an archive packed with Deflate64")
            data = archive.read(names[0])
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return data.decode(layout.get("encoding", "utf-8")).lstrip("\ufeff")


def delimited_records(text: str, layout: Json) -> dict[int, Json]:
    """By the line on which each starts."""
    lines = io.StringIO(text.replace("\0", ""), newline="").readlines()
    first = layout.get("header") or layout.get("skip_lines", 0) + 1
    quoting: Any = {"quotechar": layout["quote"]} if layout["quote"] else {"quoting": csv.QUOTE_NONE}
    csv.field_size_limit(1 << 24)
    reader = csv.reader(
        lines[first - 1 :], delimiter=layout["separator"], skipinitialspace=layout.get("padded", False), **quoting
    )
    header = [cell.strip() or f"(column {n})" for n, cell in enumerate(layout.get("columns") or next(reader), 1)]
    names = list(header)
    for n, name in enumerate(header):
        if header.count(name) > 1:
            names[n] = f"{name} ({header[: n + 1].count(name)})"
    records, line = {}, first + reader.line_num
    for cells in reader:
        records[line] = dict(zip(names, cells))
        line = first + reader.line_num
    return records


def json_records(text: str, layout: Json, reader: str) -> dict[int, Json]:
    """By line, or by place in their list."""
    if layout.get("counts", "line") == "line":
        records = {}
        for number, line in enumerate(io.StringIO(text, newline=""), 1):
            try:
                records[number] = decode_json(line.lstrip("\x1e"))
            except ValueError:
                continue
        return records
    items = decode_json(text)
    if reader == "arcgis" or (reader == "json" and "layer" not in layout):
        inner = "attributes" if reader == "arcgis" else "properties"
        items = [{"id": f.get("id"), **(f.get(inner) or {}), "geometry": f.get("geometry")} for f in items["features"]]
    elif isinstance(items, dict):
        items = [items] if layout["layer"] == "." else member_at(items, layout["layer"])
    return dict(enumerate(items, 1))


def fold(name: str) -> str:
    """A name without its letter case and spacing."""
    return "".join(unicodedata.normalize("NFC", name).casefold().split())


def member_at(record: Json, path: str, absent: object = None) -> Json:
    """What a dotted path leads to, or else `absent`. A name may itself hold dots."""
    if isinstance(record, list):
        record = {str(index): item for index, item in enumerate(record)}
    if not isinstance(record, dict):
        return absent
    if path in record:
        return record[path]
    for name, member in record.items():
        if fold(name) == fold(path):
            return member
        if path.startswith(f"{name}."):
            inner = member_at(member, path[len(name) + 1 :], absent)
            if inner is not absent:
                return inner
    return absent


def says(cell: Json, raw: str) -> bool:
    """Whether a cell is exactly this raw text."""
    if cell is None or isinstance(cell, str):
        return raw == (cell or "")
    return bool(raw) and decode_json(raw) == cell


def text_of(cell: Json) -> str:
    """A cell that holds one value, as trimmed text."""
    if isinstance(cell, (dict, list)):
        raise UnreadError("a list or an object as text")
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell or "").strip()


# Reading a worker's pages. The worker read them itself, so the ledger seldom says how: only a plain page is read here.


def workers_column(data: bytes, layout: Json, name: str) -> dict[int, Json]:
    """An attribute's cell in each record of a page. Raises UnreadError if the page could be read in another way."""
    try:
        records = read_records(data, *workers_layout(data, layout, name))
    except (ValueError, csv.Error, RecursionError, StopIteration):
        raise UnreadError("that kind of page") from None
    columns, absent = [], object()
    for wrapper in ("", "attributes.", "properties."):  # ArcGIS and GeoJSON wrap a feature's attributes
        if any(member_at(record, wrapper + name, absent) is not absent for record in records.values()):
            columns.append({number: member_at(record, wrapper + name) for number, record in records.items()})
    if len(columns) != 1:
        raise UnreadError(f"{name} in it")
    return columns[0]


def workers_layout(data: bytes, layout: Json, name: str) -> tuple[Json, str]:
    """The layout of a page, and the name of its reader."""
    if not layout.get("paged"):  # Muniment may have read this very page for the worker
        if "separator" in layout and "spans" not in layout:
            return layout, "delimited"
        if "layer" in layout and data.lstrip().startswith((b"{", b"[")) and b'"Topology"' not in data:
            return layout, "json"
        if set(layout) - {"counts", "encoding"}:
            raise UnreadError("that kind of page")
    text, counts = data.decode("utf-8-sig"), layout.get("counts", "line")
    if counts == "feature":
        return {"counts": counts, "layer": only_list(decode_json(text), name)}, "json"
    if counts != "line":
        raise UnreadError(f"a place that is given by {counts}")
    if text.lstrip().startswith("{"):
        if len([decode_json(line) for line in text.split("\n") if line.strip()]) < 2:
            raise UnreadError("one JSON document by line")
        return {}, "json"
    return {"separator": only_separator(text), "quote": '"'}, "delimited"


def only_list(document: Json, name: str) -> str:
    """The member of a JSON document that holds its records, or "." if it is itself their list."""
    if isinstance(document, list):
        return "."
    absent = object()
    if isinstance(document, dict) and member_at(document, name, absent) is absent:
        lists = [key for key, member in document.items() if isinstance(member, list)]
        if "features" in lists:
            return "features"
        if len(lists) == 1 and not any(isinstance(member, dict) for member in document.values()):
            return str(lists[0])
    raise UnreadError("which of its lists holds the records")


def only_separator(text: str) -> str:
    """The separator of a table with a header on its first line, rows of one width, and ordinary quoting."""
    header = text.partition("\n")[0]
    separators = [mark for mark in ",;\t|" if mark in header] or [","]
    odd_quoting = re.search(r"""\0|\\"|(^|[,;\t|])( +"| *'|=")""", text, re.MULTILINE)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separators[0], strict=True)
    if len(separators) > 1 or odd_quoting or len({len(row) for row in rows if row}) != 1:
        raise UnreadError("a table that is not plainly laid out")
    return separators[0]


def quotes_fairly(quoted: str, published: str) -> bool:
    """A parser gives a worker 1.5 for 1.50, and may write a time with other spacing."""

    def meaning(text: str) -> object:
        try:
            number = Decimal(text)
            if re.match(r"0[0-9]", text) or not number.is_finite():  # an id, whose every digit counts
                return text
            return number
        except ArithmeticError:
            return fold(text.replace("T00:00:00", ""))

    def prints(text: str, double: float) -> bool:
        """With the fewest digits that give that double, or else with its own as far as they go."""
        digits = len(text.lower().partition("e")[0].replace(".", "").strip("-0"))
        if Decimal(text).normalize().as_tuple().exponent in range(-4, 0):  # its last digits may be cents
            return Decimal(text) == Decimal(repr(double))
        return Decimal(text) in (Decimal(repr(double)), Context(digits).create_decimal(double))

    def is_its_double() -> bool:
        fraction = r"-?((0|[1-9][0-9]*)\.0*[1-9][0-9]*|[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+)"
        try:
            double = float(quoted)
            if not (0 < abs(double) < float("inf") and prints(quoted, double)):
                return False
            if re.fullmatch(fraction, published) and float(published) == double:
                return prints(published, double)
            shown = Context(15).create_decimal(double)  # as many programs print it
            return bool(re.fullmatch(fraction, quoted)) and abs(double) < 1e15 and shown == meaning(published)
        except (ArithmeticError, ValueError):
            return False

    return quoted == published or meaning(quoted) == meaning(published) or is_its_double()


def is_as_given(claim: Json, rule: Json) -> bool:
    """Whether a worker's value has no rule, and is plainly its one raw cell."""
    if rule["step"]["name"] != "as given" or len(rule.get("attributes", ())) != 1:
        return False
    text = claim["raw"][0].strip()
    if rule["type"] in NUMERIC and re.fullmatch(r"-?[0-9]+\.[0-9]+", text):
        text = text.rstrip("0").rstrip(".")
    return bool(text == claim["value"])


# Making values again. Each function gives a value's one canonical text, or raises UnreadError.

SIMPLE_RULE = {"engine", "kind", "field", "type", "attributes", "null", "lookup", "format", "check", "is_id", "cite"}
SCALING = {"source_unit", "unit", "factor", "places"}
NUMERIC = ("integer", "decimal", "float")
BOOLEANS = {"true": ("true", "t", "yes", "y", "1", "1.0"), "false": ("false", "f", "no", "n", "0", "0.0")}
QUOTIENT_PLACES = 18
"""The places to which a quotient that may never end is rounded, unless its rule sets `places`."""


def value_from_raw(rule: Json, raw: list[str], convention: Json, lookup_rows: Iterable[Json] = ()) -> str:
    """The value that a rule gives from raw text. `convention` says how its column writes numbers or dates."""
    if rule["kind"] != "from" or set(rule) - SIMPLE_RULE - SCALING:
        raise UnreadError
    text = trimmed(raw[0], rule)
    require(text not in rule.get("null", ()), "its rule takes that text for a blank")
    if "lookup" in rule:
        text = looked_up(text, rule, lookup_rows)
    if rule.get("is_id"):
        return as_id(text)
    if rule["type"] == "text":
        return text
    if rule["type"] in NUMERIC:
        return written(number_in(text, decimal_mark(rule, convention)), rule)
    if rule["type"] == "date" and "format" not in rule:
        return date_in(text, convention.get("values"))
    for value, spellings in BOOLEANS.items():
        if rule["type"] == "boolean" and text.lower() in spellings:
            return value
    raise UnreadError


def trimmed(cell: str, rule: Json) -> str:
    """From version 2 of the rules, ="00123" says 00123."""
    formula = re.fullmatch(r'="([^"]*)"', cell.strip())
    if formula and rule["engine"] > 1:
        return formula[1].strip()
    return cell.strip()


def as_id(text: str) -> str:
    """A whole number may have passed through a double, so the id 12.00 is 12."""
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


def looked_up(code: str, rule: Json, rows: Iterable[Json]) -> str:
    """A row with the very code comes before one that writes it as a formula."""
    taken = ""
    for row in rows:
        theirs = text_of(member_at(row, rule["lookup"]["match"]))
        if theirs == code:
            return text_of(member_at(row, rule["lookup"]["take"]))
        if theirs == f'="{code}"':
            taken = text_of(member_at(row, rule["lookup"]["take"]))
    require(taken, "its lookup table lacks that code")
    return taken


def decimal_mark(rule: Json, convention: Json) -> str:
    """What the column showed, or else the last mark of a `format` such as 1.234,5."""
    if "values" in convention:
        return {"point": ".", "comma": ","}[convention["values"]]
    return str(re.findall("[.,]", rule.get("format", "."))[-1])


def number_in(text: str, mark: str) -> Fraction:
    """A number such as -$1,200.50, 1 200,5 or 1.2e3."""
    group = "," if mark == "." else "."
    units = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+"
    found = re.fullmatch(rf"([-+]?)\$?({units})(?:[{mark}]([0-9]+))?([eE][-+]?[0-9]{{1,2}})?", text[:400])
    if not found or len(text) > 400:
        raise UnreadError
    sign, whole, fraction, exponent = found.groups("")
    return Fraction(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}0{exponent}")


def date_in(text: str, order: str | None) -> str:
    """A date in figures, with a year of four. Any time after it is dropped."""
    time = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M|Z)?)?"
    found = re.fullmatch(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})" + time, text, re.ASCII)
    if not found:
        raise UnreadError
    first, _, second, third = found.groups()
    if len(first) == 4:
        return date(int(first), int(second), int(third)).isoformat()
    if len(third) == 4 and order == "month first":
        return date(int(third), int(first), int(second)).isoformat()
    if len(third) == 4 and order == "day first":
        return date(int(third), int(second), int(first)).isoformat()
    raise UnreadError


def places_of(number: Fraction) -> int | None:
    """How many decimal places it has. None if they never end."""
    for places in range(number.denominator.bit_length()):
        if 10**places % number.denominator == 0:
            return places
    return None


def written(number: Fraction, rule: Json, may_not_end: bool = False) -> str:
    """A number times its rule's factor, rounded once, half to even, and written as the rule's type."""
    factor = Fraction(rule.get("factor", 1))
    number *= factor
    if "places" in rule:
        number = round(number, rule["places"])
    elif may_not_end or places_of(factor) is None:
        number = round(number, QUOTIENT_PLACES)
    if rule["type"] == "float":
        number = Fraction(repr(float(number)))
    places = places_of(number) or 0
    if rule["type"] == "decimal":
        places = rule.get("places", places)
    require(rule["type"] != "integer" or not places, "its rule gives no whole number")
    return format(Decimal(f"{number * 10**places}e-{places}"), "f")


# Formulas are SQL. The part of it that Python writes alike is parsed by `ast`, and worked out here: nothing is run.

ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def value_from_inputs(rule: Json, values: list[str]) -> str:
    """The value that a derived rule gives from the values of its inputs, and then of the fields that it follows."""
    if "withheld" in rule:
        raise UnreadError
    followed = rule.get("followed", [])
    if is_a_copy(rule):
        return values[-1]
    references = {item["reference"] for item in followed}
    named = {}
    for item, value in zip([*rule["inputs"], *followed], values):
        name = f"{item['reference']}.{item['field']}" if "reference" in item else item["field"]
        if item["type"] in ("integer", "decimal"):
            named[name.lower()] = number_in(value, ".")
        elif name not in references:
            raise UnreadError
    formula = parse_formula(rule["expression"], named)
    nodes = list(ast.walk(formula))
    divisors = [node.right for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)]
    if divisors and (rule["type"] not in ("integer", "decimal") or any(isinstance(n, ast.Call) for n in nodes)):
        raise UnreadError  # there, Muniment divides doubles
    if rule["type"] == "boolean" and isinstance(formula, ast.Compare) and len(formula.ops) == 1:
        compare = COMPARISONS.get(type(formula.ops[0]))
        if compare:
            return str(compare(worked_out(formula.left, named), worked_out(formula.comparators[0], named))).lower()
    if rule["type"] not in NUMERIC:
        raise UnreadError
    number = worked_out(formula, named)
    # Dividing by a written number such as 8 or 100 always ends, so that result is not rounded.
    always_ends = all(is_number(node) and places_of(1 / worked_out(node, named)) is not None for node in divisors)
    value = written(number, rule, may_not_end=not always_ends)
    signed_divisor = any(isinstance(node, ast.UnaryOp) for node in divisors)
    if signed_divisor and places_of(number) is not None and value != written(number, rule):
        raise UnreadError  # it turns on whether SQL's parser takes -8 for a written number
    return value


def is_a_copy(rule: Json) -> bool:
    """Whether a rule gives the value of the one field that it follows, as it stands."""
    if len(rule.get("followed", ())) != 1 or "factor" in rule or "places" in rule:
        return False
    [item] = rule["followed"]
    expression = re.sub(r'["()\s]', "", rule.get("expression", "")).lower()
    return bool(item["type"] == rule["type"] and expression == f"{item['reference']}.{item['field']}".lower())


def parse_formula(expression: str, named: dict[str, Any]) -> ast.expr:
    """Each number in it becomes a name, such as _0, and is added to `named`: Python would read 0.1 inexactly."""

    def name_of(number: re.Match[str]) -> str:
        name = f"_{len(named)}"
        named[name] = Fraction(number[0])
        return name

    text = re.sub(r'"([a-z]\w*)"', r" \1 ", expression.lower())
    if not re.fullmatch(r"[a-z0-9_\s.,()+*/<>=!-]+", text) or re.search(r"--|\b_", text):  # -- starts a comment
        raise UnreadError
    text = re.sub(r"(?<![\w.])[0-9]{1,18}(\.[0-9]{1,18})?(?![\w.])", name_of, text)
    text = re.sub(r"(?<![<>=!])=(?!=)", "==", text).replace("<>", "!=")
    try:
        return ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise UnreadError from None


def is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id.startswith("_")


def worked_out(node: ast.expr, named: dict[str, Fraction]) -> Fraction:
    if isinstance(node, ast.Name) and node.id in named:
        return named[node.id]
    if isinstance(node, ast.Attribute) and ast.unparse(node) in named:
        return named[ast.unparse(node)]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -worked_out(node.operand, named)
    if isinstance(node, ast.BinOp) and type(node.op) in ARITHMETIC:
        return Fraction(ARITHMETIC[type(node.op)](worked_out(node.left, named), worked_out(node.right, named)))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        function, numbers = node.func.id, [worked_out(argument, named) for argument in node.args]
        if function == "abs" and len(numbers) == 1:
            return abs(numbers[0])
        # SQL gives these arguments one type, which may round a result or a number of many places.
        plain = all(isinstance(one, ast.Name) for one in node.args) and all(round(n, 6) == n for n in numbers)
        if function == "least" and plain:
            return min(numbers)
        if function == "greatest" and plain:
            return max(numbers)
    raise UnreadError


# Aggregates. A member is its values by field, and lacks those that are blank. Members are in order of id.


class Condition:
    """An aggregate's FILTER. As in SQL, a comparison with a blank is neither true nor false, which here is None."""

    def __init__(self, text: str, inputs: list[Json]) -> None:
        self.types = {item["field"].lower(): item["type"] for item in inputs}
        self.literals: dict[str, Any] = {"true": True, "false": False, "null": None}

        def name_of(quoted: re.Match[str]) -> str:
            name = f"quoted{len(self.literals)}"
            self.literals[name] = quoted[2].replace("''", "'")
            if quoted[1]:
                self.literals[name] = day_in(quoted[2])
            return f" {name} "

        text = re.sub(r"(?i)(\bdate\s*)?'((?:[^']|'')*)'", name_of, text)
        text = re.sub(r"(?i)\bin\s*\(([^()]*)\)", r"in (\1,)", text)
        self.formula = parse_formula(text, self.literals)
        if not self.literals.keys().isdisjoint(self.types):
            raise UnreadError

    def holds(self, member: dict[str, str]) -> bool:
        named = dict(self.literals) | dict.fromkeys(self.types)
        for field, value in member.items():
            named[field.lower()] = typed(value, self.types[field.lower()])
        return self.truth(self.formula, named) is True

    def truth(self, node: ast.expr, named: dict[str, Any]) -> bool | None:
        if isinstance(node, ast.BoolOp):
            parts = [self.truth(part, named) for part in node.values]
            deciding = isinstance(node.op, ast.Or)
            if deciding in parts:
                return deciding
            return None if None in parts else not deciding
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.truth(node.operand, named)
            return None if inner is None else not inner
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            return self.comparison(operand(node.left, named), node.ops[0], node.comparators[0], named)
        value = operand(node, named)
        if value is None or isinstance(value, bool):
            return value
        raise UnreadError

    def comparison(self, left: Any, sign: ast.cmpop, right: ast.expr, named: dict[str, Any]) -> bool | None:
        if isinstance(sign, (ast.Is, ast.IsNot)) and ast.unparse(right) == "null":
            return (left is None) == isinstance(sign, ast.Is)
        if isinstance(sign, (ast.In, ast.NotIn)) and isinstance(right, ast.Tuple):
            equal = [compared(left, operator.eq, operand(item, named)) for item in right.elts]
            if None in equal and True not in equal:
                return None
            return (True in equal) == isinstance(sign, ast.In)
        if type(sign) not in COMPARISONS:
            raise UnreadError
        return compared(left, COMPARISONS[type(sign)], operand(right, named))


def operand(node: ast.expr, named: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name) and node.id in named:
        return named[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and is_number(node.operand):
        return worked_out(node, named)
    raise UnreadError


def typed(value: str, kind: str) -> Any:
    if kind in ("integer", "decimal"):
        return number_in(value, ".")
    if kind == "date":
        return day_in(value)
    if kind == "boolean":
        return value == "true"
    if kind == "text":
        return value
    return (kind, value)  # it can be told from a blank, and not compared


def day_in(text: str) -> date:
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        raise UnreadError
    return date.fromisoformat(text)


def compared(left: Any, compare: Any, right: Any) -> bool | None:
    if left is None or right is None:
        return None
    if isinstance(left, date) and isinstance(right, str):
        right = day_in(right)
    if isinstance(left, str) and isinstance(right, date):
        left = day_in(left)
    if type(left) is not type(right) or isinstance(left, tuple):
        raise UnreadError
    return bool(compare(left, right))


class AggregateResult(NamedTuple):
    """An aggregate's value, blank if it has none; and the indexes of the members that it counted, and that it took."""

    value: str
    counted: list[int]
    taken: list[int]


def aggregated(rule: Json, members: list[dict[str, str]]) -> AggregateResult:
    """What a rule makes of some members. Raises UnreadError if that cannot be worked out exactly."""
    if "withheld" in rule:
        raise UnreadError
    over = rule["over"]
    function, needed = over["function"], over.get("by") or over.get("of")
    counted = [index for index, member in enumerate(members) if not needed or needed in member]
    if "where" in over:
        condition = Condition(over["where"], over.get("inputs", []))
        counted = [index for index in counted if condition.holds(members[index])]
    if function == "count":
        return AggregateResult(written(Fraction(len(counted)), rule), counted, [])
    values = {index: members[index].get(over["of"], "") for index in counted}
    if function == "distinct":
        return AggregateResult(written(Fraction(len(set(values.values()))), rule), counted, [])
    if not counted:
        return AggregateResult("", [], [])
    if function in ("sum", "mean"):
        total = sum((number_in(value, ".") for value in values.values()), Fraction())
        if function == "sum":
            return AggregateResult(written(total, rule), counted, [])
        if rule["type"] == "float":
            raise UnreadError  # there, Muniment divides doubles
        return AggregateResult(written(total / len(counted), rule, may_not_end=True), counted, [])

    # The sort is stable, so a tie falls to the member whose id is first.
    kind = next(item["type"] for item in over["inputs"] if item["field"] == needed)
    keys = {index: sort_key(members[index][needed], kind) for index in counted}
    in_order = sorted(counted, key=keys.__getitem__, reverse=function in ("max", "arg_max"))
    share = Fraction(over.get("fraction", 0))
    if function == "quantile":
        rank, rest = divmod(share * (len(counted) - 1), 1)
        taken = in_order[rank : rank + 2 if rest else rank + 1]
        low, high = number_in(values[taken[0]], "."), number_in(values[taken[-1]], ".")
        return AggregateResult(written(low + (high - low) * rest, rule), counted, taken)
    if function not in ("quantile_disc", "min", "max", "arg_min", "arg_max"):
        raise UnreadError
    index = in_order[max(math.ceil(share * len(counted)) - 1, 0)]
    if values[index] and rule["type"] in NUMERIC:
        return AggregateResult(written(number_in(values[index], "."), rule), counted, [index])
    return AggregateResult(values[index], counted, [index])


def sort_key(value: str, kind: str) -> Any:
    if kind in NUMERIC:
        return number_in(value, ".")
    return value.rstrip("Z") if kind == "timestamp" else value


def members_of(claim: Json, proven: Json) -> list[dict[str, str]]:
    """The values of an aggregate's members. Each is given as its id, the token of its reference, and other tokens."""
    members = []
    for _, _, *tokens in claim.get("members", ()):
        members.append({proven[token]["field"]: proven[token]["value"] for token in tokens if token})
    return members


def may_be_left_out(rule: Json, field: str) -> bool:
    """Whether an aggregate rests on a field of only some members. Any other has a blank there, whatever its value."""
    over = rule["over"]
    if field.lower() in re.findall(r"\w+", over.get("where", "").lower()):
        return False
    return "where" in over or "withheld" in rule or ("by" in over and field != over["by"])


def inputs_of(claim: Json) -> list[str]:
    """The tokens of all that a claim rests on directly."""
    of_members = [token for _, *tokens in claim.get("members", ()) for token in tokens if token]
    return [*claim.get("inputs", ()), *of_members]


# The report's boxes. They are written here, from what was proven, so that a report can say nothing else in them.

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 16px/1.5 Georgia, "Times New Roman", serif; color: #1d2327; overflow-wrap: anywhere }
body { max-width: 50rem; margin: 3rem auto; padding: 0 1.25rem }
h1, h2, h3, table, .kicker { font-family: system-ui, -apple-system, "Segoe UI", sans-serif }
h1 { font-size: 1.9rem; line-height: 1.2; margin: .2rem 0 1rem }
h2 { font-size: 1.25rem; margin: 2.6rem 0 .6rem; padding-top: 1.1rem; border-top: 1px solid #c9ced2 }
h3 { font-size: .95rem; margin: 1.4rem 0 .4rem }
h2, h3 { break-after: avoid }
section { border: 2px solid #1d2327; padding: .7rem 1rem; margin: 1.2rem 0 }
.kicker { color: #56616a; font-size: .8rem; letter-spacing: .08em; text-transform: uppercase; margin: 0 }
table { border-collapse: collapse; width: 100%; font-size: .88rem }
th, td { text-align: left; vertical-align: top; padding: .35rem .7rem .35rem 0; border-bottom: 1px solid #e1e4e6 }
th, td { min-width: 7em }
th { color: #56616a; font-weight: 600 }
tr, figure { break-inside: avoid }
figure { margin: .7rem 0; overflow-x: auto }
img { box-sizing: border-box; max-width: 100%; border: 1px solid #c9ced2 }
.row { width: auto; font-size: .8rem }
.row th, .row td { min-width: 4.5em; border: 1px solid #c9ced2; padding: .25rem .5rem }
.row td { background: #fff1b8; font-weight: 700; print-color-adjust: exact }
li { margin: .45rem 0 }
ol ol { list-style: lower-alpha }
.note { color: #56616a; font-size: .82rem; margin: .25rem 0 }
code { font: .78rem ui-monospace, Menlo, Consolas, monospace }
q { white-space: pre-wrap }
a { color: inherit }
@media (max-width: 34rem) {
  body { margin: 1.5rem auto; padding: 0 .75rem }
  section { padding: .5rem }
  table { font-size: .78rem }
  th, td { min-width: 4.5em; padding-right: .35rem }
}
@page { margin: 2cm }
@media print { body { margin: 0; max-width: none; font-size: 11pt } a { text-decoration: none } }
</style>
"""
PLAIN_TAG = re.compile(
    r"</?(h2|h3|p|b|q|a|ol|ul|li|br|code|span|table|tr|th|td|figure|img)"
    r'( (class="(note|row)"|(id|alt|data-fact)="[^"<>]*"|href="#[^"<>]*"|src="data:image/png;base64,[\w+/=]*"))*>'
)
"""All that a report may have outside its boxes. None of these can hide or imitate one."""
A_SHAPE = "a shape, with the fingerprint"
MONTHS = "January February March April May June July August September October November December"
FUNCTIONS = {
    "distinct": "The number of different values of <b>{of}</b> among",
    "sum": "The total of <b>{of}</b> over",
    "mean": "The average of <b>{of}</b> over",
    "min": "The {lowest} <b>{of}</b> among",
    "max": "The {highest} <b>{of}</b> among",
    "median": "The median (the middle value, or halfway between the middle two) of <b>{of}</b> among",
    "quantile": "The <b>{of}</b> that lies {share} of the way from the lowest to the highest, in rank, among",
    "quantile_disc": "The first <b>{of}</b> that has at least {share} of the values at or below it, among",
    "arg_min": "The <b>{of}</b> of the one with the {lowest} <b>{by}</b> among",
    "arg_max": "The <b>{of}</b> of the one with the {highest} <b>{by}</b> among",
}


def label_of(field: str) -> str:
    """A field's name as a heading: lot_area_m2 is "Lot area m²"."""
    if field == "(match)":
        return "Location"
    return re.sub(r"\b(m|ft)2$", r"\1²", field.replace("_", " ").strip()).capitalize()


def with_commas(number: str) -> str:
    """An amount as the report may write it, such as 1,254.5."""
    found = re.fullmatch(r"(-?)([1-9][0-9]{3,39})(\.[0-9]+)?", number)
    return f"{found[1]}{int(found[2]):,}{found[3] or ''}" if found else number


def is_shape(value: str) -> bool:
    """Whether a value is a list of coordinates, which would tell a reader nothing."""
    return bool(re.fullmatch(r"((MULTI)?(POINT|LINESTRING|POLYGON) \([-+0-9.e(), ]+|GEOMETRYCOLLECTION \()+", value))


def amount_of(value: str, unit: str | None) -> str:
    """Only an amount has commas between its thousands: a number without a unit may be a year, or an id."""
    if is_shape(value):  # the fingerprint tells two shapes apart
        return f"{A_SHAPE} {hashlib.sha256(value.encode()).hexdigest()[:16]}"
    if not unit:
        return value
    return f"{with_commas(value)} {unit.replace('^2', '²').replace('^3', '³')}"


def day_of(moment: str) -> str:
    """Such as 14 March 2024."""
    day = date.fromisoformat(moment[:10])
    return f"{day.day} {MONTHS.split()[day.month - 1]} {day.year}"


def shown(text: str, longest: int = 100) -> str:
    """Text for a page, cut to a length."""
    return html.escape(text if len(text) <= longest else text[: longest - 1] + "…")


def number_of(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if re.search("[^aeiou]y$", noun):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}{'es' if noun.endswith(('s', 'x', 'ch', 'sh')) else 's'}"


def table_of(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["<tr>" + "".join(f"<th>{heading}</th>" for heading in headings) + "</tr>"]
    lines += ["<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows]
    return "<table>\n" + "\n".join(lines) + "\n</table>"


def boxed(*parts: str) -> str:
    return '<section>\n<p class="kicker">Made from the evidence</p>\n' + "\n".join(parts) + "\n</section>\n"


class Boxes:
    """Of the `line` of claims that a report sets out, which is empty if there is none. It has been checked."""

    def __init__(self, index: Json, line: Json, facts: dict[str, str]) -> None:
        self.index, self.line, self.facts = index, line, facts
        self.claims = {claim["token"]: claim for claim in line.get("claims", ())}
        self.results: dict[str, AggregateResult | None] = {}

    def fact(self, token: str, name: str) -> str:
        return shown(self.facts.get(f"{token} {name}", ""), 60)

    def noun(self, kind: str) -> str:
        name = self.index.get("main_kind", MAIN) if kind == MAIN else kind
        return "property" if name == MAIN else shown(name.replace("_", " "))

    def opening(self) -> str:
        """How the report must begin."""
        if not self.line:
            return f"{HEAD}<title>Evidence report</title>\n<h1>Evidence report</h1>\n"
        name = f"{self.noun(self.line.get('kind', MAIN)).capitalize()} {shown(self.line['entity'])}"
        title = f"A delivery, and its first row: {name}" if self.index.get("delivery") else name
        parts = [HEAD, f'<title>{title}</title>\n<p class="kicker">Evidence report</p>\n<h1>{title}</h1>\n']
        if self.index.get("address"):
            parts.append(f"<p><b>{shown(self.index['address'])}</b>, by the record keeper's word.</p>\n")
        note = (
            '<p class="note">An enclosed program, “the check”, makes each box in this report again, and fails if a '
            "letter differs. It lists any step that it could not repeat. Which value is in use, and that no other is "
            "on record, are the record keeper's word. So is the explanation outside the boxes.</p>"
        )
        rows = map(self.value_row, self.line["values"])
        return "".join(parts) + boxed(table_of(["Item", "Value", "From", "Other values on record"], rows), note)

    def value_row(self, value: Json) -> list[str]:
        token = value["token"]
        label = f'<a href="#{shown(value["field"])}">{shown(label_of(value["field"]))}</a>'
        own = self.facts.get(f"{token} amount")
        others = [self.rival(other) for other in value["competing"] if self.facts[f"{other} amount"] != own]
        if not token:
            return [label, "no value", "", "<br>".join(others) or "None"]
        amount = f"<b>{self.fact(token, 'amount')}</b>"
        if not value["preferred"]:
            amount += f"<br>Not the value in use on {day_of(self.index['as_of'])}"
        others += self.disputed_inputs(token)
        return [label, amount, self.origin(token, in_full=True), "<br>".join(others) or "None"]

    def rival(self, token: str) -> str:
        return f"{self.fact(token, 'amount')} ({self.origin(token)})"

    def disputed_inputs(self, token: str) -> list[str]:
        beneath = self.beneath(token, members=True)
        disputed = [used for used in beneath[1:] if used in self.line.get("disputed", {})]
        if len(disputed) > 3:
            return [f"{len(disputed):,} of the values that it rests on are disputed."]
        sentences = []
        for used in disputed:
            claim = self.claims[used]
            what = shown(label_of(claim["field"]).lower())
            if (claim.get("kind"), claim["entity"]) != (self.line.get("kind"), self.line["entity"]):
                what += f" of {self.noun(claim.get('kind', MAIN))} {shown(claim['entity'].partition('/')[2])}"
            sentences.append(f"It takes {self.fact(used, 'amount')} for the {what}, {self.dispute(used)}.")
        return sentences

    def dispute(self, token: str) -> str:
        rivals = " and ".join(map(self.rival, self.line["disputed"][token]))
        return f"against {rivals or 'a value that is left out since its record is personal'}"

    def beneath(self, token: str, members: bool) -> list[str]:
        """A claim's token, and those of all that it rests on. Without `members`, an aggregate is not entered."""
        found: dict[str, None] = {}

        def add(own: str) -> None:
            found[own] = None
            for used in inputs_of(self.claims[own]) if members else self.claims[own].get("inputs", ()):
                if used in self.claims and used not in found:
                    add(used)

        add(token)
        return list(found)

    def origin(self, token: str, in_full: bool = False) -> str:
        """Where a value comes from."""
        claim = self.claims[token]
        rule, inputs = claim.get("rule", {}), claim.get("inputs", [])
        if "decision" in claim:
            return f"a correction by {self.fact(token, 'actor')} on {self.fact(token, 'recorded')}"
        if "over" in rule:
            return self.calculated_over(claim)
        if "via" in rule:
            return f"found by its {shown(rule['via']['by'])}: {self.origin(inputs[0])}"
        if is_a_copy(rule):
            holder = f"{self.noun(rule['followed'][0]['kind'])} {self.fact(inputs[0], 'amount')}"
            return f"that of {holder}: {self.origin(inputs[-1], in_full)}"
        if inputs and "step" not in claim:
            return "calculated from " + ", ".join(self.operands(claim))
        place = f"{self.fact(token, 'source')}, {self.fact(token, 'within')} {self.fact(token, 'place')}"
        if self.facts.get(f"{token} note"):
            place += " (interpreted)"
        if not in_full:
            return place
        raw = claim["raw"][:-1] if "cite" in rule else claim["raw"]  # the passage is last, and is shown on its own
        cells = ", ".join(f"<q>{shown(text, 40)}</q>" for text in raw if text)
        if self.facts.get(f"{token} amount", "").startswith(A_SHAPE):
            cells = ""
        if self.fact(token, "source unit"):
            cells += f" (unit: {self.fact(token, 'source unit')})"
        when = f"Sealed on {self.fact(token, 'sealed')}" if self.fact(token, "sealed") else "Not sealed in the ledger"
        if self.fact(token, "dated"):
            when = f"Dated {self.fact(token, 'dated')}. {when}"
        return f'{place}{cells and ": "}{cells}<p class="note">{when}.</p>'

    def result(self, claim: Json) -> AggregateResult | None:
        """What an aggregate makes of its members, if this script can work that out."""
        if claim["token"] not in self.results:
            self.results[claim["token"]] = None
            with suppress(UnreadError):
                self.results[claim["token"]] = aggregated(claim["rule"], members_of(claim, self.claims))
        return self.results[claim["token"]]

    def calculated_over(self, claim: Json) -> str:
        count, result = len(claim.get("members", ())), self.result(claim)
        members = number_of(count, self.noun(claim["rule"]["over"]["kind"]))
        if not result:
            return f"calculated over those of {members} that count"
        if len(result.counted) < count:
            members = f"{len(result.counted):,} of {members}"
        if self.tied(claim, result) > 1:
            members += ", with a tie"
        return f"calculated over {members}"

    def tied(self, claim: Json, result: AggregateResult) -> int:
        """How many members have the value by which one was chosen."""
        over = claim["rule"]["over"]
        if "by" not in over or not result.taken:
            return 0
        kind = next(item["type"] for item in over["inputs"] if item["field"] == over["by"])
        members = members_of(claim, self.claims)
        keys = {index: sort_key(members[index][over["by"]], kind) for index in result.counted}
        return list(keys.values()).count(keys[result.taken[0]])

    def operands(self, claim: Json) -> Iterator[str]:
        followed = claim.get("rule", {}).get("followed", [])
        own = claim["inputs"][: len(claim["inputs"]) - len(followed)]
        references = {self.claims[token]["field"]: token for token in own}
        for field, token in references.items():
            if all(item["reference"] != field for item in followed):
                yield f"{shown(label_of(field).lower())} ({self.fact(token, 'amount')})"
        for item, token in zip(followed, claim["inputs"][len(own) :]):
            holder = f"{self.noun(item['kind'])} {self.fact(references[item['reference']], 'amount')}"
            yield f"{shown(label_of(item['field']).lower())} of {holder} ({self.fact(token, 'amount')})"

    def members(self) -> dict[str, str]:
        """By its token, a box for each aggregate that a value rests on, other than through the members of another."""
        tokens = [value["token"] for value in self.line.get("values", ()) if value["token"]]
        beneath = [used for token in tokens for used in self.beneath(token, members=False)]
        aggregates = [token for token in dict.fromkeys(beneath) if "over" in self.claims[token].get("rule", {})]
        return {token: self.members_box(self.claims[token]) for token in aggregates}

    def members_box(self, claim: Json) -> str:
        over, members = claim["rule"]["over"], claim.get("members", [])
        member, owner = self.noun(over["kind"]), self.noun(claim.get("kind", MAIN))
        owner += f" {shown(claim['entity'].partition('/')[2])}"
        remarks = dict.fromkeys(range(len(members)), "")
        sentences = [f"{function_in_words(over)} the {number_of(len(members), member)} of {owner}."]
        if not members:
            sentences = [f"The record keeper knows of no {member} of {owner}."]
        elif "withheld" in claim["rule"]:
            sentences.append("Any condition on which of them count is withheld, since it may name other people.")
        elif "where" in over:
            sentences.append(f"Only those count for which <code>{shown(over['where'], 1000)}</code>.")
        result = self.result(claim)
        if result:
            remarks = dict.fromkeys(remarks, "not counted") | dict.fromkeys(result.counted, "")
            remarks |= dict.fromkeys(result.taken, "<b>taken</b>")
            if len(result.counted) < len(members):
                sentences.append(f"That leaves {len(result.counted):,}, once any without a value are left out.")
            if (tied := self.tied(claim, result)) > 1:
                sentences.append(
                    f"<b>{number_of(tied, member)} share that {input_in_words(over, 'by')}.</b> "
                    "Only the order of their ids decided which was taken."
                )
        else:
            sentences.append("The check cannot repeat this calculation.")
        fields = [over["reference"], *(item["field"] for item in over.get("inputs", ()))]
        blanks = ["left out" if may_be_left_out(claim["rule"], field) else "blank" for field in fields]
        rows = []
        for (name, *tokens), remark in zip(members, remarks.values()):
            row = [f"{shown(name)}{remark and '<br>'}{remark}", *map(self.member_cell, tokens, blanks)]
            if self.claims[tokens[0]]["value"] != claim["entity"].partition("/")[2]:
                row[1] += f'<p class="note">It was merged into {owner}.</p>'
            rows.append(row)
        headings = [member.capitalize(), *(shown(label_of(field)) for field in fields)]
        heading = f"<h3>{shown(label_of(claim['field']))} of {owner}: {self.fact(claim['token'], 'amount')}</h3>"
        caution = (
            f"<p><b>This report cannot show that no other {member} belongs here,</b> or that any blank is blank. That "
            "is the record keeper's word, which only the publisher's whole files can confirm.</p>"
        )
        return boxed(heading, f"<p>{' '.join(sentences)}</p>", caution, table_of(headings, rows) if rows else "")

    def member_cell(self, token: str, blank: str) -> str:
        if not token:
            return blank
        note = self.origin(token)
        if token in self.line.get("disputed", {}):
            note += f", <b>disputed</b>: {self.dispute(token)}"
        return f'{self.fact(token, "amount")}<p class="note">{note}</p>'


def noun_of(field: str, is_a_date: bool) -> str:
    """A field within a sentence. A date is often named for what happened, as `sold` is."""
    noun = label_of(field).lower()
    if is_a_date and noun.endswith(("ed", "sold", "built")):
        return f"date {noun}"
    return noun


def input_in_words(over: Json, role: str) -> str:
    """The field that an aggregate is `of`, or chooses `by`."""
    dates = [item["field"] for item in over.get("inputs", ()) if item["type"] == "date"]
    return shown(noun_of(over.get(role, ""), over.get(role) in dates))


def function_in_words(over: Json) -> str:
    function, share = over["function"], Decimal(over.get("fraction", 0)) * 100
    if function == "quantile" and share == 50:
        function = "median"
    types = {item["field"]: item["type"] for item in over.get("inputs", ())}
    is_dated = types.get(over.get("by") or over.get("of")) in ("date", "timestamp")
    lowest, highest = ("earliest", "latest") if is_dated else ("lowest", "highest")
    of, by = input_in_words(over, "of"), input_in_words(over, "by")
    if function == "count" and of:
        return f"The number that have a value for <b>{of}</b>, among"
    if function == "count":
        return "A count of"
    return FUNCTIONS[function].format(of=of, by=by, lowest=lowest, highest=highest, share=f"{share.normalize():f}%")


def facts_in(page: str) -> Iterator[tuple[str, str]]:
    """The name and the text of each element that is marked as a fact."""
    for name, text, end in re.findall(r' data-fact="([^"]*)"[^>]*>([^<]*)<(/?)', page):
        require(end, "it has markup that could change what it shows")
        yield html.unescape(name), html.unescape(text)


# The bundle


class ClaimOrigin(NamedTuple):
    """Where a claim came from. `source` is the bundle's extract of it."""

    name: str
    source: Json
    capture: Json
    table: Json
    rule: Json
    file: str

    @property
    def definition(self) -> Json:
        return self.source["definition"]

    def columns(self, attributes: list[list[str]]) -> list[str | None]:
        """The column that gave each of a rule's attributes, or None where the file has none."""
        columns = [self.table["found"][self.definition["attributes"].index(names)] for names in attributes]
        for column, names in zip(columns, attributes):
            require(column is None or fold(column) in map(fold, names), "its rule reads another column")
        return columns

    def facts(self, claim: Json) -> dict[str, str]:
        """What the report may state about the claim."""
        position = claim["position"]
        layout, (line, in_slot) = layout_of(self.table, position), place_of(self.table, position)
        within = layout.get("counts", "line").replace("match", "passage")
        if layout.get("paged"):
            within = f"page {position // MEMBER_SPAN + 1}, {within}"
        facts = {"source": self.name, "file": self.file, "within": within, "place": str(line)}
        facts.update({f"raw {n}": text for n, text in enumerate(claim["raw"])})
        if "stamps" not in self.capture:
            columns = enumerate(self.columns(self.rule.get("attributes", [])))
            facts.update({f"column {n}": in_slot.get(column, column) for n, column in columns if column})
        return facts


def layout_of(table: Json, position: int) -> Json:
    """Pages share one layout, and the members of an archive each have their own."""
    if table["layouts"][0].get("paged"):
        return table["layouts"][0]
    return table["layouts"][position // MEMBER_SPAN]


def place_of(table: Json, position: int) -> tuple[int, dict[str, str]]:
    """A record's line and, where rows have slots, the file's names for the columns of its slot."""
    slots = layout_of(table, position).get("slots")
    if not slots:
        return position % MEMBER_SPAN, {}
    line, slot = divmod(position % MEMBER_SPAN, MAX_SLOTS)
    return line, dict(slots[slot])


def evidence_of(rule: Json) -> list[str]:
    """The addresses of the tables and the code that a rule uses."""
    tables = [rule[name]["table"] for name in ("lookup", "rates") if name in rule]
    return [*tables, *rule.get("code", {}).get("files", {}).values(), *rule.get("step", {}).get("evidence", ())]


def checkpoint_in(path: Path) -> tuple[str, int, bytes]:
    """The origin, the size and the root of a checkpoint. Raises ValueError if the file is something else."""
    with path.open("rb") as file:
        data = file.read(4096)
    text = data.decode(json.detect_encoding(data), "replace")
    found = re.match(r"\s*(\S+)\s+([0-9]{1,18})\s+([A-Za-z0-9+/]{43}=)", text)
    if not found:
        raise ValueError(f"{path} is not a checkpoint")
    return found[1], int(found[2]), base64.b64decode(found[3])


class Bundle:
    """An unpacked bundle. `check` fills `problems` with what is false, and `unchecked` with what it cannot tell."""

    kind = "muniment bundle 2"

    def __init__(self, root: Path, published: Sequence[Path] = (), checkpoints: Sequence[Path] = ()) -> None:
        """`published` and `checkpoints` are the reader's own files."""
        self.root = root
        self.published = published
        self.checkpoints = checkpoints
        self.problems: list[tuple[str, str]] = []
        self.unchecked: dict[str, None] = {}
        self.doubts: list[tuple[str, str]] = []
        """What could not be checked and keeps it from passing, each after what it is about."""
        self.hashes: dict[str, str] = {}
        self.given: dict[str, Path] = {}
        """The reader's published files, by address."""
        self.files: dict[str, Path] = {}
        """Those, and the enclosed files."""
        self.named: set[str] = set()
        """The addresses of all the files that its claims rest on."""
        self.absent: dict[str, None] = {}
        """The names of the published files that are neither enclosed nor given."""
        self.unread: set[str] = set()
        """The addresses of the files that are here, and that this script cannot read."""
        self.unlisted: set[str] = set()
        """Those of the files that can be read only as part of a capture whose list is not here."""
        self.runs: dict[int, Json] = {}
        self.rules: set[tuple[str, str]] = set()
        """The name and the version of each rule that those runs list."""
        self.seals: dict[str, ProvenSeal] = {}
        self.compared: list[tuple[str, int]] = []
        """The name and the size of each of the reader's checkpoints that the ledger agrees with."""
        self.facts: dict[str, str] = {}
        self.reported: Json = {}
        """The line of claims that the report sets out."""
        self.merged: dict[tuple[str, str], list[str]] = {}
        """By kind and entity, those that the enclosed decisions merge it into."""
        self.matched: set[tuple[str, str, str]] = set()
        """The source, the key and the entity's id of each record that one of them matches."""
        self.subjects: set[tuple[str, str, str]] = set()
        """The token, the kind and the entity of each claim of the line in hand. A token may be about many."""
        self.never_shown = list(NEVER_SHOWN)
        self.counts = {"tokens": 0, "cells": 0, "rules": 0}
        self.signer = self.sealer = ""
        self._read: dict[object, Json] = {}

    def check(self) -> None:
        self.attempt("seal.txt", self.check_files)
        self.check_contents()
        self.attempt_each(("report.html", self.check_report), ("your files", self.check_given))

    def check_contents(self) -> None:
        """The checks from which the report's boxes are written."""
        self.attempt_each(
            ("the ledger", self.check_ledger), ("the evidence", self.check_evidence), ("the claims", self.check_claims)
        )

    def attempt_each(self, *steps: tuple[str, Any]) -> None:
        for what, step in steps:
            if not self.problems:
                self.attempt(what, step)

    def attempt(self, what: str, step: Any, *arguments: object) -> None:
        try:
            step(*arguments)
        except FailedError as error:
            self.problems.append((what, f"{error}."))
        except (
            OSError,
            ValueError,
            LookupError,
            ArithmeticError,
            TypeError,
            AttributeError,
            StopIteration,
            csv.Error,
            zipfile.BadZipFile,
            RecursionError,
        ) as error:
            self.problems.append((what, f"it is missing or malformed ({type(error).__name__}: {str(error)[:200]})."))

    def could_not_check(self, what: str) -> None:
        self.unchecked[what] = None

    # Its files, each of which is taken only if it is signed for

    def text(self, path: str) -> str:
        require(path in self.hashes or path in ("seal.txt", *MANIFESTS), f"{path} is not signed for")
        return (self.root / path).read_bytes().decode()

    def blob(self, address: str) -> bytes:
        require(address in self.files, f"the bundle has no file with the hash {address}")
        return self.files[address].read_bytes()

    def parsed(self, address: str) -> Json:
        if address not in self._read:
            self._read[address] = json.loads(self.blob(address))
        return self._read[address]

    def records(self, address: str, layout: Json, reader: str) -> dict[int, Json]:
        if (address, str(layout)) not in self._read:
            self._read[address, str(layout)] = read_records(self.blob(address), layout, reader)
        found: dict[int, Json] = self._read[address, str(layout)]
        return found

    def workers_column(self, address: str, layout: Json, name: str) -> dict[int, Json]:
        """A page that cannot be read is tried only once."""
        key = address, str(layout), name
        if key not in self._read:
            try:
                self._read[key] = workers_column(self.blob(address), layout, name)
            except UnreadError as what:
                self._read[key] = str(what)
        if isinstance(self._read[key], str):
            raise UnreadError(self._read[key])
        found: dict[int, Json] = self._read[key]
        return found

    # 1. The files

    def check_files(self) -> None:
        self.sealer = self.text("seal.txt").split("\n")[1]
        kind, _, *lines = signed_text(self.text("seal.txt"), self.sealer)[:-1].split("\n")
        require(kind == self.kind, "it is of a kind that this script does not know")
        self.hashes = {path: digest for digest, path in (line.split("  ", 1) for line in lines)}
        require({"verify.py", "report.html"} <= set(self.hashes), "it leaves out the report or this script")
        for path, digest in self.hashes.items():
            require(re.fullmatch(r"(\w[\w. -]*/)*\w[\w. -]*", path), f"it names {path}, which is no path in a bundle")
            if not (self.root / path).is_file() or hash_file(self.root / path) != digest:
                self.problems.append((path, "it is missing, or is not the file that was signed for."))
        for path in self.unsigned_files():
            if path.startswith("data/"):
                self.problems.append((path, "it was added after the bundle was signed."))
            else:
                self.doubts.append((path, f"{path}, which is not signed for and is no part of the bundle"))
        for name in MANIFESTS:
            own = (path for path in self.hashes if path.startswith("data/") == (name == MANIFESTS[0]))
            listed = {path: self.hashes[path] for path in own}
            if not self.problems and self.text(name) != "".join(f"{listed[path]}  {path}\n" for path in sorted(listed)):
                self.problems.append((name, "it does not agree with seal.txt."))

    def unsigned_files(self) -> Iterator[str]:
        """All but the reader's own files, and those that their computer leaves in any folder."""
        own = {path.resolve() for path in (*self.published, *self.checkpoints)}
        for file in sorted(self.root.rglob("*")):
            path = file.relative_to(self.root).as_posix()
            is_known = path in self.hashes or path in ("seal.txt", *MANIFESTS) or file.name in LEFT_BY_COMPUTERS
            if file.is_file() and not is_known and file.resolve() not in own:
                yield path

    # 2. The ledger

    def check_ledger(self) -> None:
        self.index = json.loads(self.text("data/bundle.json"))
        note = self.text("data/checkpoint.txt")
        origin, size, root = note.split("\n")[:3]
        for position in self.index["runs"]:
            self.runs[position] = self.proven_run(position, note)
        self.signer = self.runs[int(size)]["signer"]
        signed = signed_text(note, self.signer)
        require(signed == f"{origin}\n{size}\n{root}\n", "the checkpoint says more than it should")
        self.facts.update({"key": self.signer, "size": size, "root": root})

    def proven_run(self, position: int, note: str) -> Json:
        origin, size, root = note.split("\n")[:3]
        leaf, proof = self.leaf_and_proof(position)
        reached = merkle_root(leaf, position - 1, int(size), proof)
        require(reached == base64.b64decode(root), f"run {position} is not in the ledger that the checkpoint signs")
        run = json.loads(leaf)
        require((run["position"], f"muniment/{run['store']}") == (position, origin), f"run {position} is another")
        return run

    def leaf_and_proof(self, position: int) -> tuple[bytes, list[bytes]]:
        proof, _, checkpoint = self.text(f"data/ledger/run-{position}.tlog-proof").partition("\n\n")
        lines = proof.split("\n")
        heading = ["c2sp.org/tlog-proof@v1", f"index {position - 1}"]
        is_its_own = lines[:2] == heading and checkpoint == self.text("data/checkpoint.txt")
        require(is_its_own, f"the proof of run {position} is of something else")
        return self.text(f"data/ledger/run-{position}.json").encode(), [base64.b64decode(line) for line in lines[2:]]

    # 3. The evidence

    def check_evidence(self) -> None:
        self.given = {f"sha256:{hash_file(path)}": path for path in self.published}
        self.files.update(self.given)
        for address, path in self.index["files"].items():
            require(f"sha256:{self.hashes.get(path)}" == address, f"{path} does not have the hash {address}")
            self.files[address] = self.root / path
        salts = self.index.get("rule_salts", {})
        unsalted = {version_of([salt, version]): version for version in salts for salt in salts[version]}
        for run in self.runs.values():
            for rule in run.get("rules", ()):
                self.rules.add((rule["name"], unsalted.get(rule["address"], rule["address"])))
        for address in self.index["decisions"]:
            decision = self.parsed(address)
            require(address in self.runs[decision["run"]]["decisions"], f"run {decision['run']} made another decision")
            self.facts.update({f"run {decision['run']} {name}": decision[name] for name in ("reason", "actor")})
            for file in decision.get("evidence", ()):
                self.blob(file["address"])
            if decision["kind"] == "merge":
                retired = decision.get("entity_kind", MAIN), f"{decision['jurisdiction']}/{decision['entity']}"
                self.merged.setdefault(retired, []).append(f"{decision['jurisdiction']}/{decision['successors'][0]}")
            if decision["kind"] == "match":
                self.matched.add((decision["source"], decision["key"], decision["entity"]))
        for address, opened in self.index.get("seals", {}).items():
            self.attempt(opened["rows"], self.check_seal, address, opened["rows"], opened["run"])

    def check_seal(self, address: str, path: str, run: int | None) -> None:
        header = self.parsed(address)
        if run:
            require(address in self.runs[run].get("seals", ()), f"run {run} does not list its seal")
        elif header["subject"]["of"] not in self.files:
            self.doubts.append((path, "when its rows were sealed: their seal is not in the ledger"))
        require(path in self.hashes, "it is not signed for")
        with (self.root / path).open(encoding="utf-8", newline="\n") as file:
            self.seals[address] = ProvenSeal(header["subject"], run, proven_rows(header, map(json.loads, file)))
        self.named.add(header["subject"]["of"])

    # 4. The tokens

    def check_claims(self) -> None:
        require("data/claims.jsonl" in self.hashes, "they are not signed for")
        delivered, shared = self.delivered_rows(), dict[str, Json]()
        with (self.root / "data/claims.jsonl").open(encoding="utf-8", newline="\n") as file:
            for number, line in enumerate(file):
                entity, proven = json.loads(line), ChainMap({}, shared)
                if number == 0:
                    self.reported = entity
                facts = self.facts if number == 0 else {}
                self.subjects = set()
                for claim in entity["claims"]:
                    self.attempt(claim["token"], self.check_claim, claim, proven, facts)
                    proven[claim["token"]] = claim
                    self.subjects.add((claim["token"], claim.get("kind", MAIN), claim["entity"]))
                    if claim.get("shared"):
                        shared[claim["token"]] = claim
                self.check_values(entity, proven, facts)
                if self.index.get("delivery"):
                    self.check_row(next(delivered), entity, proven)
                if len(self.problems) > 100:
                    return
        require(next(delivered, None) is None, "the delivered table has rows that are not proven")

    def check_values(self, line: Json, proven: Json, facts: dict[str, str]) -> None:
        """Each claim that a line gives for a field is of that field and of its entity, or of one merged into it."""
        kind, entity = line.get("kind", MAIN), line["entity"]
        for value in line["values"]:
            for token in filter(None, (value["token"], *value["competing"])):
                claim = proven[token]
                was_merged = claim.get("kind", MAIN) == kind and entity in self.successors(kind, claim["entity"])
                is_its_own = claim["field"] == value["field"] and (self.is_about(claim, kind, entity) or was_merged)
                require(is_its_own, f"{token} is of another entity or field")
            facts[f"{value['field']} label"] = label_of(value["field"])
        for token, rivals in line.get("disputed", {}).items():
            for rival in rivals:
                require(proven[rival]["field"] == proven[token]["field"], f"{rival} is of another field")

    def is_about(self, claim: Json, kind: str, entity: str) -> bool:
        as_last_stated = claim.get("kind", MAIN), claim["entity"]
        return as_last_stated == (kind, entity) or (claim["token"], kind, entity) in self.subjects

    def successors(self, kind: str, entity: str) -> list[str]:
        """An entity, and those that it was merged into."""
        found = [entity]
        for name in found:
            found += [later for later in self.merged.get((kind, name), ()) if later not in found]
        return found

    def delivered_rows(self) -> Iterator[dict[str, str]]:
        if self.index.get("delivery"):
            delivery = self.parsed(self.runs[self.index["delivery"]]["subject"])
            if delivery.get("address") != f"sha256:{self.hashes['data/delivered.csv']}":
                self.could_not_check(
                    f"that {delivery['target']} held what delivered.csv holds: it was not this CSV file"
                )
            csv.field_size_limit(1 << 30)
            with (self.root / "data/delivered.csv").open(encoding="utf-8", newline="") as file:
                yield from csv.DictReader(file)

    def check_row(self, row: dict[str, str], entity: Json, proven: Json) -> None:
        expected = dict(zip(("jurisdiction", "entity"), entity["entity"].split("/", 1)))
        for value in entity["values"]:
            token = value["token"] or ""
            expected.update({value["field"]: token and proven[token]["value"], f"{value['field']}_token": token})
            if not token and row.get(f"{value['field']}_token") == "(withheld)":  # someone is suppressed
                expected[f"{value['field']}_token"] = "(withheld)"
                expected[value["field"]] = row.get(value["field"]) and "(withheld)"
        # An apostrophe keeps a spreadsheet from running a text.
        same = set(row) == set(expected) and all(row[name] in (text, f"'{text}") for name, text in expected.items())
        require(same, f"the delivered row of {entity['entity']} is not what is proven")

    def check_claim(self, claim: Json, proven: Json, facts: dict[str, str]) -> None:
        token, field, value = claim["token"], claim["field"], claim["value"]
        inputs = [proven[used] for used in claim.get("inputs", ())]
        if "decision" in claim:
            start, context, items = self.correction(claim, facts)
        elif "source" in claim:
            start, context, items = self.record(claim, inputs, facts)
        else:
            start, context, items = self.across(claim, inputs, proven, facts)
        require(token == f"{start}-{token_digest(context, items)}", f'it is not the token of {field} = "{value[:80]}"')
        facts[f"{token} amount"] = amount_of(value, facts[f"{token} unit"])
        facts[f"{token} label"] = label_of(field)
        self.counts["tokens"] += 1

    def correction(self, claim: Json, facts: dict[str, str]) -> tuple[str, list[str], list[str]]:
        """How the token of a person's correction starts, and the context and the items that it hashes."""
        position, act, occurrence, row = self.corrected(claim)
        require((row["field"], row["value"]) == (claim["field"], claim["value"]), "its decision says something else")
        self.could_not_check(f"that the correction of run {position} is right: it is a person's word")
        self.check_corrected_entity(claim, f"{row['jurisdiction']}/{row['entity']}")
        run = self.runs[position]
        own = {
            "unit": row.get("unit"),
            "reason": row.get("reason"),
            "actor": run["actor"],
            "recorded": day_of(run["time"]),
        }
        facts.update({f"{claim['token']} {name}": text or "" for name, text in own.items()})
        context = ["muniment correction 1", act, str(occurrence), row["field"]]
        return f"lin:{act[7:15]}-{claim['number']}c", context, [row["jurisdiction"], row["entity"], row["value"]]

    def check_corrected_entity(self, claim: Json, corrected: str) -> None:
        is_its_own = claim["entity"] in self.successors(claim.get("kind", MAIN), corrected)
        require(is_its_own, "its decision is about another entity")

    def corrected(self, claim: Json) -> tuple[int, str, int, Json]:
        """The run, the act and the occurrence of a correction's decision, and the correction itself."""
        decision = self.index["corrections"][claim["decision"]]
        run, seal = self.runs[decision["run"]], self.seals[decision["seal"]]
        require(claim["decision"] in run["decisions"], "its decision is not in the ledger")
        require(seal.subject["kind"] == "corrections", "its seal is of something else")
        require(seal.subject.get("entity_kind") == claim.get("kind"), "its decision is about another kind")
        row = seal.rows[claim["number"]]
        self.named.update(row["evidence"].split())
        return run["position"], seal.subject["of"], seal.subject.get("occurrence", 0), row

    def across(
        self, claim: Json, inputs: list[Json], proven: Json, facts: dict[str, str]
    ) -> tuple[str, list[str], list[str]]:
        """The start, the context and the items of a value that is made from other values, and has no record."""
        rule = claim["rule"]
        require((claim["field"], rule_version(rule)) in self.rules, "its rule is not in the ledger")
        facts[f"{claim['token']} unit"] = rule.get("unit", "")
        if "over" in rule:
            require(not inputs, "its inputs are others")
            return self.aggregate(claim, rule, proven)
        start = "-".join(inputs[0]["token"].split("-")[:2]).rstrip("xc") + "x"
        return (start, *self.derivation(claim, rule, inputs))

    def derivation(self, claim: Json, rule: Json, inputs: list[Json]) -> tuple[list[str], list[str]]:
        """The context and the items of a derived value. Its own entity's inputs come before those of others."""
        fields = [item["field"] for item in (*rule["inputs"], *rule.get("followed", ()))]
        if "via" in rule:
            fields.append(rule["via"]["to"])
        require(fields == [used["field"] for used in inputs], "its inputs are others")
        require(rule["field"] == claim["field"] and "members" not in claim, "its rule is of another field")
        own, others = inputs[: len(rule["inputs"])], inputs[len(rule["inputs"]) :]
        here = claim["entity"].partition("/")[0]
        if "via" in rule:
            is_met = self.is_about(others[0], rule["via"].get("kind", MAIN), f"{here}/{claim['value']}")
            require(is_met, f"the {rule['via']['by']} that it meets is another entity's")
            self.could_not_check(f"that each {rule['via']['by']} meets that of the {claim['field']} which it is given")
        else:
            self.check_formula(claim, rule, inputs)
        self.check_own_inputs(claim, own)
        references = {used["field"]: used["value"] for used in own}
        for item, used in zip(rule.get("followed", ()), others):
            referred = self.successors(item["kind"], f"{here}/{references[item['reference']]}")
            is_referred = any(self.is_about(used, item["kind"], entity) for entity in referred)
            require(is_referred, f"its {item['reference']} does not lead to that {item['field']}")
        context = ["muniment derived 1", rule_version(rule), claim["field"]]
        return context, [claim["value"], *(used["token"] for used in inputs)]

    def check_own_inputs(self, claim: Json, inputs: list[Json]) -> None:
        for used in inputs:
            require(self.is_about(used, claim.get("kind", MAIN), claim["entity"]), "an input is another entity's")

    def aggregate(self, claim: Json, rule: Json, proven: Json) -> tuple[str, list[str], list[str]]:
        """The start, the context and the items of a value that is made from an entity's members."""
        over, members = rule["over"], claim.get("members", [])
        here, _, entity = claim["entity"].partition("/")
        fields = [over["reference"], *(item["field"] for item in over.get("inputs", ()))]
        ids = [name for name, *_ in members]
        require(ids == sorted(set(ids)), "it has a member twice, or out of order")
        for name, *tokens in members:
            require(len(tokens) == len(fields), f"its member {name} has other fields than its rule reads")
            for field, token in zip(fields, tokens):
                if token:
                    is_its_own = self.is_about(proven[token], over["kind"], f"{here}/{name}")
                    require(is_its_own and proven[token]["field"] == field, f"that is not the {field} of {name}")
            referred = self.successors(claim.get("kind", MAIN), f"{here}/{proven[tokens[0]]['value']}")
            require(claim["entity"] in referred, f"the {fields[0]} of its member {name} is not {entity}")
        if NO_OTHER_MEMBER not in self.never_shown:
            self.never_shown.append(NO_OTHER_MEMBER)
        self.doubt_if_withheld(rule)
        try:
            self.check_value(claim, rule, aggregated(rule, members_of(claim, proven)).value)
        except (UnreadError, RecursionError):
            self.could_not_check(f"that the members of {claim['field']} give its value")

        version, number = rule_version(rule), int(sha256(entity.encode()).hex()[:12], 16) % (10**10 - 1) + 1
        start = f"lin:{version[7:15]}-{number * 10**5 + len(members) % 10**5}x"
        listed = sha256(b"".join(map(encode, members))).hex()
        return start, ["muniment aggregate 1", version, claim["field"]], [here, entity, claim["value"], listed]

    def record(self, claim: Json, inputs: list[Json], facts: dict[str, str]) -> tuple[str, list[str], list[str]]:
        """The start, the context and the items of a value that comes from a published record."""
        origin = self.origin_of(claim)
        capture, rule = origin.capture, origin.rule
        known = {"unit": rule.get("unit", ""), "recorded": day_of(self.runs[capture["run"]]["time"])}
        known["source unit"] = rule.get("source_unit", "")
        facts.update({f"{claim['token']} {name}": text for name, text in (origin.facts(claim) | known).items()})
        key, entity = self.check_sealed(claim, origin, facts)
        if "stamps" in capture:
            return (f"lin:{capture['stamps']['first'][7:15]}-{claim['position']}", *self.declaration(claim, origin))
        start = f"lin:{capture['address'][7:15]}-{claim['position']}"
        if inputs:
            return (start, *self.derivation(claim, rule, inputs))
        require(len(claim["raw"]) == len(rule.get("attributes", ())), "it has other raw text than its rule reads")
        if self.has_file(origin):
            try:
                self.check_cells(claim, origin, key, entity)
            except UnreadError as what:
                self.cannot_read(origin, f"that {capture['name']} has the raw text that is quoted", what)
        self.check_rule(claim, origin)
        if "cite" in rule:
            self.check_passage(claim, rule["cite"], facts)
        reading = [capture["address"], str(capture.get("occurrence", 0)), origin.table["reader"]]
        context = ["muniment claim 1", origin.name, *reading, rule_version(rule), claim["field"]]
        return start, context, [claim["key"], *claim["raw"], claim["value"]]

    def check_passage(self, claim: Json, cite: Json, facts: dict[str, str]) -> None:
        """The last raw cell of a cited value is its passage, which ends with the address of the document."""
        address = claim["raw"][cite["passage"]].split()[-1]
        self.named.add(address)
        self.unread.add(address)
        if "note" in cite and claim["raw"][cite["note"]].strip():
            facts[f"{claim['token']} note"] = claim["raw"][cite["note"]]
        self.could_not_check(f"that {cite['document']} has the passages that are cited: read the marked words there")

    def declaration(self, claim: Json, origin: ClaimOrigin) -> tuple[list[str], list[str]]:
        """The context and the items of a value that a worker declared."""
        cited = [word for word in claim["step"].split() if word.startswith("lin:")]
        enclosed = claim.get("inputs", [])
        require([used for used in cited if used in enclosed] == enclosed, "its inputs are others")
        for used in cited:
            if used not in enclosed:
                self.could_not_check(f"the input {used}, said to be purged")
        is_quoted_truly = self.has_file(origin) and self.check_quotations(claim, origin)
        if cited or not (is_quoted_truly and is_as_given(claim, origin.rule)):
            self.could_not_check(f"what {origin.name} declared: a program that is not run here gave the values")
        raw = list(claim["raw"])
        while raw and not raw[-1]:
            raw.pop()
        page = [origin.file, str(origin.capture["stamps"]["occurrence"])]
        context = ["muniment stamp 1", origin.name, *page, rule_version(origin.rule), claim["field"]]
        return context, [claim["key"], claim["value"], claim["step"], *raw]

    def origin_of(self, claim: Json) -> ClaimOrigin:
        source = self.source_of(claim)
        definition, table = source["definition"], source["tables"][str(claim["table"])]
        name, capture = definition["name"], source["captures"][str(table["capture"])]
        entry = {"name": name, "address": capture["address"]}
        require(entry in self.runs[capture["run"]]["captures"], "its capture is not in the ledger")
        rules = [item["rule"] for item in definition.get("steps", definition["mappings"])]
        rules = [rule for rule in rules if rule["field"] == claim["field"]]
        if "stamps" in capture:
            rules = [rule for rule in rules if rule_version(rule)[7:23] == claim["step"][:16]]
        self.check_rule_is_recorded(name, rules[0])
        self.named.update(evidence_of(rules[0]))
        file = self.file_of(claim, capture, table)
        return ClaimOrigin(name=name, source=source, capture=capture, table=table, rule=rules[0], file=file)

    def source_of(self, claim: Json) -> Json:
        return self.index["sources"][claim["source"]]

    def check_rule_is_recorded(self, source: str, rule: Json) -> None:
        require((f"{source}.{rule['field']}", rule_version(rule)) in self.rules, "its rule is not in the ledger")

    def file_of(self, claim: Json, capture: Json, table: Json) -> str:
        """The address of the file or page that holds a record. That of a capture of several files is of their list."""
        file, addresses = str(claim["file"]), {capture["address"]}
        if capture.get("listed") and capture["address"] in self.files:
            addresses.update(one["address"] for one in self.parsed(capture["address"]))
        elif capture.get("listed"):
            self.could_not_check(f"that the files or pages named are among those that {capture['name']} consists of")
            addresses.add(file)
            if "stamps" not in capture:
                self.unlisted.add(file)
        require(file in addresses, "its file is not the one that was collected")
        self.named.update(addresses if file == capture["address"] else [file])
        return file

    # 5. The raw text

    def check_sealed(self, claim: Json, origin: ClaimOrigin, facts: dict[str, str]) -> tuple[str, str]:
        """The claim's key, entity and raw text are those that were sealed. Returns the key and entity of its row."""
        seal = self.seal_of(origin.source, claim["table"])
        row = seal.rows[claim["position"]]
        table, position = claim.get("named_at", (claim["table"], claim["position"]))
        naming = self.seal_of(origin.source, table).rows[position]
        require(row[KEY] == naming[KEY] == claim["key"], "its record has another key")
        require(seal.subject.get("entity_kind") == claim.get("kind"), "its record is about another kind")
        self.check_entity(claim, origin.definition, naming[ENTITY] or naming[KEY])

        mapped = next(one["rule"] for one in origin.definition["mappings"] if one["rule"]["field"] == claim["field"])
        sealed = [row[column] if column else "" for column in origin.columns(mapped.get("attributes", []))]
        if "stamps" in origin.capture:
            value, step, *sealed = sealed
            if (value, step) != (claim["value"], claim["step"]):
                self.could_not_check(f"that {claim['token']} was a step toward the value that was sealed")
        require(len(sealed) >= len(claim["raw"]), "it has other raw text than its rule reads")
        for cell, raw in zip(sealed, claim["raw"]):
            require(cell == raw, f'the sealed record does not say "{raw[:80]}" there')
        if seal.run:
            facts[f"{claim['token']} sealed"] = day_of(self.runs[seal.run]["time"])
        if "published" in seal.subject:
            facts[f"{claim['token']} dated"] = day_of(seal.subject["published"])
        return row[KEY], row[ENTITY] or row[KEY]

    def seal_of(self, source: Json, t: int) -> ProvenSeal:
        """The seal of one of a source's tables."""
        seal, table = self.seals[source["seals"][str(t)]], source["tables"][str(t)]
        capture, subject = source["captures"][str(table["capture"])], seal.subject
        expected = ["records", capture["address"], source["definition"]["name"], table["reader"]]
        require([subject.get(name) for name in ("kind", "of", "source", "reader")] == expected, "its seal is another's")
        require(subject.get("published") in (None, capture.get("published")), "it was sealed under another date")
        return seal

    def check_entity(self, claim: Json, definition: Json, named: str) -> None:
        """The claim is about the entity that its record names, unless a decision or a match says otherwise."""
        if "via" in definition["match"]:
            self.could_not_check(f"that the records of {definition['name']} are about the entities named")
            return
        require(named == claim["named"], "its record has another entity")
        ids = [named, *(name for *record, name in self.matched if record == [definition["name"], claim["key"]])]
        led_to = (self.successors(claim.get("kind", MAIN), f"{definition['jurisdiction']}/{name}") for name in ids)
        require(any(claim["entity"] in entities for entities in led_to), "its record is about another entity")

    def has_file(self, origin: ClaimOrigin) -> bool:
        """Whether a record's published bytes are here. If they are not, that is noted."""
        needed = [origin.file]
        if origin.file in self.files and origin.file == origin.capture["address"] and origin.capture.get("listed"):
            needed = [one["address"] for one in self.parsed(origin.file)]
        if all(address in self.files for address in needed):
            return True
        name = f"the pages of {origin.name}" if "stamps" in origin.capture else origin.capture["name"]
        self.absent[name] = None
        return False

    def about_absent(self) -> str:
        return f"that these files have the records that were sealed (pass any with --with): {', '.join(self.absent)}"

    def cannot_read(self, origin: ClaimOrigin, what: str, why: UnreadError) -> None:
        self.could_not_check(f"{what}: this script cannot read {why}")
        self.unread.add(origin.file)
        if origin.file == origin.capture["address"] and origin.capture.get("listed"):
            self.unread.update(one["address"] for one in self.parsed(origin.file))

    def check_cells(self, claim: Json, origin: ClaimOrigin, key: str, entity: str) -> None:
        table, reader = origin.table, origin.table["reader"].split("/")[0]
        records = self.records(origin.file, layout_of(table, claim["position"]), reader)
        line, in_slot = place_of(table, claim["position"])
        record = records.get(line)
        if record is None and reader == "delimited":
            raise UnreadError("past a stray quote")
        require(record is not None, "the published file has no such record")
        self.check_ids(origin.definition, record, in_slot, key, entity)
        for column, raw in zip(origin.columns(origin.rule.get("attributes", [])), claim["raw"]):
            if "cite" in origin.rule and column == f"(passage of {claim['field']})":
                continue  # it is the document's, and no cell of this file
            if reader == "arcgis" and str(column).endswith(" (label)"):
                raise UnreadError("the labels of codes")
            cell = column and member_at(record, in_slot.get(column, column))
            require(says(cell, raw), f'the published file does not say "{raw[:80]}" there')
        self.counts["cells"] += 1

    def check_ids(self, definition: Json, record: Json, in_slot: dict[str, str], key: str, entity: str) -> None:
        """A published record has the key and the entity that were sealed, where each is one plain column."""
        match = definition["match"]
        for name, sealed in (("key", key), ("entity", entity)):
            term = match.get(name)
            if not term:
                continue
            if "expression" in term or len(term["attributes"]) > 1:
                self.could_not_check(f"that each {name} of {definition['name']} is made from the published cells")
                continue
            columns = [in_slot.get(column, column) for column in term["attributes"][0]]
            cell = next(filter(None, (member_at(record, column) for column in columns)), "")
            published = as_id(trimmed(str(cell), match))
            require(published == sealed, f"the published record has another {name}")

    def check_quotations(self, claim: Json, origin: ClaimOrigin) -> bool:
        """Returns whether its page could be read for all that it quotes."""
        number, layout = claim["position"] % MEMBER_SPAN, origin.capture["stamps"]["layout"]
        attributes = origin.rule.get("attributes", ())
        require(len(claim["raw"]) >= len(attributes), "it has other raw text than its rule reads")
        read = 0
        for (name, *_), quoted in zip(attributes, claim["raw"]):
            try:
                cells = self.workers_column(origin.file, layout, name)
                require(number in cells, f"the worker quoted {name} from a record that its page does not have")
                published = text_of(cells[number])
            except UnreadError as what:
                self.cannot_read(origin, f"that {origin.name} quoted {name} truly", what)
                continue
            problem = f'the worker quoted {name} as "{quoted[:80]}", and its page has "{published[:80]}"'
            require(quotes_fairly(quoted.strip(), published), problem)
            read += 1
        if not read or read < len(attributes):
            return False
        self.counts["cells"] += 1
        return True

    # 6. The values

    def check_rule(self, claim: Json, origin: ClaimOrigin) -> None:
        rule, convention = origin.rule, origin.table["columns"][claim["field"]]["convention"]
        is_the_cell = rule["kind"] == "from" and claim["value"] == claim["raw"][0].strip() and "unit" not in rule
        if not is_the_cell:
            self.doubt_if_withheld(rule)
        table = rule["lookup"]["table"] if "lookup" in rule else None
        try:
            rows = self.sealed_rows(origin, table) if table else ()
            self.check_value(claim, rule, value_from_raw(rule, claim["raw"], convention, rows))
        except UnreadError:
            self.could_not_check(f"that the rule for {origin.name}.{claim['field']} gives its value from the raw text")
            self.unread.update(evidence_of(rule))
            return
        if table not in self.files:
            return
        try:
            rows = self.records(table, self.index["tables"][table], rule["lookup"]["reader"]).values()
            require(value_from_raw(rule, claim["raw"], convention, rows) == claim["value"], "its table says otherwise")
        except UnreadError as what:
            self.could_not_check(
                f"that the table for {claim['field']} has its sealed rows: this script cannot read {what}"
            )
            self.unread.add(table)

    def sealed_rows(self, origin: ClaimOrigin, table: str) -> Iterable[Json]:
        """The disclosed rows of a rule's table."""
        for address in origin.source["rule_seals"].get(rule_version(origin.rule), ()):
            if self.seals[address].subject == {"kind": "rows", "of": table}:
                return self.seals[address].rows.values()
        return ()

    def doubt_if_withheld(self, rule: Json) -> None:
        """Nothing ties what is left of a withheld rule to the ledger, so its signer could have written anything."""
        doubt = rule["field"], f"the value of {rule['field']}: its rule is withheld, since it may name other people"
        if "withheld" in rule and doubt not in self.doubts:
            self.doubts.append(doubt)

    def check_formula(self, claim: Json, rule: Json, inputs: list[Json]) -> None:
        self.doubt_if_withheld(rule)
        try:
            self.check_value(claim, rule, value_from_inputs(rule, [used["value"] for used in inputs]))
        except (UnreadError, RecursionError):
            self.could_not_check(f"that the formula for {claim['field']} gives its value")

    def check_value(self, claim: Json, rule: Json, value: str) -> None:
        what = "another number," if rule["type"] in NUMERIC else "another value,"
        require(value == claim["value"], f'its rule gives {what} "{value[:80]}"')
        self.counts["rules"] += 1

    # 7. The report

    def boxes(self) -> Boxes:
        return Boxes(self.index, self.reported, self.facts)

    def check_report(self) -> None:
        page, boxes = self.text("report.html"), self.boxes()
        opening = boxes.opening()
        require(page.startswith(opening), "it does not begin with what was proven")
        rest = page[len(opening) :]
        for token, box in boxes.members().items():
            require(box in rest, f"it does not list the members of {boxes.claims[token]['field']} as they were proven")
            rest = rest.replace(box, "<br>")  # so that a box inside a tag spoils that tag
        require("<" not in PLAIN_TAG.sub("", rest), "it has markup that could change what it shows")
        for name, text in facts_in(rest):
            self.check_fact(name, text)

    def check_fact(self, name: str, text: str) -> None:
        fact = self.facts.get(name)
        shortened = fact and len(text) >= 200 and text == fact[: len(text) - 1] + "…"
        require(text == fact or shortened, f'it states {name} as "{text[:80]}", which is not what was proven')

    # 8. What the reader gave

    def check_given(self) -> None:
        for address, path in self.given.items():
            if address not in self.named:
                problem = f"its hash, {address}, is not that of any file that these values rest on."
                self.problems.append((str(path), f"{problem} It may be another release, or have been saved again."))
        reached = 0
        for path in self.checkpoints:
            reached = max(reached, self.check_checkpoint(path))
        for run in sorted({seal.run for seal in self.seals.values() if seal.run}):
            if self.checkpoints and run > reached:
                day = self.runs[run]["time"][:10]
                self.doubts.append(
                    ("--against", f"that a checkpoint of yours has the seal of run {run}, made on {day}")
                )

    def check_checkpoint(self, path: Path) -> int:
        """Returns the last run up to which the ledger is shown to be the one of that checkpoint, or else 0."""
        origin, size, root = checkpoint_in(path)
        own_origin, own_size, own_root = self.text("data/checkpoint.txt").split()[:3]
        require(origin == own_origin, f"the checkpoint {path} is of another ledger")
        later = self.index.get("later", {})
        start = max((int(run) for run in later if int(run) <= size), default=0)
        if size == int(own_size):
            start, made = size, base64.b64decode(own_root)
        elif start and size - start <= len(later[str(start)]):
            # What stands on the left in a run's proof is the whole ledger before it.
            leaf, proof = self.leaf_and_proof(start)
            before = [node for on_left, node in zip(sides_of(start - 1, int(own_size)), proof) if on_left]
            following = [from_hex(digest, 32) for digest in later[str(start)][: size - start]]
            made = root_after(before[::-1], start - 1, [sha256(b"\0" + leaf), *following])
        else:
            usable = ", ".join(f"{run} to {int(run) + len(after)}" for run, after in later.items())
            advice = f"give one of run {usable or own_size}"
            self.doubts.append((str(path), f"a checkpoint of run {size}: {advice}"))
            return 0
        require(made == root, f"the ledger is not the one that {path} is a checkpoint of")
        self.compared.append((str(path), size))
        return start

    def status(self, pinned: list[str]) -> int:
        """seal.txt covers every file. The checkpoint alone covers the evidence, but not which of it was put here."""
        if self.problems:
            return 1
        trusted = [public_key(key) for key in pinned or [self.signer]]
        if public_key(self.sealer) not in trusted:
            if public_key(self.signer) not in trusted:
                self.problems.append(("the signer", f"it is {self.signer}, and not the key that was given."))
                return 1
            self.doubts.append(("seal.txt", f"who chose and signed these files: that key is {self.sealer}"))
        return 3 if self.doubts else 0


# The command


def say(line: str = "") -> None:
    """Text from a bundle must not be able to steer the terminal."""
    print("".join(c if c.isprintable() else "?" for c in line).encode("ascii", "backslashreplace").decode())


def summarize(bundle: Bundle, status: int, pinned: bool) -> None:
    verdict = "COULD NOT CHECK everything" if status else "PASSED"
    say(f"{verdict}: {len(bundle.hashes)} files, {len(bundle.runs)} runs of the ledger, and the report.")
    say(f"Sealed rows proven: {sum(len(seal.rows) for seal in bundle.seals.values())}.")
    say(f"Tokens made again: {bundle.counts['tokens']}. Cells read again: {bundle.counts['cells']}.")
    say(f"Values made again by their rules: {bundle.counts['rules']}.")
    for value in bundle.reported.get("values", ()):
        if value["token"]:
            amount = bundle.facts[f"{value['token']} amount"].replace("²", "^2").replace("³", "^3")
            say(f"  {value['field']} of {bundle.reported['entity']}: {amount[:100]}")
    for path in bundle.given.values():
        say(f"{path} has the hash that the bundle gives.")
    for name, size in bundle.compared:
        say(f"The ledger agrees with {name}, a checkpoint of run {size}.")
    say()
    say(f"Signed by {bundle.signer}")
    if pinned:
        say("You gave that key.")
    else:
        say("Anyone can make a key. Ask its holder for theirs, and pass it with --key.")
    unchecked = [*(doubt for _, doubt in bundle.doubts), *bundle.unchecked]
    if bundle.absent:
        unchecked.append(bundle.about_absent())
    for title, items in (("Could not check:", unchecked), ("No check can show:", bundle.never_shown)):
        if items:
            say()
            say(title)
        for item in items:
            say(f"  - {item}")


def main() -> int:
    def key(text: str) -> str:
        if text.count("+") < 2 or len(public_key(text)) != 33:
            raise ValueError
        return text

    def file(text: str) -> Path:
        if not Path(text).is_file():
            parser.error(f"there is no file {text}. For a folder, name each of its files.")
        return Path(text)

    def checkpoint(text: str) -> Path:
        try:
            checkpoint_in(file(text))
        except ValueError as error:
            parser.error(f"{error}. Give a file that `muniment checkpoint` wrote.")
        return Path(text)

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).resolve().parent, help="an unpacked bundle"
    )
    parser.add_argument("--key", type=key, action="append", default=[], help="the signer's key; may be repeated")
    parser.add_argument(
        "--with",
        dest="published",
        metavar="FILE",
        type=file,
        action="append",
        default=[],
        help="a file from its publisher; may be repeated",
    )
    parser.add_argument(
        "--against",
        metavar="FILE",
        type=checkpoint,
        action="append",
        default=[],
        help="a checkpoint that you kept; may be repeated",
    )
    given = parser.parse_args()
    if given.folder.is_file():
        parser.error(f"{given.folder} is a file. Unpack the bundle, and name its folder.")
    bundle = Bundle(given.folder, given.published, given.against)
    bundle.check()
    status = bundle.status(given.key)
    if status == 0 and bundle.unread.intersection(bundle.given):
        status = 3  # the reader asked for cells to be compared, and only a hash was
    for what, problem in bundle.problems:
        say(f"FAILED  {what}: {problem}")
    if status != 1:
        summarize(bundle, status, bool(given.key) and public_key(bundle.sealer) in map(public_key, given.key))
    return status


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # so that `| head` ends it quietly
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
