"""US street addresses, in the postal service's standard form, for comparing."""

import re
from functools import lru_cache
from typing import NamedTuple

from scourgify import normalize_address_record
from scourgify.address_constants import DIRECTIONAL_REPLACEMENTS, OCCUPANCY_TYPE_ABBREVIATIONS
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
_WORDS = {word: str(number) for number, word in enumerate(_ORDINALS, 1)} | DIRECTIONAL_REPLACEMENTS
_UNIT_WORDS = {*OCCUPANCY_TYPE_ABBREVIATIONS.values(), "#"}


class Address(NamedTuple):
    street: str
    unit: str
    city: str
    postal_code: str

    def may_be(self, other: "Address") -> bool:
        """On the same street and number, nothing that both state tells them apart."""
        if self.postal_code and other.postal_code:
            return self.postal_code == other.postal_code
        return not (self.city and other.city) or self.city == other.city


@lru_cache(maxsize=1 << 16)
def normalise(text: str) -> Address | None:
    try:
        parts = normalize_address_record(text[:300].replace(".", " "))
    except (AddressNormalizationError, ValueError, LookupError):
        return None
    words = (
        _WORDS.get(word, re.sub(r"^([0-9]+)(ST|ND|RD|TH)$", r"\1", word))
        for word in (parts["address_line_1"] or "").split()
    )
    unit = "".join(word for word in (parts["address_line_2"] or "").split() if word not in _UNIT_WORDS).strip("#")
    street = " ".join(words)
    return Address(street, unit, parts["city"] or "", (parts["postal_code"] or "")[:5]) if street else None


def candidates(address: Address, known: list[tuple[Address, str]]) -> list[str]:
    """Of the entities on its street and number: those with its unit, else the building, else every unit there."""
    near = [(other.unit, entity) for other, entity in known if address.may_be(other)]
    exact = [entity for unit, entity in near if unit == address.unit] or [entity for unit, entity in near if not unit]
    return exact or ([] if address.unit else [entity for _, entity in near])
