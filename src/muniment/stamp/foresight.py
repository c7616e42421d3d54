"""What a page, as a reader finds it, tells of a field's values before the worker has stamped them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from muniment.model.rules import RuleDefinition
from muniment.proof.quotes import PublishedPage
from muniment.rules.as_given import milliseconds, reading_of
from muniment.rules.stamped_values import Convert, text_of
from muniment.support.columns import RefusedError


class Foresight:
    """For one rule on one page. The page is read only when that is needed, and then once."""

    def __init__(
        self,
        rule: RuleDefinition,
        converters: tuple[dict[type, Convert], Convert],
        read_page: Callable[[], PublishedPage],
    ) -> None:
        self._rule, self._read_page = rule, read_page
        self._quickest, self._general = converters

    @cached_property
    def as_given(self) -> dict[str, str]:
        """From each cell of the rule's attributes to the value that it would give with no rule, if it would."""
        page, values = self._read_page(), {}
        for name, *_ in self._rule.attributes:
            if name not in page.columns:
                continue
            read = reading_of(self._rule, page.columns[name])
            for cell in page.cells[name].unique().drop_null().to_pylist():
                with suppress(RefusedError):
                    values[cell.strip()] = read(cell)
        return values

    def date(self, value: Any) -> str:
        """A date or a time, which may be a cell that the page says is in milliseconds from 1970."""
        number = milliseconds(text_of(value))
        if number and number in self.as_given:
            return self.as_given[number]
        return self._quickest.get(type(value), self._general)(value)
