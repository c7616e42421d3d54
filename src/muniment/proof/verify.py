"""Verifying a store. The checks, in order:

1. Every run from 1 to the last is present, canonical, of this store, and extends the Merkle tree of the one before.
2. Every state, source and decision that a run names is present and has its address.
3. Every version and occurrence in them is what its definition gives.
4. Every capture, table, lookup table, module and piece of evidence that they name is present and has its address.

The store has no cache, so nothing else is ever drawn on for an answer.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from muniment.acquire.replies import read_index
from muniment.errors import DamageError
from muniment.model.canonical import version_of
from muniment.model.captures import File, occurrences
from muniment.model.reports import Problem, Verified
from muniment.model.runs import STATE, Run, Subject
from muniment.model.state import Mapping, Source
from muniment.store import MARKER, Store
from muniment.work import in_parallel

T = TypeVar("T")
NOT_PROVEN = [
    "who published the bytes, or when: a hash shows neither, and an actor's name is a label",
    "that the newest runs were not cut off, or the whole ledger rewritten: compare the root with one kept elsewhere",
    "that the rules give the stored values: `muniment replay --all` shows that",
]


class Inventory:
    """Every blob that the ledger names, and what is wrong on the way to them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.blobs: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.runs, self.root = store.ledger.size(), None
        before: list[bytes] | None = []
        latest: dict[str, int] = {}
        state = None
        for position in range(1, self.runs + 1):
            try:
                entry = store.ledger.entry(position)
            except DamageError as error:
                self.problems.append(Problem(f"run {position}", error.problem))
                before = None
                continue
            if before not in (None, entry.before):
                self.problems.append(Problem(f"run {position}", "It does not extend the runs before it."))
            if entry.run.store != store.id or (position == 1 and entry.run.format != store.format):
                self.problems.append(Problem(f"run {position}", f"It and {MARKER} name different stores or formats."))
            if before is not None and (
                entry.run.previous != latest or (entry.run.topic != STATE and state not in (None, entry.run.state))
            ):
                self.problems.append(Problem(f"run {position}", "It misstates which runs came before it."))
            before, self.root, latest, state = entry.after, entry.root, entry.run.latest, entry.run.state
            self._subject(entry.run)
            self._state(entry.run.state, position)

    def damaged(self) -> dict[str, Problem]:
        found = zip(self.blobs.items(), in_parallel(self._store.blobs.problem, self.blobs), strict=True)
        return {address: Problem(what, f"{address} is {problem}.") for (address, what), problem in found if problem}

    def _first(self, address: str, what: str, load: Callable[[str], T]) -> Iterator[T]:
        """The blob's content, the first time that it is named, if it is whole."""
        if address not in self.blobs:
            self.blobs[address] = what
            if not self._store.blobs.problem(address):
                yield load(address)

    def _subject(self, run: Run) -> None:
        what = f"the {run.kind} of run {run.position}"
        for subject in (
            self._first(run.subject, what, partial(self._store.blobs.get_json, kind=Subject)) if run.subject else ()
        ):
            self.blobs |= {address: f"evidence for {what}" for address in subject.blobs if address not in self.blobs}

    def _state(self, address: str, position: int) -> None:
        for state in self._first(address, f"the state after run {position}", self._store.state):
            self.problems += mismeasured([field.across for field in state.fields if field.across])
            if state.reviews:
                self.blobs.setdefault(state.reviews, f"the lapsed decisions after run {position}")
            for named in state.decisions:
                for decision in self._first(named, f"the decision of run {position}", self._store.decision):
                    self.blobs |= {
                        file.address: f"{file.name}, evidence for run {position}" for file in decision.evidence
                    }
                    if decision.act not in (None, decision.measure_act()):
                        self.problems.append(
                            Problem(f"the decision of run {position}", "Its hash is not that of its content.")
                        )
            for ref in state.sources:
                for source in self._first(
                    ref.address, f"the description of {ref.name} after run {position}", self._store.source
                ):
                    self.problems += misdescribed(source)
                    self._source(source)

    def _source(self, source: Source) -> None:
        blobs = self._store.blobs
        for capture in source.captures:
            what = f"{capture.name}, a capture of {source.name}"
            lists = [*[capture.address] * capture.listed, *filter(None, [capture.envelope])]
            for files in (
                files
                for address in lists
                for files in self._first(address, what, partial(blobs.get_json, kind=list[File]))
            ):
                self.blobs |= {
                    file.address: f"{file.name} of {what}" for file in files if file.address not in self.blobs
                }
        for address in source.replies.values():
            for index in self._first(address, f"the geocoded addresses of {source.name}", partial(read_index, blobs)):
                self.blobs |= {reply.address: f"a geocoder's reply to {source.name}" for reply in index.values()}
        for address, what in source.blobs():
            self.blobs.setdefault(address, what)


def mismeasured(mappings: list[Mapping]) -> list[Problem]:
    wrong = (mapping for mapping in mappings if version_of(mapping.rule) != mapping.version)
    return [
        Problem(f"the rule for {mapping.rule.field}", "Its version is not the hash of its definition.")
        for mapping in wrong
    ]


def misdescribed(source: Source) -> list[Problem]:
    definition = source.definition
    problems = mismeasured([*definition.mappings, *definition.steps])
    if version_of(definition.match) != definition.match_version:
        problems.append(Problem(f"the match rule of {source.name}", "Its version is not the hash of its definition."))
    if occurrences(source.captures) != {capture.number: capture.occurrence for capture in source.captures}:
        problems.append(Problem(f"the captures of {source.name}", "Their occurrences are miscounted."))
    return problems


def verify(store: Store) -> Verified:
    inventory = Inventory(store)
    problems = [*inventory.problems, *inventory.damaged().values()]
    return Verified(not problems, inventory.runs, len(inventory.blobs), inventory.root, problems, NOT_PROVEN)
