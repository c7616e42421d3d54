"""Which entities a record's address means: in any country if it is written alike, and in the US in any usual form."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from muniment.model.rules import Via
from muniment.rules import addresses
from muniment.rules.addresses import Address

_PIECES = re.compile(r"\d+|\D")
_NUMBER = re.compile(r"\d+")
_NAMING_WORDS = 3
"""Without a number, fewer words than this name only a street, or say that there is no address."""


def folded(text: str) -> str:
    """Without case, spacing and punctuation, except that numbers stay apart: `12-1` is not `121`."""
    kept: list[str] = []
    for piece in _PIECES.findall(unicodedata.normalize("NFKC", text).casefold()):
        if piece.isdecimal():
            if kept and kept[-1].isdecimal():
                kept.append(" ")
            kept.append(piece)
        elif unicodedata.category(piece)[0] in "LMN":
            kept.append(piece)
    return "".join(kept)


class Known(NamedTuple):
    """An entity's address."""

    entity: str
    text: str
    folded: str
    parsed: Address | None


class AddressBook:
    """The addresses of one source's records, indexed so that each entity's can be looked up among them."""

    def __init__(self, written: Sequence[str], via: Via) -> None:
        """`written` are the records' addresses, and a record is known by its place among them."""
        self._written = written
        self._via = via
        self._parsed = list(map(addresses.normalise, written))
        self._sieve = addresses.Sieve(written, self._parsed)
        self._by_street: dict[str, list[int]] = defaultdict(list)
        self._by_folded: dict[str, list[int]] = defaultdict(list)
        self._bare: set[str] = set()
        for record, (text, parsed) in enumerate(zip(written, self._parsed, strict=True)):
            if parsed:
                self._by_street[parsed.street].append(record)
            if via.matching > 1 and _could_be_an_address(text):
                self._by_folded[folded(text)].append(record)
                self._bare.add(addresses.bare(text))

    def records_near(self, text: str) -> set[int]:
        """The records that could mean an entity with this address. Most have none, which is quick to see."""
        found: set[int] = set()
        bare = addresses.bare(text)
        if bare in self._bare:
            found.update(self._by_folded.get(folded(text), ()))
        if self._sieve.passes(text, bare) and (parsed := addresses.normalise(text)):
            found.update(self._by_street.get(parsed.street, ()))
        return found

    def known(self, entity: str, text: str) -> Known:
        """An entity's address, in the forms by which `judge` compares it."""
        return Known(entity, text, folded(text), addresses.normalise(text))

    def judge(self, record: int, near: list[Known]) -> list[tuple[str, str | None]]:
        """The entities that a record could mean, each with the doubt, if any, that keeps it from attaching there."""
        text, parsed = self._written[record], self._parsed[record]
        meant: dict[str, str | None] = {}
        if parsed:
            on_street = [(one.parsed, one.entity) for one in near if one.parsed and one.parsed.street == parsed.street]
            meant = dict(addresses.candidates(parsed, on_street))
        if self._via.matching == 1:
            return _without_doubts_of_unit(meant)
        alike = {one.entity: _doubt_of_alike(text, one.text) for one in near if one.folded == folded(text)}
        if alike:
            # Another entity may have the very same address in another form.
            same = {one.entity: None for one in near if parsed and one.parsed == parsed}
            return list((same | alike).items())
        for one in near:
            if one.entity in meant and parsed and one.parsed:
                meant[one.entity] = meant[one.entity] or addresses.part_in_words(parsed, one.parsed)
        if self._via.unit_matches_building:
            return _without_doubts_of_unit(meant)
        return list(meant.items())


def _without_doubts_of_unit(meant: dict[str, str | None]) -> list[tuple[str, str | None]]:
    return [(entity, None if doubt == "unit" else doubt) for entity, doubt in meant.items()]


def _doubt_of_alike(one: str, other: str) -> str | None:
    if not _NUMBER.search(one) and len(re.findall(r"\w\w+", one)) < _NAMING_WORDS:
        return "no-number"
    # In many countries 1/3 is a flat, and 1-3 a building.
    if {_between_numbers(one), _between_numbers(other)} == {"/", "-"}:
        return "ambiguous"
    return None


def _between_numbers(text: str) -> str:
    found = re.search(r"\d ?([-/]) ?\d", text)
    return found[1] if found else ""


def _could_be_an_address(text: str) -> bool:
    """Rolls give the number 0 to any vacant lot."""
    number = _NUMBER.search(text)
    if number:
        return int(number[0][:20]) != 0
    return bool(folded(text))
