"""One attempt at a run: planned against the head of the ledger, and committed whole or not at all."""

import getpass
import os
import platform
import secrets
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar

from muniment.model import clock
from muniment.model.runs import Named, Run
from muniment.model.state import Source, SourceRef, State
from muniment.store import Store
from muniment.store.ledger import FORMAT
from muniment.version import __version__

T = TypeVar("T")
_LIBRARIES = ("duckdb", "pyarrow")


class _OvertakenError(Exception):
    """Another writer committed first."""


class Transaction:
    def __init__(self, store: Store, actor: str | None, id: str | None = None) -> None:
        self.store = store
        self.actor = actor_named(actor)
        self.id = id or new_id()
        self._head = store.ledger.head()
        self.position = self._head.run.position + 1 if self._head else 1
        self.before = store.state(self._head.run.state) if self._head else State()
        self.started = self._now()

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {ref.name: self.store.source(ref.address) for ref in self.before.sources}

    def refer(self, sources: Iterable[Source]) -> tuple[SourceRef, ...]:
        """Store the sources that changed. The others keep their addresses."""
        earlier = {ref.name: ref for ref in self.before.sources}
        return tuple(
            earlier[source.name]
            if source == self.sources.get(source.name)
            else SourceRef(source.name, source.definition.jurisdiction, self.store.blobs.put_json(source))
            for source in sources
        )

    def commit(self, kind: str, state: State) -> Run:
        same = set(self.before.sources)
        changed = [self.store.source(ref.address) for ref in state.sources if ref not in same]
        known = set(_rules(self.before, (self.sources[s.name] for s in changed if s.name in self.sources)))
        return self._append(
            kind,
            state=self.store.blobs.put_json(state),
            sources=tuple(source.name for source in changed),
            captures=tuple(Named(s.name, c.address) for s in changed for c in s.captures if c.run == self.position),
            rules=tuple(rule for rule in _rules(state, changed) if rule not in known),
            decisions=state.decisions[len(self.before.decisions) :],
        )

    def note(self, topic: str, kind: str, subject: object) -> Run:
        """Record something that was done, and leave the state as it is."""
        blobs = self.store.blobs
        state = self._head.run.state if self._head else blobs.put_json(self.before)
        return self._append(kind, state=state, topic=topic, subject=blobs.put_json(subject))

    def _append(self, kind: str, **members: Any) -> Run:
        software = {"muniment": __version__, "python": platform.python_version()}
        software |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        previous = self._head.run.latest if self._head else {}
        run = Run(
            FORMAT,
            self.store.id,
            self.id,
            self.position,
            kind,
            self.actor,
            self._now(),
            software,
            previous=previous,
            **members,
        )
        if not self.store.ledger.append(run, self._head):
            raise _OvertakenError
        self.store.folder.sweep()
        return run

    def _now(self) -> str:
        # A clock that steps back must not put a new capture, or run, before an old one.
        return max(clock.now(), self._head.run.time if self._head else "")


def transact(store: Store, actor: str | None, work: Callable[[Transaction], T], id: str | None = None) -> T:
    """Run `work`, and plan it afresh each time that another writer commits first."""
    while True:
        try:
            return work(Transaction(store, actor, id))
        except _OvertakenError:
            continue


def _rules(state: State, sources: Iterable[Source]) -> list[Named]:
    mapped = [Named(f"{s.name}.{item.rule.field}", item.version) for s in sources for item in s.definition.applied]
    return [*mapped, *(Named(field.name, field.across.version) for field in state.fields if field.across)]


def new_id() -> str:
    return secrets.token_hex(8)


def actor_named(actor: str | None) -> str:
    try:
        return actor or os.environ.get("MUNIMENT_ACTOR") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
