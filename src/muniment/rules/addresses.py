"""US street addresses, in the postal service's standard form, for comparing."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import usaddress
from scourgify import normalize_address_record
from scourgify.address_constants import (
    DIRECTIONAL_REPLACEMENTS,
    OCCUPANCY_TYPE_ABBREVIATIONS,
    STREET_TYPE_ABBREVIATIONS,
)
from scourgify.exceptions import AddressNormalizationError

_ORDINALS = (
    "FIRST",
    "SECOND",
    "THIRD",
    "FOURTH",
    "FIFTH",
    "SIXTH",
    "SEVENTH",
    "EIGHTH",
    "NINTH",
    "TENTH",
    "ELEVENTH",
    "TWELFTH",
)
_WORDS: dict[str, str] = {word: str(number) for number, word in enumerate(_ORDINALS, 1)} | DIRECTIONAL_REPLACEMENTS
ABBREVIATIONS: dict[str, str] = OCCUPANCY_TYPE_ABBREVIATIONS | STREET_TYPE_ABBREVIATIONS | _WORDS
_RESPELT = {*ABBREVIATIONS, *ABBREVIATIONS.values()}
_NUMBER, _PLAIN = re.compile("[0-9]+"), re.compile("[A-Z]+|[0-9]+")
_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())
_DIRECTIONS = set(DIRECTIONAL_REPLACEMENTS.values())
_STREET_TYPES = set(STREET_TYPE_ABBREVIATIONS.values())
_ANY_UNIT = {"APT", "UNIT", "STE", "#"}
_NO_CITY = {*_WORDS, *_DIRECTIONS, *OCCUPANCY_TYPE_ABBREVIATIONS, *OCCUPANCY_TYPE_ABBREVIATIONS.values()}
_PART_OF_BUILDING = re.compile(
    r"\b(FLAT|FLOOR|LEVEL|PENTHOUSE|BASEMENT|LOFT|STUDIO|MAISONETTE|ANNEXE?|GARAGE|PARKING|SPACE"
    r"|(GUEST|CARRIAGE|COACH) HOUSE)(,|$)"
)
_KEPT = re.compile("AddressNumber|StreetName(Pre|Post|$)(?!Modifier)|Occupancy|Subaddress|Place|State|Zip|Country")
"""The parser's labels for what the standard form keeps, or can do without."""


class Address(NamedTuple):
    street: str
    unit: str
    city: str
    state: str
    postal_code: str
    doubtful: bool
    """What was taken for its city may be the end of its street, or a unit."""

    def may_be(self, other: "Address") -> bool:
        """On the same street and number, nothing that both state tells them apart."""
        if self.postal_code and other.postal_code:
            return self.postal_code == other.postal_code
        return all(not (a and b) or a == b for a, b in ((self.city, other.city), (self.state, other.state)))


@lru_cache(maxsize=1 << 16)
def normalise(text: str) -> Address | None:
    """A US address in its standard parts. None if it does not parse, or has no real number."""
    text = text[:300].replace(".", " ")
    try:
        parts = {name: part or "" for name, part in normalize_address_record(text).items()}
    except (AddressNormalizationError, ValueError, LookupError):
        return None
    words = [_standard_word(word) for word in parts["address_line_1"].split()]
    written = re.findall(r"[^\s,]+", text.upper())
    if not words or not words[0].strip("0"):  # rolls give the number 0 to any vacant lot
        return None
    # Where a direction is the whole of a name, "E Street" is not "East Street".
    place = _lone_direction(words)
    if place and place < len(written):
        words[place] = written[place]
    others = [word.upper().strip(",") for word, label in usaddress.parse(text) if not _KEPT.match(label)]
    words += [word for word in others if word not in words]
    unit = "".join(word for word in parts["address_line_2"].split() if word not in _ANY_UNIT).strip("#")
    city, state = parts["city"], parts["state"]
    return Address(
        street=" ".join(words),
        unit=unit,
        city=city,
        state=state,
        postal_code=parts["postal_code"][:5],
        doubtful=_is_doubtful(city, state, text),
    )


def _standard_word(word: str) -> str:
    """FIRST and 1ST are both 1, and NORTH is N."""
    if word in _WORDS:
        return _WORDS[word]
    return re.sub(r"^([0-9]+)(ST|ND|RD|TH)$", r"\1", word)


def _is_doubtful(city: str, state: str, text: str) -> bool:
    """Whether what the parser took for a city may be the end of the street, or a unit."""
    if not city:
        return False
    if city in _NO_CITY:
        return True
    after_a_comma = re.search(rf",\s*{re.escape(city)}", text.upper())
    if after_a_comma:
        return False
    return not state or city.split()[0] in _NO_CITY


def _lone_direction(words: list[str]) -> int | None:
    """Where a direction stands that is the street's whole name, as in 12 E ST, 12 E ST NW or 12 AVE N."""
    kinds = ""
    for word in words[1:]:
        if word in _DIRECTIONS:
            kinds += "d"
        elif word in _STREET_TYPES:
            kinds += "t"
        else:
            kinds += "-"
    return {"dt": 1, "dtd": 1, "td": 2}.get(kinds)


class Sieve:
    """Parsing is slow, and an entity's address cannot match unless it has a record's number and its street's name."""

    def __init__(self, written: Sequence[str], addresses: Sequence[Address | None]) -> None:
        self._names = {"": {""}}
        for text, address in zip(written, addresses, strict=True):
            if address:
                # Any other word may have been written in full, or in another way.
                own = (word for word in address.street.split()[1:] if _PLAIN.fullmatch(word) and word not in _RESPELT)
                name = max(own, key=len, default="")
                for number in _NUMBER.findall(text):
                    self._names.setdefault(number, set()).add(name)

    def passes(self, text: str, letters: str) -> bool:
        """`letters` is the text made `bare`."""
        found = _NUMBER.search(text)
        number = found[0] if found else ""
        return any(name in letters for name in self._names.get(number, ()))


def bare(text: str) -> str:
    """Only its Latin letters, as capitals, and its digits."""
    return unicodedata.normalize("NFKD", text).upper().encode("ascii", "ignore").translate(None, _SIGNS).decode()


def candidates(address: Address, known: list[tuple[Address, str]]) -> list[tuple[str, str | None]]:
    """Of the entities on its street and number: those with its unit, else the building, else every unit there.

    Each comes with any doubt: `ambiguous`, or `unit` if the address is of a unit and the entity is its whole building.
    """
    near = [(other, entity) for other, entity in known if address.may_be(other)]
    same = [pair for pair in near if pair[0].unit == address.unit]
    building = [pair for pair in near if not pair[0].unit]
    if not (same or building):
        if address.unit:
            return []
        return [(entity, "ambiguous") for _, entity in near]
    half = not same and "/" in address.unit  # "39 Oak St 1/2" may be the next house
    found: list[tuple[str, str | None]] = []
    for other, entity in same or building:
        if half or (other.city != address.city and (other.doubtful or address.doubtful)):
            found.append((entity, "ambiguous"))
        elif same:
            found.append((entity, None))
        else:
            found.append((entity, "unit"))
    return found


def part_in_words(address: Address, other: Address) -> str | None:
    """The parser takes "Second Floor" or "Garden Flat" for a city. Gives the doubt, as `candidates` does."""
    if address.city == other.city:
        return None
    if _names_a_part(other.city):
        return "ambiguous"
    if _names_a_part(address.city):
        return "unit" if _PART_OF_BUILDING.search(address.city) else "ambiguous"
    return None


def _names_a_part(city: str) -> bool:
    return "," in city or bool(_PART_OF_BUILDING.search(city))
