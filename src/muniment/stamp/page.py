"""A page that a worker has captured, and the records that it finds there."""

import re
import weakref
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from hashlib import sha256
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from muniment.model import clock, stamps, tokens
from muniment.model.captures import Exchange
from muniment.model.layout import MEMBER_SPAN
from muniment.model.names import PLACEHOLDER, find_column
from muniment.stamp.pending import PendingCapture
from muniment.stamp.record import Hasher, Plan, WorkerRecord
from muniment.stamp.terms import RuleLike
from muniment.stamp.values import converters, text_of
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError

_ZERO_FRACTION = re.compile(r"(-?[0-9]+)\.0+")
_ABSENT = object()


class WorkerPage:
    def __init__(self, source: PendingCapture, exchange: Exchange, index: int) -> None:
        self._source, self._exchange, self._first = source, exchange, index * MEMBER_SPAN
        self.address, self.name = exchange.address, exchange.name
        self.source_key, self.attributes = source.name, source.sheet.attributes
        self.fetched_at = datetime.fromisoformat(exchange.time)
        self.plans: dict[str, Plan] = {}
        """Each field's latest."""
        self._plans: dict[tuple[str, RuleLike], Plan] = {}
        self.raws = source.sheet.raws
        self._pick = itemgetter(*self.attributes) if len(self.attributes) > 1 else None
        self._taken: set[int] = set()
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
        """Begin a record about an entity. `raw` is its attributes as published; only the mapped ones are kept.

        One locator says where it is: its `line` as an editor counts, its `row` in a sheet, which `feature` of a list it
        is (from 1), or a `place` in your own words. `key` is its id in the source, if that is not the entity's.
        """
        source = self._source
        counts, number = (
            ("line", line) if line is not None else ("row", row) if row is not None else ("feature", feature)
        )
        if (line, row, feature, place or None).count(None) != 3:
            raise InputError(f"A record of {self.name} needs one locator.", "Give line, row, feature or place.")
        try:
            entity = _identifier(entity, "entity")
            key = entity if key is None else _identifier(key, "key")
            cells = self._cells(raw)
            f"{key}{entity}{place}".encode()
        except (RefusedError, UnicodeEncodeError) as error:
            why = error if isinstance(error, RefusedError) else "it holds half of a surrogate pair"
            raise InputError(f"{self.name} {place or f'{counts} {number}'}: {why}.", "Mend it, or skip it.") from None
        day = "" if effective is None or not text_of(effective) else clock.parse_day(effective)
        with source.lock:
            counts, number = ("record", len(self._taken) + 1) if place else (counts, number)
            if (
                counts != source.counts
                or type(number) is not int
                or not 0 < number < MEMBER_SPAN
                or number in self._taken
            ):
                number = self._checked(counts, number)
            self._taken.add(number)
            source.keyed, source.dated = source.keyed or key != entity, source.dated or bool(day)
            repeat = source.repeats[key] = source.repeats.get(key, -1) + 1
            position, sheet = self._first + number, source.sheet
            cells = [key, "" if key == entity else entity, day, "", "", place or "", *cells, *sheet.blank]
            record = WorkerRecord(
                self, cells, f"{source.start}{position}-", repeat, source.standing.of(key) if source.standing else None
            )
            sheet.add(position, cells, weakref.ref(record))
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
        **options: Any,
    ) -> Any:
        """Stamp each column that is named after a field, and return the table with its provenance columns added.

        A row's record is found in this page by `key`, whose name there is `attribute`; or, where keys repeat, by the
        line, row or feature in the column `locator`. `inputs` names, for a field, other fields or columns of tokens.
        `options` are settings such as sheet and encoding.
        """
        from muniment.stamp.table import Columns, TablePage, stamp_table  # it loads the readers

        columns = Columns(key, attribute or key, locator, entity, effective)
        page = TablePage(self.name, self.address, self.attributes, self.record)
        return stamp_table(page, self._source, table, columns, rules or {}, inputs or {}, options)

    def plan(self, field: str, rule: RuleLike) -> Plan:
        source = self._source
        with source.lock:
            step = source.step(field, rule)
            if (field, rule) not in self._plans:
                cell, raws = stamps.step_id(step.version), self.raws[field]
                context = tokens.stamp_context(source.name, self.address, source.occurrence, step.version, field)
                places = source.sheet.values[field], raws[0] if len(raws) == 1 else source.sheet.width
                hasher = sha256(context.encode()).copy
                self._plans[field, rule] = (
                    rule,
                    *places,
                    *converters(source.fields[field]),
                    cell,
                    f"{len(cell)}:{cell}",
                    hasher,
                )
            self.plans[field] = plan = self._plans[field, rule]
        return plan

    def cite(self, cited: Iterable[str]) -> None:
        for token in cited:
            if not isinstance(token, str) or not tokens.is_token(token):
                raise InputError(f"The input {str(token)[:100]!r} is not a token.", "Give what `stamp` returned.")
            self._source.cited.add(token)

    def start(self, origin: int, step: str) -> tuple[str, Hasher]:
        assert self._source.standing
        return self._source.standing.start(origin, step)

    def link(self, key: str, entity: str) -> str | None:
        if template := self._source.registered.link:
            cells = {"key": key, "entity": entity}
            return PLACEHOLDER.sub(lambda found: quote(cells[found[1]], safe=""), template)
        return self._exchange.canonical_url or self._exchange.loaded_url or None

    def _cells(self, raw: Mapping[str, Any]) -> list[str]:
        if self._pick and self._source.met_all and type(raw) is dict:
            try:
                "".join(cells := list(self._pick(raw))).encode()
                return cells
            except (KeyError, TypeError):  # some cell is absent, or is not text
                pass
        if not hasattr(raw, "get"):
            raise RefusedError(f"its attributes are a {type(raw).__name__}, not a mapping")
        cells = [raw.get(name, _ABSENT) for name in self.attributes]
        if not self._source.met_all:
            self._source.meet(name for name in self.attributes if _attribute(raw, name) is not _ABSENT)
        cells = [
            cell if type(cell) is str else _text(_attribute(raw, name) if cell is _ABSENT else cell)
            for name, cell in zip(self.attributes, cells, strict=True)
        ]
        "".join(cells).encode()
        return cells

    def _checked(self, counts: str, number: Any) -> int:
        source = self._source
        source.require_open()
        if source.counts not in (None, counts):
            raise InputError(f"{self.name}: earlier records were located by {source.counts}.", "Keep to one locator.")
        if not hasattr(number, "__index__") or not 0 < number < MEMBER_SPAN:
            raise InputError(f"{self.name}: {number!r} is not a {counts}.", "They are whole numbers, from 1.")
        if number in self._taken:
            advice = "Stamp all of its fields on the one record. If several records share it, locate them by `place`."
            raise InputError(f"{self.name} {counts} {number} already has a record.", advice)
        source.counts = counts
        return int(number)


def _identifier(given: Any, what: str) -> str:
    text = (given if type(given) is str else text_of(given)).strip()
    if not text:
        raise RefusedError(f"its {what} is blank")
    return found[1] if "." in text and (found := _ZERO_FRACTION.fullmatch(text)) else text


def _text(cell: Any) -> str:
    return "" if cell is _ABSENT else text_of(cell)


def _attribute(raw: Any, name: str) -> Any:
    """By its name in any letter case and spacing, or by a dotted path."""
    if name in raw:
        return raw[name]
    names = [key for key in raw.keys() if isinstance(key, str)]  # noqa: SIM118 (a pandas row iterates over values)
    if (index := find_column((name,), names)) is not None:
        return raw[names[index]]
    first, dot, rest = name.partition(".")
    return _attribute(raw[first], rest) if dot and isinstance(raw.get(first), Mapping) else _ABSENT
