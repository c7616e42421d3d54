"""Text as a run of words and numbers, each with a key that is the same however it was typeset or pasted."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache

RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
FRACTIONS = "¼-¾⅐-⅞"
GLYPHS = "\ue000-\uf8ff"
"""A font's own codes. Some PDFs give their ligatures so, in place of the letters."""
WORD = re.compile(
    r"[a-zA-Z]++(?=[\0-~])|"  # most words, quickly
    rf"(?:[^\W\d_{RAISED}{FRACTIONS}]+|[\u0300-\u036f\ue000-\uefff]+)+"
    r"|\d+(?:[.,/⁄]\d+)*|(?<![\w.)])\.\d+"
    rf"|[{RAISED}]+|[{FRACTIONS}%$<>≤≥]"
)
NUMBER = "#"
"""How the key of a number begins. It also has an end mark, so that two numbers never run together."""

_LIGATURES = ("f", "fi", "ff", "fl", "ft", "ffi", "ffl", "t", "ti", "tt", "tf", "th")
_WORDS_WITH_LIGATURES = frozenset(
    re.findall(
        r"\w+",
        """of for from if feet foot front four following first five fifty fifteen defined specific certificate filed
        fill office officer effect effective off traffic sufficient official flood floor flow after left section
        condition application permitted written setting platform the that this to not with""",
    )
)
_WITH_GLYPH = re.compile(f"[a-z]*[{GLYPHS}][a-z{GLYPHS}]*")


def raised(digits: str) -> str:
    """Digits as a superscript."""
    return digits.translate(str.maketrans("0123456789", RAISED))


@lru_cache(maxsize=1 << 16)
def key_of(word: str) -> str:
    """What a word is compared by. It is empty for a glyph that means nothing."""
    plain = unicodedata.normalize("NFKC", word).casefold().replace("⁄", "/")
    if plain[-1:].isdigit():
        return f"{NUMBER}{plain};"
    return re.sub(f"[{GLYPHS}]", "", plain)


def masked(key: str) -> str:
    """A key, with every number alike."""
    if key.startswith(NUMBER):
        return NUMBER
    return key


def letters_of_glyphs(text: str) -> dict[int, str]:
    """For `str.translate`: the letters that each private glyph stands for, where the words around it show that."""
    if not re.search(f"[{GLYPHS}]", text):
        return {}
    lower = text.lower()
    known = _WORDS_WITH_LIGATURES.union(re.findall(f"(?<![a-z{GLYPHS}])[a-z]{{4,}}(?![a-z{GLYPHS}])", lower))
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for word in sorted(set(_WITH_GLYPH.findall(lower))):
        glyph, *others = re.findall(f"[{GLYPHS}]", word)
        if not others:
            votes[glyph].update(letters for letters in _LIGATURES if word.replace(glyph, letters) in known)
    found = {}
    for glyph, counts in votes.items():
        ranked = [*counts.most_common(2), ("", 0), ("", 0)]
        if ranked[0][1] > ranked[1][1]:
            found[ord(glyph)] = ranked[0][0]
    return found
