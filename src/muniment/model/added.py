"""What `add` chooses for a new source."""

from typing import NamedTuple

from muniment.model.answers import Answer
from muniment.model.reports import Built
from muniment.model.rules import Type


class ColumnChoice(NamedTuple):
    """The type and settings that a column's cells suggest."""

    type: Type
    comment: str | None = None
    """For the project file: why it is text, or what to write to make it something else."""
    null: tuple[str, ...] = ()
    crs: str | None = None
    nearly: Type | None = None
    """For text: the type that it may well be meant to have."""
    doubtful: bool = False
    """Its cells could be read two ways."""
    unexamined: bool = False
    """Its cells were not looked at, or are all blank, so nothing speaks against any type."""
    personal: bool = False
    """It looks like people's names, mailing addresses, phones or e-mail."""
    refers: str | None = None
    """The kind whose ids it holds, as the project file names it."""
    sql: str | None = None
    """It is no column of the file, but is put together from some by this expression."""


class AddedField(Answer, frozen=True):
    """A field that `add` mapped a column to."""

    column: str
    type: Type
    joined: bool
    """The field was there already."""
    comment: str | None = None
    doubtful: bool = False
    """It is text because its cells could be read two ways."""
    personal: bool = False
    """The field has `personal = true`."""
    looks_personal: bool = False
    """Its column looks so. The field is then personal, unless the project file already had `personal = false`."""
    instead_of: str | None = None
    """The field that had its name already, and that it does not fit."""


class AddedReference(Answer, frozen=True):
    """A field that holds the ids of another kind, and leads to or from the new source's entities."""

    kind: str
    field: str
    refers: str
    stated: int
    """How many entities have a value for it."""
    dangling: int
    """How many of those values name nothing."""
    sql: str | None = None
    """How it is put together, if it is not one column."""


class Choices(Answer, frozen=True):
    """The key, jurisdiction and fields that `add` wrote for a source."""

    source: str
    key: list[str]
    """Empty if its records are identified by all of their cells."""
    jurisdiction: str
    chosen: list[str]
    """Which of `key` and `jurisdiction` were not given."""
    fields: dict[str, AddedField]
    example: tuple[str, str] | None = None
    """An entity and a field that have a value, to try `why` on."""
    kind: str | None = None
    """The kind that was asked for."""
    repeats: bool = False
    """The records have no id, so `key` is what tells one from another, and equal ones are numbered."""
    mode: str | None = None
    """None for the default."""
    effective: str | None = None
    references: list[AddedReference] = []
    to_paste: dict[str, list[str]] = {}
    """Followed or aggregated fields that would now work, by the heading of the project file that they go under."""
    slots: list[str] = []
    """Numbered columns, such as `PRICE_{slot}`, that seem to hold several entities in each row."""


class Added(Built, frozen=True, kw_only=True):
    """The result of `add`: the build that followed, and what was chosen."""

    choices: Choices
