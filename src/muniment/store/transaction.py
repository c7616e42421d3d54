"""One attempt at a run: planned against the head of the ledger, and committed whole or not at all."""

import getpass
import logging
import os
import platform
import secrets
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.retention import KEYS, PURGE, REMOVAL_DONE, KeyChange
from muniment.model.runs import STATE, Named, Run, Subject, salted
from muniment.model.state import Mapping, Source, SourceRef, State
from muniment.store import Store, home
from muniment.store.checkpoints import Checkpoint
from muniment.store.ledger import FORMAT, Entry
from muniment.store.times import clock_warning, ledger_is_fast, present
from muniment.support.errors import DamageError, StoreError
from muniment.support.version import __version__

T = TypeVar("T")
Rules = list[tuple[str, Mapping]]
PREFIXES_FILED = 64
"""How many prefixes move at a time from the state to a blob of their own."""
_SECRET = 32
_LIBRARIES = ("duckdb", "pyarrow")


class _OvertakenError(Exception):
    """Another writer committed first."""


class Transaction:
    """A run in the making. It starts from the state `before`, and ends with one `commit` or `note`."""

    def __init__(self, store: Store, actor: str | None, id: str | None = None) -> None:
        self.store = store = store.unmasked  # or what is written could be made from withheld cells
        self.actor = actor_named(actor)
        self.id = id or new_id()
        self._head = store.ledger.head()
        last = self._head.run if self._head else None
        self.position = last.position + 1 if last else 1
        self.before = store.state(last.state) if last else State()
        self.started = present(store.ledger, last)
        self.signer: home.Signer | None = None
        self.passed: Collection[str] = ()
        """The jurisdictions whose sources stay as they are, unread. Set it before using `sources`."""
        self.rewinds = ledger_is_fast(store.ledger, last)
        """The ledger is ahead of this machine's clock, and this run would carry it on from that clock."""
        self._warnings: list[str] = []
        if warning := clock_warning(store.ledger, last):
            self._warnings.append(warning)

    def take_warnings(self) -> list[str]:
        """For a caller that reports them in its result. Any that nobody takes are logged."""
        taken, self._warnings = self._warnings, []
        return taken

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The sources before this run, by name, except in the jurisdictions that it passes over."""
        return {
            ref.name: self.store.source(ref.address)
            for ref in self.before.sources
            if ref.jurisdiction not in self.passed
        }

    def refer(self, sources: Iterable[Source]) -> tuple[SourceRef, ...]:
        """Store the sources that changed. The others keep their addresses."""
        earlier = {ref.name: ref for ref in self.before.sources}
        refs = [ref for ref in self.before.sources if ref.jurisdiction in self.passed]
        for source in sources:
            if source == self.sources.get(source.name):
                refs.append(earlier[source.name])
            else:
                refs.append(self._put_source(source, earlier.get(source.name)))
        return tuple(sorted(refs, key=lambda ref: ref.jurisdiction))

    def _put_source(self, source: Source, earlier: SourceRef | None) -> SourceRef:
        """Every run writes its state anew, so that keeps only the latest of a source's prefixes."""
        ref = SourceRef.of(source, self.store.pages.put_source(source, earlier.address if earlier else None))
        prefixes = ref.prefixes.split()
        filed = len(prefixes) - len(prefixes) % PREFIXES_FILED
        if not filed:
            return ref
        address = self.store.blobs.put_json(" ".join(prefixes[:filed]))
        return replace(ref, prefixes=" ".join(prefixes[filed:]), earlier_prefixes=address)

    def commit(self, kind: str, state: State) -> Run:
        """Record a run that leaves a new state."""
        same = set(self.before.sources)
        changed = [self.store.source(ref.address) for ref in state.sources if ref not in same]
        as_they_were = [self.sources[source.name] for source in changed if source.name in self.sources]
        rules, secret = self._listed(rules_of(state, changed), rules_of(self.before, as_they_were))
        captures = []
        for source in changed:
            captures += [Named(source.name, one.address) for one in source.captures if one.run == self.position]
        decisions = state.decisions[len(self.before.decisions) :]
        sealed_before = {seal.address for source in as_they_were for seal in source.seals}
        seals = [seal for source in changed for seal in source.seals if seal.address not in sealed_before]
        seals += [seal for address in decisions for seal in self.store.decision(address).seals()]
        return self._append(
            kind,
            relies=True,
            state=self.store.pages.put_state(state, self._head.run.state if self._head else None),
            sources=tuple(source.name for source in changed),
            captures=tuple(captures),
            rules=rules,
            secret=secret,
            revised=state.revises(self.before, self.store.source),
            decisions=decisions,
            seals=tuple(seal.address for seal in seals),
        )

    def _listed(self, rules: Rules, earlier: Rules) -> tuple[tuple[Named, ...], str | None]:
        """A run's `rules` and its `secret`. Marks do not count here, since a field may be marked later."""
        known = {(name, mapping.version) for name, mapping in earlier}
        secret, address, listed = secrets.token_bytes(_SECRET), None, []
        for name, mapping in rules:
            if (name, mapping.version) in known:
                continue
            if mapping.rule.may_name_someone:
                address = address or self.store.blobs.put(secret)
                listed.append(Named(name, salted(secret, mapping.version)))
            else:
                listed.append(Named(name, mapping.version))
        return tuple(listed), address

    def note(self, topic: str, kind: str, subject: Subject, seals: tuple[str, ...] = ()) -> Run:
        """Record something that was done, and leave the state as it is."""
        blobs = self.store.blobs
        state = self._head.run.state if self._head else blobs.put_json(self.before)
        return self._append(
            kind, relies=bool(subject.blobs), state=state, topic=topic, subject=blobs.put_json(subject), seals=seals
        )

    def _signer(self) -> home.Signer:
        if self.signer:
            return self.signer
        if self.store.trial:  # it is no part of the log, so the real key must not sign it
            return home.signer_of(home.new_key(), "")
        return home.signer()

    def _append(self, kind: str, *, relies: bool, **members: Any) -> Run:
        software = {"muniment": __version__, "python": platform.python_version()}
        software |= {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        store, signer = self.store, self._signer()
        previous = self._head.run.latest if self._head else {}
        topic, key = members.get("topic", STATE), str(signer.key(store.id))
        self._refuse_out_of_turn(topic, previous, relies)
        self._check_key(key, previous, quietly=store.trial or topic == KEYS)
        run = Run(
            format=FORMAT,
            store=self.store.id,
            id=self.id,
            position=self.position,
            kind=kind,
            actor=self.actor,
            time=max(self.started, clock.now()),
            software=software,
            signer=key,
            previous=previous,
            rewinds=self.rewinds,
            **members,
        )
        if not (entry := store.ledger.append(run, self._head, partial(signer.note, store.id))):
            raise _OvertakenError
        if not store.trial:
            self._see(entry)
        store.objects.sweep()
        return run

    def _refuse_out_of_turn(self, topic: str, previous: dict[str, int], relies: bool) -> None:
        """`relies` says that the run names blobs that were stored before this attempt."""
        store = self.store
        if topic != PURGE and (last := previous.get(PURGE)):
            kind = store.ledger.entry(last).run.kind
            if kind not in REMOVAL_DONE:
                raise StoreError(
                    f"The {kind} of run {last} is under way, or was cut short.", f"Wait, or run that {kind} again."
                )
            if relies and last > store.opened:
                problem = "A purge ran meanwhile, or an erasure, so nothing was recorded."
                raise StoreError(problem, "Run the same command again.")
        if relies and self.rewinds and not store.times.ahead:
            problem = "A run that is dated ahead of this machine's clock came meanwhile, so nothing was recorded."
            raise StoreError(problem, "Run the same command again.")

    def _check_key(self, key: str, previous: dict[str, int], *, quietly: bool) -> None:
        """Refuse a retired key, and warn of one that `verify` would not know."""
        store = self.store
        vouched = False
        for run in store.ledger.about(KEYS, previous.get(KEYS, 0)):
            change = store.blobs.get_json(str(run.subject), KeyChange)
            if (change.change, change.key) == ("retire", key):
                raise StoreError(
                    f"Run {run.position} retired your signing key.", "Make another with `muniment key rotate`."
                )
            # Whoever has lost a key carries on by retiring it with a new one.
            vouched |= change.key == key or (change.change, run.signer) == ("retire", key)
        if quietly or vouched or not self._head:
            return
        if key != store.kept("first signer", lambda: store.ledger.entry(1).run.signer):
            self._warnings.append(
                f"This run is signed with a key that the store does not know, so `verify` will exit 3. "
                f'Have another writer run `muniment key add {key} --reason "…"`. '
                f"In a container or CI, give a lasting key in ${home.SIGNING_KEY}."
            )

    def _see(self, entry: Entry) -> None:
        """What this machine has seen is replaced only by what extends it, so `verify` keeps its evidence."""
        store = self.store
        with suppress(ValueError, DamageError):
            seen = Checkpoint.parse(note) if (note := home.seen(store.id)) else None
            if not seen or store.ledger.extends(seen, entry):
                home.see(store.id, store.location, entry.checkpoint)
            else:  # unless a rival writer has just got further
                store.diverged = not store.ledger.extends(seen, store.ledger.head() or entry)
                if store.diverged:
                    home.warn_of_fork(store.location, entry.run.position)


def transact(store: Store, actor: str | None, work: Callable[[Transaction], T], id: str | None = None) -> T:
    """Run `work`, and plan it afresh each time that another writer commits first."""
    while True:
        run = Transaction(store, actor, id)
        try:
            result = work(run)
        except _OvertakenError:
            continue
        for warning in run.take_warnings():
            logging.getLogger("muniment").warning("warning: %s", warning)
        return result


def rules_of(state: State, sources: Iterable[Source]) -> Rules:
    """The rules of some sources, and those across records, each with its name in the ledger."""
    mapped = [(f"{s.name}.{item.rule.field}", item) for s in sources for item in s.definition.applied]
    fields = [field for own in state.fields_by_kind.values() for field in own]
    return [*mapped, *((field.name, field.across) for field in fields if field.across)]


def new_id() -> str:
    """A random id for a run."""
    return secrets.token_hex(8)


def actor_named(actor: str | None) -> str:
    """Who a run is recorded as made by: the given name, or $MUNIMENT_ACTOR, or the user's login."""
    try:
        return actor or os.environ.get("MUNIMENT_ACTOR") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
