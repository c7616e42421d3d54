"""One record of a captured page, and the stamping of its values. A stamp is one short hash and no I/O."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import msgspec

from muniment.model import stamps, tokens
from muniment.resolve.kinds.declared import read_interim
from muniment.rules.stamped_values import Convert
from muniment.stamp.sheet import INTERIM, Row
from muniment.stamp.standing import Known
from muniment.stamp.terms import RuleLike
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError

HALF_A_PAIR = "it holds half of a surrogate pair"
ROUNDED = "its worker's parser rounded it to a double: parse numbers exactly, as with json.loads(parse_float=Decimal)"
_LENGTHS = [f"{length}:" for length in range(1000)]
Hasher = Callable[[], Any]
"""Gives a SHA-256 that has taken in a context."""
Plan = tuple[RuleLike, int, int, dict[type, Convert], Convert, str, str, Hasher]
"""For every stamp of one field, by one rule, on one page: the rule, where the value and its only raw cell are in a row,
the converters, the step's cell plain and encoded, and the context. Unpacking a plain tuple is quickest."""


class Quotable(NamedTuple):
    """A mapped attribute: where its cell is in a row, and where the values are that are made from it."""

    name: str
    cell: int
    values: list[int]
    personal: bool


class Home(Protocol):
    """What a record needs of its page."""

    plans: dict[str, Plan]
    raws: dict[str, list[int]]
    values: dict[str, int]
    source_key: str
    fetched_at: datetime
    quotable: list[Quotable]
    note_drift: Callable[[str, str], None]
    last_steps: set[str]

    def plan(self, field: str, rule: RuleLike) -> Plan: ...
    def cite(self, step: str, cited: Iterable[str], own: Mapping[str, str | None]) -> None: ...
    def start(self, origin: int, step: str) -> tuple[str, Hasher]: ...
    def link(self, key: str, entity: str) -> str | None: ...


class WorkerRecord:
    """One record of a captured page, whose values a worker stamps. `WorkerPage.record` gives it."""

    __slots__ = ("__weakref__", "_key", "_known", "_page", "_plans", "_repeat", "_row", "_start", "tokens")

    def __init__(self, page: Home, row: Row, start: str, repeat: int, known: Known | None) -> None:
        self._page = page
        self._plans = page.plans
        self._row = row
        self._start = start  # how the token of a claim that is first stated here begins
        self._repeat = repeat  # how many earlier records of this run have its key
        self._known = known
        self._key = f"{len(row[0].encode())}:{row[0]}"
        self.tokens: dict[str, str | None] = {}
        """The token of each field that was stamped."""

    def stamp(self, field: str, value: Any, rule: RuleLike = None, inputs: Iterable[str | None] = ()) -> str | None:
        """Declare a field's value, and return its token. A blank makes no claim, and returns None.

        A value that does not fit the field's type, or fails its `check`, goes to quarantine and returns None too.
        `rule` is what made the value: a `Rule`, a function or a name. `inputs` are the tokens that it was made from.
        A field may be stamped again: the last value stands. The token resolves once the run has committed.

        Raises `InputError` for a field that is not in the source's map, an input that is not a token, a value with
        neither an attribute nor inputs to rest on, or a run that has ended.
        """
        # This is `tokens.make` over `stamps.items`, written out: here a function call is a tenth of the whole cost.
        plan = self._plans.get(field)
        if plan is None or plan[0] is not rule:
            plan = self._page.plan(field, rule)
        _, at, raw_at, quickest, convert, step, encoded_step, hasher = plan
        row = self._row
        made = self.tokens

        # The quick way to encode the claim is right for one raw cell of short ASCII text, and no inputs.
        try:
            text = quickest.get(type(value), convert)(value)
            raw = row[raw_at]
            items = f"{self._key}{_LENGTHS[len(text)]}{text}{encoded_step}{_LENGTHS[len(raw)]}{raw}"
        except IndexError:  # a long text, or not exactly one raw cell
            raw = ""
        except RefusedError as refusal:
            self.refuse(field, str(refusal), rule)
            return None
        if (inputs or self._repeat or not raw or not items.isascii()) and text:
            try:
                step, items = self._in_full(field, text, step, inputs)
            except RefusedError as refusal:
                self.refuse(field, str(refusal), rule)
                return None

        if row[at]:
            self._keep_interim(field, at)
        if not text:
            row[at] = row[at + 1] = ""
            made[field] = None
            if self._known and not inputs:
                self._look_for_drift_to_blank(field, step)
            return None
        row[at] = text
        row[at + 1] = step

        # A claim that the source already makes keeps the token of the place where it was first stated.
        start = self._start
        if self._known:
            origin = self._known.get(items)
            if origin is None:
                self._look_for_drift(field, text, step, items)
            elif isinstance(origin, str):
                made[field] = origin
                return origin
            else:
                start, hasher = self._page.start(origin, step)
        digest = hasher()
        digest.update(items.encode())
        token: str = start + digest.hexdigest()
        made[field] = token
        return token

    def refuse(self, field: str, reason: str, rule: RuleLike = None) -> None:
        """Send a field to quarantine, for a reason of the worker's own, such as raw text that it cannot parse."""
        _, at, _, _, _, step, _, _ = self._page.plan(field, rule)
        if self._row[at]:
            self._keep_interim(field, at)
        self._row[at] = ""
        self._row[at + 1] = stamps.write_refusal(step, storable(reason) or "its worker refused it")
        self.tokens[field] = None

    @property
    def values(self) -> dict[str, str | None]:
        """The value of each field that was stamped, as the store writes it. None if it is blank or in quarantine."""
        row, places = self._row, self._page.values
        return {field: row[places[field]] or None for field in self.tokens}

    @property
    def quarantined(self) -> dict[str, str]:
        """The reason of each field that went to quarantine."""
        row, reasons = self._row, {}
        for field, token in self.tokens.items():
            if token is None and (step := row[self._page.values[field] + 1]):
                reasons[field] = step.partition(stamps.REFUSED)[2]
        return reasons

    @property
    def rejected(self) -> str | None:
        """The reason, if the whole record went to quarantine. Then none of its stamps makes a claim."""
        return None

    @property
    def source_key(self) -> str:
        """The name of the record's source."""
        return self._page.source_key

    @property
    def source_url(self) -> str | None:
        """The record's URL by the source's `link`, or else its page's URL, or None if there is neither."""
        return self._page.link(self._row[0], self._row[1] or self._row[0])

    @property
    def fetched_at(self) -> datetime:
        """When the record's page was fetched, in UTC."""
        return self._page.fetched_at

    @property
    def raw_source(self) -> str:
        """JSON of the attributes behind the values stamped so far.

        One that is personal, or that a field without a value reads, is left out unless it is itself a stamped value.
        """
        row = self._row
        shown = {}
        for name, cell, value_cells, personal in self._page.quotable:
            text = row[cell]
            values = [row[at] for at in value_cells]
            is_delivered = text.strip() in filter(None, values)
            if is_delivered or (all(values) and not personal):
                shown[name] = text.replace("\0", "␀")
        return msgspec.json.encode(shown).decode()

    @property
    def provenance(self) -> dict[str, Any]:
        """A dict for the worker's own upsert.

        It has `FIELD_token` for each stamped field, and `source_key`, `source_url`, `fetched_at` and `raw_source`.
        """
        own = {name: getattr(self, name) for name in ("source_key", "source_url", "fetched_at", "raw_source")}
        return {f"{field}_token": token for field, token in self.tokens.items()} | own

    def _look_for_drift(self, field: str, text: str, step: str, items: str) -> None:
        """The value is new. It has drifted if a standing one has the same step and raw text, which end its items."""
        grounds = items[len(f"{self._key}{len(text.encode())}:{text}") :]
        for known in self._known or ():
            if known.endswith(grounds):
                if stamps.inputs_of(step) or any(map(str.strip, self._raws(field))):
                    self._page.note_drift(self._row[0], field)
                return
        # A blank keeps no step, so its rule is taken to be one that the last capture had.
        if step in self._page.last_steps and not any(step in known for known in self._known or ()):
            raws = self._raws(field)
            if any(map(str.strip, raws)) and _encoded(self._row[0], "", "", *raws) in (self._known or ()):
                self._page.note_drift(self._row[0], field)

    def _look_for_drift_to_blank(self, field: str, step: str) -> None:
        raws = self._raws(field)
        if any(map(str.strip, raws)):
            grounds = _encoded("", "", step, *raws).removeprefix("0:0:")
            if any(known.endswith(grounds) for known in self._known or ()):
                self._page.note_drift(self._row[0], field)

    def _raws(self, field: str) -> list[str]:
        return [self._row[index] for index in self._page.raws[field]]

    def _keep_interim(self, field: str, at: int) -> None:
        """The field was stamped before. That token was handed out, so its claim is kept too."""
        row = self._row
        kept = stamps.Interim(field, row[at], row[at + 1], str(self.tokens[field]))
        row[INTERIM] = msgspec.json.encode([*read_interim(row[INTERIM]), kept]).decode()

    def _in_full(self, field: str, text: str, step: str, inputs: Iterable[str | None]) -> tuple[str, str]:
        """The step's cell and the encoded items, for any stamp."""
        place = f"{self.source_key}:{self._row[0]}"
        raws = self._raws(field)
        given = [inputs] if isinstance(inputs, str) else list(inputs)
        cited = [token for token in given if token is not None]
        if given and not (cited or raws):
            raise RefusedError("none of its inputs has a value")
        if not (cited or raws):
            advice = "Give the tokens that it was made from as `inputs`, or its attribute in the field map."
            raise InputError(f"{place}: {field} would rest on no evidence.", advice)
        self._page.cite(step, cited, self.tokens)
        step = stamps.write_step(step, self._repeat, cited)
        try:
            return step, _encoded(self._row[0], text, step, *raws)
        except UnicodeEncodeError:
            raise RefusedError(HALF_A_PAIR) from None


class RejectedRecord(WorkerRecord):
    """A record that went to quarantine whole. It takes the same calls, so that a worker's loop goes on."""

    __slots__ = ("_reason",)

    def __init__(self, page: Home, row: Row, reason: str) -> None:
        super().__init__(page, row, "", 0, None)
        self._reason = reason

    def stamp(self, field: str, value: Any, rule: RuleLike = None, inputs: Iterable[str | None] = ()) -> None:
        self.refuse(field, self._reason, rule)

    @property
    def rejected(self) -> str:
        return self._reason


class RoundedRecord(WorkerRecord):
    """A record with a number that lost digits before the worker saw it. The fields in `harmed` go to quarantine."""

    __slots__ = ("harmed",)
    harmed: set[str]

    def stamp(self, field: str, value: Any, rule: RuleLike = None, inputs: Iterable[str | None] = ()) -> str | None:
        if field not in self.harmed:
            return super().stamp(field, value, rule, inputs)
        self.refuse(field, ROUNDED, rule)
        return None


class ErasedRecord(RoundedRecord):
    """A record of someone who has been erased. The fields in `erased` give the worker no value, token or raw text."""

    __slots__ = ("erased",)
    erased: set[str]

    def stamp(self, field: str, value: Any, rule: RuleLike = None, inputs: Iterable[str | None] = ()) -> str | None:
        given = [inputs] if isinstance(inputs, str) else list(inputs)
        if field in self.erased:
            super().stamp(field, value, rule, given)  # the commit learns from it what to take out of the page
            self.tokens[field] = None
            return None
        if None in given and not self.erased.isdisjoint(self.tokens):
            self.refuse(field, "one of its inputs may be erased", rule)
            return None
        return super().stamp(field, value, rule, given)

    @property
    def values(self) -> dict[str, str | None]:
        return super().values | dict.fromkeys(self.erased & self.tokens.keys())

    @property
    def quarantined(self) -> dict[str, str]:
        return super().quarantined | dict.fromkeys(self.erased & self.tokens.keys(), "it has been erased")

    @property
    def raw_source(self) -> str:
        places = {self._page.values[field] for field in self.erased}
        hidden = {one.name for one in self._page.quotable if places.intersection(one.values)}
        shown = msgspec.json.decode(super().raw_source)
        return msgspec.json.encode({name: text for name, text in shown.items() if name not in hidden}).decode()


def _encoded(key: str, value: str, step: str, *raws: str) -> str:
    return tokens.encode(stamps.items(key, value, step, *raws)).decode()


def storable(text: object) -> str:
    """Text on one line, with "?" for any character that UTF-8 cannot hold."""
    return " ".join(str(text).encode(errors="replace").decode().split())
