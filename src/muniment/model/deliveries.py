"""What is recorded of values that left the store, and of tables that were graded against it."""

import re
from collections.abc import Collection
from typing import Literal

from muniment.model.canonical import Frozen
from muniment.model.names import MAIN
from muniment.model.runs import Subject

DELIVERY, BUNDLE, ATTESTATION, BACKFILL = "delivery", "bundle", "attestation", "backfill"


class Delivery(Subject, frozen=True):
    """Its values are not kept: they are those that run `position` prefers on `as_of`."""

    kind: Literal["export", "publish"]
    target: str
    position: int
    as_of: str
    fields: tuple[str, ...]
    rows: int
    recipient: str | None = None
    address: str | None = None
    """Of an exported file."""
    forced: tuple[str, ...] = ()
    """Of a publish: why it would have been held."""
    unreplaced: tuple[int, ...] | None = None
    """The runs of the earlier deliveries that none before this one had replaced, newest first. None in format 1."""
    calm_since: int | None = None
    """The run of the first of the deliveries, up to this one, between which nothing came but publishers' news."""
    cluster: str | None = None
    """Of a publish: PostgreSQL's own id for the server, which may go by several names."""
    entity_kind: str = MAIN

    def replaces(self, earlier: "Delivery", fields: Collection[str]) -> bool:
        """Whether it goes to the same table; or to the same recipient of files, with all that they had of `fields`.

        Both must be of one kind of entity, and `fields` are that kind's.
        """
        if self.kind != earlier.kind or self.entity_kind != earlier.entity_kind:
            return False
        if self.kind == "export":
            return self.recipient == earlier.recipient and set(earlier.fields).intersection(fields) <= set(self.fields)
        same_server = self.server == earlier.server or (self.cluster is not None and self.cluster == earlier.cluster)
        return same_server and self.table == earlier.table

    @property
    def server(self) -> str:
        """Of a publish, whose target is postgresql://SERVER/DATABASE SCHEMA.TABLE."""
        return self.target.removesuffix(self.table).removeprefix("postgresql://").removesuffix("/")

    @property
    def table(self) -> str:
        """DATABASE SCHEMA.TABLE. The server may be a socket's folder, so it ends at its port."""
        return re.sub(r"^postgresql://.*?:[0-9]+/", "", self.target)


class Disclosure(Subject, frozen=True):
    """A bundle or a file of evidence, and the captures that it holds all or part of."""

    target: str
    captures: tuple[tuple[str, int], ...]
    recipient: str | None = None
    cells: tuple[tuple[str, str, str, str], ...] | None = None
    """The kind, jurisdiction, entity and field of each of its claims. None if they are many, or it has whole files."""
    withheld: bool = False
    """Its maker insisted on files that hold suppressed cells."""


class Grades(Frozen, frozen=True, omit_defaults=False):
    """How many cells of a column got each grade."""

    reproduced: int = 0
    declared: int = 0
    """Only somebody's word supports them: the table's own, a worker's, or that of a correction."""
    contradicted: int = 0
    blank: int = 0
    withheld: int = 0
    """The evidence for them is suppressed, so they are not graded."""


class Cell(Frozen, frozen=True, omit_defaults=False):
    """One graded cell of a table."""

    key: str
    column: str
    value: str
    grade: str
    evidence: str | None = None
    """What the evidence says instead."""
    token: str | None = None
    """Of the claim that supports it, or that contradicts it."""
    locator: str | None = None


class Attestation(Subject, frozen=True):
    """The grades that a table got, against what run `position` said of the day `as_of`."""

    name: str
    position: int
    as_of: str
    sources: tuple[str, ...]
    by_column: dict[str, Grades]
    address: str | None = None
    entity_kind: str = MAIN


class Target(Frozen, frozen=True):
    """A table in PostgreSQL."""

    server: str
    database: str
    schema: str
    table: str
    system: str
    oid: int
    """With `system`, it tells this table from one that was given the same name."""

    def __str__(self) -> str:
        return f"postgresql://{self.server}/{self.database} {self.schema}.{self.table}"


class RowCounts(Frozen, frozen=True, omit_defaults=False):
    """What a backfill would do with a table's rows."""

    total: int = 0
    supported: int = 0
    """They would get a token for at least one value."""
    unsupported: int = 0
    with_provenance: int = 0
    """They have some already, and are left alone."""
    origin: int = 0
    """Of the supported, those whose evidence was collected before they were written."""


class GradedColumns(Frozen, frozen=True):
    """How a table's rows are read and graded."""

    key: str
    columns: dict[str, str]
    """Each graded column's field."""
    jurisdiction: str | None
    jurisdiction_column: str | None
    written: str | None
    row: tuple[str, ...]
    """The columns whose change makes a row a changed one."""


class BackfillPlan(Subject, frozen=True):
    """Its `blobs` hold a fingerprint of each row to be filled."""

    target: Target
    reading: GradedColumns
    position: int
    as_of: str
    sources: tuple[str, ...]
    ddl: tuple[str, ...]
    rows: RowCounts
    by_column: dict[str, Grades]
    samples: tuple[Cell, ...]
    warnings: tuple[str, ...]
    planner: str
    time: str
    entity_kind: str = MAIN


class Application(Subject, frozen=True):
    """The carrying out of an approved backfill plan, or its undoing."""

    plan: str
    approval: int
    filled: int | None = None
    """None in the run that comes before the first write."""
    written: "BackfillWrites | None" = None
    """Format 1 has none."""


class BackfillWrites(Frozen, frozen=True):
    """What a backfill wrote where. It is kept apart from the plan, which a purge may remove."""

    target: Target
    columns: tuple[str, ...]
    created: tuple[str, ...]
    """Those of the columns that the table did not have."""
    position: int
    """The run whose evidence it drew on."""
    drawn_from: tuple[str, ...]
    """The names of the sources."""
