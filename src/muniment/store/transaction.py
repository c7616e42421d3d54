"""One attempt at a run: planned against the head of the ledger, and committed whole or not at all."""

import getpass
import os
import platform
import secrets
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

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
    def __init__(self, store: Store, actor: str | None) -> None:
        self.store = store
        self.actor = actor or os.environ.get("MUNIMENT_ACTOR") or _login()
        self.id = secrets.token_hex(8)
        self._head = store.ledger.head()
        self.position = self._head.run.position + 1 if self._head else 1
        self.before = store.state(self._head.run.state) if self._head else State()
        self.sources = {ref.name: store.source(ref.address) for ref in self.before.sources}
        self.started = self._now()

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
        changed = [self.store.source(ref.address) for ref in state.sources if ref not in self.before.sources]
        known = set(_rules(self.before, self.sources.values()))
        run = Run(
            FORMAT,
            self.store.id,
            self.id,
            self.position,
            kind,
            self.actor,
            self._now(),
            {"muniment": __version__, "python": platform.python_version()}
            | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
            self.store.blobs.put_json(state),
            tuple(source.name for source in changed),
            tuple(
                Named(s.name, capture.address)
                for s in changed
                for capture in s.captures
                if capture.run == self.position
            ),
            tuple(rule for rule in _rules(state, changed) if rule not in known),
            state.decisions[len(self.before.decisions) :],
        )
        if not self.store.ledger.append(run, self._head):
            raise _OvertakenError
        self.store.folder.sweep()
        return run

    def _now(self) -> str:
        # A clock that steps back must not put a new capture, or run, before an old one.
        return max(clock.now(), self._head.run.time if self._head else "")


def transact(store: Store, actor: str | None, work: Callable[[Transaction], T]) -> T:
    """Run `work`, and plan it afresh each time that another writer commits first."""
    while True:
        try:
            return work(Transaction(store, actor))
        except _OvertakenError:
            continue


def _rules(state: State, sources: Iterable[Source]) -> list[Named]:
    mapped = [Named(f"{s.name}.{field}", item.version) for s in sources for field, item in s.definition.fields.items()]
    return [*mapped, *(Named(field.name, field.across.version) for field in state.fields if field.across)]


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
