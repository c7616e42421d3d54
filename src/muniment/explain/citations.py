"""The words of a document that a claim rests on: those that its row cites, or that its pattern's groups matched."""

import msgspec
from msgspec.structs import replace

from muniment.model.answers import Citation, Locator, Why
from muniment.model.citations import (
    LEFT_OUT,
    Edition,
    Finding,
    GroupPlace,
    Passage,
    PassageCell,
    boxes_in,
    finding_column,
    on_one_line,
    unmarked,
)
from muniment.model.names import BOX
from muniment.model.state import Source
from muniment.resolve.claims import Claim
from muniment.resolve.records import Record
from muniment.resolve.view import StoreView


def with_citation(view: StoreView, claim: Claim, answer: Why) -> Why:
    """An answer with its claim's passage, if it has one. A value that is only passed on has that of its input."""
    if answer.basis == "replayable" and rests_on_a_note(claim):
        answer = replace(answer, basis="interpreted")
    if not claim.mapping:
        return answer
    rule, source, record = claim.mapping.rule, claim.source, claim.record
    if len(rule.followed) == 1 and _is_only(rule.followed[0].name, rule.expression):
        return replace(answer, citation=answer.inputs[-1].citation)
    if not (source and record) or rule.derived:
        return answer
    if rule.cite:
        passage = finding_of(source, record, claim.field).passage
        if passage and passage.runs and view.blobs.mask and view.blobs.mask.has_file(passage.edition.address):
            passage = replace(passage, runs=())  # its page is not shown
        return replace(answer, citation=passage and cited_by(source, record, claim.field, passage))
    if groups := groups_of(claim):
        return _with_groups(view, claim, groups, answer)
    return answer


def rests_on_a_note(claim: Claim) -> bool:
    """Whether a claim, or any of its inputs, is interpreted."""
    return any(map(_has_note, claim.with_inputs()))


def _has_note(claim: Claim) -> bool:
    """Whether a claim's own row has a note in place of a passage that says its value."""
    cite = claim.mapping and claim.mapping.rule.cite
    return bool(cite and claim.source and claim.record and _cell(claim.source, claim.record, claim.field, cite.note))


def finding_of(source: Source, record: Record, field: str) -> Finding:
    """What a build found of a record's citation."""
    cell = record.raw(source.definition.attributes.index((finding_column(field),)))
    return msgspec.json.decode(cell or "{}", type=Finding)


def editions_behind(claim: Claim) -> list[Edition]:
    """The edition that a claim's token names, and the one that has its passage for the claim's record."""
    source, record = claim.source, claim.record
    if not (source and record) or claim.field not in source.definition.cites:
        return []
    cited, passage = source.tables[record.t].cited, finding_of(source, record, claim.field).passage
    assert cited and passage
    cite = source.definition.cites[claim.field]
    named = PassageCell.parse(str(_cell(source, record, claim.field, cite.passage))).address
    return [*(one for one in cited.editions if (one.document, one.address) == (cite.document, named)), passage.edition]


def cited_by(source: Source, record: Record, field: str, passage: Passage) -> Citation:
    """A passage, with who read it for a record's field and their note."""
    cite = source.definition.cites[field]
    note = _cell(source, record, field, cite.note)
    read_by = _cell(source, record, field, cite.reader) or cite.read_by
    return replace(citation_of(passage), read_by=read_by, note=note, interpreted=bool(note))


def citation_of(passage: Passage) -> Citation:
    """A passage in the words of an answer."""
    edition = passage.edition
    return Citation(
        document=edition.document,
        edition=edition.date,
        file=edition.name,
        address=edition.address,
        page=passage.page,
        printed_page=passage.printed_page,
        heading=passage.heading or None,
        quote=_quote_in(passage.text) or passage.text,
        sentence=on_one_line(passage.text),
        marked=passage.text,
        pictured=bool(passage.runs),
    )


def groups_of(claim: Claim) -> list[GroupPlace]:
    """Where the groups are that a claim was read from, in its record's own capture. Empty unless a pattern read it."""
    source, record = claim.source, claim.record
    if not (source and record and claim.mapping) or (BOX,) not in source.definition.attributes:
        return []
    _, groups = boxes_in(record.raw(source.definition.attributes.index((BOX,))))
    found = source.tables[record.t].found
    read = {found[source.definition.attributes.index(names)] for names in claim.mapping.rule.attributes}
    return sorted((place for place in groups if place.group in read), key=lambda place: (place.page, place.start))


def _with_groups(view: StoreView, claim: Claim, groups: list[GroupPlace], answer: Why) -> Why:
    from muniment.explain.pdf_pages import sentence_of_groups

    assert claim.source and claim.record and answer.locator
    capture, box = claim.source.capture_of(claim.record.t), _around(groups)
    marked = sentence_of_groups(view, claim, groups)
    citation = None
    if marked:
        citation = Citation(
            document=claim.source.name,
            edition=capture.date,
            file=capture.name,
            address=capture.address,
            page=groups[0].page,
            box=box,
            quote=_quote_in(marked),
            sentence=on_one_line(marked),
            marked=marked,
            pictured=True,
        )
    locator: Locator = answer.locator
    if locator["page"] == groups[0].page:
        locator = locator | {"box": box}
    return replace(answer, citation=citation, locator=locator, locators=[locator, *answer.locators[1:]])


def _around(groups: list[GroupPlace]) -> str:
    """The box around those of some groups that are on the first of their pages."""
    boxes = [map(int, place.box.split()) for place in groups if place.page == groups[0].page]
    left, bottom, right, top = zip(*boxes, strict=True)
    return f"{min(left)} {min(bottom)} {max(right)} {max(top)}"


def _quote_in(marked: str) -> str:
    text, spans = unmarked(marked)
    return f" {LEFT_OUT} ".join(on_one_line(text[start:end]) for start, end in spans)


def _cell(source: Source, record: Record, field: str, attribute: int | None) -> str | None:
    if attribute is None:
        return None
    names = source.definition.fields[field].rule.attributes[attribute]
    return record.raw(source.definition.attributes.index(names)).strip() or None


def _is_only(name: str, expression: str | None) -> bool:
    return "".join(letter for letter in str(expression) if letter not in '"() ').lower() == name.lower()
