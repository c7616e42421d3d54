"""Checking a bundle with Muniment: all that `verify.py` does, and then every claim made again by its reader and rule.

It runs the package's own copy of that script, never the bundle's; and a rule's Python only if the caller trusts it.
"""

import shutil
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from itertools import islice
from math import isnan
from pathlib import Path
from typing import NamedTuple

import msgspec

from muniment.bundle import verify
from muniment.bundle.blobs import BundleBlobs
from muniment.bundle.extracts import source_of
from muniment.bundle.first_format import FirstFormat
from muniment.bundle.format import CLAIMS, INDEX, BundleIndex, Line, Stated, Value
from muniment.model.canonical import version_of
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import TABLE_SPAN
from muniment.model.reports import Problem
from muniment.model.state import FieldDefinition, Mapping, Source, State
from muniment.proof.findings import Findings
from muniment.proof.replay_claims import replay_claims
from muniment.resolve import selection
from muniment.resolve.claims import Claim, Membership, claim_across, claim_aggregated, claim_of
from muniment.resolve.kinds import kind_of
from muniment.resolve.kinds.base import Carried
from muniment.resolve.records import Record
from muniment.store.tables import raw_name
from muniment.support.columns import texts
from muniment.support.errors import InputError, MunimentError
from muniment.support.work import scratch

MAX_UNPACKED = 64 << 30
MAX_RATIO = 500
_LINES = 20_000
_A_CORRECTION = CorrectDecision(reason="", corrections=(), act="")


class Checked(NamedTuple):
    """What the script read, the exit status that it would give, and what it and the replay found."""

    script: verify.Bundle
    status: int
    findings: Findings


def check_bundle(
    path: Path, keys: Sequence[str], *, trust: bool, published: Sequence[Path], checkpoints: Sequence[Path]
) -> Checked:
    """Check a bundle's zip file or folder. Raises InputError if it cannot be unpacked.

    `keys` are the signers that the caller expects. With `trust`, the Python rules in the bundle are run.
    `published` are files that the caller has from their publishers, and `checkpoints` ones that the caller kept.
    """
    for checkpoint in checkpoints:
        try:
            verify.checkpoint_in(checkpoint)
        except ValueError as error:
            raise InputError(f"{error}.", "Give a file that `muniment checkpoint` wrote.") from None
    with scratch() as folder:
        root = path if path.is_dir() else _unpacked(path, folder / "bag")
        script = _format_of(root)(root, published, checkpoints)
        script.check()
        status = script.status(list(keys))
        findings = Findings()
        findings.failures += [Problem(what, problem[0].upper() + problem[1:]) for what, problem in script.problems]
        if status != 1:
            try:
                _Replay(script, BundleBlobs(script, folder), trust, findings).run()
            except (MunimentError, msgspec.MsgspecError, LookupError, ValueError) as error:
                findings.failures.append(Problem("its claims", f"They cannot be made again: {error}"))
        findings.unchecked += [Problem(what, f"Could not check {doubt}.") for what, doubt in script.doubts]
        for address in script.unread & script.unlisted & script.given.keys():
            problem = "Its hash is right, but it is one of several files, and its cells were not compared."
            findings.unchecked.append(Problem(str(script.given[address]), problem))
        return Checked(script, status, findings)


def _format_of(root: Path) -> type[verify.Bundle]:
    signed = root / "seal.txt"
    if signed.is_file() and signed.read_bytes().startswith(FirstFormat.kind.encode()):
        return FirstFormat
    return verify.Bundle


def _unpacked(path: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(info.file_size for info in archive.infolist())
            plausible = max(1 << 28, MAX_RATIO * path.stat().st_size)
            if size > min(MAX_UNPACKED, plausible, shutil.disk_usage(folder.parent).free):
                raise InputError(
                    f"{path.name} unpacks to {size >> 20:,} MiB, which is too much.",
                    "Unpack it yourself, and name the folder.",
                )
            if len(set(archive.namelist())) < len(archive.namelist()):
                raise zipfile.BadZipFile("it has two files of one name")
            archive.extractall(folder)
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}.", "Ask for the bundle again.") from None
    # Someone may have unpacked it, and packed its folder again.
    for seal in (folder / "seal.txt", *folder.glob("*/seal.txt")):
        if seal.is_file():
            return seal.parent
    return folder


class _Replay:
    """Makes each claim of a bundle again from the files in it, and checks its token, its match and its selection."""

    def __init__(self, script: verify.Bundle, blobs: BundleBlobs, trust: bool, findings: Findings) -> None:
        self._script = script
        self._blobs = blobs
        self._trust = trust
        self._findings = findings
        self._index = msgspec.json.decode(script.text(INDEX), type=BundleIndex)
        self._sources = {address: source_of(extract) for address, extract in self._index.sources.items()}
        self._shared: dict[str, Claim] = {}
        self._fields, self._preference = self._index.fields, self._index.preference
        if isinstance(script, FirstFormat):
            state = blobs.get_json(script.runs[self._index.known_at]["state"], State)
            self._fields, self._preference = state.fields, tuple(ref.name for ref in state.sources)

    def run(self) -> None:
        with (self._script.root / CLAIMS).open("rb") as file:
            while lines := [msgspec.json.decode(line, type=Line) for line in islice(file, _LINES)]:
                made = {token: claim for line in lines for token, claim in self._claims(line).items()}
                found = replay_claims(
                    self._blobs,
                    [claim for claim in made.values() if self._can_run(claim)],
                    lambda _: self._trust,
                    sparse=True,
                )
                self._findings.add(found)

    def _can_run(self, claim: Claim) -> bool:
        """Whether the bundle has all that the rules of a claim and of its inputs read. If not, that is noted."""
        return all(map(self._has_rule_of, reversed(claim.with_inputs())))

    def _has_rule_of(self, claim: Claim) -> bool:
        mapping = claim.mapping
        if mapping and mapping.rule.withheld and mapping.rule.kind != "from" and not mapping.rule.step:
            return False  # the script has noted it
        if mapping and (lack := self._lack(mapping)):
            self._findings.add(Findings(unchecked=[Problem(claim.field, lack)]))
            return False
        return True

    def _lack(self, mapping: Mapping) -> str | None:
        rule = mapping.rule
        if rule.step:  # a worker's rule is never run
            return None
        if rule.withheld:
            self._findings.note(f"Part of the rule for {rule.field} is withheld. What is left gives the same value.")
        for address in rule.evidence:
            if not self._blobs.can_give(address):
                return f"Its rule reads {mapping.names[address]}, which is not enclosed. Give it with --with."
        return None

    def _claims(self, line: Line) -> dict[str, Claim]:
        """Check one entity's line. Returns its claims by token, for their readers and rules to be run."""
        made: dict[str, Claim] = {}
        for stated in line.claims:
            claim = made[stated.token] = self._claim(stated, made)
            if stated.shared:
                self._shared[stated.token] = _without_inputs(claim)
            if claim.token != stated.token:
                self._fail(stated.token, f"It is the token of another claim than {stated.field}.")
            for problem in _unmatched(claim, stated, made):
                self._fail(stated.token, problem)
        for value in line.values:
            if value.token and value.preferred:
                for problem in self._misselected(line.entity.partition("/")[2], value, made):
                    self._fail(value.token, problem)
        for problem in _mixed_records(line, made, self._fields):
            self._fail(line.entity, problem)
        return made

    def _fail(self, what: str, problem: str) -> None:
        self._findings.failures.append(Problem(what, problem))

    def _misselected(self, entity: str, value: Value, made: dict[str, Claim]) -> Iterator[str]:
        """The reason, if there is one, why another claim should have been preferred."""
        winner = made[str(value.token)]
        if not winner.source:
            return
        field = next(field for field in self._fields if field.name == value.field)
        claims = [winner, *(made[token] for token in value.competing if token not in value.passed_over)]
        named = {claim.source.name: claim.source for claim in claims if claim.source}
        order = selection.criteria(field, [named[name] for name in self._preference if name in named])
        if selection.ranked(claims, order)[0] is not winner:
            yield "The rule of selection prefers another claim."
            return
        others = [made[token] for token in value.passed_over if made[token].source_name == winner.source_name]
        if others and winner.source.definition.gathers_events:
            # A claim says where it was first stated, which need not be where it was last listed.
            self._findings.note(f"It could not be checked which record of {entity} its source listed last.")
            return
        leading = selection.best_first([winner, *others], selection.outward_order(winner.source, entity))[0]
        if leading is not winner and not winner.source.definition.combines:
            yield "Another record of its source leads."

    def _claim(self, stated: Stated, made: dict[str, Claim]) -> Claim:
        inputs = [self._shared.get(token) or made[token] for token in stated.inputs]
        if stated.decision:
            # It is a person's word, and the script has made its token again. Here it only has to compete.
            return Claim(stated.field, stated.value, stated.token, decision=_A_CORRECTION)
        if stated.rule:
            mapping = Mapping(stated.rule, stated.rule.withheld or version_of(stated.rule))
            if not stated.rule.over:
                return claim_across(mapping, stated.value, inputs)
            return _aggregate(stated, mapping, ChainMap(made, self._shared))
        return self._claim_of_record(stated, inputs)

    def _source(self, address: str) -> Source:
        if address not in self._sources:
            self._sources[address] = self._blobs.get_json(address, Source)
        return self._sources[address]

    def _claim_of_record(self, stated: Stated, inputs: Sequence[Claim]) -> Claim:
        source = self._source(str(stated.source))
        field = stated.field
        t = stated.table or 0
        position = stated.position or 0
        origin = t * TABLE_SPAN + position
        cells: dict[str, object] = {}
        if source.definition.traits.runs_rules:  # then its inputs are cells of the same record
            for item in inputs:
                for claim in item.with_inputs():
                    cells.update(_cells_in(source, claim))
        cells |= {f"{field}.value": stated.value, f"{field}.origin": origin}
        carried = Carried(stated.raw or (), stated.step)
        cells.update(kind_of(source).restore(self._blobs, field, origin, stated.value, carried))
        record = Record(t, position, str(stated.key), stated.named or "", stated.date, stated.confidence, cells)
        return claim_of(source, record, field)


def _aggregate(stated: Stated, mapping: Mapping, made: ChainMap[str, Claim]) -> Claim:
    members = []
    for name, *tokens in stated.members:
        members.append(Membership(name, [made[token] if token else None for token in tokens]))
    jurisdiction, _, entity = stated.entity.partition("/")
    return claim_aggregated(mapping, jurisdiction, entity, stated.value, members)


def _without_inputs(claim: Claim) -> Claim:
    """An aggregate whose members need not be replayed for each claim that follows it. One on somebody's word stays."""
    on_word = [item for item in claim.inputs if item.attested or item.declared][:1]
    return Claim(claim.field, claim.value, claim.token, mapping=claim.mapping, inputs=on_word, members=claim.members)


def _mixed_records(line: Line, made: dict[str, Claim], fields: Sequence[FieldDefinition]) -> Iterator[str]:
    """The values that one source gives an entity are of one record, and so are those of fields that go together."""
    won = {value.field: made[value.token] for value in line.values if value.token and value.preferred}
    records = {
        field: (claim.source.name, claim.record.key) for field, claim in won.items() if claim.source and claim.record
    }
    first: dict[str, str] = {}
    for field in fields:
        if field.name not in records:
            continue
        source, record = won[field.name].source, records[field.name]
        assert source
        other = first.setdefault(source.name, field.name)
        if not source.definition.combines and records[other] != record:
            yield f"Its {other} and {field.name} are of different records of {source.name}."
        if field.follows_partner(source.definition) and records.get(str(field.partner), record) != record:
            yield f"Its {field.name} is not of the record that gave {field.partner}."


def _cells_in(source: Source, claim: Claim) -> Iterator[tuple[str, object]]:
    """An input may be given under another state of its source, which numbers its tables and columns otherwise."""
    assert claim.source and claim.record
    theirs = claim.source.definition
    t, position = claim.first_stated
    own = [table.capture for table in source.tables].index(claim.source.tables[t].capture)
    yield f"{claim.field}.value", claim.value
    yield f"{claim.field}.origin", own * TABLE_SPAN + position
    for name in theirs.fields[claim.field].rule.attributes:
        yield raw_name(source.definition.attributes.index(name)), claim.record.raw(theirs.attributes.index(name))


def _unmatched(claim: Claim, stated: Stated, made: dict[str, Claim]) -> Iterator[str]:
    """A problem, if the claim's record was matched by a place or address that does not meet the entity's."""
    via = claim.source.definition.match.via if claim.source else None
    if not via or len(stated.matched) != 2:
        return
    own, theirs = (made[token].value for token in stated.matched)
    if via.by == "place":
        from muniment.rules.overlay import ShapeOverlay

        # Its share may reach the threshold only together with those of other polygons.
        shares = ShapeOverlay(texts([own])).meet(texts([theirs])).shares
        claimed = float(stated.confidence or 1)
        met = any(isnan(share) or max(share, claimed) >= (via.min_overlap or 0) for share in shares)
    else:
        from muniment.rules.address_book import AddressBook

        book = AddressBook([own], via)
        met = bool(book.records_near(theirs) and book.judge(0, [book.known("", theirs)]))
    if not met:
        yield f"Its record's {via.by} does not meet the entity's."
