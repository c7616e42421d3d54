"""Citations as they are stored: a document's editions, and the two cells that a build adds to a row for each one.

The *passage* cell is one of the rule's raw inputs, so a token covers it. It names the edition that the passage
was read from, and stays the same while other editions confirm it. The *finding* cell says where the passage
is in the edition in force, or what became of it. docs/citations.md describes both.
"""

from typing import NamedTuple

from muniment.model.canonical import Frozen

OPEN, CLOSE, LEFT_OUT = "⟦", "⟧", "…"
"""Around the quoted words of a passage, and between its sentences where others are left out."""
NOT_CONFIRMED = "does not confirm its passage; see `muniment review`"
"""What is said of the edition that ends a citation."""
DOCUMENT_READER = "document"
_NEAR = 100


class Edition(Frozen, frozen=True):
    """One accepted capture of a document."""

    document: str
    address: str
    name: str
    date: str
    dated: bool = True
    """False where `date` is only that of its collection."""
    encoding: str | None = None


class Cited(Frozen, frozen=True):
    """What a table's rows were checked against. A capture has a table for each set of editions that it speaks under."""

    since: str
    """The day from which the table speaks."""
    editions: tuple[Edition, ...]
    """Of every document that its source cites, oldest first."""
    in_force: tuple[int, ...]
    """The indexes of those that were the law on that day."""
    readings: str
    """The address of the JSON that says, for each citation, which edition it was read from and at which place."""
    reader: str


class Passage(Frozen, frozen=True):
    """Some words of an edition, in their sentence."""

    edition: Edition
    text: str
    """With the words between OPEN and CLOSE."""
    page: int | None = None
    printed_page: int | None = None
    heading: str = ""
    runs: tuple[tuple[int, int, int], ...] = ()
    """In a PDF, where the words are: each a page, and a span of its characters."""


class Finding(Frozen, frozen=True):
    """The finding cell, which holds this as JSON."""

    passage: Passage | None = None
    """In the edition in force or, if the citation has ended, in the last that had it."""
    ended_by: Edition | None = None
    nearest: Passage | None = None
    """In the edition that ended it."""


class PassageCell(NamedTuple):
    """The passage cell. Without an `address`, `text` says why there is no passage."""

    text: str
    address: str = ""
    page: int | None = None
    other_district: str = ""
    """The id of another row, if the document shows that the passage is of that district."""
    other_standard: str = ""
    """What the passage is about, such as "width", if that is plainly not what its field is named for."""

    def __str__(self) -> str:
        if not self.address:
            return self.text
        where = self.address
        if self.page:
            where = f"page {self.page} of {where}"
        if self.other_standard:
            where = f"{where} about {self.other_standard}"
        if self.other_district:
            where = f"{self.other_district}: {where}"
        return f"{self.text}\n{where}"

    @classmethod
    def parse(cls, cell: str) -> "PassageCell":
        """The reverse of `str`."""
        text, _, last = cell.rpartition("\n")
        if not text:
            return cls(cell)
        district, _, where = last.rpartition(": ")
        where, _, standard = where.partition(" about ")
        words = where.split()
        if len(words) == 1:
            return cls(text, where, other_district=district, other_standard=standard)
        return cls(text, words[-1], int(words[1]), district, standard)


def passage_column(field: str) -> str:
    """The name of the attribute that holds a field's passage cell."""
    return f"(passage of {field})"


def finding_column(field: str) -> str:
    """The name of the attribute that holds a field's finding cell."""
    return f"(finding of {field})"


def is_added(column: str) -> bool:
    """Whether an attribute is one of those two, which no file has."""
    return column.startswith(("(passage of ", "(finding of "))


def unmarked(text: str) -> tuple[str, list[tuple[int, int]]]:
    """A passage's text without its marks, and the spans that were marked."""
    plain, *rest = text.split(OPEN)
    spans = []
    for piece in rest:
        words, _, after = piece.partition(CLOSE)
        spans.append((len(plain), len(plain) + len(words)))
        plain += words + after
    return plain, spans


def on_one_line(text: str) -> str:
    """A passage's text without its marks and line breaks."""
    return unmarked(text)[0].replace("\n:", ":").replace("-\n", "-").replace("\n", " ")


def shortened(text: str) -> str:
    """A passage's text for a message. Of a long one, only what is near the marked words."""
    before, _, rest = text.partition(OPEN)
    words, _, after = rest.rpartition(CLOSE)
    if len(before) > _NEAR:
        before = LEFT_OUT + before[-_NEAR:].partition(" ")[2]
    if len(after) > _NEAR:
        after = after[:_NEAR].rpartition(" ")[0] + LEFT_OUT
    return on_one_line(before + OPEN + words + CLOSE + after)


class GroupPlace(NamedTuple):
    """Where one named group of a pattern's match is on one page: its span of characters, and the box around them."""

    group: str
    page: int
    start: int
    end: int
    box: str


def box_cell(whole: str, groups: list[GroupPlace]) -> str:
    """The cell in which a PDF's reader gives the box of a match, and then a line for each group."""
    return "\n".join([whole, *(" ".join(map(str, place)) for place in groups)])


def boxes_in(cell: str) -> tuple[str, list[GroupPlace]]:
    """The reverse of `box_cell`."""
    whole, *lines = cell.split("\n")
    parts = (line.split(" ", 4) for line in lines)
    return whole, [GroupPlace(group, int(page), int(start), int(end), box) for group, page, start, end, box in parts]
