"""Whether text that was typed about someone else, such as the reason for a neighbour's correction, names a person."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise, permutations

from muniment.model.captures import ERASED

_WORD = re.compile(r"[^\W\d_]{3,}")
_NUMBER = re.compile(r"\d+")
_WORD_OR_NUMBER = re.compile(f"{_WORD.pattern}|{_NUMBER.pattern}")
_HOUSE_NUMBER = re.compile(r"(?:p\W*o\W*box\W*)?(\d+)")
_SHORTEST_WHOLE = 7
_MANY = 100
"""Among the names of more people than this, many are everyday words too."""
_COMMON_WORDS = """
    and the for with from des del der van von los las mrs miss etal etux etvir aka dba attn care ask
    llc llp inc ltd corp corporation company incorporated limited partners partnership associates association group
    holdings properties property investments enterprises development homes realty real estate bank family
    trust trustee trustees trs ttee living revocable irrevocable life heirs joint tenants wife husband
    owner owners current unknown none not new city town county state united states land lot parcel
    street avenue ave road lane drive boulevard blvd court place way circle cir terrace highway hwy parkway pkwy trail
    north south east west apt apartment unit suite ste box floor
"""
_COMMON = frozenset(_COMMON_WORDS.split())


class TellingWords:
    """The words of some texts that point to one person. An address does so only with its number."""

    def __init__(self, texts: Iterable[str]) -> None:
        given = {_folded(text) for text in texts if text != ERASED}
        self._are_many = len(given) > _MANY
        self._names: set[str] = set()
        self._streets = defaultdict[str, set[str]](set)
        """By the number of a house."""
        self._pairs: set[tuple[str, ...]] = set()
        """Any two words of one name, or a house's number and its street. A name of one word is here alone."""
        self._codes: set[str] = set()
        """Long texts without a word, such as a phone's number or a date."""
        for text in given:
            words = set(_WORD.findall(text))
            if not words and len(text) >= _SHORTEST_WHOLE:
                self._codes.add(text)
            elif house := _HOUSE_NUMBER.match(text):
                self._streets[house[1]] |= words - _COMMON or words
                self._pairs.update((house[1], word) for word in words - _COMMON or words)
            else:
                self._names |= words - _COMMON
                self._pairs.update(pair for pair in permutations(words, 2) if _tell(pair, words))
                if len(words) == 1:
                    self._pairs.update((word,) for word in words - _COMMON)

    def are_in(self, text: str) -> bool:
        """Whether a text has one of them."""
        folded = _folded(text)
        words = set(_WORD.findall(folded))
        as_names = words
        if self._are_many:
            as_names = {_folded(word) for word in _WORD.findall(text) if not word.islower()}
        if not self._names.isdisjoint(as_names) or any(code in folded for code in self._codes):
            return True
        return any(words.intersection(self._streets.get(number, ())) for number in _NUMBER.findall(folded))

    def are_spelled_in(self, text: str) -> bool:
        """Whether a text has two words of one of them side by side. A long document has many a surname by chance."""
        folded = _folded(text)
        words = _WORD_OR_NUMBER.findall(folded)
        found = chain(zip(words), pairwise(words))
        return not self._pairs.isdisjoint(found) or any(code in folded for code in self._codes)

    def are_in_prose(self, text: str) -> bool:
        """Whether a document, or a passage of one, may name any of them."""
        if not self._are_many and not self._names.isdisjoint(_WORD.findall(_folded(text))):
            return True
        return self.are_spelled_in(text)


def _tell(pair: tuple[str, ...], words: set[str]) -> bool:
    """Whether two words point to the name that they are from. A common one helps only if it has no better."""
    return len(set(pair) - _COMMON) >= max(1, min(2, len(words - _COMMON)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
