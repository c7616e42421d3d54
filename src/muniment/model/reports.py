"""What the API returns about work done and checks made."""

from typing import Any, Literal

from muniment.model.answers import (
    Amended,
    Answer,
    DecisionInfo,
    Delivered,
    Diff,
    QuarantineCount,
    RecordInfo,
    Resting,
    StaleClaim,
)
from muniment.model.attempts import Outcome
from muniment.model.deliveries import Cell, Grades, RowCounts
from muniment.model.runs import Named


class Held(Answer, frozen=True):
    """Something that a build did not let in, with the reasons and the next step."""

    source: str
    reasons: list[str]
    advice: str
    capture: str | None = None
    name: str | None = None
    values_stand: bool = False
    """A worker's values are in use, and only the end of the keys that it lacks is held."""


SourceState = Literal["held", "failed", "late", "ok"]
"""Worst first."""


class SourceStatus(Answer, frozen=True, kw_only=True):
    """Whether a source is well and, if not, what to do."""

    name: str
    jurisdiction: str
    state: SourceState
    last_publication: str | None
    """The date of the newest release that was let in, or the time at which it was collected if it has no date."""
    expect: str | None
    last_attempt: str | None
    outcome: Outcome | None
    """Of the last attempt, which `actor` made."""
    actor: str | None
    problems: list[str]
    next_step: str | None


class Matches(Answer, frozen=True):
    """How many of a source's records were matched by place or address, and how many were not."""

    by: str
    matched: int
    unmatched: int
    ambiguous: int


class Dangling(Answer, frozen=True, kw_only=True):
    """A reference that names nothing, and why."""

    kind: str
    entity: str
    field: str
    value: str
    refers_to: str
    reason: str


class DanglingCount(Answer, frozen=True, kw_only=True):
    """How many values of one reference name nothing, in one jurisdiction."""

    kind: str
    jurisdiction: str
    field: str
    refers_to: str
    count: int


class Doubt(Answer, frozen=True, kw_only=True):
    """A record without an id that may be an `earlier` one, amended. Without that, it may have been deleted."""

    source: str
    key: str
    entity: str
    cells: dict[str, str]
    """Those that identify it, as they were published."""
    earlier: str | None = None
    earlier_entity: str | None = None
    earlier_cells: dict[str, str] = {}
    merged_in: int | None = None
    """The run that made one entity of the two, if a release has since listed both."""
    kind: str | None = None
    """None in a store that has only one kind."""


class SourceReport(Answer, frozen=True):
    """One source after a build."""

    records: int
    claims: int
    quarantined: int
    repeated_keys: int
    unmapped_columns: list[str]
    filtered: int
    captures: int
    changed: bool
    withdrawn: bool
    read_as: str | None
    partial: str | None
    matches: Matches | None
    several_records: int | None = None
    """How many entities have more than one of its records. It is counted only by a build that changes the source."""
    chosen_by: Literal["key", "date", "share", "field"] = "key"
    """What picks among an entity's records first; `field` if it combines them."""
    kind: str | None = None
    """Of its entities. None in a store that has only one kind."""
    references: dict[str, Matches] = {}
    """By field, for each reference that it fills by place or address."""


class Built(Answer, frozen=True):
    """The result of a build. `run` is None if it recorded none."""

    run: str | None
    position: int | None
    sources: dict[str, SourceReport]
    held: list[Held]
    warnings: list[str]
    plan: Diff | None = None
    deliveries: list[Delivered] = []
    """With a plan: those that carried a value which it repairs, or which was repaired before."""
    passed: int = 0
    """How many jurisdictions it passed over. Their sources are not listed."""
    privacy: list[str] = []
    """In words, each change to a field's `personal` or a source's `public`."""
    suggestions: list[str] = []
    """What might suit the data better, although nothing is wrong."""
    dangling: list[DanglingCount] = []
    """References that name nothing. They are counted only where the build changed one of the two kinds."""
    also_added_to: list[str] = []
    """After `add` of a release: the other sources that got it, because they share the file."""
    quarantined_aggregates: list[QuarantineCount] = []
    """They are counted only by a build that changes something."""


class Stamped(Answer, frozen=True):
    """The result of a worker's run."""

    run: str | None
    """None if it was a retry, which records nothing."""
    position: int | None
    records: dict[str, int]
    warnings: list[str]
    quarantined: dict[str, int]
    """By source, how many of its values and whole records went to quarantine."""
    held: list[Held]
    """The captures whose missing keys wait for a person before they end."""


class EarlierCopy(Answer, frozen=True):
    """Something that left the store, and may hold a value that has since been suppressed."""

    run: int
    kind: str
    """`export`, `publish`, `bundle`, `evidence`, `tiles` or `backfill`."""
    target: str
    recipient: str | None
    next_step: str


class Decided(Answer, frozen=True):
    """The result of a decision, with the tokens of any claims that it makes."""

    run: str | None
    """None for a plan."""
    position: int | None
    decision: DecisionInfo
    tokens: list[str]
    warnings: list[str]
    carriers: list[EarlierCopy] = []
    """Of a suppression."""


class Succeeded(Answer, frozen=True):
    """A suppressed entity whose sources now seem to name someone else in these `fields`. It stays suppressed."""

    entity: str
    fields: list[str]
    decision: DecisionInfo


class Lapsed(Answer, frozen=True):
    """A decision, or one correction of it, that no longer applies, and why."""

    why: str
    decision: DecisionInfo
    entity: str | None = None
    field: str | None = None
    value: str | None = None


class Pending(Answer, frozen=True):
    """Everything that waits for a person."""

    held: list[Held]
    lapsed: list[Lapsed]
    unassigned: list[RecordInfo]
    """The records that a person must match."""
    unmatched: list[RecordInfo] = []
    """Those whose place or address leads to no entity."""
    dangling: list[Dangling] = []
    """The references that name nothing."""
    dangling_counts: list[DanglingCount] = []
    unmatched_by_reason: dict[str, int] = {}
    """All of them are counted, however many are listed."""
    ailing: list[SourceStatus] = []
    """The sources that are held, failing or late."""
    amended: list[Amended] = []
    """The citations that a new edition of their document did not confirm."""
    amended_count: int = 0
    """All of them are counted, however many are listed."""
    stale: list[StaleClaim] = []
    """The claims of workers that cite what has since been withdrawn or repaired."""
    stale_count: int = 0
    """All of them are counted, however many are listed."""
    doubts: list[Doubt] = []
    """The sales, or other records without an id, that may be counted wrongly."""
    doubt_count: int = 0
    """All of the records in doubt are counted, however many are listed."""
    succeeded: list[Succeeded] = []


class StuckTable(Answer, frozen=True, kw_only=True):
    """A published table that the last attempt did not bring up to date."""

    target: str
    delivery: int
    """The run that last published it."""
    state: Literal["held", "failed"]
    time: str
    actor: str
    problem: str
    next_step: str


class Status(Answer, frozen=True, kw_only=True):
    """All that needs a person."""

    ok: bool
    """Nothing needs a person."""
    time: str
    sources: list[SourceStatus]
    """Worst first."""
    last_refresh: str | None
    """When a `build --refresh` of everything last ran, however it went. None too if its clock was fast."""
    tables: list[StuckTable]
    lapsed: list[Lapsed]
    unassigned: int
    """How many records a person must match."""
    unmatched: int
    """How many others have no entity. They need nobody: a listing may be of a house in the next town."""
    dangling: list[DanglingCount] = []
    """References that name nothing. They need nobody either: a roll may lag behind the deeds."""
    amended: int = 0
    """How many citations a new edition did not confirm."""
    doubts: int = 0
    """How many records without an id may be earlier ones that the publisher has amended. A person must say."""
    quarantined_aggregates: list[QuarantineCount] = []
    deliveries: list[Delivered]
    """Those that carried a value which has since been repaired, and that no later one has replaced."""
    owed: list[str] = []
    """The erasures that were asked for and are not done, each with why."""
    warnings: list[str]


class RunInfo(Answer, frozen=True):
    """One run of the ledger."""

    position: int
    id: str
    kind: str
    actor: str
    time: str
    sources: list[str]
    captures: list[Named]
    rules: list[Named]
    decisions: list[DecisionInfo]
    software: dict[str, str]
    root: str
    about: str | None = None


class Log(Answer, frozen=True):
    """The runs, newest first."""

    runs: list[RunInfo]
    ailing: list[SourceStatus] = []
    """The sources that are not well. A failed attempt is no run, so the runs would not show it."""


class Written(Answer, frozen=True):
    """A file that was written."""

    path: str
    address: str | None = None
    size: int | None = None
    rows: int | None = None
    licence: str | None = None
    events: int | None = None
    delivery: int | None = None
    """The run that records it."""
    warnings: list[str] = []


class Published(Answer, frozen=True):
    """What a publish did to a table in PostgreSQL."""

    target: str
    rows: int
    inserted: int
    updated: int
    deleted: int
    delivery: int | None
    warnings: list[str]
    kept: int = 0
    """Of the deleted rows, those whose values in the users' own columns were kept."""
    restored: int = 0
    """Of the inserted rows, those that got such values back."""
    unrestored: int = 0
    """The kept values, of this publish or an earlier one, that could not go back when their entity did."""
    forced: list[str] = []
    """Why it would have been held."""


class FieldMaps(Answer, frozen=True):
    """The schema that the field maps were published to, and the version of each source's."""

    schema: str
    versions: dict[str, int]
    warnings: list[str] = []


class Attested(Answer, frozen=True):
    """How a table's cells were graded against the evidence."""

    ok: bool
    rows: int
    reproduced: int
    declared: int
    contradicted: int
    blank: int
    by_column: dict[str, Grades]
    cells: list[Cell]
    """The contradicted ones, and three of each other grade."""
    ungraded: list[str]
    run: int | None
    warnings: list[str]


class Planned(Answer, frozen=True):
    """A backfill's plan, with its approval if it has one."""

    plan: str
    digest: str
    target: str
    key: str
    columns: dict[str, str]
    planner: str
    time: str
    counts: RowCounts
    by_column: dict[str, Grades]
    samples: list[Cell]
    ddl: list[str]
    warnings: list[str]
    approval: DecisionInfo | None


class Applied(Answer, frozen=True):
    """What a backfill did to a table's rows."""

    plan: str
    target: str
    filled: int
    already: int
    skipped: int
    run: int
    warnings: list[str] = []


class Cleared(Answer, frozen=True):
    """A backfill that has been taken out of its table."""

    plan: str
    target: str
    cleared: int
    columns: list[str]
    """Those that backfills added. They are still in the table."""
    whole: bool
    """No other backfill of that table stands, so even the rows that have changed since were cleared."""
    run: int
    warnings: list[str]


class Rows(Answer, frozen=True):
    """The result of a query."""

    columns: list[str]
    rows: list[dict[str, Any]]


class Problem(Answer, frozen=True):
    """Something that failed a check or could not be checked, and why."""

    what: str
    problem: str


class SignerInfo(Answer, frozen=True):
    """A key that has signed runs, and the run that retired it, if one did."""

    key: str
    runs: int
    known: bool
    retired: int | None


class Compared(Answer, frozen=True):
    """A checkpoint that the ledger was shown to extend."""

    name: str
    size: int
    timestamp: str | None


class Kept(Answer, frozen=True):
    """A signed checkpoint, to be kept outside the store."""

    checkpoint: str
    size: int
    key: str
    path: str | None
    timestamp: str | None


class KeyInfo(Answer, frozen=True):
    """A verifier key, and where its private half is kept."""

    key: str
    kept: str | None = None
    runs: list[int] = []
    """Those that recorded the change."""


class Probe(Answer, frozen=True):
    """One guarantee, and whether the place of a store was found to keep it."""

    promise: str
    result: Literal["enforced", "failed", "absent", "unchecked"]
    """`absent` where the place does not claim it."""
    detail: str


class Probed(Answer, frozen=True):
    """What the place of a store enforces."""

    store: str
    probes: list[Probe]


class Doomed(Answer, frozen=True):
    """A capture that a purge takes. `number` counts from 1."""

    source: str
    number: int
    name: str
    date: str
    address: str
    size: int


class Purged(Answer, frozen=True):
    """What a purge removed, or would remove."""

    captures: list[Doomed]
    blobs: int
    shared_pages: int
    """Those that stay, since a surviving capture has the same bytes."""
    deliveries: list[str]
    """Those that were made while the captures spoke. Their recipients may hold copies."""
    unanswered: list[str]
    """The fields of which some earlier runs can no longer be asked. Another kind's are written KIND.FIELD."""
    run: int | None = None
    """None for a plan."""
    remaining: list[str] = []


class Behind(Answer, frozen=True):
    """The ledger is the beginning of one that this machine has seen in another place."""

    runs: int
    place: str
    copy: str
    """Where the shorter one is."""


class Verified(Answer, frozen=True):
    """What `verify` found, what it could not check, and what it does not prove."""

    ok: bool
    runs: int
    blobs: int
    root: str | None
    problems: list[Problem]
    unchecked: list[Problem]
    signers: list[SignerInfo]
    compared: list[Compared]
    not_proven: list[str]
    behind: Behind | None = None


class Copied(Answer, frozen=True):
    """What was copied to another store, and how the copy verified."""

    source: str
    target: str
    runs: int
    blobs: int
    removed: int
    """Blobs that were purged from the source."""
    remaining: list[str]
    verified: Verified


class Disclosed(Answer, frozen=True):
    """A published file in a bundle, and what it gives away beyond the values that were asked for."""

    source: str
    file: str
    other_records: int
    licence: str | None
    unmapped_columns: list[str]


class Enclosure(Answer, frozen=True):
    """One thing that a bundle holds of what was published or typed."""

    kind: Literal[
        "record", "row", "correction", "decision", "document", "code", "reply", "file", "list", "address", "recipient"
    ]
    name: str
    source: str | None = None
    count: int = 1
    places: list[str] = []
    """Where the first ten of its records, rows or corrections are."""
    columns: list[str] = []
    personal: bool = False
    sealed: str | None = None
    """When the run that sealed them was made. None if there is yet to be one."""


class Bundled(Answer, frozen=True):
    """A bundle, its `contents`, and the key that signed it. A plan has no path, address, size or key."""

    path: str | None
    address: str | None
    size: int | None
    values: int
    claims: int
    key: str | None
    contents: list[Enclosure]
    left_out: list[str]
    """The files that its values rest on, which it names only by their hashes."""
    discloses: list[Disclosed]
    """The published files that it holds whole."""
    delivery: int | None
    warnings: list[str]
    values_left_out: list[str] = []
    """The fields of an entity that it lacks, because they are personal or their proof would hold a personal cell."""
    withheld: int = 0
    """How many values it lacks because they are suppressed."""


class Mended(Answer, frozen=True):
    """The damage that was put right, and the damage that is left."""

    mended: list[Problem]
    remaining: list[Problem]


class Replayed(Answer, frozen=True):
    """What came of making claims again from their evidence."""

    result: Literal["reproduced", "failed", "unchecked", "declared", "attested", "nothing to replay"]
    ok: bool
    reproduced: int
    declared: int
    """Claims that rest on a worker's word. They are never counted as reproduced."""
    attested: int
    failures: list[Problem]
    unchecked: list[Problem]
    notes: list[str]
    token: str | None = None
    value: str | None = None


class Completeness(Answer, frozen=True):
    """How many cells have a value, and how many of the sampled values have a path to evidence."""

    cells: int
    populated: int
    sampled: int
    """How many of the populated cells were followed: the denominator of lineage completeness."""
    with_path: int
    field_completeness: float | None
    lineage_completeness: float | None
    interval: tuple[float, float] | None
    """Wilson's 95% interval for lineage completeness."""


class Audited(Completeness, frozen=True):
    """The result of an audit: completeness in all, by field and by source, and what failed."""

    ok: bool
    seed: int | None
    declared: int
    attested: int
    by_field: dict[str, Completeness]
    by_source: dict[str, Completeness]
    failures: list[Problem]
    unchecked: list[Problem]
    outdated: int | None = None
    """Of a table in PostgreSQL: the values that have a path, but are not those preferred today."""
    edited: int | None = None
    """Of a published table: how many rows are not as they were published. None if a purge hides that."""
    purged: int = 0
    """The values whose tokens point at evidence that has been purged. They have no path, and are in `unchecked`."""
    stale: int = 0
    """The declared values that cite what has since been withdrawn or repaired. They have a path all the same."""
    erased: list[Problem] = []
    """The values that an erasure has destroyed. They are not counted among those that were followed."""


class PublicFile(Answer, frozen=True):
    """A file in a public repository."""

    repository: str
    """On GitHub, as OWNER/NAME."""
    file: str


class Unconfirmed(Answer, frozen=True):
    """What a recipe assumes about some columns, and nothing has confirmed."""

    columns: list[str]
    """Empty if the doubt is about all of them."""
    doubt: str


class Recipe(Answer, frozen=True):
    """Ready-made settings for one publisher's sources, and how far they were checked."""

    name: str
    description: str
    sources: list[str]
    fields: list[str]
    checked_against: list[PublicFile] = []
    """Other people's code and notes on the same source."""
    unconfirmed: list[Unconfirmed] = []
    checked_live: bool = False
    """Whether it was ever run against the publisher's own service."""


class Recipes(Answer, frozen=True):
    """The recipes that come with Muniment."""

    recipes: list[Recipe]


class Coverage(Answer, frozen=True):
    """What one source covers and, with a check, whether its field map still fits."""

    source: str
    jurisdiction: str
    link: str | None
    fields: list[str]
    last_capture: str | None
    records: int
    missing: list[Problem] = []
    """With a check: the mapped columns that the source no longer offers."""
    unmapped: list[str] = []
    traced: Resting | None = None
    check: Literal["passed", "failed", "unchecked"] | None = None
    problem: str | None = None
    status: SourceStatus | None = None
    """None until it is built, and once it is withdrawn."""
    kind: str | None = None
    """Of its entities. None in a project that has only one kind."""


class Sources(Answer, frozen=True):
    """What each source of the project covers."""

    sources: list[Coverage]
