"""The state that a run leaves: fields, sources, their captures, and the tables made from them.

It holds names, counts and addresses. Values stay in the blobs that it names. docs/store.md is the specification.
A long series has tens of thousands of the structs with `gc=False`. They make no cycles, so the collector skips them.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from muniment.model import stamps
from muniment.model.canonical import Frozen
from muniment.model.captures import Capture, Guards, Origin
from muniment.model.citations import Cited, Edition, is_added
from muniment.model.layout import Layout, ReadOptions, locate, slot_columns
from muniment.model.names import MAIN, PLACEHOLDER, Attribute, is_event
from muniment.model.rules import MATCHED, Cite, Code, MatchRule, RuleDefinition, Type
from muniment.model.runs import EVERYWHERE
from muniment.model.seals import Seal
from muniment.model.source_traits import DECLARED, READ, SourceTraits

T = TypeVar("T")


class Tally(Frozen, frozen=True, gc=False):
    """How many cells gave a claim, were blank, or went to quarantine."""

    claims: int = 0
    blank: int = 0
    quarantined: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.claims + other.claims, self.blank + other.blank, self.quarantined + other.quarantined)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.claims - other.claims, self.blank - other.blank, self.quarantined - other.quarantined)


class Counts(Frozen, frozen=True, gc=False):
    """Of a whole capture, whatever share of it its table holds."""

    records: int = 0
    keys: int = 0
    repeated: int = 0
    rejected: int = 0
    filtered: int = 0
    vanished: int = 0


class Part(Frozen, frozen=True, gc=False):
    """A slice of a table's rows: the addresses of their keys and entities (`records`), and of their `raw` text."""

    rows: int
    records: str
    raw: str


class Convention(Frozen, frozen=True, gc=False):
    """What a rule takes from a capture as a whole. Where two captures differ in it, equal text may differ in value."""

    values: str | None = None
    """`point`, `comma`, `month first`, `day first` or `epoch`; None where a `format` or the type leaves no doubt."""
    rate_dates: str | None = None
    published: str | None = None
    crs: str | None = None
    zone: str | None = None
    """With `epoch`: the time zone in which days are counted. None means UTC."""
    wall_clock: bool = False
    """With `epoch`: the times are local ones, and their zone is unknown."""


class Column(Frozen, frozen=True, gc=False):
    """One field's claims in one table: a blob per part, aligned with it row for row."""

    survey: str
    step: str
    values: tuple[str, ...]
    convention: Convention
    chain: str = ""
    origins: tuple[str, ...] = ()
    tally: Tally = Tally()


class Merged(Frozen, frozen=True):
    """A copy of the rows of many small tables in one blob, so that a reader need not open each."""

    step: str
    first: int
    """The index of the first table of its span, which ends with the table that has it."""
    rows: str
    vanished: str | None = None
    apart: tuple[int, ...] = ()
    """The tables of its span that were too large to be copied."""

    @property
    def blobs(self) -> list[str]:
        """The addresses of its blobs."""
        return [self.rows, *filter(None, [self.vanished])]


class Table(Frozen, frozen=True, gc=False):
    """The records of one capture: all of them if `full`, else those of the keys that differ from its predecessor."""

    capture: int
    reading: str
    step: str
    reader: str
    layouts: tuple[Layout, ...]
    header: tuple[str, ...]
    found: tuple[str | None, ...]
    """The column that gave each of the source's attributes."""
    unmapped: tuple[str, ...]
    complete: bool
    """Whether keys that the capture lacks end with it."""
    full: bool
    counts: Counts
    parts: tuple[Part, ...]
    vanished: str | None = None
    rejects: str | None = None
    doubts: str | None = None
    """The `key` of each new record that may amend a standing one, with the `earlier` key. Null if that was dropped."""
    truncated: bool = False
    """The file says that it is only the first part of a longer answer."""
    unended: tuple[int, ...] = ()
    """The position of the last row of each file that stops without a line end."""
    broken_end: int | None = None
    """The position of the last line, if that is not a whole record."""
    lost: tuple[int, ...] = ()
    """The tables up to this one, in a past state, whose captures have since been purged."""
    columns: dict[str, Column] = msgspec.field(default_factory=dict)
    seal: Seal | None = None
    """None if it has no rows, and in format 1."""
    merged: Merged | None = None
    cited: Cited | None = None

    @property
    def is_intact(self) -> bool:
        """Whether its own capture is still there, and that of every table before it."""
        return not self.lost

    def blobs(self) -> Iterator[str]:
        """The address of every blob of it that can be made again, as those of its seal cannot."""
        yield from filter(None, (self.vanished, self.rejects, self.doubts))
        for part in self.parts:
            yield from (part.records, part.raw)
        for column in self.columns.values():
            yield from (*column.values, *column.origins)
        if self.merged:
            yield from self.merged.blobs
        if self.cited:
            yield self.cited.readings


class Mapping(Frozen, frozen=True):
    """A line of a field map: the rule, and what is said about it outside its version."""

    rule: RuleDefinition
    version: str
    names: dict[str, str] = msgspec.field(default_factory=dict)
    """The file name of each address that the rule reads."""
    notes: str | None = None
    personal: bool = False
    """A worker declared its field personal."""
    program: Code | None = None
    """A worker's function as a module that a replay can run, if it needs only its cells and tables."""
    cites: tuple[tuple[str, str], ...] = ()
    """The kind and field of each claim that a worker has ever given this rule as an input."""


class SourceDefinition(Frozen, frozen=True, dict=True):
    """Everything that the project file says of a source, apart from where its files are."""

    name: str
    jurisdiction: str
    mode: Literal["snapshot", "updates"]
    match: MatchRule
    match_version: str
    attributes: tuple[Attribute, ...]
    """The raw columns that its tables keep."""
    mappings: tuple[Mapping, ...]
    """Inputs come before the fields that are derived from them."""
    options: ReadOptions = ReadOptions()
    link: str | None = None
    licence: str | None = None
    guards: Guards = Guards()
    origin: Origin | None = None
    stamped: bool = False
    """A worker declares its values. Then `mappings` only say where those are kept. Callers ask `traits` instead."""
    steps: tuple[Mapping, ...] = ()
    """Every rule that a worker has named."""
    combine: bool = False
    selection: int = 1
    """See SELECTION."""
    expect: str | None = None
    """How often it should publish, such as "7 days"."""
    public: bool = False
    """Its files are for anyone to see, so a bundle encloses them whole."""
    personal: tuple[str, ...] = ()
    """The fields whose cells its seals keep apart. To learn what may be shown today, ask `resolve.privacy`."""
    kind: str = MAIN
    """Of the entities that its records are about."""
    aggregated: tuple[str, ...] = ()
    """Its fields that any aggregate rests on. Its seals keep their cells from the others."""

    @property
    def gathers_events(self) -> bool:
        """Whether each record is a thing such as a sale, which stays when a release lacks it, and can be amended."""
        return self.mode == "updates" and self.match.by_key and bool(self.match.content or is_event(self.kind))

    @property
    def traits(self) -> SourceTraits:
        """What follows from the way in which it gets its values."""
        return DECLARED if self.stamped else READ

    @property
    def combines(self) -> bool:
        """Whether each field picks among all of its records for an entity, where otherwise one record speaks."""
        return self.combine or self.selection == 1

    @property
    def applied(self) -> tuple[Mapping, ...]:
        """The rules that its claims name."""
        return self.mappings if self.traits.runs_rules else self.steps

    @cached_property
    def steps_by_id(self) -> dict[str, Mapping]:
        """A worker's rules, by the id that a step's cell gives."""
        return {stamps.step_id(step.version): step for step in self.steps}

    @property
    def linking(self) -> list[int]:
        """The attributes that a record's link is made from."""
        names = [*((name,) for name in PLACEHOLDER.findall(self.link or "")), *self.match.identifying]
        return [slot for slot, name in enumerate(self.attributes) if name in names]

    def quoted(self, *fields: str) -> list[int]:
        """Of `slots`, those that hold published text."""
        slots = self.slots(*fields)
        if self.traits.runs_rules:
            return [slot for slot in slots if not is_added(self.attributes[slot][0])]
        return [slot for slot in slots if not stamps.is_own(self.attributes[slot])]

    @property
    def stated(self) -> list[str]:
        """Its fields, without the one that it has only to be matched by."""
        return [field for field in self.fields if field != MATCHED]

    @cached_property
    def fields(self) -> dict[str, Mapping]:
        """Its field map, by the name of the field."""
        return {mapping.rule.field: mapping for mapping in self.mappings}

    @cached_property
    def cites(self) -> dict[str, Cite]:
        """By field, how each that is read from a document cites it."""
        return {mapping.rule.field: mapping.rule.cite for mapping in self.mappings if mapping.rule.cite}

    def closure(self, *fields: str) -> list[str]:
        """These fields and all that they are derived from, inputs first."""
        wanted = set(fields)
        for mapping in reversed(self.mappings):
            if mapping.rule.field in wanted:
                wanted.update(item.field for item in mapping.rule.inputs)
        return [field for field in self.fields if field in wanted]

    def rules(self, field: str) -> list[RuleDefinition]:
        """Every rule that a field's claims pass through, as written: without the versions of the software."""
        written = []
        for name in self.closure(field):
            rule = self.fields[name].rule
            lookup = rule.lookup and replace(rule.lookup, reader="")
            rates = rule.rates and replace(rule.rates, reader="")
            written.append(replace(rule, engine=0, lookup=lookup, rates=rates))
        return written

    def versions(self, field: str) -> list[str]:
        """The versions of every rule that a field's claims pass through."""
        return [self.fields[name].version for name in self.closure(field)]

    @property
    def matching(self) -> tuple[str, str, str]:
        """All that decides which records stand, and for which entities."""
        return self.match_version, self.jurisdiction, self.mode

    def matches_as(self, other: "SourceDefinition") -> bool:
        """Whether `matching` is the same, apart from the version of the built-in rules."""
        if (self.jurisdiction, self.mode) != (other.jurisdiction, other.mode):
            return False
        return self._match_as_written() == other._match_as_written() and self.rules(MATCHED) == other.rules(MATCHED)

    def _match_as_written(self) -> MatchRule:
        via = self.match.via and replace(self.match.via, rule="")
        return replace(self.match, engine=0, via=via)

    @property
    def competing(self) -> tuple[int, bool]:
        """The settings that decide which of an entity's records speak."""
        return self.selection, self.combine

    def slots(self, *fields: str) -> list[int]:
        """Which of the attributes these fields rest on."""
        mappings = self.fields
        used = (attribute for field in self.closure(*fields) for attribute in mappings[field].rule.attributes)
        return list(dict.fromkeys(self.attributes.index(attribute) for attribute in used))


class Summary(Frozen, frozen=True):
    """Of the records that stand once every accepted capture has spoken."""

    records: int = 0
    claims: int = 0
    quarantined: int = 0
    repeated_keys: int = 0


class Links(Frozen, frozen=True):
    """Which entities the records are attached to, when that is found by place or address."""

    step: str
    targets: str
    """Names the claims that the records were matched against."""
    address: str
    matched: int
    unmatched: int
    ambiguous: int
    first_day: str | None = None
    """The first on which any entity had a shape or address."""
    has_shares: bool = False
    """The records are polygons, and the largest share leads. In format 1 the newest did."""


class Source(Frozen, frozen=True, dict=True):
    """A source as one run left it: its definition, its captures, and a table for each that was accepted."""

    definition: SourceDefinition
    captures: tuple[Capture, ...] = ()
    """Every capture, by number."""
    tables: tuple[Table, ...] = ()
    """One for each capture of the series, oldest first."""
    summary: Summary = Summary()
    withdrawn: bool = False
    links: Links | None = None
    replies: dict[str, str] = msgspec.field(default_factory=dict)
    """For each geocoding service, the address of its index from query to reply."""
    rule_seals: dict[str, Seal] = msgspec.field(default_factory=dict)
    """Of the tables that its rules consult, by a hash of each one and of how it is read."""
    references: dict[str, Links] = msgspec.field(default_factory=dict)
    """By field, the links of each reference that is filled by a place or address which it states."""

    @property
    def name(self) -> str:
        """Its name in the project file."""
        return self.definition.name

    @property
    def standing(self) -> range:
        """The tables of the captures that still speak: the last complete one, and any since."""
        every = range(len(self.tables))
        return every[next((t for t in reversed(every) if self.tables[t].complete), 0) :]

    def fresh_start(self, end: int) -> int:
        """Of the tables before index `end`, the last that replaces all before it, or else the first."""
        return next((t for t in reversed(range(end)) if self.tables[t].full and self.tables[t].complete), 0)

    @cached_property
    def dates(self) -> list[str]:
        """The date of each table's capture."""
        return [self.capture_of(t).date for t in range(len(self.tables))]

    @property
    def editions(self) -> tuple[Edition, ...]:
        """Those of the documents that it cites."""
        cited = self.tables[-1].cited if self.tables else None
        return cited.editions if cited else ()

    @property
    def seals(self) -> list[Seal]:
        """Those of its own tables and of its rules'."""
        return [*(table.seal for table in self.tables if table.seal), *self.rule_seals.values()]

    @property
    def every_links(self) -> list[Links]:
        """Its own links, if it has any, and those of its references."""
        return [*filter(None, [self.links]), *self.references.values()]

    @cached_property
    def repeats_keys(self) -> bool:
        """Whether any of its captures has several rows with one key."""
        return any(table.counts.repeated for table in self.tables)

    def fills(self, fields: Sequence["FieldDefinition"]) -> list[RuleDefinition]:
        """The rules of those of its kind's fields that are filled by a place or address which it states."""
        if self.withdrawn or not self.tables:
            return []
        rules = [field.across.rule for field in fields if field.across]
        return [rule for rule in rules if rule.via and rule.inputs[0].field in self.definition.fields]

    def yields_to_later_dates(self, t: int) -> bool:
        """Whether a table only adds observations, and so cannot replace a key's record of a later date."""
        definition = self.definition
        if definition.selection == 1 or not definition.match.effective:
            return False
        if set(definition.match.effective.attributes) <= set(definition.match.content):
            return False  # a record that its date identifies has another only when the publisher has corrected it
        if definition.traits.repairs_by_capture:
            # A worker repairs by stamping the same bytes again, and it may be the dates that it repairs.
            return not self.tables[t].complete and not self.capture_of(t).occurrence
        if definition.match.by_key and is_event(definition.kind):
            return False  # a deed has one date, so an earlier one puts it right
        return definition.mode == "updates"

    def populated(self, fields: Sequence[str]) -> tuple[int, int]:
        """How many cells of these fields its standing captures have, and how many of them hold a value."""
        tables = [self.tables[t] for t in self.standing]
        columns = [(t.counts.records, t.columns[name].tally) for t in tables for name in fields if name in t.columns]
        cells = sum(rows for rows, _ in columns)
        return cells, cells - sum(tally.blank + tally.quarantined for _, tally in columns)

    def last_confirmation(self, as_of: str) -> str:
        """The date of the last complete capture by then, which confirmed every row that stood."""
        count = bisect_right(self._confirmations, as_of)
        return self._confirmations[count - 1] if count else ""

    @cached_property
    def _confirmations(self) -> list[str]:
        return sorted(date for date, table in zip(self.dates, self.tables, strict=True) if table.complete)

    @property
    def rests_on_purged(self) -> bool:
        """Whether it rested on a capture that has since been purged. Then only single claims can be asked of it."""
        return bool(self.tables) and not self.tables[-1].is_intact and not self.withdrawn

    @property
    def lacks_matches(self) -> bool:
        """Whether it is matched by place or address, and the table of those matches is gone."""
        return bool(self.definition.match.via and self.tables and not self.links and not self.withdrawn)

    @property
    def surviving_captures(self) -> list[Capture]:
        """Those whose bytes are still in the store."""
        return [capture for capture in self.captures if not capture.is_gone]

    def extends(self, earlier: "Source") -> bool:
        """Whether it makes every claim that an earlier state of it made, with the same tokens."""
        if replace(self.definition, steps=earlier.definition.steps) != earlier.definition:
            return False
        count = len(earlier.tables)
        if (self.links, self.references) != (earlier.links, earlier.references) or self.tables[
            :count
        ] != earlier.tables:
            return False
        numbers = (table.capture for table in earlier.tables)
        return all(self.captures[number].occurrence == earlier.captures[number].occurrence for number in numbers)

    def shortfall(self, t: int) -> str | None:
        """Why a table's capture is known not to be the whole of its source."""
        truncated = "the file says that the server had more" if self.tables[t].truncated else None
        return self.capture_of(t).shortfall or truncated

    def locator(self, t: int, position: int) -> dict[str, int | str]:
        """Where a position of table `t` is in its capture, such as {"line": 12}."""
        return locate(self.tables[t].layouts, position)

    def column_name(self, t: int, slot: int, position: int | None = None) -> str:
        """The publisher's name for an attribute in one table. Where rows have slots, it depends on the position."""
        found = self.tables[t].found[slot] if self.definition.traits.runs_rules else None
        if found and position is not None:
            return slot_columns(self.tables[t].layouts, position).get(found, found)
        return found or self.definition.attributes[slot][0]

    def until(self, date: str) -> "Source":
        """The source with only the tables of the captures that are dated by this day."""
        if max(self.dates, default=date) <= date:
            return self
        dated = zip(self.tables, self.dates, strict=True)
        return replace(self, tables=tuple(table for table, own in dated if own <= date))

    def replaced_by(self, number: int) -> Capture | None:
        """The capture that a reissue took the place of, and that would speak again without it."""
        own = self.captures[number]
        if own.status != "accepted" or not own.published:
            return None
        for capture in reversed(self.captures):
            if capture.status == "replaced" and capture.published == own.published:
                return capture
        return None

    def first(self, count: int) -> "Source":
        """As if it had only so many of its first tables."""
        return replace(self, tables=self.tables[:count])

    def capture_of(self, table: int) -> Capture:
        """The capture that the table at this index was made from."""
        capture, cited = self.captures[self.tables[table].capture], self.tables[table].cited
        if cited:
            return replace(capture, speaks_from=cited.since)
        return capture

    def added_to(self, earlier: "Source | None") -> tuple[list[Capture], list[Table]]:
        """Its captures and its tables, without those that an earlier state of it has in the same places."""
        if earlier is None:
            return list(self.captures), list(self.tables)
        return _unlike(self.captures, earlier.captures), _unlike(self.tables, earlier.tables)

    def blobs(self, earlier: "Source | None" = None) -> Iterator[tuple[str, str]]:
        """Every address of a capture, a table or a rule's evidence, with what the blob is.

        Those of the captures and tables that it shares with an `earlier` state of it are left out.
        """
        captures, tables = self.added_to(earlier)
        for capture in captures:
            if capture.is_gone:
                continue
            yield capture.address, f"{capture.name}, a capture of {self.name}"
            if capture.hold:
                yield capture.hold.reasons, f"why {capture.name}, a capture of {self.name}, was held"
            if capture.stamps:
                for address in filter(None, (*capture.stamps.parts, capture.stamps.rejects)):
                    yield address, f"what a worker declared of {capture.name}, a capture of {self.name}"
        if self.links:
            yield self.links.address, f"the table of matches of {self.name}"
        for field, links in self.references.items():
            yield links.address, f"the table of matches of {self.name}.{field}"
        for mapping in self.definition.applied:
            for address, name in mapping.names.items():
                yield address, f"{name}, read by the rule for {self.name}.{mapping.rule.field}"
        for seal in (*(table.seal for table in tables if table.seal), *self.rule_seals.values()):
            for address in seal.blobs:
                yield address, f"a seal of {self.name}"
        for table in tables:
            for address in table.blobs():
                yield address, f"a table made from {self.captures[table.capture].name}, a capture of {self.name}"


def _unlike(items: Sequence[T], earlier: Sequence[T]) -> list[T]:
    pairs = zip_longest(items, earlier)
    return [item for item, was in pairs if item is not was and item is not None and item != was]


class FieldDefinition(Frozen, frozen=True):
    """A field of the project: its type, and how its preferred value is chosen or derived."""

    name: str
    type: Type
    unit: str | None = None
    places: int | None = None
    required: bool = False
    prefer: Literal["newest", "confidence"] | tuple[str, ...] = ()
    across: Mapping | None = None
    check: str | None = None
    goes_with: str | None = None
    """Its value comes from the record that won this other field."""
    derived_with: str | None = None
    """The same, but only in the sources that derive it. One that states it outright competes as usual."""
    personal: bool = False
    """It is about a person, as a name or a mailing address is."""
    refers: str | None = None
    """The kind of entity whose id it holds."""

    @property
    def partner(self) -> str | None:
        """The field that it goes with, in any source."""
        return self.goes_with or self.derived_with

    def follows_partner(self, definition: SourceDefinition) -> bool:
        """Whether a source that states it can give it only from the record that won its partner."""
        if self.derived_with:
            return definition.fields[self.name].rule.derived
        return self.goes_with is not None


class Brief(Frozen, frozen=True):
    """What `status` needs of a source, so that it does not read thousands of them with all of their history."""

    expect: str | None = None
    published: str | None = None
    """Of the last capture of its series, as are `collected` and `run`."""
    collected: str | None = None
    run: int = 0
    held: bool = False
    withdrawn: bool = False
    unmatched: int = 0
    ambiguous: int = 0
    doubts: bool = False
    """Whether any of its tables has them."""
    cites: bool = False

    @classmethod
    def of(cls, source: Source) -> "Brief":
        """The brief of a source."""
        held = any(capture.is_held for capture in source.captures)
        doubts = any(table.doubts for table in source.tables)
        brief = cls(expect=source.definition.expect, held=held, withdrawn=source.withdrawn, doubts=doubts)
        brief = replace(brief, cites=bool(source.definition.cites))
        if source.tables:
            last = source.capture_of(-1)
            brief = replace(brief, published=last.published, collected=last.collected, run=last.run)
        for links in source.every_links:
            unmatched, ambiguous = brief.unmatched + links.unmatched, brief.ambiguous + links.ambiguous
            brief = replace(brief, unmatched=unmatched, ambiguous=ambiguous)
        return brief


class SourceRef(Frozen, frozen=True):
    """A source as a state lists it: its address, and enough to pass over it without reading it."""

    name: str
    jurisdiction: str
    address: str
    prefixes: str = ""
    """Of its latest captures, so that a token leads to its source without every source being read."""
    brief: Brief | None = None
    """None in format 1."""
    kind: str = MAIN
    earlier_prefixes: str | None = None
    """The address of the text of the other prefixes, once there are many. `Store.prefixes` gives them all."""

    @classmethod
    def of(cls, source: Source, address: str) -> "SourceRef":
        """The reference to a source that is stored at this address."""
        prefixes = " ".join(dict.fromkeys(capture.prefix for capture in source.captures))
        definition = source.definition
        return cls(
            source.name, definition.jurisdiction, address, prefixes, brief=Brief.of(source), kind=definition.kind
        )


class State(Frozen, frozen=True):
    """All that the store says after a run: its fields, its sources and its decisions."""

    fields: tuple[FieldDefinition, ...] = ()
    """Those of the main kind."""
    sources: tuple[SourceRef, ...] = ()
    """By jurisdiction, and then in the order of the project file, which is the default order of preference."""
    retain_years: int | None = None
    decisions: tuple[str, ...] = ()
    """Addresses, oldest first."""
    reviews: str | None = None
    kind: str = MAIN
    """What the project calls its main kind."""
    kinds: dict[str, tuple[FieldDefinition, ...]] = msgspec.field(default_factory=dict)
    """The fields of each other kind of entity."""
    approvers: tuple[str, ...] = ()
    """The verifier keys that may approve a backfill. With none, anyone but its planner may."""

    @property
    def fields_by_kind(self) -> dict[str, tuple[FieldDefinition, ...]]:
        """The main kind comes first, and the others in order of name."""
        return {MAIN: self.fields} | dict(sorted(self.kinds.items()))

    def with_fields(self, kind: str, fields: Sequence[FieldDefinition]) -> "State":
        """This state, with other fields for one kind."""
        if kind == MAIN:
            return replace(self, fields=tuple(fields))
        return replace(self, kinds=self.kinds | {kind: tuple(fields)})

    def of_kind(self, kind: str) -> "State":
        """The state as if one kind's fields and sources were its only ones."""
        if kind == MAIN and not self.kinds:
            return self
        sources = tuple(ref for ref in self.sources if ref.kind == kind)
        return replace(self, fields=self.fields_by_kind.get(kind, ()), sources=sources, kinds={})

    def by_jurisdiction(self) -> dict[str, list[SourceRef]]:
        """Each jurisdiction's sources, in their order."""
        found: dict[str, list[SourceRef]] = {}
        for ref in self.sources:
            found.setdefault(ref.jurisdiction, []).append(ref)
        return found

    def revises(self, earlier: "State", load: Callable[[str], Source]) -> tuple[str, ...]:
        """Where more has happened since an earlier state than that sources and releases were added at the end."""
        shared_before = earlier.fields_by_kind, earlier.decisions, earlier.reviews
        if earlier.sources and (self.fields_by_kind, self.decisions, self.reviews) != shared_before:
            return (EVERYWHERE,)
        now = {ref.name: ref for ref in self.sources}
        revised = set()
        for old in earlier.sources:
            new = now.get(old.name)
            if new is None:
                revised.add(old.jurisdiction)
            elif new != old and not load(new.address).extends(load(old.address)):
                revised |= {old.jurisdiction, new.jurisdiction}
        return tuple(sorted(revised))
