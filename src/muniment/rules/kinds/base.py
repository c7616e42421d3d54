"""What a kind of rule may do. A kind overrides only the methods that concern it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, cast

from muniment.project.rule_kinds import KINDS, kind_named

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.acquire.replies import Replies
    from muniment.model.answers import TableInfo
    from muniment.model.rules import Lookup, Rates, RuleDefinition
    from muniment.model.state import Convention, Mapping
    from muniment.project.settings import MappingSettings
    from muniment.read.protocol import ColumnTraits
    from muniment.rules.draft import RuleDraft
    from muniment.rules.lookup import TableRows
    from muniment.rules.types import OverColumn
    from muniment.store.blobs import Blobs
    from muniment.support.columns import Cells

T = TypeVar("T")


class ColumnScan(Protocol):
    def __call__(self, look: Callable[[Sequence[pa.Array], int], T], /) -> Iterable[T]:
        """Apply a function to the rule's raw columns, and their length, in every part of a capture."""


class CaptureFacts(NamedTuple):
    """What a rule may take from a capture as a whole."""

    scan: ColumnScan
    traits: Callable[[int], ColumnTraits]
    """What the capture's format says of one of the rule's attributes."""
    published: str | None


class TextSample(NamedTuple):
    """The text from which a rule's convention is settled: decimal point or comma, month or day first."""

    over_column: OverColumn
    numeric: bool
    """Its numbers were held as numbers, so their point is beyond doubt."""
    semicolons: bool
    """Semicolons separate the cells of its file."""


class RuleOnRecord(NamedTuple):
    """A rule and one record that it made a claim from."""

    blobs: Blobs
    mapping: Mapping
    replies: Replies
    raw: list[str]
    """The record's cell for each of the rule's attributes."""
    convention: Convention
    text_before: Callable[[type[RuleKind]], str | None]
    """The text that reached a kind. None if it came from stored Python, which explaining never runs."""


class RuleKind:
    """A kind of rule. The class reads, defines and describes it, and an instance runs one stored rule.

    A value is made in three steps. One kind `read`s the columns, unless `from` is enough. Each other kind may
    `translate` that text. Then one may `convert` it, or else it is parsed as the field's type.
    """

    setting: ClassVar[Any]
    """The type of its key's value in muniment.toml: `Text`, `bool`, or a subclass of `Settings` for a table."""
    reads_columns: ClassVar[bool] = False
    """It has `read`."""
    replaces_from: ClassVar[bool] = False
    """Its setting names the columns, so its rule has no `from`."""
    changes_text: ClassVar[bool] = False
    """It gives other text than was published, so what the format says of the column no longer holds."""
    crs: ClassVar[str | None] = None
    """With `changes_text`: the coordinate system of the shapes that it gives, unless the rule has `crs`."""
    shown_as: ClassVar[Literal["table", "rate", "reply", "evidence"]] = "evidence"
    """The member of an answer's `rule` that shows what it `consulted`."""

    # Reading the project file

    @staticmethod
    def check(setting: Any, given: MappingSettings) -> None:
        """Raise InputError for a setting that cannot be meant. It opens no file."""

    @staticmethod
    def files(setting: Any) -> list[str]:
        """The project's files that the setting names. A build watches them, and no output may overwrite them."""
        return []

    # Defining

    @staticmethod
    def define(setting: Any, draft: RuleDraft) -> None:
        """Store what the rule reads, and put all that decides its results into its member. Raises InputError."""
        raise NotImplementedError

    # Running

    def __init__(self, blobs: Blobs, mapping: Mapping, replies: Replies) -> None:
        self.blobs, self.mapping, self.replies = blobs, mapping, replies
        self.rule = mapping.rule

    def read(self, given: Sequence[pa.Array], columns: Sequence[pa.Array], rows: int) -> Cells:
        """Text from the trimmed columns that make the value. `columns` are all of the rule's, as published."""
        raise NotImplementedError

    def translate(self, text: Cells, columns: Sequence[pa.Array]) -> Cells:
        """Other text, or the same with some cells refused. A blank must stay blank."""
        return text

    def convert(self, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells | None:
        """Values of the field's type and unit, or None to leave that to the usual parsing."""
        return None

    def confirm(self, values: Cells, text: Cells, columns: Sequence[pa.Array], convention: Convention) -> Cells:
        """The finished values, with any refused that this kind finds wrong. `text` is what they were parsed from."""
        return values

    def sample(self, usual: TextSample) -> TextSample:
        """What settles the convention, where this is the last of a rule's kinds that `changes_text`."""
        return usual

    def convention(self, found: Convention, capture: CaptureFacts) -> Convention:
        """The convention of the values, with whatever else this kind takes from the capture."""
        return found

    # Describing

    @staticmethod
    def steps(rule: RuleDefinition) -> list[str]:
        """What it does, in a few words, for `why`."""
        return []

    @staticmethod
    def consulted(record: RuleOnRecord) -> TableInfo | None:
        """The row, reply or document that it used for one record."""
        return None

    # A kind that consults a table has all three of these, so that the table can be sealed and disclosed by row.

    @staticmethod
    def table(rule: RuleDefinition) -> Lookup | Rates | None:
        """The member of a rule that names its table."""
        return None

    @staticmethod
    def rows(blobs: Blobs, mapping: Mapping) -> TableRows:
        """The columns of that table which it reads."""
        raise NotImplementedError

    @staticmethod
    def row_used(record: RuleOnRecord) -> int | None:
        """The index of the row that it used for one record. None if there was none, or that cannot be told."""
        return None


def rule_kind(key: str) -> type[RuleKind]:
    """The kind that has this key in muniment.toml."""
    return cast(type[RuleKind], kind_named(key))


def kinds_in(rule: RuleDefinition) -> list[type[RuleKind]]:
    """A stored rule's kinds, in the order in which they apply. A derived rule has none."""
    if rule.derived:
        return []
    return [rule_kind(key) for key, entry in KINDS.items() if getattr(rule, entry.member)]
