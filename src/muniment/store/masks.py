"""What a store asks before it hands anything out, while a suppression stands. `resolve/mask.py` gives the answers."""

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Protocol

from muniment.model.captures import Exchange
from muniment.model.decisions import Decision
from muniment.model.state import Source, SourceDefinition

if TYPE_CHECKING:
    import pyarrow as pa


class Mask(Protocol):
    """It stands between what is stored and whoever asks."""

    def rows(self, rows: "pa.Table", definition: SourceDefinition) -> "pa.Table":
        """A source's rows, with WITHHELD in each cell that is."""

    def ranks(self, source: Source) -> Mapping[tuple[int, int], int]:
        """By table and position, the order that withheld rows have among those of their key."""

    def slots(self, definition: SourceDefinition) -> Set[int]:
        """The attributes of a source that are withheld of any record."""

    def decision(self, decision: Decision) -> Decision:
        """A decision, with WITHHELD for each value or typed text that is."""

    def page(self, page: Exchange) -> Exchange:
        """A worker's page, with WITHHELD for each part of its request that names someone who is suppressed."""

    def has_file(self, address: str) -> bool:
        """Whether a stored file may hold a withheld cell."""

    def entities(self, kind: str, jurisdiction: str, field: str) -> Set[str]:
        """The ids of the entities whose value for a field is withheld, whatever it is made from."""

    def has_record(self, source: str, key: str) -> bool:
        """Whether a record is about a suppressed entity."""

    def mentions(self, text: str) -> bool:
        """Whether a text shares a word with a withheld value."""

    def is_named_in_prose(self, text: str) -> bool:
        """Whether a document, or a passage of one, may name someone who is suppressed."""

    def repeats(self, text: str) -> bool:
        """Whether a text is a withheld value, and more than a code or a short number."""

    def scrubbed(self, sentence: str) -> str:
        """A sentence, without its quotations if they may be of a withheld value."""

    def digest(self, kind: str, fields: Set[str]) -> str | None:
        """It changes when other values of these fields come to be withheld. None if none can be."""
