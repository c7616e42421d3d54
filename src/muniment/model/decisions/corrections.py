"""The decision that gives fields a person's values."""

from collections.abc import Collection, Hashable, Sequence
from hashlib import sha256

from muniment.model import tokens
from muniment.model.canonical import Frozen, version_of
from muniment.model.captures import ERASED
from muniment.model.decisions.base import Decision, EntityId, StoreFacts
from muniment.model.runs import Named
from muniment.model.seals import Seal

KEPT_DIGITS = 2
"""Of the act of an erased correction. So few let its token be called erased, and confirm no guess at its value."""


def digest(*texts: str) -> str:
    """A hash that a decision keeps in place of published text."""
    return sha256(tokens.encode(texts)).hexdigest()[:32]


class Said(Frozen, frozen=True):
    """What the sources said of a field when it was corrected. It holds digests, since a decision outlives a purge."""

    value: str | None = None
    source: str | None = None
    raw: str | None = None
    keys: tuple[tuple[str, str], ...] = ()
    """Each source and key whose record named the entity."""
    cells: tuple[tuple[str, str], ...] = ()
    """For a record without an id, which may have twins: its other columns, each with its cell."""


class Correction(Frozen, frozen=True):
    """A person's value for one field of one entity, with what the sources `said` at the time."""

    jurisdiction: str
    entity: str
    field: str
    value: str
    said: Said
    line: int | None = None
    """Its line in the table of corrections that it came from."""
    unit: str | None = None
    reason: str | None = None
    """Its own, from its table. It takes the place of the decision's."""

    @property
    def is_erased(self) -> bool:
        """Whether its value has been destroyed. Then it makes no claim."""
        return self.value == ERASED

    def describe(self, kind: str = "") -> str:
        """Such as "year of town/7 to 1874". `kind` goes before the entity."""
        return f"{self.field} of {kind}{self.jurisdiction}/{self.entity} to {self.value}"


def measure_act(reason: str, evidence: Sequence[Named], corrections: Sequence[Correction], salt: str | None) -> str:
    """The hash of what was decided, without who or when."""
    rows = [(item.jurisdiction, item.entity, item.field, item.value) for item in corrections]
    addresses = [file.address for file in evidence]
    if salt:
        return version_of(reason, addresses, rows, salt)
    return version_of(reason, addresses, rows)


class CorrectDecision(Decision, frozen=True, kw_only=True, tag="correct"):
    """One or more corrections. They are numbered from 1, and each lapses by itself."""

    corrections: tuple[Correction, ...]
    act: str
    """See `measure_act`."""
    evidence: tuple[Named, ...] = ()
    occurrence: int = 0
    """How many earlier decisions have the same act."""
    seal: Seal | None = None
    """None in format 1."""
    salt: str | None = None
    """Of a table's. Each row's token is made from the act, which without it would confirm a guess at the others."""
    redacted: bool = False
    """An erasure has taken some of what its act is the hash of."""
    erased_files: tuple[str, ...] = ()
    """The addresses of its evidence that an erasure has destroyed."""

    def is_intact(self) -> bool:
        """Whether its act is the hash of its content, as far as that can still be told."""
        return self.redacted or self.act == measure_act(self.reason, self.evidence, self.corrections, self.salt)

    def token(self, number: int) -> str:
        """The token of its correction with this number."""
        item = self.corrections[number - 1]
        context = tokens.correction_context(self.act, self.occurrence, item.field)
        content = (item.jurisdiction, item.entity, item.value)
        return tokens.make(tokens.prefix_of(self.act), number, context, content, "c")

    def reason_for(self, number: int) -> str:
        """Why its correction with this number was made."""
        return self.corrections[number - 1].reason or self.reason

    def tokens(self) -> list[str]:
        return [self.token(index + 1) for index in range(len(self.corrections))]

    def entities(self) -> list[EntityId]:
        return [(item.jurisdiction, item.entity) for item in self.corrections]

    def files(self) -> tuple[Named, ...]:
        return tuple(file for file in self.evidence if file.address not in self.erased_files)

    def seals(self) -> list[Seal]:
        return [self.seal] if self.seal else []

    def bears_on(self, fields: Collection[str]) -> bool:
        return any(item.field in fields for item in self.corrections)

    def subjects(self) -> list[Hashable]:
        return [self.run, *((item.jurisdiction, item.entity, item.field) for item in self.corrections)]

    def describe(self, store: StoreFacts) -> str:
        if len(self.corrections) == 1:
            return f"corrected {self.corrections[0].describe(self.kind_in_words(store))}"
        return f"corrected {len(self.corrections):,} {self.kind_in_words(store)}values"
