"""What a bundle says that it proves. docs/bundles.md is the specification, and `verify.py` reads it independently."""

import msgspec

from muniment.model.canonical import Frozen
from muniment.model.captures import Capture
from muniment.model.layout import Layout
from muniment.model.names import MAIN
from muniment.model.rules import RuleDefinition
from muniment.model.state import FieldDefinition, SourceDefinition, Table

INDEX = "data/bundle.json"
CLAIMS = "data/claims.jsonl"
CHECKPOINT = "data/checkpoint.txt"
DELIVERED = "data/delivered.csv"


class Stated(Frozen, frozen=True):
    """A claim: of a record (`source`), of a correction (`decision`), or derived across records (`rule`)."""

    token: str
    entity: str
    field: str
    value: str
    inputs: tuple[str, ...] = ()
    source: str | None = None
    table: int | None = None
    position: int | None = None
    file: str | None = None
    """The address of the file or page that holds the record."""
    key: str | None = None
    named: str | None = None
    """The entity that the record itself names, or is matched to."""
    named_at: tuple[int, int] | None = None
    """The table and position of the row that names it, if that is later than the row which first stated it."""
    raw: tuple[str, ...] | None = None
    step: str | None = None
    date: str | None = None
    confidence: str | None = None
    matched: tuple[str, ...] = ()
    """The claims of the record's place or address, and of the entity's."""
    decision: str | None = None
    number: int | None = None
    rule: RuleDefinition | None = None
    kind: str = MAIN
    """Of its entity."""
    members: tuple[tuple[str, ...], ...] = ()
    """Of an aggregate, in place of `inputs`: each member's id, and then for each field a token, if it rests on one."""
    shared: bool = False
    """Later lines may rest on it without stating it again."""


class Value(Frozen, frozen=True):
    """One field of an entity: the token of its claim, if it has one, and those of the claims that compete."""

    field: str
    token: str | None
    competing: tuple[str, ...]
    preferred: bool
    passed_over: tuple[str, ...] = ()
    """Those of `competing` that could not win: of other records, or apart from the field that this one goes with."""


class Line(Frozen, frozen=True):
    """A line of CLAIMS: one entity's values, and every claim that they need."""

    entity: str
    values: tuple[Value, ...]
    claims: tuple[Stated, ...]
    """Each after those that it rests on. One that is about several entities is stated for each."""
    kind: str = MAIN
    disputed: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    """By the token of an input, those of the claims that dispute it. One whose proof is personal is left out."""


class SourceExtract(Frozen, frozen=True):
    """As much of a stored source as a bundle's claims need. Its tables and captures keep their numbers."""

    definition: SourceDefinition
    tables: dict[int, Table]
    captures: dict[int, Capture]
    seals: dict[int, str]
    """The address of the seal of each table that has a record in the bundle."""
    rule_seals: dict[str, list[str]]
    """By the version of a rule, the seals of the tables that it consults."""
    replies: dict[str, str]
    has_shares: bool = False


class OpenedSeal(Frozen, frozen=True):
    """A seal of which a bundle has some rows."""

    rows: str
    """The path of its `OpenedRow` and `SealPath` lines."""
    run: int | None
    """The run that lists it. None if the bundle's maker could not write to the store."""


class SealedDecision(Frozen, frozen=True):
    """A decision of which a bundle has only some corrections."""

    run: int
    seal: str


class BundleIndex(Frozen, frozen=True):
    """The content of INDEX: which run and day the bundle speaks of, and where its files are."""

    known_at: int
    as_of: str
    runs: tuple[int, ...]
    decisions: tuple[str, ...]
    files: dict[str, str]
    """The path of each address."""
    tables: dict[str, Layout]
    """How each lookup table is laid out, for a reader who has it."""
    delivery: int | None
    # A bundle of the first format lacks the rest. It has the stored state and sources instead, and whole files.
    fields: tuple[FieldDefinition, ...] = ()
    preference: tuple[str, ...] = ()
    """The names of its sources, in the order of the project file."""
    sources: dict[str, SourceExtract] = msgspec.field(default_factory=dict)
    seals: dict[str, OpenedSeal] = msgspec.field(default_factory=dict)
    corrections: dict[str, SealedDecision] = msgspec.field(default_factory=dict)
    later: dict[int, list[str]] = msgspec.field(default_factory=dict)
    """For each run that lists one of its seals, the leaf hashes of some runs that follow."""
    rule_salts: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """By version, for each of its rules that a run lists with a salt."""
    main_kind: str = MAIN
    """What the project calls it."""
    address: str | None = None
    """Of the entity that the report sets out. It is the maker's word."""
