"""One record of a captured page, and the stamping of its values. A stamp is one short hash and no I/O."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Protocol

import msgspec

from muniment.model import stamps, tokens
from muniment.resolve.kinds.declared import read_interim
from muniment.stamp.sheet import INTERIM, RAW, Row
from muniment.stamp.standing import Known
from muniment.stamp.terms import RuleLike
from muniment.stamp.values import Convert
from muniment.support.columns import RefusedError
from muniment.support.errors import InputError

_LENGTHS = [f"{length}:" for length in range(1000)]
Hasher = Callable[[], Any]
"""Gives a SHA-256 that has taken in a context."""
Plan = tuple[RuleLike, int, int, dict[type, Convert], Convert, str, str, Hasher]
"""For every stamp of one field, by one rule, on one page: the rule, where the value and its only raw cell are in a row,
the converters, the step's cell plain and encoded, and the context. Unpacking a plain tuple is quickest."""


class Home(Protocol):
    """What a record needs of its page."""

    plans: dict[str, Plan]
    raws: dict[str, list[int]]
    source_key: str
    fetched_at: datetime
    attributes: list[str]
    personal: list[str]

    def plan(self, field: str, rule: RuleLike) -> Plan: ...
    def cite(self, cited: Iterable[str]) -> None: ...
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

        `rule` is what made the value: a `Rule`, a function or a name. `inputs` are the tokens that it was made from.
        A field may be stamped again: the last value stands. The token resolves once the run has committed.

        Raises `InputError` for a field that is not in the source's map, a value that does not fit the field's type, an
        input that is not a token, a value with neither an attribute nor inputs to rest on, or a run that has ended.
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
            problem = f"{self.source_key}:{row[0]}: {str(value)[:80]!r} is no value for {field}: {refusal}."
            raise InputError(problem, "Give it in the field's own type, or None for no value.") from None
        if (inputs or self._repeat or not raw or not items.isascii()) and text:
            step, items = self._in_full(field, text, step, inputs)

        if row[at]:  # stamped before: that token was handed out, so its claim is kept too
            kept = stamps.Interim(field, row[at], row[at + 1], str(made[field]))
            row[INTERIM] = msgspec.json.encode([*read_interim(row[INTERIM]), kept]).decode()
        if not text:
            row[at] = row[at + 1] = ""
            made[field] = None
            return None
        row[at] = text
        row[at + 1] = step

        # A claim that the source already makes keeps the token of the place where it was first stated.
        start = self._start
        if self._known and (origin := self._known.get(items)) is not None:
            if isinstance(origin, str):
                made[field] = origin
                return origin
            start, hasher = self._page.start(origin, step)
        digest = hasher()
        digest.update(items.encode())
        token: str = start + digest.hexdigest()
        made[field] = token
        return token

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
        """JSON of the mapped attributes, less those of a field that was blanked, or is personal and has no value.

        The rest stay in the captured bytes.
        """
        raw = self._raw
        for index in self._withheld():
            del raw[self._page.attributes[index - RAW]]
        return msgspec.json.encode({name: text.replace("\0", "␀") for name, text in raw.items()}).decode()

    def _withheld(self) -> set[int]:
        """Where the row has text that the worker's own row would otherwise not give away."""
        personal = self._page.personal
        if not personal and all(self.tokens.values()):
            return set()

        def cells_of(fields: Iterable[str]) -> set[int]:
            return {index for field in fields for index in self._page.raws[field] if self._row[index]}

        stated = {field for field, token in self.tokens.items() if token}
        blanked = cells_of(self.tokens) - cells_of(stated)
        return blanked | (cells_of(personal) - cells_of(stated.intersection(personal)))

    @property
    def provenance(self) -> dict[str, Any]:
        """A dict for the worker's own upsert.

        It has `FIELD_token` for each stamped field, and `source_key`, `source_url`, `fetched_at` and `raw_source`.
        """
        own = {name: getattr(self, name) for name in ("source_key", "source_url", "fetched_at", "raw_source")}
        return {f"{field}_token": token for field, token in self.tokens.items()} | own

    @property
    def _raw(self) -> dict[str, str]:
        return dict(zip(self._page.attributes, self._row[RAW:], strict=False))

    def _in_full(self, field: str, text: str, step: str, inputs: Iterable[str | None]) -> tuple[str, str]:
        """The step's cell and the encoded items, for any stamp."""
        place = f"{self.source_key}:{self._row[0]}"
        raws = [self._row[index] for index in self._page.raws[field]]
        cited = [inputs] if isinstance(inputs, str) else [token for token in inputs if token is not None]
        if not (cited or raws):
            advice = "Give the tokens that it was made from as `inputs`, or its attribute in the field map."
            raise InputError(f"{place}: {field} would rest on no evidence.", advice)
        self._page.cite([token for token in cited if token not in self.tokens.values()])
        step = stamps.write_step(step, self._repeat, cited)
        try:
            return step, tokens.encode(stamps.items(self._row[0], text, step, *raws)).decode()
        except UnicodeEncodeError:
            advice = "Decode the source's bytes with the right encoding."
            raise InputError(f"{place}: {field} holds half of a surrogate pair.", advice) from None
