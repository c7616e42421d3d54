"""One record of a captured page, and the stamping of its values. A stamp is one short hash and no I/O."""

from collections.abc import Callable, Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

import msgspec

from muniment.columns import RefusedError
from muniment.errors import InputError
from muniment.model import stamps, tokens
from muniment.resolve.stamped import read_interim
from muniment.stamp.sheet import INTERIM, RAW, Row
from muniment.stamp.standing import Known
from muniment.stamp.terms import RuleLike


class Plan(NamedTuple):
    """What is the same for every stamp of one field, by one rule, on one page."""

    at: int
    raws: list[int]
    convert: Callable[[Any], str]
    step: str
    encoded_step: str
    context: str


class Home(Protocol):
    """What a record needs of its page."""

    plans: dict[tuple[str, RuleLike], Plan]
    source_key: str
    fetched_at: datetime
    attributes: list[str]

    def plan(self, field: str, rule: RuleLike) -> Plan: ...
    def cite(self, cited: Iterable[str]) -> None: ...
    def start(self, origin: int, step: str) -> tuple[str, str]: ...
    def link(self, key: str, entity: str) -> str | None: ...


class Record:
    __slots__ = ("__weakref__", "_key", "_known", "_page", "_plans", "_repeat", "_row", "_start", "tokens")

    def __init__(self, page: Home, row: Row, start: str, repeat: int, known: Known | None) -> None:
        self._page, self._plans, self._row, self._start, self._repeat, self._known = (
            page,
            page.plans,
            row,
            start,
            repeat,
            known,
        )
        self._key = f"{len(row[1].encode())}:{row[1]}"
        self.tokens: dict[str, str | None] = {}
        """The token of each field that was stamped."""

    def stamp(self, field: str, value: Any, rule: RuleLike = None, inputs: Iterable[str | None] = ()) -> str | None:
        """Declare a field's value, and get its token. A blank makes no claim, and has none.

        `inputs` are the tokens that it was made from. A field may be stamped again: the last value stands.
        """
        at, raws, convert, step, encoded_step, context = self._plans.get((field, rule)) or self._page.plan(field, rule)
        row, made = self._row, self.tokens
        try:
            text = convert(value)
        except RefusedError as refusal:
            problem = f"{self.source_key}:{row[1]}: {str(value)[:80]!r} is no value for {field}: {refusal}."
            raise InputError(problem, "Give it in the field's own type, or None for no value.") from None
        if text and (inputs or self._repeat or not raws):
            step = self._step(field, step, inputs, bool(raws))
            encoded_step = f"{len(step)}:{step}"
        # The same as `tokens.make(…, stamps.items(…))`, which would triple the cost of a stamp.
        raw = row[raws[0]] if len(raws) == 1 else None
        items = f"{len(text)}:{text}{encoded_step}{len(raw)}:{raw}" if raw else ""
        if not (items and items.isascii()):
            items = self._encoded(field, text, step, raws)
        if field in made and (replaced := made[field]):
            kept = stamps.Interim(field, row[at], row[at + 1], replaced)
            row[INTERIM] = msgspec.json.encode([*read_interim(row[INTERIM]), kept]).decode()
        if not text:
            row[at] = row[at + 1] = ""
            made[field] = None
            return None
        row[at], row[at + 1], start = text, step, self._start
        if self._known and (origin := self._known.get(items)) is not None:
            if isinstance(origin, str):
                made[field] = origin
                return origin
            start, context = self._page.start(origin, step)
        made[field] = token = start + sha256(f"{context}{self._key}{items}".encode()).hexdigest()
        return token

    @property
    def source_key(self) -> str:
        return self._page.source_key

    @property
    def source_url(self) -> str | None:
        return self._page.link(self._row[1], self._row[2] or self._row[1])

    @property
    def fetched_at(self) -> datetime:
        return self._page.fetched_at

    @property
    def raw_source(self) -> str:
        """JSON of the mapped attributes. The others may be personal, and stay in the captured bytes."""
        return msgspec.json.encode({name: text.replace("\0", "␀") for name, text in self._raw.items()}).decode()

    @property
    def provenance(self) -> dict[str, Any]:
        """For the worker's own upsert: `FIELD_token` for each field, and the four columns of the row."""
        own = {name: getattr(self, name) for name in ("source_key", "source_url", "fetched_at", "raw_source")}
        return {f"{field}_token": token for field, token in self.tokens.items()} | own

    @property
    def _raw(self) -> dict[str, str]:
        return dict(zip(self._page.attributes, self._row[RAW:], strict=False))

    def _step(self, field: str, step: str, inputs: Iterable[str | None], quotes: bool) -> str:
        cited = [inputs] if isinstance(inputs, str) else [token for token in inputs if token is not None]
        if not (cited or quotes):
            advice = "Give the tokens that it was made from as `inputs`, or its attribute in the field map."
            raise InputError(f"{self.source_key}:{self._row[1]}: {field} would rest on no evidence.", advice)
        own = self.tokens.values()
        if others := [token for token in cited if token not in own]:
            self._page.cite(others)
        return stamps.write_step(step, self._repeat, cited)

    def _encoded(self, field: str, text: str, step: str, raws: list[int]) -> str:
        try:
            return tokens.encode(stamps.items("", text, step, *(self._row[index] for index in raws))[1:]).decode()
        except UnicodeEncodeError:
            problem = f"{self.source_key}:{self._row[1]}: {field} holds half of a surrogate pair."
            raise InputError(problem, "Decode the source's bytes with the right encoding.") from None
