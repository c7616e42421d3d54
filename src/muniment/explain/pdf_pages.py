"""The PDF that a pattern read, and the sentence around what it matched."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from muniment.model.citations import GroupPlace
from muniment.passages.document import Document, Flow
from muniment.passages.sentences import marked_passage
from muniment.read.members import files_of, unpack
from muniment.read.pdf_text import open_pdf, page_text
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView
from muniment.support.errors import SuppressedError
from muniment.support.work import scratch


@contextmanager
def pdf_of(view: StoreView, claim: Claim) -> Iterator[Path]:
    """The PDF that a pattern read a claim's record from."""
    assert claim.source and claim.record
    t = claim.record.t
    member = claim.source.tables[t].layouts[0].member or ""
    with scratch() as folder, files_of(view.blobs, claim.source.capture_of(t), folder) as files:
        yield unpack(files, member.__eq__, folder)[0].path


def sentence_of_groups(view: StoreView, claim: Claim, groups: Sequence[GroupPlace]) -> str | None:
    """The sentence of some groups, with them marked. None if the file is gone, or its pages are withheld.

    It is cut from the file each time, and never stored, since it may speak of others than the record's own entity.
    """
    assert claim.source and claim.record
    capture = claim.source.capture_of(claim.record.t)
    if capture.redacted or not view.blobs.exists(capture.address):
        return None
    try:
        with pdf_of(view, claim) as path, open_pdf(path) as pdf:
            first, last = max(groups[0].page - 1, 1), min(groups[-1].page + 1, len(pdf))
            pages = [page_text(pdf[number - 1].get_textpage()) for number in range(first, last + 1)]
    except SuppressedError:
        return None
    if view.blobs.mask and any(view.blobs.mask.is_named_in_prose(page.text) for page in pages):
        return None
    flow = Document(pages).flows[0]
    if not all(flow.text[slice(*_span(flow, first, place))].strip() for place in groups):  # it is in a header
        flow = Document(pages[groups[0].page - first :][:1]).flows[0]
        first, groups = groups[0].page, [place for place in groups if place.page == groups[0].page]
    spans: list[tuple[int, int]] = []
    for place in groups:
        start, end = _span(flow, first, place)
        if spans and not flow.text[spans[-1][1] : start].strip():
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return marked_passage(flow, spans)


def _span(flow: Flow, first_page: int, place: GroupPlace) -> tuple[int, int]:
    start, _ = flow.span_of_page(place.page - first_page + 1)
    return start + place.start, start + place.end
