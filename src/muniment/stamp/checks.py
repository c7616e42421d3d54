"""A field's `check`, for one value at a time. The answer is always that of the code which checks a build's values."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable

from muniment.model.rules import NUMERIC
from muniment.model.state import Mapping
from muniment.rules import expressions
from muniment.rules.arithmetic import Node
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.support.columns import RefusedError, blanks, texts

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_ONLY_COMPARES = re.compile(rf"(?:[\s(),<>=!-]|{_NUMBER}(?![\w.])|(?:value|and|or|not|between|in)\b)*", re.IGNORECASE)
_ALWAYS_FITS = 20
"""A decimal of more characters may have too many digits to be checked, and then it fails wherever it lies."""
_REMEMBERED = 200_000
_UNKNOWN = "not asked yet"
_PATIENCE = 8
"""How many values of a page are asked about singly, before the page is read for the rest."""


class ValueCheck:
    """Asking SQL about one value takes a thousand times as long as stamping it, so answers are remembered.

    A check such as `value BETWEEN 1600 AND 2100` has one answer for each stretch between the numbers that it names.
    """

    def __init__(self, blobs: Blobs, step: Mapping) -> None:
        self._evaluator = Evaluator(blobs, step)
        self._is_decimal = step.rule.type == "decimal"
        self._bounds = _bounds_of(str(step.rule.check)) if step.rule.type in NUMERIC else []
        self._reasons: dict[str | int, str | None] = {}
        self._most = _REMEMBERED

    @property
    def asks_of_each_value(self) -> bool:
        """False for a check that only compares a number with constants."""
        return not self._bounds

    def on_page(self, likely: Callable[[], Iterable[str]]) -> Callable[[str], str]:
        """The check for one page. Once a few of its values were new, all that are `likely` there are asked at once."""
        unknown = 0

        def check(text: str) -> str:
            nonlocal unknown
            if text and unknown < _PATIENCE and text not in self._reasons:
                unknown += 1
                if unknown == _PATIENCE:
                    self.learn(likely())
            return self(text)

        return check if self.asks_of_each_value else self

    def __call__(self, text: str) -> str:
        """Return the value, or raise RefusedError if it fails."""
        if not text:
            return text
        case = self._case_of(text)
        reason = self._reasons.get(case, _UNKNOWN)
        if reason is _UNKNOWN:
            reason = self.learn([text])[case]
        if reason:
            raise RefusedError(reason)
        return text

    def learn(self, values: Iterable[str]) -> dict[str | int, str | None]:
        """Ask about many values at the cost of one, and return the reason for each case, or None if it passes."""
        cases = {self._case_of(text): text.encode(errors="replace").decode() for text in values if text}
        if not cases:
            return {}
        results = self._evaluator.run([texts(cases.values()), blanks(len(cases))], len(cases))
        found = dict(zip(cases, results.reasons.to_pylist(), strict=True))
        if len(self._reasons) >= self._most:
            self._reasons.clear()
        self._most = max(self._most, len(found) + _REMEMBERED)  # so that a large page's answers last through it
        self._reasons.update(found)
        return found

    def _case_of(self, text: str) -> str | int:
        """The number of the stretch that a value lies in, or else the value itself."""
        if not self._bounds or (self._is_decimal and len(text) > _ALWAYS_FITS):
            return text
        number = float(text)
        if number in self._bounds:  # as a double it may have been rounded to that
            return text
        return bisect_left(self._bounds, number)


def _bounds_of(check: str) -> list[float]:
    """In order, the numbers at which a check can change its answer. There are none if it does more than compare."""
    if not _ONLY_COMPARES.fullmatch(check):
        return []
    for node in expressions.parse(check).tree.walk():
        if node.kind == "-" and not _is_negative_number(node):
            return []
    numbers = {float(number) for number in re.findall(_NUMBER, check)}
    return sorted(numbers | {-number for number in numbers})


def _is_negative_number(subtraction: Node) -> bool:
    left, right = subtraction.children
    return left == Node("constant") and right.kind == "constant"
