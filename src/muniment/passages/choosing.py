"""Which place a quote and its page mean, or why they mean none."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from muniment.passages.document import Document
from muniment.passages.quotes import Occurrence, likenesses

Numbering = Literal["file", "printed"]
_PAGE = re.compile(r"(pdf|printed)?\W*(?:pages?|pp?|pg)?\W*(\d{1,5})(?:\.0+)?(?:\s*[-–]\s*(\d{1,5}))?", re.IGNORECASE)
_ALIKE = 0.7
_LONGEST_RANGE = 3


class PlacesMeant(NamedTuple):
    """The places that fit. A quote is located only if there is exactly one."""

    places: Sequence[Occurrence]
    on_its_page: bool = False


def pages_meant(document: Document, written: str) -> dict[Numbering, set[int]]:
    """The pages that a cell such as "7", "p. 7" or "7-8" could mean, by each numbering. "PDF 7" has only one."""
    found = _PAGE.fullmatch(written.strip())
    if not (found and document.paged):
        return {}
    first, last = int(found[2]), int(found[3] or found[2])
    if not 0 <= last - first <= _LONGEST_RANGE:  # such as 4-12, the twelfth page of the fourth article
        return {}
    numbers, said = range(first, last + 1), (found[1] or "").lower()
    meant: dict[Numbering, set[int]] = {}
    if said != "printed":
        meant["file"] = {number for number in numbers if 1 <= number <= len(document.pages)}
    if said != "pdf":
        meant["printed"] = {page for page, number in document.printed.items() if number in numbers}
    return meant


def numbering_of(document: Document, cited: Iterable[tuple[Sequence[Occurrence], str]]) -> Numbering | None:
    """The numbering that a table's pages follow, if some fit only that and hardly any fit only the other."""
    votes: Counter[Numbering] = Counter()
    for places, written in cited:
        fitting = [name for name, pages in pages_meant(document, written).items() if _on(places, pages)]
        if len(fitting) == 1 and not written.strip().lower().startswith(("pdf", "printed")):
            votes[fitting[0]] += 1
    for numbering, count in votes.most_common(1):
        if count >= 2 and count >= 0.9 * votes.total():
            return numbering
    return None


def choose(
    document: Document, quote: str, places: Sequence[Occurrence], written: str, numbering: Numbering | None = None
) -> PlacesMeant:
    """Narrow a quote's places by the page that was given with it."""
    meant = pages_meant(document, written)
    if not meant or not places:
        return PlacesMeant(places)
    if numbering in meant:
        meant = {numbering: meant[numbering]}
    pages = set[int]().union(*meant.values())
    fitting = _on(places, pages)
    # Where the page has these words with another number, the quote is a slip, and its twin elsewhere is no evidence.
    doubted = [own for own in meant.values() if own and not _on(places, own)]
    least = 1 if fitting else _ALIKE
    if any(like.ratio >= least for own in doubted for like in likenesses(document, quote, own)[:1]):
        return PlacesMeant([])
    if fitting:
        return PlacesMeant(fitting, on_its_page=True)
    return PlacesMeant(places)


def _on(places: Sequence[Occurrence], pages: set[int]) -> list[Occurrence]:
    return [place for place in places if not pages.isdisjoint(place.pages)]
