"""Prose that names a suppressed person: a cited document, a PDF that a pattern reads, and the passages of either."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from muniment.model.captures import Capture
from muniment.model.citations import Finding, Passage, finding_column, on_one_line, passage_column
from muniment.model.names import BOX
from muniment.model.state import Source, SourceDefinition
from muniment.model.withheld import WITHHELD
from muniment.read.documents import stored_document
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_name
from muniment.support.errors import UnreadableError

Names = Callable[[str], bool]
"""Whether a text names a suppressed person."""


def prose_captures(sources: Iterable[Source]) -> Iterator[tuple[Source, Capture]]:
    """The captures whose sentences and pages an answer may show."""
    for source in sources:
        definition = source.definition
        if definition.options.document or (BOX,) in definition.attributes:
            yield from ((source, one) for one in source.surviving_captures if not (one.listed or one.redacted))


def text_of(blobs: Blobs, source: Source, capture: Capture) -> str:
    """All that such a capture says. It is empty if it cannot be read, and then nothing shows its sentences either."""
    if not blobs.exists(capture.address):
        return ""
    try:
        anchoring = stored_document(blobs.unmasked, capture.address, source.definition.options.encoding)
    except UnreadableError:
        return ""
    return "\n".join(page.text for page in anchoring.document.pages)


def without_passages(rows: pa.Table, definition: SourceDefinition, names: Names) -> pa.Table:
    """The rows of a source that cites, with WITHHELD for each passage that names someone or gives a withheld value.

    A token covers the passage cell, so that stays. Answers are made from the finding cell.
    """
    for field in definition.cites:
        passage, finding = (
            raw_name(definition.attributes.index((column(field),))) for column in (passage_column, finding_column)
        )
        reason = f"{field}.reason"
        if reason in rows.column_names:  # it may quote the nearest passage
            reasons = [WITHHELD if text and names(text) else text for text in rows[reason].to_pylist()]
            rows = _with_column(rows, reason, reasons)
        if finding in rows.column_names:
            withheld = [False] * len(rows)
            if passage in rows.column_names:
                withheld = [cell == WITHHELD for cell in rows[passage].to_pylist()]
            cells = zip(rows[finding].to_pylist(), withheld, strict=True)
            rows = _with_column(rows, finding, [cell and _finding(cell, names, always) for cell, always in cells])
    return rows


def _with_column(rows: pa.Table, name: str, cells: list[str | None]) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, pa.array(cells, pa.string()))


def _finding(cell: str, names: Names, always: bool) -> str:
    def shown(passage: Passage | None) -> Passage | None:
        if passage and (always or names(f"{passage.heading} {on_one_line(passage.text)}")):
            return replace(passage, text=WITHHELD, heading="", runs=())
        return passage

    finding = msgspec.json.decode(cell, type=Finding)
    left = replace(finding, passage=shown(finding.passage), nearest=shown(finding.nearest))
    return msgspec.json.encode(left).decode()
