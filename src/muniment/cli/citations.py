"""Passages of documents, in lines."""

from collections.abc import Iterator, Sequence

from muniment.cli.phrases import of_kind, place
from muniment.cli.text import more
from muniment.explain.words import clipped
from muniment.model.answers import Amended, Citation, Why
from muniment.model.canonical import short
from muniment.model.names import MAIN

_LONGEST = 700


def where(citation: Citation) -> str:
    """A passage's file, page and heading."""
    said = citation.file
    if citation.page:
        said += f" page {citation.page}"
    if citation.printed_page not in (None, citation.page):
        said += f" (printed {citation.printed_page})"
    if citation.heading:
        said += f', under "{clipped(citation.heading, 60)}"'
    return said


def cited_lines(answer: Why) -> Iterator[str]:
    """The passage that an answer rests on, or those of its inputs."""
    for citation in _citations(answer):
        yield f'"{clipped(citation.sentence, _LONGEST)}"'
        yield f"{where(citation)}, of {citation.edition}   sha256:{short(citation.address)}…"
        if citation.read_by:
            yield f"read by {clipped(citation.read_by)}"
        if citation.note:
            yield f'interpreted: "{clipped(citation.note, _LONGEST)}"'


def _citations(answer: Why) -> list[Citation]:
    if answer.citation:
        return [answer.citation]
    return list(dict.fromkeys(citation for item in answer.inputs for citation in _citations(item)))


def amended_lines(amended: Sequence[Amended], total: int) -> Iterator[str]:
    """Each citation that has ended, with its passage and the nearest one in the new edition."""
    for one in amended:
        noun = one.resting_kind.replace("_", " ")
        if one.resting_kind == MAIN:
            noun = "entity" if one.resting == 1 else "entitie"
        resting = f"1 {noun} rests on it" if one.resting == 1 else f"{one.resting:,} {noun}s rest on it"
        yield ""
        yield f"AMENDED  {of_kind(one.kind, one.entity)} {one.field} = {one.stated} ended on {one.ended}; {resting}"
        yield from _passage("was", one.was)
        if one.nearest:
            yield from _passage("nearest", one.nearest)
        else:
            yield "  nearest  nothing in the new edition is like it"
        yield f"  cited    {place(one.source, one.locator)}"
    yield from more(len(amended), total)
    if amended:
        yield ""
        yield "Give each of those rows its value, quote and page in the new edition, or blank them, and build again."
        yield "If the words and the page are as before, quote a few more words, to show that you have read it anew."


def _passage(label: str, citation: Citation) -> Iterator[str]:
    yield f'  {label:<8} "{clipped(citation.sentence, _LONGEST)}"'
    yield f"           {where(citation)}"
