"""What a run holds of one source until it commits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

from msgspec.structs import replace

from muniment.model import stamps, state, tokens
from muniment.model.canonical import version_of
from muniment.model.captures import ComparedColumn, Exchange
from muniment.model.layout import MAX_PAGES, Layout
from muniment.model.rules import STAMP_ENGINE, Code, RuleDefinition, Step
from muniment.model.stamps import has_no_rule
from muniment.proof.quotes import PublishedPage
from muniment.rules import types
from muniment.rules.stamped_values import Convert, converters
from muniment.stamp import program
from muniment.stamp.captured import CapturedPages
from muniment.stamp.checks import ValueCheck
from muniment.stamp.code import name_of
from muniment.stamp.foresight import Foresight
from muniment.stamp.given import GivenPage
from muniment.stamp.register import Registered
from muniment.stamp.sheet import DeclaredRows
from muniment.stamp.standing import Standing
from muniment.stamp.terms import Rule, RuleLike
from muniment.store import Store
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError, suggest
from muniment.support.extras import MissingExtraError


class PendingCapture:
    """The pages, rules and records that a worker has given for one source. Its threads share it, under `lock`."""

    def __init__(
        self,
        store: Store,
        registered: Registered,
        fields: Mapping[str, state.FieldDefinition],
        kind_name: str,
        before: state.Source | None,
        published: str | None,
        scratch: Path,
    ) -> None:
        self.blobs = store.blobs
        self.registered = registered
        self.name = registered.name
        self.fields = fields
        self.kind_name = kind_name
        self.before = before
        self.published = published
        self._scratch = scratch
        self.standing: Standing | None = None
        self.sheet = DeclaredRows(self.blobs, {name: tuple(line.attribute) for name, line in registered.fields.items()})
        self.lock = RLock()
        self.captured = CapturedPages(store, self.name, before, published)
        self._preceding: state.Source | None = None
        self.moved = False
        """Whether its place turned out not to be the one that its tokens were made for."""
        self.last_steps: set[str] = set()
        """The ids of the steps of the capture before its place."""
        self.drifted = 0
        self.first_drifted: tuple[str, str] | None = None
        self.steps: dict[tuple[str, RuleLike], state.Mapping] = {}
        self._checks: dict[str, ValueCheck] = {}
        self.cited: dict[str, set[str]] = defaultdict(set)
        """By the id of a step, the tokens that it was given as inputs, apart from those of `cited_fields`."""
        self.cited_fields: dict[str, set[str]] = defaultdict(set)
        """By the id of a step, the fields of its own record whose tokens it was given."""
        self.repeats: dict[str, int] = {}
        """For each key, how many times it has come again."""
        self.on_close: list[Callable[[], None]] = []
        self.counts: Any = None
        """What the records' locators count, such as "line"."""
        self.layout = Layout()
        self.parts: tuple[str, ...] = ()
        self.compared: tuple[ComparedColumn, ...] = ()
        self.start = ""
        """How the token of a claim that is first stated in this capture begins."""
        self.occurrence = 0
        """How many earlier captures began with the same page."""
        self.keyed = False
        """Whether any record has a key that is not its entity's id."""
        self.dated = False
        self.whole = False
        self.closed = False
        self.unmet = set(self.sheet.attributes)
        """The mapped attributes that no record has had yet."""
        self.met_all = not self.unmet
        self.erased_entities: dict[str, set[str]] = {}
        self.erased_keys: dict[str, set[str]] = {}
        """Both give the fields that have been erased."""
        if store.gone.erasures:
            from muniment.stamp.erased import erased_fields  # only then need a worker wait for it to load

            self.erased_entities, self.erased_keys = erased_fields(store, registered, before, fields)

    def meet(self, names: Iterable[str]) -> None:
        """Note that a record had these attributes."""
        self.unmet = self.unmet.difference(names)
        self.met_all = not self.unmet

    @property
    def pages(self) -> list[Exchange]:
        """Those that have been captured, in order."""
        return self.captured.pages

    def add_page(self, given: GivenPage) -> int:
        """Add the next page, and return its index."""
        self.require_open()
        if len(self.pages) == MAX_PAGES:
            raise InputError(f"{self.name} has reached the limit of {MAX_PAGES:,} pages in one run.", "Start another.")
        self.captured.add(given)
        if len(self.pages) == 1:
            self._begin_with(given.page.address)
        return len(self.pages) - 1

    def _begin_with(self, address: str) -> None:
        """The first page names the capture in its tokens."""
        self.start = f"lin:{tokens.prefix_of(address)}-"
        if self.before:
            firsts = [capture.stamps.first for capture in self.before.captures if capture.stamps]
            self.occurrence = firsts.count(address)

    def begin_records(self, counts: str) -> None:
        """Tokens are handed out from now on, so the pages so far give the capture its place among the others."""
        self.counts = counts
        self._preceding = self.captured.preceding()
        if self._preceding:
            self.standing = Standing(self.blobs, self._preceding, self._scratch)
            last = self._preceding.capture_of(-1).stamps
            self.last_steps.update(map(stamps.step_id, last.steps if last else ()))

    def note_drift(self, key: str, field: str) -> None:
        """Note a value that has changed, although its raw text and its rule have not."""
        with self.lock:
            self.drifted += 1
            self.first_drifted = self.first_drifted or (key, field)

    def step(self, field: str, given: RuleLike) -> state.Mapping:
        """The definition and version of a rule for a field. Its code and tables are stored the first time."""
        self.require_open()
        if field not in self.registered.fields:
            raise InputError(f'{self.name} has no field "{field}" in its map.', suggest(field, self.registered.fields))
        if (field, given) not in self.steps:
            self.steps[field, given] = self._measure(field, _as_rule(given))
        return self.steps[field, given]

    def converters(self, field: str, given: RuleLike, page: int) -> tuple[dict[type, Convert], Convert]:
        """Those of `stamped_values.converters`, for the page at this index, followed by the field's check."""
        quickest, general = converters(self.fields[field])
        rule = self.step(field, given).rule
        foresight = Foresight(rule, (quickest, general), partial(self.read_page, page))
        if has_no_rule(rule) and rule.type in types.DATED:
            quickest, general = {}, foresight.date
        if not rule.check:
            return quickest, general
        check = self._check(field, given).on_page(lambda: foresight.as_given.values())
        return {}, lambda value: check(quickest.get(type(value), general)(value))

    def read_page(self, index: int) -> PublishedPage:
        """The mapped attributes of a page, as a reader finds them."""
        layout = self.layout if self.closed else replace(self.layout, counts=self.counts or "record")
        dated = any(self.fields[field].type in types.DATED for field in self.registered.fields)
        try:
            return PublishedPage(self.blobs, self.pages[index], layout, self.sheet.attributes, dated=dated)
        except MissingExtraError:  # a worker need not install a reader for what it parses itself
            return PublishedPage(self.blobs, self.pages[index], layout, ())

    def foresee(self, field: str, given: RuleLike, values: Iterable[Any]) -> None:
        """Run a field's check on many values that are about to be stamped."""
        _, convert = converters(self.fields[field])
        written = []
        for value in values:
            with suppress(RefusedError):
                written.append(convert(value))
        self._check(field, given).learn(written)

    @property
    def slowly_checked(self) -> list[str]:
        """Of the fields stamped so far, those whose checks have to ask of each distinct value."""
        return [field for field, check in self._checks.items() if check.asks_of_each_value]

    def _check(self, field: str, given: RuleLike) -> ValueCheck:
        with self.lock:
            if field not in self._checks:
                self._checks[field] = ValueCheck(self.blobs, self.step(field, given))
            return self._checks[field]

    def _measure(self, field: str, rule: Rule) -> state.Mapping:
        line = self.registered.fields[field]
        kind = self.fields[field]
        names = {self.blobs.put(data): name for name, data in rule.files}
        measured = RuleDefinition(
            STAMP_ENGINE,
            "stamp",
            field,
            kind.type,
            attributes=tuple((name,) for name in line.attribute),
            unit=kind.unit,
            places=kind.places,
            check=kind.check,
            step=Step(rule.name, tuple(names)),
        )
        runnable = None
        if rule.program and line.attribute:
            files = {name: self.blobs.put(data) for name, data in rule.program.items()}
            runnable = Code(program.FILE, program.FUNCTION, files)
            names[files[program.FILE]] = program.FILE
        return state.Mapping(measured, version_of(measured), names, line.notes, program=runnable)

    def require_open(self) -> None:
        """Raise InputError if the run has ended."""
        if self.closed:
            raise InputError(
                f"The run that stamped {self.name} has ended.", "Capture and stamp inside its `with` block."
            )

    def close(self) -> None:
        """Take no more pages, records or stamps."""
        with self.lock:
            # With no `counts`, any further record takes the slow path, which refuses it.
            has_begun = self.counts is not None
            self.layout = replace(self.layout, counts=self.counts or "record", paged=len(self.pages) > 1)
            self.closed, self.counts = True, None
            if self.pages:
                self.captured.settle()
                self.moved = has_begun and self.captured.preceding() != self._preceding
            if self.standing:
                self.standing.close()
            for forget in self.on_close:
                forget()


def _as_rule(given: RuleLike) -> Rule:
    if isinstance(given, Rule):
        return given
    if callable(given):
        return Rule(name_of(given), given)
    return Rule(given or stamps.AS_GIVEN)
