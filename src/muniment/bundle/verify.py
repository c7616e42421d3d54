#!/usr/bin/env python3
"""Check this evidence bundle. It needs Python 3.9 or later, and nothing else. It only reads, and uses no network.

    python3 verify.py               check the bundle that this file is in
    python3 verify.py --key KEY     and require that KEY signed it. Get KEY from its holder, not from this bundle.

The checks, in order:

1. Every file is the one that seal.txt lists, the seal is signed, and the BagIt manifests agree.
2. The checkpoint is signed, and each run is in the ledger that it signs.
3. Each piece of evidence has the hash under which those runs recorded it.
4. Each token is the hash of its value, its raw text, its rule and its evidence.
5. The raw text is what the published file has in that place, and a simple rule gives the value from it.
6. report.html states those same facts.

Exit status: 0 if all that can be checked holds; 1 if anything fails; 3 if KEY vouches for only part of it.
"""

from __future__ import annotations

import argparse
import base64
import csv
import gzip
import hashlib
import io
import json
import re
import signal
import sys
import unicodedata
import zipfile
from collections.abc import Iterator
from fractions import Fraction
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

NEVER_SHOWN = [
    "who published the files, or when: a hash shows neither, and names and times are the ledger's own word",
    "that the publishers were right",
    "that no other claim was left out, or that the signer keeps no other ledger",
]
MANIFESTS = ("manifest-sha256.txt", "tagmanifest-sha256.txt")
MEMBER_SPAN = 10**9
Json = Any


class FailedError(Exception):
    pass


class UnreadError(Exception):
    """This script does not know how to read something. That is not a failure, and not a pass."""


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


def token_digest(context: list[str], items: list[str]) -> str:
    def encode(texts: list[str]) -> bytes:
        return b"".join(b"%d:%s" % (len(text.encode()), text.encode()) for text in texts)

    return sha256(sha256(encode(context)).hex().encode() + encode(items)).hex()


def merkle_root(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    """The root that an inclusion proof leads to (RFC 9162)."""
    require(0 <= index < size, "it is beyond the checkpoint")
    node, last, siblings = sha256(b"\0" + leaf), size - 1, list(proof)
    while last:
        if index % 2:
            node = sha256(b"\1" + siblings.pop(0) + node)
        elif index < last:
            node = sha256(b"\1" + node + siblings.pop(0))
        index, last = index // 2, last // 2
    require(not siblings, "its proof is too long")
    return node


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


# Reading published files


class Number(str):
    """A JSON number, as it was written."""


def fold(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).casefold().split())


def text_in(data: bytes, layout: Json) -> str:
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if f"/{layout.get('member')}".endswith(f"/{name}")]
            if len(names) != 1:
                raise UnreadError("a nested archive")
            if archive.getinfo(names[0]).compress_type == 9:
                raise UnreadError("an archive packed with Deflate64")
            data = archive.read(names[0])
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    return data.decode(layout.get("encoding", "utf-8")).lstrip("\ufeff")


def trimmed(cell: str, rule: Json) -> str:
    """From version 2 of the rules, ="00123" says 00123."""
    formula = re.fullmatch(r'="([^"]*)"', cell.strip())
    return formula[1].strip() if formula and rule["engine"] > 1 else cell.strip()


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
    names = [
        f"{name} ({header[: n + 1].count(name)})" if header.count(name) > 1 else name for n, name in enumerate(header)
    ]
    records, line = {}, first + reader.line_num
    for cells in reader:
        records[line], line = dict(zip(names, cells)), first + reader.line_num
    return records


def json_records(text: str, layout: Json, reader: str) -> dict[int, Json]:
    """By line, or by place in their list."""
    decode = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False).decode
    if layout.get("counts", "line") == "line":
        records = {}
        for number, line in enumerate(io.StringIO(text, newline=""), 1):
            try:
                records[number] = decode(line)
            except ValueError:
                continue
        return records
    items = decode(text)
    if reader == "arcgis" or (reader == "json" and "layer" not in layout):
        inner = "attributes" if reader == "arcgis" else "properties"
        items = [{"id": f.get("id"), **(f.get(inner) or {}), "geometry": f.get("geometry")} for f in items["features"]]
    elif isinstance(items, dict):
        items = [items] if layout["layer"] == "." else member_at(items, layout["layer"])
    return dict(enumerate(items, 1))


def member_at(record: Json, path: str) -> Json:
    """What a dotted path leads to. A name may itself hold dots."""
    if isinstance(record, dict) and path in record:
        return record[path]
    members = record.items() if isinstance(record, dict) else enumerate(record) if isinstance(record, list) else ()
    for name, member in members:
        if fold(str(name)) == fold(path):
            return member
        if path.startswith(f"{name}.") and member_at(member, path[len(str(name)) + 1 :]) is not None:
            return member_at(member, path[len(str(name)) + 1 :])
    return None


def says(cell: Json, raw: str) -> bool:
    if cell is None or isinstance(cell, str):
        return raw == (cell or "")
    return bool(raw) and json.loads(raw, parse_int=Number, parse_float=Number, parse_constant=Number) == cell


class Facts(HTMLParser):
    """The text of each element of the report that is marked as a fact."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[list[str]] = []
        self.inside = False
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        require(not self.inside and tag != "script", "it has markup that could change what it shows")
        self.inside = "data-fact" in dict(attrs)
        self.found += [[str(dict(attrs)["data-fact"]), ""]] if self.inside else []

    def handle_endtag(self, tag: str) -> None:
        self.inside = False

    def handle_data(self, data: str) -> None:
        if self.inside:
            self.found[-1][1] += data


class Bundle:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.problems: list[tuple[str, str]] = []
        self.unchecked: dict[str, None] = {}
        self.hashes: dict[str, str] = {}
        self.runs: dict[int, Json] = {}
        self.recorded: set[str] = set()
        """The addresses of the sources, decisions and rules that the proven runs name."""
        self.facts: dict[str, str] = {}
        self.counts = {"tokens": 0, "cells": 0, "rules": 0}
        self.signer = self.sealer = ""
        self._read: dict[object, Json] = {}

    def check(self) -> None:
        for what, step in (
            ("seal.txt", self.check_files),
            ("the ledger", self.check_ledger),
            ("the claims", self.check_claims),
            ("report.html", self.check_report),
        ):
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
            TypeError,
            AttributeError,
            StopIteration,
            csv.Error,
            zipfile.BadZipFile,
            RecursionError,
        ) as error:
            self.problems.append((what, f"it is missing or malformed ({type(error).__name__}: {str(error)[:200]})."))

    def text(self, path: str) -> str:
        require(path in self.hashes or path in ("seal.txt", *MANIFESTS), f"{path} is not sealed")
        return (self.root / path).read_bytes().decode()

    def blob(self, address: str) -> bytes:
        path = self.index["files"].get(address)
        require(f"sha256:{self.hashes.get(path)}" == address, f"the bundle has no file with the hash {address}")
        data: bytes = (self.root / path).read_bytes()
        return data

    def parsed(self, address: str) -> Json:
        if address not in self._read:
            self._read[address] = json.loads(self.blob(address))
        return self._read[address]

    def check_files(self) -> None:
        self.sealer = self.text("seal.txt").split("\n")[1]
        kind, _, *lines = signed_text(self.text("seal.txt"), self.sealer)[:-1].split("\n")
        require(kind == "muniment bundle 1", "it is of a kind that this script does not know")
        self.hashes = {path: digest for digest, path in (line.split("  ", 1) for line in lines)}
        require({"verify.py", "report.html"} <= set(self.hashes), "it leaves out the report or this script")
        for path, digest in self.hashes.items():
            require(re.fullmatch(r"(\w[\w. -]*/)*\w[\w. -]*", path), f"it names {path}, which is no path in a bundle")
            if not (self.root / path).is_file() or hash_file(self.root / path) != digest:
                self.problems.append((path, "it is missing, or is not the file that was sealed."))
        for file in (self.root / "data").rglob("*"):
            path = file.relative_to(self.root).as_posix()
            if file.is_file() and path not in self.hashes and file.name not in (".DS_Store", "Thumbs.db"):
                self.problems.append((path, "it was added after the bundle was sealed."))
        for name in MANIFESTS:
            own = (path for path in self.hashes if path.startswith("data/") == (name == MANIFESTS[0]))
            listed = {path: self.hashes[path] for path in own}
            if not self.problems and self.text(name) != "".join(f"{listed[path]}  {path}\n" for path in sorted(listed)):
                self.problems.append((name, "it does not agree with the seal."))

    def check_ledger(self) -> None:
        self.index = json.loads(self.text("data/bundle.json"))
        note = self.text("data/checkpoint.txt")
        origin, size, root = note.split("\n")[:3]
        for position in self.index["runs"]:
            leaf, proof = (self.text(f"data/ledger/run-{position}.{kind}") for kind in ("json", "tlog-proof"))
            lines, _, checkpoint = proof.partition("\n\n")
            siblings = [base64.b64decode(line) for line in lines.split("\n")[2:]]
            require(
                lines.split("\n")[:2] == ["c2sp.org/tlog-proof@v1", f"index {position - 1}"] and checkpoint == note,
                f"the proof of run {position} is of something else",
            )
            require(
                merkle_root(leaf.encode(), position - 1, int(size), siblings) == base64.b64decode(root),
                f"run {position} is not in the ledger that the checkpoint signs",
            )
            run = self.runs[position] = json.loads(leaf)
            require((run["position"], f"muniment/{run['store']}") == (position, origin), f"run {position} is another")
            if run["state"] in self.index["files"]:
                state = self.parsed(run["state"])
                self.recorded |= {source["address"] for source in state.get("sources", ())} | set(
                    state.get("decisions", ())
                )
                self.recorded |= {version_of(f["across"]["rule"]) for f in state.get("fields", ()) if "across" in f}
        self.signer = self.runs[int(size)]["signer"]
        require(
            signed_text(note, self.signer) == f"{origin}\n{size}\n{root}\n", "the checkpoint says more than it should"
        )
        self.facts.update({"key": self.signer, "size": size, "root": root})
        for address in self.index["decisions"]:
            decision = self.parsed(address)
            require(address in self.runs[decision["run"]]["decisions"], f"run {decision['run']} made another decision")
            self.facts.update({f"run {decision['run']} {name}": decision[name] for name in ("reason", "actor")})
            for file in decision.get("evidence", ()):
                self.blob(file["address"])

    def check_claims(self) -> None:
        require("data/claims.jsonl" in self.hashes, "they are not sealed")
        delivered = self.delivered_rows()
        with (self.root / "data/claims.jsonl").open(encoding="utf-8", newline="\n") as file:
            for number, line in enumerate(file):
                entity = json.loads(line)
                proven: dict[str, Json] = {}
                facts = self.facts if number < self.index["reported"] else {}
                for claim in entity["claims"]:
                    self.attempt(claim["token"], self.check_claim, claim, proven, facts)
                    proven[claim["token"]] = claim
                for value in entity["values"]:
                    for token in filter(None, (value["token"], *value["competing"])):
                        about = proven[token]["entity"], proven[token]["field"]
                        require(about == (entity["entity"], value["field"]), f"{token} is of another entity or field")
                    facts[f"{entity['entity']} {value['field']} value"] = (
                        proven[value["token"]]["value"] if value["token"] else "no value"
                    )
                if self.index.get("delivery"):
                    self.check_row(next(delivered), entity, proven)
                if len(self.problems) > 100:
                    return
        require(next(delivered, None) is None, "the delivered table has rows that are not proven")

    def delivered_rows(self) -> Iterator[dict[str, str]]:
        if self.index.get("delivery"):
            delivery = self.parsed(self.runs[self.index["delivery"]]["subject"])
            if delivery.get("address") != f"sha256:{self.hashes['data/delivered.csv']}":
                self.unchecked[f"that {delivery['target']} held what delivered.csv holds: it was not this CSV file"] = (
                    None
                )
            csv.field_size_limit(1 << 30)
            with (self.root / "data/delivered.csv").open(encoding="utf-8", newline="") as file:
                yield from csv.DictReader(file)

    def check_row(self, row: dict[str, str], entity: Json, proven: Json) -> None:
        expected = dict(zip(("jurisdiction", "entity"), entity["entity"].split("/", 1)))
        for value in entity["values"]:
            token = value["token"] or ""
            expected.update({value["field"]: token and proven[token]["value"], f"{value['field']}_token": token})
        # An apostrophe keeps a spreadsheet from running a text.
        same = set(row) == set(expected) and all(row[name] in (text, f"'{text}") for name, text in expected.items())
        require(same, f"the delivered row of {entity['entity']} is not what is proven")

    def check_claim(self, claim: Json, proven: Json, facts: dict[str, str]) -> None:
        token, field, value = claim["token"], claim["field"], claim["value"]
        inputs = [proven[used] for used in claim.get("inputs", ())]
        if "decision" in claim:
            start, context, items = self.correction(claim)
        elif "source" in claim:
            start, context, items = self.record(claim, inputs, facts)
        else:
            require(version_of(claim["rule"]) in self.recorded, "its rule is not in the ledger")
            start = "-".join(inputs[0]["token"].split("-")[:2]).rstrip("xc") + "x"
            context, items = self.derivation(claim, claim["rule"], inputs)
        require(token == f"{start}-{token_digest(context, items)}", f'it is not the token of {field} = "{value[:80]}"')
        facts[f"{token} value"] = value
        self.counts["tokens"] += 1

    def correction(self, claim: Json) -> tuple[str, list[str], list[str]]:
        require(claim["decision"] in self.index["decisions"], "its decision is not in the ledger")
        decision = self.parsed(claim["decision"])
        rows = [
            [item[name] for name in ("jurisdiction", "entity", "field", "value")] for item in decision["corrections"]
        ]
        act = version_of([decision["reason"], [file["address"] for file in decision.get("evidence", ())], rows])
        jurisdiction, entity, field, value = rows[claim["number"] - 1]
        require((field, value) == (claim["field"], claim["value"]), "its decision says something else")
        self.unchecked[f"that the correction of run {decision['run']} is right: it is a person's word"] = None
        context = ["muniment correction 1", act, str(decision.get("occurrence", 0)), field]
        return f"lin:{act[7:15]}-{claim['number']}c", context, [jurisdiction, entity, value]

    def derivation(self, claim: Json, rule: Json, inputs: list[Json]) -> tuple[list[str], list[str]]:
        require(
            [item["field"] for item in rule["inputs"]] == [used["field"] for used in inputs], "its inputs are others"
        )
        require(rule["field"] == claim["field"], "its rule is of another field")
        self.unchecked[f"that the formula for {claim['field']} gives its value"] = None
        return ["muniment derived 1", version_of(rule), claim["field"]], [
            claim["value"],
            *(used["token"] for used in inputs),
        ]

    def record(self, claim: Json, inputs: list[Json], facts: dict[str, str]) -> tuple[str, list[str], list[str]]:
        require(claim["source"] in self.recorded, "its source is not in the ledger")
        source, token, field, raw = self.parsed(claim["source"]), claim["token"], claim["field"], claim["raw"]
        definition, table = source["definition"], source["tables"][claim["table"]]
        capture, name = source["captures"][table["capture"]], definition["name"]
        require(
            {"name": name, "address": capture["address"]} in self.runs[capture["run"]]["captures"],
            "its capture is not in the ledger",
        )
        rules = [
            item["rule"] for item in definition.get("steps", definition["mappings"]) if item["rule"]["field"] == field
        ]
        stamps = capture.get("stamps")
        rule = next(rule for rule in rules if not stamps or version_of(rule)[7:23] == claim["step"][:16])
        file, version = self.file_of(capture, table, claim["position"]), version_of(rule)
        for address in evidence_of(rule):
            self.blob(address)
        facts.update({f"{token} source": name, f"{token} file": file, f"{token} rule": version})
        facts.update(
            {f"{token} place": str(claim["position"] % MEMBER_SPAN), f"{token} collected": capture["collected"][:10]}
        )
        facts.update({f"{token} published": capture["published"]} if "published" in capture else {})
        facts.update({f"{token} raw {n}": text for n, text in enumerate(raw)})
        start = f"lin:{(stamps['first'] if stamps else capture['address'])[7:15]}-{claim['position']}"
        if stamps:
            cited, enclosed = (
                [word for word in claim["step"].split() if word.startswith("lin:")],
                claim.get("inputs", []),
            )
            require([used for used in cited if used in enclosed] == enclosed, "its inputs are others")
            self.unchecked.update(
                {f"the input {used}, said to be purged": None for used in cited if used not in enclosed}
            )
            self.unchecked[
                f"what {name} declared: a program that is not run here read the file, and gave the values"
            ] = None
            raw = raw[: max((n + 1 for n, text in enumerate(raw) if text), default=0)]
            context = ["muniment stamp 1", name, file, str(stamps["occurrence"]), version, field]
            return start, context, [claim["key"], claim["value"], claim["step"], *raw]
        if inputs:
            return (start, *self.derivation(claim, rule, inputs))
        require(len(raw) == len(rule.get("attributes", ())), "it has other raw text than its rule reads")
        try:
            self.check_cells(claim, definition, table, rule, file)
        except UnreadError as what:
            self.unchecked[
                f"that {capture['name']} has the raw text that is quoted: this script cannot read {what}"
            ] = None
        try:
            self.check_rule(claim, rule, table["columns"][field]["convention"])
        except UnreadError:
            self.unchecked[f"that the rule for {name}.{field} gives its value from the raw text"] = None
        context = [
            "muniment claim 1",
            name,
            capture["address"],
            str(capture.get("occurrence", 0)),
            table["reader"],
            version,
            field,
        ]
        return start, context, [claim["key"], *raw, claim["value"]]

    def file_of(self, capture: Json, table: Json, position: int) -> str:
        """The address of the file or page that holds a record. The bundle must have it."""
        address, member = capture["address"], position // MEMBER_SPAN
        if capture.get("listed"):
            files, reader = self.parsed(address), table["reader"].split("/")[0]
            if reader in ("arcgis", "socrata", "stamps"):
                files = [file for file in files if file["name"] == f"page-{member + 1:05d}.json"]
            elif reader != "gis":
                inner = table["layouts"][0 if table["layouts"][0].get("paged") else member].get("member")
                files = [file for file in files if f"{inner}/".startswith(f"{file['name']}/")] or files
            address = files[0]["address"] if len(files) == 1 else address
        for needed in [file["address"] for file in files] if capture.get("listed") else [address]:
            require(
                f"sha256:{self.hashes.get(self.index['files'].get(needed))}" == needed, "its published file is not here"
            )
        return str(address)

    def records(self, address: str, layout: Json, reader: str) -> dict[int, Json]:
        if reader not in ("delimited", "json", "arcgis", "socrata"):
            raise UnreadError(f"{reader} files")
        if (address, str(layout)) not in self._read:
            text = text_in(self.blob(address), layout)
            self._read[address, str(layout)] = (
                delimited_records(text, layout) if reader == "delimited" else json_records(text, layout, reader)
            )
        found: dict[int, Json] = self._read[address, str(layout)]
        return found

    def check_cells(self, claim: Json, definition: Json, table: Json, rule: Json, file: str) -> None:
        member, number = divmod(claim["position"], MEMBER_SPAN)
        layout, reader = (
            table["layouts"][0 if table["layouts"][0].get("paged") else member],
            table["reader"].split("/")[0],
        )
        record = self.records(file, layout, reader).get(number)
        if record is None and reader == "delimited":
            raise UnreadError("past a stray quote")
        require(record is not None, "the published file has no such record")
        for names, raw in zip(rule.get("attributes", ()), claim["raw"]):
            column = table["found"][definition["attributes"].index(names)]
            require(column is None or fold(column) in map(fold, names), "its rule reads another column")
            if reader == "arcgis" and str(column).endswith(" (label)"):
                raise UnreadError("the labels of codes")
            require(
                says(column and member_at(record, column), raw), f'the published file does not say "{raw[:80]}" there'
            )
        self.counts["cells"] += 1
        match = definition["match"]
        for name, stated in (("key", claim["key"]), ("entity", claim["named"])):
            term = match.get(name) or ("via" not in match and name == "entity" and match.get("key"))
            if term and "expression" not in term and len(term["attributes"]) == 1:
                cell = next(filter(None, (member_at(record, column) for column in term["attributes"][0])), "")
                require(
                    re.sub(r"^(-?[0-9]+)\.0+$", r"\1", trimmed(str(cell), match)) == stated,
                    f"its record has another {name}",
                )
            elif name == "entity":
                self.unchecked[f"that the records of {definition['name']} are about the entities named"] = None
        if claim["entity"] != f"{definition['jurisdiction']}/{claim['named']}":
            moved = any(self.parsed(address)["kind"] in ("match", "merge") for address in self.index["decisions"])
            require(moved or "via" in match, "its record is about another entity")

    def check_rule(self, claim: Json, rule: Json, convention: Json) -> None:
        plain = {
            "engine",
            "kind",
            "field",
            "type",
            "attributes",
            "null",
            "lookup",
            "source_unit",
            "unit",
            "factor",
            "places",
            "check",
        }
        if rule["kind"] != "from" or set(rule) - plain:
            raise UnreadError
        text = trimmed(claim["raw"][0], rule)
        require(text not in rule.get("null", ()), "its rule takes that text for a blank")
        if "lookup" in rule:
            lookup = rule["lookup"]
            rows = self.records(lookup["table"], self.index["tables"][lookup["table"]], lookup["reader"].split("/")[0])
            taken = (
                member_at(row, lookup["take"])
                for row in rows.values()
                if str(member_at(row, lookup["match"])).strip() == text
            )
            text = str(next(taken, "") or "").strip()
        if rule["type"] == "text":
            require(text == claim["value"], f'its rule gives "{text[:80]}"')
        elif (
            rule["type"] in ("integer", "decimal")
            and convention.get("values") == "point"
            and re.fullmatch(r"-?\$?[0-9,]{1,40}(\.[0-9]{1,40})?", text)
        ):
            number = Fraction(re.sub("[$,]", "", text)) * Fraction(rule.get("factor", 1))
            if "factor" in rule and "places" not in rule and number != Fraction(claim["value"]):
                raise UnreadError
            require(
                (round(number, rule["places"]) if "places" in rule else number) == Fraction(claim["value"]),
                "its rule gives another number",
            )
        elif rule["type"] != "date" or text != claim["value"]:
            raise UnreadError
        self.counts["rules"] += 1

    def check_report(self) -> None:
        stated = Facts(self.text("report.html")).found
        for name, text in stated:
            fact = self.facts.get(name)
            shortened = fact and len(text) >= 200 and text == fact[: len(text) - 1] + "…"
            require(text == fact or shortened, f'it states {name} as "{text[:80]}", which is not what was proven')
        needed = {name for name in self.facts if name.endswith(" value")} | {"key"}
        for name in sorted(needed - {name for name, _ in stated}):
            raise FailedError(f"it leaves out {name}")

    def status(self, pinned: list[str]) -> int:
        """The seal covers every file. The checkpoint alone covers the evidence, but not which of it was put here."""
        if not self.problems:
            trusted = [public_key(key) for key in pinned or [self.signer]]
            if public_key(self.sealer) in trusted:
                return 0
            if public_key(self.signer) in trusted:
                self.unchecked[f"who chose and sealed these files: that key is {self.sealer}"] = None
                return 3
            self.problems.append(("the signer", f"it is {self.signer}, and not the key that was given."))
        return 1


def evidence_of(rule: Json) -> list[str]:
    tables = [rule[name]["table"] for name in ("lookup", "rates") if name in rule]
    return [*tables, *rule.get("code", {}).get("files", {}).values(), *rule.get("step", {}).get("evidence", ())]


def main() -> int:
    def key(text: str) -> str:
        if text.count("+") < 2 or len(public_key(text)) != 33:
            raise ValueError
        return text

    def say(line: str = "") -> None:
        print("".join(c if c.isprintable() else "?" for c in line).encode("ascii", "backslashreplace").decode())

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).resolve().parent, help="an unpacked bundle"
    )
    parser.add_argument("--key", type=key, action="append", default=[], help="the signer's key; may be repeated")
    given = parser.parse_args()
    if given.folder.is_file():
        parser.error(f"{given.folder} is a file. Unpack the bundle, and name its folder.")
    bundle = Bundle(given.folder)
    bundle.check()
    status = bundle.status(given.key)
    for what, problem in bundle.problems:
        say(f"FAILED  {what}: {problem}")
    if status != 1:
        verdict, counts = "COULD NOT CHECK who made it" if status else "PASSED", bundle.counts
        say(f"{verdict}: {len(bundle.hashes)} files, {len(bundle.runs)} runs of the ledger, and the report.")
        say(f"Tokens made again: {counts['tokens']}. Cells read again: {counts['cells']}.")
        say(f"Values made again by their rules: {counts['rules']}.")
        say()
        say(f"Signed by {bundle.signer}")
        say(
            "You gave that key."
            if given.key and not status
            else "Anyone can make a key. Ask its holder for theirs, and pass it with --key."
        )
        for title, items in (("Could not check:", bundle.unchecked), ("No check can show:", NEVER_SHOWN)):
            for line in ("", title, *(f"  - {item}" for item in items)) if items else ():
                say(line)
    return status


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # so that `| head` ends it quietly
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
