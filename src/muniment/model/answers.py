"""What the API returns about values. `--json` prints these as they are; a value is always its canonical text."""

from typing import Literal

from msgspec import Struct

from muniment.model.names import MAIN

Locator = dict[str, int | str]
"""`line`, `row`, `feature`, `match` or `record`, and `page`, `box`, `place`, `member` or `sheet` where they apply."""


class Answer(Struct, frozen=True, kw_only=True):
    """The base of all that the API returns."""


class CaptureInfo(Answer, frozen=True):
    """The capture that a claim rests on, and how it was read."""

    address: str
    name: str
    published: str | None
    collected: str
    occurrence: int
    run: int
    reader: str | None = None
    encoding: str | None = None
    separator: str | None = None
    partial: str | None = None
    """Why it is not the whole of its source."""
    redacted: bool = False
    """Cells of it were erased. The store has a redacted copy, and `address` is that of the original."""


class FileInfo(Answer, frozen=True):
    """The page or file that holds a record, and how it was fetched."""

    name: str
    address: str
    method: str | None = None
    url: str | None = None
    body: str | None = None
    loaded_url: str | None = None
    canonical_url: str | None = None
    fetched: str | None = None
    headers: dict[str, str] = {}
    verbatim: bool = True
    """False where a worker gave parsed data in place of the published bytes."""


class TableInfo(Answer, frozen=True):
    """A stored file that a rule or a decision rests on, with the place in it that was used."""

    name: str
    address: str
    locator: Locator | None = None
    detail: str | None = None


class RuleInfo(Answer, frozen=True):
    """The rule that made a claim: its steps, and what it consulted for that record."""

    name: str
    version: str
    steps: list[str]
    table: TableInfo | None = None
    rate: TableInfo | None = None
    reply: TableInfo | None = None
    notes: str | None = None
    evidence: list[TableInfo] = []
    """The code and tables that a worker named."""


class DecisionInfo(Answer, frozen=True):
    """What a person decided, when and why."""

    run: int
    run_id: str
    kind: str
    summary: str
    reason: str
    actor: str
    time: str
    evidence: list[TableInfo] = []
    reverted_by: int | None = None
    effective: str | None = None
    entity_kind: str | None = None
    """Of the entities that it names. None if it names none, and in a store that has only one kind."""


class MatchInfo(Answer, frozen=True):
    """How a record came to be about an entity."""

    by: str
    key: str
    version: str
    confidence: str
    claims: list["Why"] = []
    """For a match by place or address: the record's, then the entity's."""
    entities: int | None = None
    """For such a match, how many entities the record attaches to. They share its tokens."""
    own_share: str | None = None
    """What a polygon covers by itself, where others with the same values add to that, or newer ones take from it."""


class Selection(Answer, frozen=True):
    """The criterion by which a claim won or lost."""

    criterion: str
    explanation: str


class Ending(Answer, frozen=True):
    """Why and when a claim stopped standing."""

    reason: str
    detail: str
    date: str | None = None
    run: int | None = None


NO_VALUE_BY_RULE = "the rule gave no value"
"""What is said of a blank where the source was not silent."""


class Silence(Answer, frozen=True):
    """Why one source has no claim."""

    source: str
    reason: Literal[
        "quarantined", "blank", "vanished", "withdrawn", "unmatched", "purged", "erased", "not-yet-effective"
    ]
    detail: str
    capture: CaptureInfo | None = None
    locator: Locator | None = None
    raw: dict[str, str] = {}


class Retirement(Answer, frozen=True):
    """The merge or split that retired an entity, and the entities that succeed it."""

    successors: list[str]
    decision: DecisionInfo


class FormerEntity(Answer, frozen=True):
    """An entity that a claim was about, before its record went to another."""

    entity: str
    until: str
    detail: str
    run: int | None = None


class MemberInfo(Answer, frozen=True):
    """One of the entities that an aggregate is over, with its value and token for each field that is read."""

    entity: str
    values: dict[str, str | None]
    tokens: dict[str, str | None]
    counted: bool
    """It passed the filter, and had the value that was needed."""
    picked: bool = False
    """It is the one that the function took, or one of the two around a quantile."""
    failed: bool = False
    """The filter cannot be computed for it, which puts the aggregate in quarantine."""
    source: str | None = None
    """With `file` and `locator`, where its value was published. None for one that was corrected or derived."""
    file: str | None = None
    locator: Locator | None = None


class Over(Answer, frozen=True):
    """What an aggregate is over: the entities of a `kind` whose `reference` names this one."""

    kind: str
    reference: str
    members: list[MemberInfo]
    tied: int = 0
    """How many members share the value by which `arg_min` or `arg_max` chose, if several do. The first id is taken."""


class Referred(Answer, frozen=True):
    """What a reference names on the day that is asked about."""

    kind: str
    entity: str | None
    """After any merges. None if there is no such entity, or a split has retired it."""
    decisions: list[DecisionInfo] = []
    """Those merges, or that split."""


class StaleInput(Answer, frozen=True):
    """An input that a worker cited, and that has since been withdrawn or repaired."""

    token: str
    field: str
    value: str
    reason: Literal["withdrawn", "reissued", "corrected", "repaired"]
    detail: str
    through: list[str] = []
    """The claims that lead to it, if it was not cited directly. The first is the one that was."""


class StaleClaim(Answer, frozen=True):
    """A worker's claim that stands, although an input of it has been withdrawn or repaired."""

    entity: str
    field: str
    value: str
    token: str
    source: str
    entity_kind: str
    inputs: list[StaleInput]


class Citation(Answer, frozen=True, kw_only=True):
    """The words of a document that a claim rests on. `quote` has them as the document does, and `sentence` in full."""

    document: str
    edition: str
    """Its date."""
    file: str
    address: str
    page: int | None
    """Counted from the start of the file. None in one that has no pages."""
    printed_page: int | None = None
    heading: str | None = None
    box: str | None = None
    """Around the groups of a pattern."""
    quote: str
    sentence: str
    marked: str
    """The sentence with its line breaks, and with the quoted words between ⟦ and ⟧."""
    pictured: bool = False
    """The document is a PDF, so its page can be shown."""
    read_by: str | None = None
    note: str | None = None
    interpreted: bool = False
    """The value rests on its reader's `note`, and was not checked against the words."""


class Amended(Answer, frozen=True, kw_only=True):
    """A citation that a new edition did not confirm, so that its value `ended` on that edition's date."""

    source: str
    entity: str
    kind: str | None
    field: str
    stated: str
    """The value as its row has it."""
    locator: Locator
    ended: str
    was: Citation
    nearest: Citation | None
    resting: int
    """How many entities of the main kind, which is `resting_kind`, rest on it."""
    resting_kind: str


class Sharers(Answer, frozen=True, kw_only=True):
    """The entities that share one token, as the lots in a zoning polygon do. Only the first are listed."""

    count: int | None
    """None if there are too many to check."""
    entities: list[str]


class Why(Answer, frozen=True):
    """A claim with its evidence, rule and rivals; or, with no `value`, the `reason` that there is none."""

    entity: str
    field: str
    value: str | None
    unit: str | None = None
    reason: str | None = None
    token: str | None = None
    status: Literal["preferred", "competing", "ended", "not-yet-effective", "interim"] | None = None
    basis: Literal["replayable", "interpreted", "declared", "attested"] | None = None
    source: str | None = None
    link: str | None = None
    licence: str | None = None
    capture: CaptureInfo | None = None
    file: FileInfo | None = None
    locator: Locator | None = None
    locators: list[Locator] = []
    raw: dict[str, str] = {}
    effective: str | None = None
    effective_from: Literal["record", "published", "collected", "matched", "edition"] | None = None
    confirmed: str | None = None
    rule: RuleInfo | None = None
    inputs: list["Why"] = []
    competing: list["Why"] = []
    silent: list[Silence] = []
    match: MatchInfo | None = None
    selection: Selection | None = None
    decisions: list[DecisionInfo] = []
    ended: Ending | None = None
    retired: Retirement | None = None
    other_record: bool = False
    """It lost to another record of its own source, such as a later sale."""
    disputes: bool = False
    """It differs from the preferred value in a way that `conflicts` lists."""
    citation: Citation | None = None
    formerly: list[FormerEntity] = []
    """Of a token, the latest first."""
    kind: str = MAIN
    """Of its entity."""
    over: Over | None = None
    refers: Referred | None = None
    stale: list[StaleInput] = []
    """What a worker cited for it, or for one of its inputs, and has since been withdrawn or repaired."""
    shared_by: Sharers | None = None
    """For a token that several entities share, if none was named. The rest is then told of any one of them."""


class RecordInfo(Answer, frozen=True):
    """A record, and the entity that it is attached to, if any."""

    source: str
    key: str
    entity: str | None
    candidates: list[str] = []
    """The entities that its address or point could mean."""
    reason: str | None = None
    """Why it is attached to no entity. `explain.unmatched` lists the reasons."""
    located: str | None = None
    """Its address or point, if it is matched by one."""
    kind: str | None = None
    """Of the entity. None in a store that has only one kind."""
    field: str | None = None
    """The reference that its address or point failed to fill. The record itself then does have an `entity`."""


class Shown(Answer, frozen=True):
    """An entity: its records, and the answer for each field."""

    entity: str
    fields: dict[str, Why]
    records: list[RecordInfo]
    retired: Retirement | None = None
    kind: str = MAIN


class Span(Answer, frozen=True):
    """One claim in an entity's history, from its first statement to its end."""

    field: str
    value: str
    token: str
    source: str | None
    effective: str
    first_stated: str
    last_confirmed: str
    preferred: bool = False
    ended: Ending | None = None
    unit: str | None = None
    interpreted: bool = False
    """It rests on a reader's note, and not on the words that they cite."""
    raw: dict[str, str] = {}
    """The published text that it was made from. A shape's is left out."""
    file: str | None = None
    corrected: bool = False
    revised: Ending | None = None
    """How a later run stopped making this claim of its record, as a repaired rule does."""


class History(Answer, frozen=True):
    """Every claim that was ever made about an entity."""

    entity: str
    history: list[Span]
    purged: list[str] = []
    """The fields that may have had other claims, of which a purge has left no trace."""
    erased: DecisionInfo | None = None
    """The erasure that has left no trace of some of its claims."""
    cut_short: dict[str, str] = {}
    """For each joined field that changed too often to list, the day before which its claims are left out."""


class Quarantined(Answer, frozen=True):
    """A cell that failed its rule or, with no `field`, a row that is not a record."""

    source: str | None
    field: str | None
    reason: str
    entity: str | None = None
    key: str | None = None
    capture: str | None = None
    file: str | None = None
    locator: Locator | None = None
    raw: dict[str, str] = {}
    kind: str | None = None
    """Of the entity. None in a store that has only one kind."""


class QuarantineCount(Answer, frozen=True):
    """How much of one source and field is in quarantine for one reason."""

    source: str | None
    field: str | None
    reason: str
    count: int
    kind: str | None = None


class Quarantine(Answer, frozen=True):
    """What is in quarantine. All of it is counted, however few items are listed."""

    count: int
    by_reason: list[QuarantineCount]
    items: list[Quarantined]


class Rival(Answer, frozen=True):
    """A claim on one side of a conflict."""

    value: str
    token: str
    source: str | None
    effective: str


class Conflict(Answer, frozen=True):
    """A preferred value, and the claims that dispute it."""

    entity: str
    field: str
    winner: Rival
    selection: Selection
    losers: list[Rival]
    kind: str | None = None
    """Of the entity. None in a store that has only one kind."""


class Conflicts(Answer, frozen=True):
    """The disputed values. All are counted, however few are listed."""

    count: int
    by_field: dict[str, int]
    """A field of another kind than the main one is written KIND.FIELD."""
    conflicts: list[Conflict]


class Side(Answer, frozen=True):
    """A preferred value before or after a change."""

    value: str | None
    token: str | None
    source: str | None
    capture: str | None
    published: str | None
    unit: str | None = None


class Change(Answer, frozen=True):
    """A preferred value that differs between two runs, or only its token, and why."""

    entity: str
    field: str
    kind: Literal["value", "token"]
    causes: list[str]
    before: Side
    after: Side
    entity_kind: str = MAIN
    """The kind of its entity, as the project calls it."""


class FieldChanges(Answer, frozen=True):
    """How many of a field's values changed, and which of its inputs changed too."""

    values: int
    tokens_only: int
    derived_from: list[str]


class Diff(Answer, frozen=True):
    """What differs between the preferred values of two runs."""

    before: int
    after: int
    values: int
    tokens_only: int
    by_cause: dict[str, int]
    values_by_cause: dict[str, int]
    by_field: dict[str, FieldChanges]
    """A field of another kind than the main one is named as in `sale.price`."""
    changes: list[Change]
    selected: int | None = None
    """How many changes have the field and the cause that were asked for, if any was. Only those are listed."""


class Resting(Answer, frozen=True):
    """A value that rests on what was asked about."""

    entity: str
    field: str
    value: str
    token: str
    entity_kind: str = MAIN


class Repaired(Answer, frozen=True):
    """A delivered value that has since been repaired."""

    entity: str
    field: str
    was: str
    now: str | None
    token: str
    """As it was delivered."""
    causes: list[str]


class Delivered(Answer, frozen=True):
    """An export or a publish, and how many of its values have since been repaired."""

    run: int
    run_id: str
    actor: str
    time: str
    kind: str
    target: str
    recipient: str | None
    address: str | None
    rows: int
    fields: list[str]
    known_at: int
    as_of: str
    superseded_by: int | None
    """The next publish to the same table, which replaced its values."""
    repaired: int | None
    """None if what it carried can no longer be told, since evidence that it rested on was purged."""
    samples: list[Repaired]
    forced: list[str] = []
    """Of a publish: why it would have been held."""
    entity_kind: str = MAIN
    """The kind of entity that its rows were, as the project calls it."""


class Deliveries(Answer, frozen=True):
    """The exports and publishes, newest first."""

    deliveries: list[Delivered]


class FieldImpact(Answer, frozen=True):
    """How many of a field's claims rest on a target, and how many of its preferred values."""

    claims: int
    preferred: int


class Impact(Answer, frozen=True):
    """All that rests on a rule, a table, a capture or a source."""

    target: str
    kind: str
    claims: int
    """Every claim ever made that rests on it, ended ones too."""
    preferred: int
    entities: int
    by_field: dict[str, FieldImpact]
    values: list[Resting]
    deliveries: list[Delivered]
    """Those that carried a value which rested on it, and has since been repaired."""
