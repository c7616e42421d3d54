"""Definitions of rules. A definition's hash is its version, so it names tables and code by address, never by path."""

import re
from collections.abc import Iterable
from typing import ClassVar, Literal

from msgspec.structs import astuple

from muniment.model.canonical import Frozen
from muniment.model.names import MAIN, PLACEHOLDER, Attribute

ENGINE = 2
"""Version of the built-in rules. It must rise whenever one of them gives any input a different result.

A rule keeps the version that it was defined under, and is replayed as that version read its inputs.

Version 1 read two-digit years as 1969 to 2068, counted a service's days in UTC, compared `null` with a number's text
alone, took 1,250 beside 120 for thousands in any file, and took ="00123", 1.70413E+13 and TOTAL PINS as they stood.
"""
STAMP_ENGINE = 1
"""The version in a worker's rules. A worker converts its own values, so the built-in rules do not change its tokens."""
SELECTION = 2
"""Version of the way in which a source's records compete. A state keeps its own, so that its answers never change.

In version 1 each field picked among all of them, and a later capture replaced a key's records whatever their dates.
"""
MATCHING = 2
"""Version of matching by place and address.

Version 1 met the entities' latest shapes and addresses on every date, let each polygon compete alone, knew only US
addresses, and took a unit for its building.
"""

Type = Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "geometry"]
MATCHED = "(match)"
"""The field that holds the place or address by which a source's records are matched."""
NUMERIC = ("integer", "decimal", "float")


class KindDefinition(Frozen, frozen=True):
    """What a kind of rule stores in its member of `RuleDefinition`. `rules/kinds/` says what each one does."""

    title: ClassVar[str | None] = None
    """What answers call a rule that has it."""

    @property
    def evidence(self) -> list[str]:
        """Addresses of the files that it reads."""
        return []

    @property
    def extra_attributes(self) -> int:
        """How many of the rule's attributes it added, after those that make the value."""
        return 0


class Lookup(KindDefinition, frozen=True):
    """Find the text in a table's column `match`, and give the cell in its column `take`."""

    title = "lookup"

    table: str
    reader: str
    match: str
    take: str
    encoding: str | None = None
    sheet: str | None = None
    quote: str | None = None
    pattern: str | None = None

    @property
    def evidence(self) -> list[str]:
        return [self.table]


class Rates(KindDefinition, frozen=True):
    """Convert an amount with a table of dated exchange rates."""

    table: str
    reader: str
    max_age_days: int
    on: int | None = None
    """Which of the rule's attributes dates the amount. Without one, its capture's publication date does."""
    format: str | None = None

    @property
    def evidence(self) -> list[str]:
        return [self.table]

    @property
    def extra_attributes(self) -> int:
        return 0 if self.on is None else 1


class Geocode(KindDefinition, frozen=True):
    """Ask a service for an address's place. `x` and `y` say where its reply has the coordinates."""

    title = "geocode"

    url: str
    x: str
    y: str


class Cite(KindDefinition, frozen=True):
    """Check the value against a passage of a document. Each number is the index of one of the rule's attributes."""

    document: str
    quote: int
    page: int | None = None
    note: int | None = None
    read_by: str | None = None
    reader: int | None = None
    """The attribute that names who read it, where each row has its own."""
    passage: int | None = None
    """The last, which a build adds. None only while the guards judge a capture."""

    @property
    def extra_attributes(self) -> int:
        return sum(index is not None for index in (self.quote, self.page, self.note, self.reader, self.passage))


class Code(Frozen, frozen=True):
    """A Python function, with the project's modules and files that it reads (relative name to address)."""

    file: str
    function: str
    files: dict[str, str]
    keys: tuple[str, ...] | None = None
    """The keys that it reads, when it takes the record as one mapping rather than a parameter per column."""


class Step(Frozen, frozen=True):
    """What a worker says that it ran. Its code and tables are kept to be read. See also `Mapping.program`."""

    name: str
    evidence: tuple[str, ...] = ()


class Input(Frozen, frozen=True):
    """A field that a derived rule reads."""

    field: str
    type: Type
    unit: str | None = None


class Followed(Frozen, frozen=True):
    """A field of the entity that one of a rule's inputs refers to. `kind` is that entity's."""

    reference: str
    kind: str
    field: str
    type: Type
    unit: str | None = None

    @property
    def name(self) -> str:
        """As an expression writes it."""
        return f"{self.reference}.{self.field}"


Function = Literal["count", "distinct", "sum", "mean", "min", "max", "quantile", "quantile_disc", "arg_min", "arg_max"]


class Aggregate(Frozen, frozen=True):
    """A function of an entity's *members*: the entities of another kind whose `reference` names it."""

    kind: str
    reference: str
    function: Function
    inputs: tuple[Input, ...] = ()
    """The members' fields that it reads, in order of name."""
    of: str | None = None
    by: str | None = None
    """The field by which `arg_min` and `arg_max` choose."""
    fraction: str | None = None
    """Of a quantile. A median is the quantile of 0.5."""
    where: str | None = None

    @property
    def fields(self) -> list[str]:
        """The fields that it reads of its members: the reference, and then the inputs."""
        return [self.reference, *(item.field for item in self.inputs)]


class Via(Frozen, frozen=True):
    """Records attach to the entities whose preferred value of `to` their own place or address meets."""

    by: Literal["place", "address"]
    to: str
    rule: str
    """The version of the rule that gives each record its place or address. Empty for a reference."""
    min_overlap: float | None = None
    unit_matches_building: bool = False
    matching: int = 1
    """See MATCHING."""
    kind: str = MAIN
    """Only for a reference: the kind that has the field `to`."""


class RuleDefinition(Frozen, frozen=True):
    """All that decides which value a rule gives. A new member needs a default, so that earlier hashes stay."""

    engine: int
    kind: Literal["from", "sql", "python", "derive", "across", "stamp"]
    field: str
    type: Type
    attributes: tuple[Attribute, ...] = ()
    inputs: tuple[Input, ...] = ()
    expression: str | None = None
    code: Code | None = None
    null: tuple[str, ...] = ()
    lookup: Lookup | None = None
    format: str | None = None
    source_unit: str | None = None
    unit: str | None = None
    factor: str | None = None
    unit_attribute: int | None = None
    """Which attribute holds each record's own unit."""
    rates: Rates | None = None
    domain: bool = False
    """Its first attribute is a code's label from the layer's metadata, and its second the code."""
    crs: str | None = None
    measure: Literal["area"] | None = None
    geocode: Geocode | None = None
    places: int | None = None
    check: str | None = None
    step: Step | None = None
    pivot_year: int | None = None
    """The earliest year that two digits can mean, in its value or in its rate's date."""
    followed: tuple[Followed, ...] = ()
    """In order of name. Their references are among its `inputs`."""
    over: Aggregate | None = None
    via: Via | None = None
    """Its value is the id of the entity that its one input meets. It has no expression; see `resolve.matched`."""
    is_id: bool = False
    """It gives a reference, which is read as a key is, so that the two meet."""
    cite: Cite | None = None
    withheld: str | None = None
    """Only in a bundle: the rule's version, where this is the rule without the text that may name someone."""

    @property
    def derived(self) -> bool:
        """Whether it reads other fields, and no columns."""
        return self.kind in ("derive", "across")

    @property
    def joins(self) -> bool:
        """Whether it reads other entities than its own."""
        return bool(self.followed or self.over or self.via)

    def reads(self, kind: str) -> list[tuple[str, str]]:
        """As a rule of this kind, the fields that it reads directly, each after the kind that has it."""
        read = [(kind, item.field) for item in self.inputs]
        read += [(item.kind, item.field) for item in self.followed]
        if self.via:
            read.append((self.via.kind, self.via.to))
        if self.over:
            read += [(self.over.kind, field) for field in self.over.fields]
        return read

    @property
    def operands(self) -> tuple[Input, ...]:
        """What a derived rule is given, by the names that its expression uses: its inputs, then what it follows."""
        return (*self.inputs, *(Input(item.name, item.type, item.unit) for item in self.followed))

    @property
    def copies(self) -> bool:
        """Whether its value is that of the one field that it follows, as it stands."""
        if len(self.followed) != 1 or self.factor or self.check or self.places is not None:
            return False
        [item] = self.followed
        return item.type == self.type and re.sub(r'["()\s]', "", self.expression or "").lower() == item.name.lower()

    @property
    def may_name_someone(self) -> bool:
        """Whether it has text that was typed, as a rule has that blanks or mends certain names."""
        return bool(self.null or self.code) or any("'" in text for text in (self.expression or "", self.check or ""))

    @property
    def arity(self) -> int:
        """How many attributes make the value. Others, such as its unit and its rate's date, come after them."""
        others = sum(member.extra_attributes for member in self._kind_definitions)
        if self.unit_attribute is not None:
            others += 1
        if self.domain:
            others += 1
        return len(self.attributes) - others

    @property
    def spatial(self) -> bool:
        """Whether its text is a shape."""
        return self.type == "geometry" or self.measure is not None

    @property
    def name(self) -> str:
        """What answers call it."""
        if self.step:
            return self.step.name
        for member in reversed(self._kind_definitions):
            if member.title:
                return member.title
        if self.domain:
            return "domain"
        if self.measure:
            return self.measure
        if self.via:
            return "match"
        if self.joins:
            return "aggregate" if self.over else "follow"
        return self.type if self.kind == "from" else self.kind

    @property
    def evidence(self) -> list[str]:
        """Addresses of the tables and code that it reads."""
        addresses = [address for member in self._kind_definitions for address in member.evidence]
        if self.code:
            addresses += self.code.files.values()
        if self.step:
            addresses += self.step.evidence
        return addresses

    @property
    def _kind_definitions(self) -> list[KindDefinition]:
        return [member for member in astuple(self) if member and isinstance(member, KindDefinition)]


class Term(Frozen, frozen=True):
    """Part of a match rule: columns, or an expression over them."""

    attributes: tuple[Attribute, ...]
    expression: str | None = None


class SlotColumn(Frozen, frozen=True):
    """A column that each slot has one of, and the marks by which a rule takes it to be blank."""

    attribute: Attribute
    type: Type = "text"
    null: tuple[str, ...] = ()


class Slots(Frozen, frozen=True):
    """Each row holds several records, whose columns are named alike: `PRICE_{slot}` is PRICE_1 in the first."""

    fillings: tuple[tuple[tuple[str, str], ...], ...]
    """For each slot, each placeholder with the text that takes its place."""
    own: tuple[SlotColumn, ...] = ()
    """A slot is no record if all of these are blank. With none, as in a bundle, every slot is read."""

    @property
    def placeholders(self) -> set[str]:
        """Those of any slot."""
        return {placeholder for filling in self.fillings for placeholder, _ in filling}

    def varies(self, attribute: Attribute) -> bool:
        """Whether each slot has its own column for an attribute. Otherwise the slots of a row share one."""
        return any(self.placeholders.intersection(PLACEHOLDER.findall(name)) for name in attribute)

    def in_each(self, attribute: Attribute) -> list[Attribute]:
        """An attribute's names in each slot. A slot has no name whose placeholder it does not fill."""
        found = []
        for filling in self.fillings:
            names = list(attribute)
            for placeholder, text in filling:
                names = [name.replace(f"{{{placeholder}}}", text) for name in names]
            found.append(tuple(name for name in names if name and not self.varies((name,))))
        return found


class MatchRule(Frozen, frozen=True):
    """Which records count, and how each gets its key, its entity, its date and its confidence."""

    engine: int
    where: Term | None = None
    key: Term | None = None
    entity: Term | None = None
    effective: Term | None = None
    effective_format: str | None = None
    confidence: Term | None = None
    via: Via | None = None
    pivot_year: int | None = None
    """The earliest year that two digits can mean in `effective`."""
    content: tuple[Attribute, ...] = ()
    """What identifies a record that has no key. With none, all of its cells do."""
    repeats: bool = False
    """The project names `content` itself, where otherwise it follows the field map."""
    slots: Slots | None = None

    @property
    def identifying(self) -> tuple[Attribute, ...]:
        """The attributes by which its publisher would find a record."""
        term = self.key or self.entity
        return term.attributes if term else ()

    @property
    def by_key(self) -> bool:
        """Whether a record's key is also its entity."""
        return not (self.entity or self.via)

    @property
    def by_row(self) -> bool:
        """Whether every row is an entity, because nothing names one."""
        return self.by_key and not self.key

    @property
    def numbers_twins(self) -> bool:
        """Whether records that would share a key are told apart by a number."""
        return self.by_row or bool(self.content)

    def published_names(self, attributes: Iterable[Attribute]) -> list[str]:
        """Every name under which a file may have these attributes, in any slot."""
        if not self.slots:
            return [name for attribute in attributes for name in attribute]
        return [name for attribute in attributes for names in self.slots.in_each(attribute) for name in names]

    @property
    def attributes(self) -> list[Attribute]:
        """Every attribute that it reads, each once."""
        return list(dict.fromkeys([*self.of_terms, *self.content]))

    @property
    def of_terms(self) -> list[Attribute]:
        """The attributes that its settings name, other than `content`."""
        terms = (self.where, self.key, self.entity, self.effective, self.confidence)
        return list(dict.fromkeys(attribute for term in terms if term for attribute in term.attributes))
