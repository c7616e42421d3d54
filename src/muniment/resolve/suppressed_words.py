"""Whether free text, such as a reason or a message, may repeat a withheld value."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from muniment.model import stamps
from muniment.model.captures import ERASED
from muniment.model.citations import is_added
from muniment.model.decisions.corrections import CorrectDecision
from muniment.resolve.suppression import Suppression
from muniment.store.tables import Shape, raw_name

_WORD = re.compile(r"[^\W\d_]{3,}|\d{5,}")
_COMMON = {"and", "for", "the"}


class Words:
    """The words of some texts, whatever their letter case and order. Initials and short numbers do not count."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._whole = {_folded(text) for text in texts if text != ERASED} - {""}
        self._words = {word for text in self._whole for word in words_of(text)}

    def are_in(self, text: str) -> bool:
        """Whether a text has one of the words, or is one of the texts."""
        return _folded(text) in self._whole or not self._words.isdisjoint(words_of(text))

    def are_all_of(self, text: str) -> bool:
        """Whether a text is one of the texts, and has a word."""
        return _folded(text) in self._whole and bool(words_of(text))


def words_of(text: str) -> set[str]:
    """Those that could tell one person from another."""
    return set(_WORD.findall(_folded(text))) - _COMMON


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def withheld_texts(suppression: Suppression) -> Iterator[str]:
    """Each withheld cell and value, of any release, and each withheld correction."""
    for source in suppression.sources:
        definition = source.definition
        steps = {stamps.step_cell(field) for field in definition.fields}
        by_key = suppression.of_source(source)
        for cells in set(by_key.values()):
            keys = [key for key, own in by_key.items() if own == cells]
            slots = [slot for slot in cells.slots if definition.attributes[slot] not in steps]
            slots = [slot for slot in slots if not is_added(definition.attributes[slot][0])]  # whole sentences
            names = [*map(raw_name, slots), *(f"{field}.value" for field in cells.fields)]
            if not names:
                continue
            for rows in suppression.rows(source, keys, Shape(list(cells.fields), slots, origins=False)):
                for name in names:
                    yield from rows[name].drop_null().unique().to_pylist()
    for decision in suppression.latest.every_decision():
        if isinstance(decision, CorrectDecision):
            for item in decision.corrections:
                if suppression.withholds(decision.entity_kind, item.jurisdiction, item.entity, item.field):
                    yield item.value
