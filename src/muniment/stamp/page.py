"""A page that a worker has captured, and the records that it finds there."""

import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from hashlib import sha256
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from muniment.explain.record_url import page_link
from muniment.model import clock, stamps, tokens
from muniment.model.captures import Exchange
from muniment.model.layout import MEMBER_SPAN
from muniment.model.names import PLACEHOLDER, find_column, fold
from muniment.rules.stamped_values import text_of
from muniment.stamp.pending import PendingCapture
from muniment.stamp.record import (
    HALF_A_PAIR,
    ErasedRecord,
    Hasher,
    Plan,
    Quotable,
    RejectedRecord,
    RoundedRecord,
    WorkerRecord,
    storable,
)
from muniment.stamp.rounding import LongNumbers
from muniment.stamp.sheet import RAW
from muniment.stamp.terms import RuleLike
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError

_ZERO_FRACTION = re.compile(r"(-?[0-9]+)\.0+")
_ABSENT = object()


class WorkerPage:
    """One captured file or page, on which a worker begins records. `WorkerSource.capture` gives it."""

    def __init__(self, source: PendingCapture, exchange: Exchange, index: int) -> None:
        self.address = exchange.address
        self.name = exchange.name
        self.fetched_at = datetime.fromisoformat(exchange.time)
        self.source_key = source.name
        self.attributes = source.sheet.attributes
        self.quotable = _quotable(source)
        self.raws = source.sheet.raws
        self.values = source.sheet.values
        self.note_drift: Callable[[str, str], None] = source.note_drift
        self.last_steps = source.last_steps
        self.plans: dict[str, Plan] = {}
        """Each field's latest."""
        self._plans: dict[tuple[str, RuleLike], Plan] = {}
        self._source = source
        self._exchange = exchange
        self._first = index * MEMBER_SPAN
        # With only one name, `itemgetter` would give a cell and not a tuple.
        self._pick = itemgetter(*self.attributes) if len(self.attributes) > 1 else None
        self._taken: set[int] = set()
        self._has_parsed_cells = False
        self._long_numbers: LongNumbers | None = None
        # Without a plan, a stamp after the run's end takes the slow path, which refuses it.
        source.on_close.append(self.plans.clear)

    def record(
        self,
        entity: Any,
        raw: Mapping[str, Any],
        *,
        line: int | None = None,
        row: int | None = None,
        feature: int | None = None,
        place: str | None = None,
        key: Any = None,
        effective: date | str | None = None,
    ) -> WorkerRecord:
        """Begin a record about an entity, and return it so that its values can be stamped.

        `raw` is its attributes as published; only the mapped ones are kept. One locator says where it is: its `line` as
        an editor counts, its `row` in a sheet, which `feature` of a list it is (from 1), or a `place` in your own
        words. `key` is its id in the source, if that is not the entity's. `effective` is the date from which it holds.

        A record with a blank entity or key, or an `effective` that is no date, goes to quarantine: see its `rejected`.

        Raises `InputError` for no locator or several, for a line, row or feature that already has a record, for another
        kind of locator than earlier records had, or if the run has ended.
        """
        source = self._source
        if (line, row, feature, place or None).count(None) != 3:
            raise InputError(f"A record of {self.name} needs one locator.", "Give line, row, feature or place.")
        number: int | None
        if line is not None:
            counts, number = "line", line
        elif row is not None:
            counts, number = "row", row
        else:
            counts, number = "feature", feature

        reason = None
        try:
            entity = _identifier(entity, "entity")
            key = entity if key is None else _identifier(key, "key")
            cells, blank = self._cells(raw)
            f"{key}{entity}{place}".encode()  # raises for text that cannot be stored
            day = "" if effective is None else _day(effective)
        except RefusedError as refusal:
            reason = str(refusal)
        except UnicodeEncodeError:
            reason = HALF_A_PAIR

        with source.lock:
            if place:
                counts, number = "record", len(self._taken) + 1
            if (
                counts != source.counts
                or type(number) is not int
                or not 0 < number < MEMBER_SPAN
                or number in self._taken
            ):
                number = self._checked(counts, number)
            self._taken.add(number)
            position = self._first + number
            if reason:
                return self._reject(position, entity if key is None else key, entity, reason)

            other_entity = ""
            if key != entity:
                other_entity = entity
                source.keyed = True
            if day:
                source.dated = True
            repeat = source.repeats[key] = source.repeats.get(key, -1) + 1
            known = source.standing.of(key) if source.standing else None

            harmed = self._restore_digits(number, cells) if self._has_parsed_cells else None
            cells = [key, other_entity, day, "", "", place or "", *cells, *blank]  # a `sheet.Row`
            start = f"{source.start}{position}-"
            record: WorkerRecord
            if source.erased_entities and (erased := source.erased_entities.get(entity) or source.erased_keys.get(key)):
                record = ErasedRecord(self, cells, start, repeat, known)
                record.harmed, record.erased = harmed or set(), erased
            elif harmed:
                record = RoundedRecord(self, cells, start, repeat, known)
                record.harmed = harmed
            else:
                record = WorkerRecord(self, cells, start, repeat, known)
            source.sheet.add(position, cells, weakref.ref(record))
        return record

    def stamp_table(
        self,
        table: Any,
        *,
        key: str,
        rules: Mapping[str, RuleLike] | RuleLike = None,
        inputs: Mapping[str, Iterable[str]] | None = None,
        attribute: str | None = None,
        locator: str | None = None,
        entity: str | None = None,
        effective: str | None = None,
        kind: str | None = None,
        **options: Any,
    ) -> Any:
        """Stamp each column that is named after a field, and return the table with its provenance columns added.

        A row's record is found in this page by `key`, whose name there is `attribute`; or, where keys repeat, by the
        line, row or feature in the column `locator`. `inputs` names, for a field, other fields or columns of tokens.
        `options` are settings such as sheet and encoding. `kind`, if it is given, must be that of the page's source.

        A value that goes to quarantine is null in the table that is returned.

        Raises `InputError` if a row has no record in this page or more than one, or if a named column is missing.
        """
        from muniment.stamp.table import Columns, TablePage, stamp_table  # it loads the readers

        if kind not in (None, self._source.kind_name):
            problem = f"{self._source.name} is a source of the kind {self._source.kind_name}, not {kind}."
            raise InputError(problem, f'Stamp them in a source of their own: `run.source(…, kind="{kind}")`.')
        columns = Columns(key=key, attribute=attribute or key, locator=locator, entity=entity, effective=effective)
        page = TablePage(self.name, self.address, self.attributes, self.record)
        return stamp_table(page, self._source, table, columns, rules or {}, inputs or {}, options)

    def plan(self, field: str, rule: RuleLike) -> Plan:
        """For a record: what all the stamps of this field by this rule share."""
        with self._source.lock:
            step = self._source.step(field, rule)
            if (field, rule) not in self._plans:
                self._plans[field, rule] = self._new_plan(field, rule, step.version)
            plan = self.plans[field] = self._plans[field, rule]
        return plan

    def _new_plan(self, field: str, rule: RuleLike, version: str) -> Plan:
        source = self._source
        value_at = source.sheet.values[field]
        raws = self.raws[field]
        # Without exactly one raw cell, an index past the row's end sends `stamp` down its slow path.
        raw_at = raws[0] if len(raws) == 1 else source.sheet.width
        quickest, convert = source.converters(field, rule, self._first // MEMBER_SPAN)
        step = stamps.step_id(version)
        context = tokens.stamp_context(source.name, self.address, source.occurrence, version, field)
        hasher = sha256(context.encode()).copy
        return rule, value_at, raw_at, quickest, convert, step, f"{len(step)}:{step}", hasher

    def cite(self, step: str, cited: Iterable[str], own: Mapping[str, str | None]) -> None:
        """For a record with the tokens `own`: note a step's inputs. The commit checks that any others resolve."""
        for token in cited:
            if field := next((name for name, made in own.items() if made == token), None):
                self._source.cited_fields[step].add(field)
            elif isinstance(token, str) and tokens.is_token(token):
                self._source.cited[step].add(token)
            else:
                raise InputError(f"The input {str(token)[:100]!r} is not a token.", "Give what `stamp` returned.")

    def start(self, origin: int, step: str) -> tuple[str, Hasher]:
        """For a record: how the token of an earlier claim begins, and a hash that has taken in its context."""
        assert self._source.standing
        return self._source.standing.start(origin, step)

    def link(self, key: str, entity: str) -> str | None:
        """For a record: its URL by the source's `link`, or else this page's."""
        if template := self._source.registered.link:
            cells = {"key": key, "entity": entity}
            return PLACEHOLDER.sub(lambda found: quote(cells[found[1]], safe=""), template)
        return page_link(self._exchange.canonical_url or self._exchange.loaded_url, entity)

    def _restore_digits(self, number: int, cells: list[str]) -> set[str]:
        if self._long_numbers is None:
            self._long_numbers = LongNumbers(self._source, self._first // MEMBER_SPAN)
        return self._long_numbers.restore(number, cells)

    def _reject(self, position: int, key: Any, entity: Any, reason: str) -> RejectedRecord:
        sheet = self._source.sheet
        key, entity = _legible(key), _legible(entity)
        sheet.reject(position, key, entity, reason)
        return RejectedRecord(self, [key, entity, *[""] * (sheet.width - 2)], reason)

    def _cells(self, raw: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """The text of each mapped attribute, and the cells of the fields before any is stamped.

        Raises UnicodeEncodeError for text that cannot be stored.
        """
        blank = self._source.sheet.blank
        if self._pick and self._source.met_all and type(raw) is dict:
            try:
                cells = list(self._pick(raw))
                "".join(cells).encode()
                return cells, blank
            except (KeyError, TypeError):  # some cell is absent, or is not text
                pass
        if not hasattr(raw, "get"):
            raise RefusedError(f"its attributes are a {type(raw).__name__}, not a mapping")
        if not self._source.met_all:
            self._source.meet(name for name in self.attributes if _attribute(raw, name) is not _ABSENT)
        cells, absent = [], []
        for name in self.attributes:
            cell = raw.get(name, _ABSENT)
            if cell is _ABSENT:
                cell = _attribute(raw, name)
            if type(cell) is str:
                cells.append(cell)
            elif cell is _ABSENT:
                cells.append("")
                absent.append(name)
            else:
                cells.append(text_of(cell))
                self._has_parsed_cells = True
        "".join(cells).encode()
        return cells, self._source.sheet.blank_without(absent) if absent else blank

    def _checked(self, counts: str, number: Any) -> int:
        """The slow path of a locator: refuse a bad one, or else take it as the source's way of counting."""
        source = self._source
        source.require_open()
        if source.counts not in (None, counts):
            raise InputError(f"{self.name}: earlier records were located by {source.counts}.", "Keep to one locator.")
        if not hasattr(number, "__index__") or not 0 < number < MEMBER_SPAN:
            raise InputError(f"{self.name}: {number!r} is not a {counts}.", "They are whole numbers, from 1.")
        if number in self._taken:
            advice = "Stamp all of its fields on the one record. If several records share it, locate them by `place`."
            raise InputError(f"{self.name} {counts} {number} already has a record.", advice)
        if source.counts is None:
            source.begin_records(counts)
        return int(number)


def _quotable(source: PendingCapture) -> list[Quotable]:
    readers: dict[str, list[str]] = {}
    for field, line in source.registered.fields.items():
        for name in line.attribute:
            readers.setdefault(fold(name), []).append(field)
    found = []
    for cell, name in enumerate(source.sheet.attributes, RAW):
        fields = readers[fold(name)]
        values = [source.sheet.values[field] for field in fields]
        found.append(Quotable(name, cell, values, personal=any(source.fields[field].personal for field in fields)))
    return found


def _identifier(given: Any, what: str) -> str:
    """An id as text. One that a dataframe has turned into 12.0 is 12."""
    text = given.strip() if type(given) is str else text_of(given).strip()
    if not text:
        raise RefusedError(f"its {what} is blank")
    if "." in text:
        found = _ZERO_FRACTION.fullmatch(text)
        if found:
            return found[1]
    return text


def _legible(given: Any) -> str:
    """What can be made of a rejected record's id, so that `why` finds it."""
    try:
        return storable(_identifier(given, "id"))
    except RefusedError:
        return ""


def _day(effective: Any) -> str:
    text = text_of(effective).strip()
    if not text:
        return ""
    try:
        return clock.parse_day(effective if isinstance(effective, date) else text)
    except InputError:
        raise RefusedError("its effective date is not written like 2024-03-14") from None


def _attribute(raw: Any, name: str) -> Any:
    """By its name in any letter case and spacing, or by a dotted path."""
    if name in raw:
        return raw[name]
    names = [key for key in raw.keys() if isinstance(key, str)]  # noqa: SIM118 (a pandas row iterates over values)
    index = find_column((name,), names)
    if index is not None:
        return raw[names[index]]
    first, dot, rest = name.partition(".")
    if dot and isinstance(raw.get(first), Mapping):
        return _attribute(raw[first], rest)
    return _ABSENT
