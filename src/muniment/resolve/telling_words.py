"""Whether text that was typed about someone else, such as the reason for a neighbour's correction, names a person."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise, permutations
from urllib.parse import unquote_plus

from muniment.model.captures import ERASED

_WORD = re.compile(r"[^\W\d_]{3,}")
_SHORT_WORD = re.compile(r"[^\W\d_]{2,}")
_ACCENT = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"})
_NUMBER = re.compile(r"\d+")
_WORD_OR_NUMBER = re.compile(f"{_WORD.pattern}|{_NUMBER.pattern}")
_HOUSE_NUMBER = re.compile(r"(?:p\W*o\W*box\W*)?(\d+)")
_HOST = re.compile(r"\w+://[^/?#]*")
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
        given = {plain(text) for text in texts if text != ERASED}
        self._are_many = len(given) > _MANY
        self._names: set[str] = set()
        self._streets = defaultdict[str, set[str]](set)
        """By the number of a house."""
        self._pairs: set[tuple[str, ...]] = set()
        """Any two words of one name, or a house's number and its street. A name of one word is here alone."""
        self._codes: set[str] = set()
        """Long texts without a word, such as a phone's number or a date."""
        self._short: set[tuple[str, ...]] = set()
        """Two words of a name such as Wu Li, in which none is long enough to tell alone."""
        for text in given:
            if is_short_name(text):
                self._short.update(permutations(set(_SHORT_WORD.findall(text)) - _COMMON, 2))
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
        folded = plain(text)
        words = set(_WORD.findall(folded))
        as_names = words
        if self._are_many:
            typed = _WORD.findall(unicodedata.normalize("NFKC", text))
            as_names = {plain(word) for word in typed if not word.islower()}
        if self._has_a_name(as_names) or self._has_a_short_text(folded):
            return True
        return any(words.intersection(self._streets.get(number, ())) for number in _NUMBER.findall(folded))

    def are_spelled_in(self, text: str) -> bool:
        """Whether a text has two words of one of them side by side. A long document has many a surname by chance."""
        folded = plain(text)
        words = _WORD_OR_NUMBER.findall(folded)
        pairs = ((first, form) for first, second in pairwise(words) for form in singulars(second))
        return not self._pairs.isdisjoint(chain(zip(words), pairs)) or self._has_a_short_text(folded)

    def _has_a_name(self, words: Iterable[str]) -> bool:
        return any(not self._names.isdisjoint(singulars(word)) for word in set(words))

    def _has_a_short_text(self, folded: str) -> bool:
        if self._short and not self._short.isdisjoint(pairwise(_SHORT_WORD.findall(folded))):
            return True
        return any(code in folded for code in self._codes)

    def are_in_request(self, text: str) -> bool:
        """Whether a URL, or another part of a request, names any of them. Its host does not count."""
        decoded = unquote_plus(split_at_host(text)[1])
        return self.are_in(decoded) or self.are_spelled_in(decoded)

    def are_in_prose(self, text: str) -> bool:
        """Whether a document, or a passage of one, may name any of them."""
        if not self._are_many and self._has_a_name(_WORD.findall(plain(text))):
            return True
        return self.are_spelled_in(text)


def _tell(pair: tuple[str, ...], words: set[str]) -> bool:
    """Whether two words point to the name that they are from. A common one helps only if it has no better."""
    return len(set(pair) - _COMMON) >= max(1, min(2, len(words - _COMMON)))


def split_at_host(text: str) -> tuple[str, str]:
    """A URL's scheme and host, and the rest. Any other text is all rest."""
    host = _HOST.match(text)
    end = host.end() if host else 0
    return text[:end], text[end:]


def is_short_name(text: str) -> bool:
    """Whether a text is a name whose own words all have two letters."""
    words = set(_SHORT_WORD.findall(plain(text))) - _COMMON
    return len(words) > 1 and all(len(word) == 2 for word in words) and not _NUMBER.search(text)


def singulars(word: str) -> set[str]:
    """A word, and those of which it may be the plural or the possessive."""
    return {word, word.removesuffix("s"), word.removesuffix("es")}


def plain(text: str) -> str:
    """A text without its capitals and accents, which people leave out when they type a name."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS).strip()
