"""A cited document itself: its page with a claim's words marked, and its text by page."""

from muniment.explain.citations import finding_of, groups_of
from muniment.explain.evidence import Evidence, find_evidence
from muniment.explain.pdf_pages import pdf_of, sentence_of_groups
from muniment.model.citations import Passage
from muniment.model.tokens import meant_as_token
from muniment.passages.sentences import tidied
from muniment.read.documents import stored_document
from muniment.read.page_images import marked_pages
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_claim
from muniment.resolve.records import KeyHistory
from muniment.resolve.view import StoreView
from muniment.support.errors import ErasedError, InputError, MunimentError
from muniment.support.work import scratch


def marked_page(view: StoreView, token: str, edition: str | None = None) -> bytes | None:
    """A PNG of the page with a claim's own words marked. None unless they are in a PDF.

    `edition` is the address of one that confirms a citation. By default it is the first.
    """
    claim = find_claim(view, token).claim
    if groups := groups_of(claim):
        if not sentence_of_groups(view, claim, groups):
            return None
        with pdf_of(view, claim) as path:
            return marked_pages(path, [(place.page, place.start, place.end) for place in groups])
    passage = passage_in(view, claim, edition)
    if not (passage and passage.runs and view.blobs.exists(passage.edition.address)):
        return None
    if view.blobs.mask and view.blobs.mask.has_file(passage.edition.address):
        return None
    with scratch() as folder, view.blobs.as_file(passage.edition.address, folder) as path:
        return marked_pages(path, passage.runs)


def passage_in(view: StoreView, claim: Claim, edition: str | None) -> Passage | None:
    """A claim's passage in the edition with this address, or in the first that has it. None if it cites none there."""
    source, record, field = claim.source, claim.record, claim.field
    if not (source and record) or field not in source.definition.cites:
        return None
    for row in KeyHistory(view.blobs, source, [record.key]).records():
        passage = finding_of(source, row, field).passage
        if passage and row.origin(field) == record.origin(field) and edition in (None, passage.edition.address):
            return passage
    return None


def text_by_page(view: StoreView, subject: str) -> tuple[Evidence, str]:
    """The document that a name, an address or a token leads to, and its text with a line before each page."""
    evidence, encoding = _document(view, subject), None
    for source in view.every_source(withdrawn=True):
        if any(capture.address == evidence.address for capture in source.captures):
            encoding = source.definition.options.encoding
    if evidence.copy_of:
        raise ErasedError(
            f"The text of {subject} was destroyed by an erasure.", "Leave out --text for its redacted copy."
        )
    if evidence.listed:
        raise InputError(f"{subject} is several files.", "Ask for one by its address, or leave out --text.")
    try:
        document = stored_document(view.blobs, evidence.address, encoding).document
    except MunimentError as error:
        raise error.at(subject) from None
    flow, lines = document.flows[-1], []
    for page in range(1, len(document.pages) + 1):
        if document.paged:
            printed = document.printed.get(page, page)
            lines.append(f"=== page {page} ===" if printed == page else f"=== page {page} (printed {printed}) ===")
        lines += [tidied(flow.cut(*flow.span_of_page(page))), ""]
    return evidence, "\n".join(lines)


def _document(view: StoreView, subject: str) -> Evidence:
    """A token leads to what it cites, and a source's name to its latest capture."""
    if meant_as_token(subject):
        cited = filter(None, (passage_in(view, one, None) for one in find_claim(view, subject).claim.with_inputs()))
        addresses = {passage.edition.address for passage in cited}
        if len(addresses) == 1:
            subject = addresses.pop()
    elif any(ref.name == subject for ref in view.whole.sources) and view.source(subject).tables:
        subject = view.source(subject).capture_of(-1).address
    return find_evidence(view, subject)
