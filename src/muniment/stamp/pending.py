"""What a run holds of one source until it commits."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import RLock
from typing import Any

from msgspec.structs import replace

from muniment.model import clock, state, tokens
from muniment.model.canonical import version_of
from muniment.model.captures import Exchange
from muniment.model.layout import MAX_PAGES, Layout
from muniment.model.rules import STAMP_ENGINE, RuleDefinition, Step
from muniment.stamp.code import name_of
from muniment.stamp.register import Registered
from muniment.stamp.sheet import DeclaredRows
from muniment.stamp.standing import Standing
from muniment.stamp.terms import Rule, RuleLike
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, suggest


class PendingCapture:
    def __init__(
        self,
        blobs: Blobs,
        registered: Registered,
        fields: Mapping[str, state.FieldDefinition],
        before: state.Source | None,
        published: str | None,
        scratch: Path,
    ) -> None:
        self.blobs, self.registered, self.name, self.fields = blobs, registered, registered.name, fields
        self.before, self.published, self._scratch = before, published, scratch
        self.standing: Standing | None = None
        self.sheet = DeclaredRows(blobs, {name: tuple(line.attribute) for name, line in registered.fields.items()})
        self.lock = RLock()
        self.pages: list[Exchange] = []
        self.steps: dict[tuple[str, RuleLike], state.Mapping] = {}
        self.cited: set[str] = set()
        self.repeats: dict[str, int] = {}
        self.on_close: list[Callable[[], None]] = []
        self.counts: Any = None
        self.layout = Layout()
        self.parts: tuple[str, ...] = ()
        self.start, self.occurrence = "", 0
        self.keyed = self.dated = self.whole = self.closed = False
        self.unmet = set(self.sheet.attributes)
        """The mapped attributes that no record has had yet."""
        self.met_all = not self.unmet

    def meet(self, names: Iterable[str]) -> None:
        self.unmet = self.unmet.difference(names)
        self.met_all = not self.unmet

    def add_page(self, page: Exchange) -> int:
        self.require_open()
        if len(self.pages) == MAX_PAGES:
            raise InputError(f"{self.name} has reached the limit of {MAX_PAGES:,} pages in one run.", "Start another.")
        if not self.pages:
            earlier = (capture.stamps for capture in (self.before.captures if self.before else ()))
            self.occurrence = sum(bool(other and other.first == page.address) for other in earlier)
            place = (self.published or clock.day_of(page.time), page.time)
            if before := self.before:
                tables = tuple(table for table in before.tables if before.captures[table.capture].order[:2] <= place)
                self.standing = Standing(self.blobs, replace(before, tables=tables), self._scratch) if tables else None
            self.start = f"lin:{tokens.prefix_of(page.address)}-"
        self.pages.append(page)
        return len(self.pages) - 1

    def step(self, field: str, given: RuleLike) -> state.Mapping:
        self.require_open()
        if field not in self.registered.fields:
            raise InputError(f'{self.name} has no field "{field}" in its map.', suggest(field, self.registered.fields))
        if (field, given) not in self.steps:
            rule = (
                given
                if isinstance(given, Rule)
                else Rule(name_of(given), given)
                if callable(given)
                else Rule(given or "as given")
            )
            line, names = self.registered.fields[field], {self.blobs.put(data): name for name, data in rule.files}
            attributes = tuple((name,) for name in line.attribute)
            kind, step = self.fields[field], Step(rule.name, tuple(names))
            measured = RuleDefinition(
                STAMP_ENGINE, "stamp", field, kind.type, attributes, unit=kind.unit, places=kind.places, step=step
            )
            self.steps[field, given] = state.Mapping(measured, version_of(measured), names, line.notes)
        return self.steps[field, given]

    def require_open(self) -> None:
        if self.closed:
            raise InputError(
                f"The run that stamped {self.name} has ended.", "Capture and stamp inside its `with` block."
            )

    def close(self) -> None:
        with self.lock:
            # With no `counts`, any further record takes the slow path, which refuses it.
            self.layout = replace(self.layout, counts=self.counts or "record", paged=len(self.pages) > 1)
            self.closed, self.counts = True, None
            for forget in self.on_close:
                forget()
