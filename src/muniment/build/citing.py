"""From a row's quote and page to its passage in each edition.

A citation is *read from* one edition, where its quote and page locate it. It holds in another edition only if that
confirms the passage in the same setting, whatever else there may fit its quote and page.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from muniment.model.canonical import Frozen, short, version_of
from muniment.model.citations import NOT_CONFIRMED, Edition, Finding, Passage, PassageCell, shortened
from muniment.passages.anchors import Anchoring
from muniment.passages.choosing import PlacesMeant, choose, numbering_of, pages_meant
from muniment.passages.districts import Districts, in_column
from muniment.passages.headings import keys_of
from muniment.passages.quotes import Likeness, Occurrence, essence_of, leaves_out_too_much, likenesses
from muniment.passages.sentences import marked_passage
from muniment.passages.subjects import other_subject
from muniment.read.documents import stored_document
from muniment.store.blobs import Blobs

_MOST_PAGES = 8
_LONGEST_QUOTE = 5_000
_NEAR_ENOUGH = 0.5


class Quotation(NamedTuple):
    """What one row cites for one field."""

    key: str
    field: str
    document: str
    quote: str
    page: str

    @property
    def name(self) -> str:
        """It stays the same while the row cites the same words on the same page."""
        return short(version_of(self.key, self.field, self.document, essence_of(self.quote), keys_of(self.page)), 32)


class ReadFrom(Frozen, frozen=True):
    """Where a citation was read. With no `edition`, none has its quote."""

    edition: int | None = None
    place: int | None = None
    """Which of the quote's occurrences. None if several fit."""
    pages: tuple[int, ...] = ()
    """Those of the places that fit, where several do."""
    column: int | None = None
    other_district: str = ""
    """These two are as in `Belonging`."""
    other_standard: str = ""


class Shelf:
    """The editions of the documents that a source cites, by their indexes."""

    def __init__(self, blobs: Blobs, editions: Sequence[Edition]) -> None:
        self._blobs, self.editions = blobs, tuple(editions)
        self._texts: dict[int, Anchoring] = {}
        self._trails: dict[tuple[str, ReadFrom], dict[int, Occurrence]] = {}

    def of(self, document: str) -> list[int]:
        """One document's editions, oldest first."""
        return [index for index, edition in enumerate(self.editions) if edition.document == document]

    def read_from(
        self, document: str, quotations: Collection[Quotation], meant: Mapping[Quotation, int]
    ) -> dict[Quotation, ReadFrom]:
        """Locate all of a table's citations of one document. `meant` has the edition of any for which that is known."""
        choices = {index: self._choices(index, quotations) for index in self.of(document)}
        usual = _edition_of_table(choices, quotations)
        districts = Districts({quotation.key for quotation in quotations})
        found = {}
        for quotation in quotations:
            preferred = meant.get(quotation, usual)
            fitting = [index for index, own in choices.items() if own[quotation].places]
            fitting.sort(key=lambda index: (not choices[index][quotation].on_its_page, abs(index - preferred)))
            if not fitting:
                found[quotation] = ReadFrom()
                continue
            edition, text = fitting[0], self._text(fitting[0])
            places = districts.narrowed(text, choices[edition][quotation].places, quotation.key)
            if len(places) > 1:
                found[quotation] = ReadFrom(edition, pages=tuple(place.page for place in places))
            else:
                column, other, _ = districts.belonging(text, places[0], quotation.key)
                place = text.occurrences(quotation.quote).index(places[0])
                subject = other_subject(text, places[0], quotation.field)
                found[quotation] = ReadFrom(edition, place, column=column, other_district=other, other_standard=subject)
        return found

    def trail(self, quotation: Quotation, read: ReadFrom) -> dict[int, Occurrence]:
        """A citation's place in each edition of the unbroken run that has its passage."""
        if read.edition is None or read.place is None:
            return {}
        quote = quotation.quote
        if (quote, read) not in self._trails:
            every = self.of(quotation.document)
            at = every.index(read.edition)
            found = {read.edition: self._text(read.edition).occurrences(quote)[read.place]}
            for onwards in (every[at + 1 :], every[:at][::-1]):
                last = read.edition
                for index in onwards:
                    place = self._text(last).follow(found[last], quote, self._text(index))
                    if not place:
                        break
                    found[index], last = place, index
            self._trails[quote, read] = found
        return self._trails[quote, read]

    def cells(self, quotation: Quotation, read: ReadFrom, in_force: Collection[int]) -> tuple[str, str]:
        """A citation's passage cell and its finding cell, while these editions are the law."""
        current = next((index for index in in_force if self.editions[index].document == quotation.document), None)
        if current is None:
            return f"{quotation.document} has no edition in force by then", ""
        if read.edition is None:
            return self._not_found(quotation, current), ""
        trail = {index: in_column(place, read.column) for index, place in self.trail(quotation, read).items()}
        if not trail:
            return self._ambiguous(read, self.editions[read.edition]), ""
        if current in trail:
            passage = self._passage(current, trail[current])
            cell = PassageCell(passage.text, passage.edition.address, passage.page)
            if current != read.edition:
                cell = passage_cell(self._text(read.edition), self.editions[read.edition].address, trail[read.edition])
            cell = cell._replace(other_district=read.other_district, other_standard=read.other_standard)
            return str(cell), _encoded(Finding(passage))
        if current < min(trail):
            return f"its passage came with the edition of {self.editions[min(trail)].date}", ""
        last = max(trail)
        ending = next(index for index in self.of(quotation.document) if index > last)
        near = self._text(last).nearest(trail[last], self._text(current))
        finding = Finding(
            self._passage(last, trail[last]), self.editions[ending], near and self._passage(current, near)
        )
        problem = f"the edition of {self.editions[ending].date} {NOT_CONFIRMED}"
        return problem, _encoded(finding)

    def _text(self, index: int) -> Anchoring:
        if index not in self._texts:
            edition = self.editions[index]
            self._texts[index] = stored_document(self._blobs, edition.address, edition.encoding)
        return self._texts[index]

    def _choices(self, index: int, quotations: Collection[Quotation]) -> dict[Quotation, PlacesMeant]:
        text = self._text(index)
        places = {one: text.occurrences(one.quote) if len(one.quote) <= _LONGEST_QUOTE else [] for one in quotations}
        numbering = numbering_of(text.document, [(places[one], one.page) for one in quotations])
        return {one: choose(text.document, one.quote, places[one], one.page, numbering) for one in quotations}

    def _passage(self, index: int, place: Occurrence) -> Passage:
        text = self._text(index)
        document = text.document
        page = place.page if document.paged else None
        return Passage(
            edition=self.editions[index],
            text=marked_passage(place.flow, place.spans),
            page=page,
            printed_page=document.printed.get(place.page) if page else None,
            heading=text.title(place),
            runs=tuple(document.on_pages(place.flow, place.spans)) if len(document.flows) > 1 else (),
        )

    def _ambiguous(self, read: ReadFrom, edition: Edition) -> str:
        problem = f"its quote fits {len(read.pages):,} places in {edition.name}"
        more_words = "more words, such as its heading followed by …"
        pages = sorted(set(read.pages))
        if len(pages) == 1:
            return f"{problem}; give {more_words}"
        listed = ", ".join(map(str, pages[:_MOST_PAGES]))
        if len(pages) > _MOST_PAGES:
            listed += " and others"
        return f'{problem}, on pages {listed}; give its page, as in "PDF {pages[0]}", or {more_words}'

    def _not_found(self, quotation: Quotation, current: int) -> str:
        if len(quotation.quote) > _LONGEST_QUOTE:
            return f"its quote is over the limit of {_LONGEST_QUOTE:,} characters; leave some out with …"
        text = self._text(current)
        if not text.occurrences(quotation.quote) and leaves_out_too_much(text.document, quotation.quote):
            problem = f"its words are in {self.editions[current].name}, but its … leads to another district or standard"
            return f"{problem}; quote the number together with its own label"
        # The row may be a reading of another edition than the one in force, and then its slip is best seen there.
        nearest = {index: self._nearest(quotation, index) for index in (current, *self.of(quotation.document))}
        found = [(index, likeness) for index, likeness in nearest.items() if likeness]
        if not found:
            return f"its quote is not in {self.editions[current].name}, and nothing there is like it"
        index, (_, place) = max(found, key=lambda item: item[1].ratio)
        text, name = self._text(index), self.editions[index].name
        problem = f"its quote is not in {name}"
        if text.occurrences(quotation.quote):
            pages = ", ".join(f'"PDF {one.page}"' for one in text.occurrences(quotation.quote)[:_MOST_PAGES])
            problem = f"page {quotation.page} of {name} has other numbers than its quote, which is on {pages}"
        where = f", on page {place.page}," if text.document.paged else ""
        return f'{problem}; the nearest passage{where} is "{shortened(marked_passage(place.flow, place.spans))}"'

    def _nearest(self, quotation: Quotation, index: int) -> Likeness | None:
        """On its own page, unless another has one that is more like it."""
        text = self._text(index)
        pages = set[int]().union(*pages_meant(text.document, quotation.page).values())
        found = likenesses(text.document, quotation.quote, pages)[:1]
        if pages and not (found and (found[0].ratio == 1 or text.occurrences(quotation.quote))):
            found += likenesses(text.document, quotation.quote)[:1]
        return max((one for one in found if one.ratio >= _NEAR_ENOUGH), key=lambda one: one.ratio, default=None)


def passage_cell(text: Anchoring, address: str, place: Occurrence) -> PassageCell:
    """What a token covers of one place in the document at an address."""
    return PassageCell(marked_passage(place.flow, place.spans), address, place.page if text.document.paged else None)


def _encoded(finding: Finding) -> str:
    return msgspec.json.encode(finding).decode()


def _edition_of_table(choices: Mapping[int, Mapping[Quotation, PlacesMeant]], quotations: Collection[Quotation]) -> int:
    """The earliest edition, unless some citations fit only later ones and none fits only earlier ones."""
    firsts, lasts = [], []
    for quotation in quotations:
        fitting = [index for index, own in choices.items() if own[quotation].on_its_page]
        fitting = fitting or [index for index, own in choices.items() if own[quotation].places]
        if fitting:
            firsts.append(fitting[0])
            lasts.append(fitting[-1])
    if not firsts:
        return 0
    return min(max(firsts), min(lasts))
