"""What a bundle says that it proves. docs/bundles.md is the specification, and `verify.py` reads it independently."""

from muniment.model.canonical import Frozen
from muniment.model.layout import Layout
from muniment.model.rules import RuleDefinition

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
    key: str | None = None
    named: str | None = None
    """The entity that the record itself names, or is matched to."""
    raw: tuple[str, ...] | None = None
    step: str | None = None
    date: str | None = None
    confidence: str | None = None
    matched: tuple[str, ...] = ()
    """The claims of the record's place or address, and of the entity's."""
    decision: str | None = None
    number: int | None = None
    rule: RuleDefinition | None = None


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
    """Each after those that it rests on."""


class BundleIndex(Frozen, frozen=True):
    """The content of INDEX: which run and day the bundle speaks of, and where its files are."""

    known_at: int
    as_of: str
    runs: tuple[int, ...]
    decisions: tuple[str, ...]
    files: dict[str, str]
    """The path of each address."""
    tables: dict[str, Layout]
    """How each lookup table is laid out."""
    reported: int
    """How many of the first lines the report sets out."""
    delivery: int | None
