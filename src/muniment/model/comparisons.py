"""What the API returns about two releases of one source. Records are counted by key."""

from typing import Literal

from muniment.model.answers import Answer

Presence = Literal["added", "gone", "absent", "into_quarantine", "out_of_quarantine"]
"""Why only one of the releases has a record. See `RecordCounts`."""
RecordChange = Presence | Literal["regrouped"]
CellChange = Literal["altered", "filled", "blanked", "quarantined"]
"""What became of a field of a record that both have. See `CellCounts`."""


class Release(Answer, frozen=True, kw_only=True):
    """One of the two captures that are compared."""

    capture: str
    """As SOURCE#NUMBER."""
    name: str
    address: str
    date: str
    status: str
    complete: bool
    """Whether it is the whole of its source."""
    rows: int
    quarantined_rows: int
    held_because: list[str]


class RecordCounts(Answer, frozen=True, kw_only=True):
    """What became of the records from one release to the other."""

    added: int = 0
    gone: int = 0
    absent: int = 0
    """Lacking from a release that is only a part of its source, and so not known to be gone."""
    into_quarantine: int = 0
    """Still published, in a row that can no longer be used."""
    out_of_quarantine: int = 0
    changed: int = 0
    unchanged: int = 0


class CellCounts(Answer, frozen=True, kw_only=True):
    """What became of one field, in the records that both releases have."""

    altered: int = 0
    """It has another value."""
    filled: int = 0
    """It has a value, and was blank or in quarantine."""
    blanked: int = 0
    quarantined: int = 0
    """It has new text that fails its rule."""

    @property
    def total(self) -> int:
        """How many cells changed in any way."""
        return self.altered + self.filled + self.blanked + self.quarantined


class Content(Answer, frozen=True):
    """A cell. One that is blank has neither a value nor a reason."""

    value: str | None = None
    raw: str | None = None
    """For one in quarantine: the published text."""
    reason: str | None = None


class ChangedCell(Answer, frozen=True, kw_only=True):
    """A field of a record that differs between the releases."""

    key: str
    field: str
    kind: CellChange
    before: list[Content]
    """Several only if the key has several rows, and they differ in this field."""
    after: list[Content]


class ListedRecord(Answer, frozen=True, kw_only=True):
    """A record that only one release has, or whose rows were regrouped."""

    key: str
    kind: RecordChange
    values: dict[str, list[str]]
    """What it says in the release that has it. For a regrouped one, nothing."""


class ColumnChange(Answer, frozen=True):
    """A column that only one release has."""

    name: str
    fields: list[str]
    """Those that read it."""


class ReleaseDiff(Answer, frozen=True, kw_only=True):
    """What a publisher changed between two releases of one source."""

    source: str
    before: Release
    after: Release
    counts: RecordCounts
    regrouped: int
    """Of the changed records, those with the same values in each field, but in more, fewer or other rows."""
    by_field: dict[str, CellCounts]
    """Also `(entity)`, `(effective)`, `(confidence)` and `(match)`, where the source has such a setting."""
    columns_added: list[ColumnChange]
    columns_gone: list[ColumnChange]
    unmapped_columns: list[str]
    """Both releases have them, but no rule reads them, so they were not compared."""
    changes: list[ChangedCell]
    records: list[ListedRecord]
    notes: list[str]
