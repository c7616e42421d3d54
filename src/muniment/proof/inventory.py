"""Every blob that the ledger names, and whatever is wrong on the way to them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from muniment.acquire.replies import read_index
from muniment.build.workers import Workers
from muniment.model.canonical import version_of
from muniment.model.captures import File, occurrences
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.reports import Problem
from muniment.model.runs import STATE, Run, Subject
from muniment.model.state import Mapping, Source
from muniment.store import MARKER, Store
from muniment.store.blob_reader import Fault
from muniment.store.ledger import Entry
from muniment.support.errors import DamageError
from muniment.support.work import Progress, in_parallel, quietly

T = TypeVar("T")
_BATCH = 200


class Inventory:
    """A walk of the whole ledger. `blobs` has each address that must be present, with what it is."""

    def __init__(self, store: Store, visit: Callable[[Entry], None] = lambda _: None, state: str | None = None) -> None:
        """`visit` is given each entry that can be read, in order. With a `state`, only that is walked."""
        self._store = store
        self.blobs: dict[str, str] = {}
        self._releases: dict[str, str] = {}
        """The first capture that has each captured blob, as a user would name it."""
        self._repeats: dict[str, dict[str, None]] = {}
        """For each of those, itself and the later captures with the same bytes."""
        self.problems: list[Problem] = []
        self.unreadable: list[Problem] = []
        """The damaged blobs that would have named others."""
        self.runs = store.ledger.size()
        self.root: str | None = None
        self._gone = store.gone
        self._last: dict[str, Source] = {}
        """Each source as it was last walked. Only what a run adds to it need be walked again."""
        if state:
            self._state(state, self.runs + 1)
        else:
            self._walk(visit)
        if now := self._gone.replaced:
            self.blobs = {now.get(address, address): what for address, what in self.blobs.items()}

    def _walk(self, visit: Callable[[Entry], None]) -> None:
        store = self._store
        earlier: Entry | None = None
        for position in range(1, self.runs + 1):
            try:
                entry = store.ledger.entry(position)
            except DamageError as error:
                self.problems.append(Problem(f"run {position}", error.problem))
                earlier = None
                continue
            if problem := self._misplaced(entry, earlier):
                self.problems.append(Problem(f"run {position}", problem))
            earlier, self.root = entry, entry.root
            visit(entry)
            self._subject(entry.run)
            self._state(entry.run.state, position)

    def faults(self, workers: Workers | None = None) -> dict[str, Fault]:
        """Read every blob, and return the fault of each that cannot be read, by address."""
        addresses = list(self.blobs)
        batches = [addresses[start : start + _BATCH] for start in range(0, len(addresses), _BATCH)]
        faults = chain.from_iterable((workers or Workers(quietly)).map(_faults, self._store, batches))
        return {address: fault for address, fault in zip(addresses, faults, strict=True) if fault}

    def described(self, faults: dict[str, Fault]) -> dict[str, Problem]:
        """A problem for each blob that is itself missing or altered, by address. It names the deltas that it costs."""
        costs: dict[tuple[str, Fault], dict[str, None]] = {}
        for address, fault in faults.items():
            culprit = self._culprit(address, fault)
            releases = costs.setdefault((culprit, fault), {})
            if address != culprit:
                first = self._releases.get(address) or self.blobs[address]
                releases.update(self._repeats.get(first, {first: None}))
        problems = {}
        for (culprit, fault), releases in costs.items():
            problem = f"{culprit} is {fault.problem}."
            if culprit != fault.address:
                problem = f"{culprit} is damaged: neither the store nor any run has its base, {fault.address}."
            if repeats := list(self._repeats.get(self._releases.get(culprit, ""), ()))[1:]:
                problem += f" These have the same bytes: {', '.join(repeats)}."
            if releases:
                problem += f" These are kept as deltas of it, and cannot be read without it: {', '.join(releases)}."
            problems[culprit] = Problem(self.blobs.get(culprit, "a file that no run names"), problem)
        return problems

    def _culprit(self, address: str, fault: Fault) -> str:
        """The blob to mend. If nothing but a delta's ending speaks of a missing base, it is that delta."""
        if fault.problem != "missing" or fault.address in self.blobs:
            return fault.address
        blobs = self._store.blobs
        while (key := blobs.stored_as(address)) and (base := blobs.base_at(key)) and base != fault.address:
            address = base
        return address

    def _misplaced(self, entry: Entry, earlier: Entry | None) -> str | None:
        """Why an entry does not belong in this store, or after the one before it."""
        run = entry.run
        if run.store != self._store.id or (run.position == 1 and run.format != self._store.format):
            return f"It and {MARKER} name different stores or formats."
        if not earlier:
            return None
        if entry.before != earlier.after:
            return "It does not extend the runs before it: it, or the one before, was replaced or inserted."
        if run.previous != earlier.run.latest or (run.topic != STATE and run.state != earlier.run.state):
            return "It misstates what came before it."
        if run.time < earlier.run.time and not run.rewinds:
            return "It is dated before the run that it follows."
        return None

    def _first(self, address: str, what: str, load: Callable[[str], T]) -> T | None:
        """The blob's content, the first time that it is named, if it is whole."""
        if address in self.blobs:
            return None
        self.blobs[address] = what
        try:
            return load(address)
        except DamageError as error:
            if self._store.blobs.problem(address):
                self.unreadable.append(Problem(what, error.problem))
            else:
                self.problems.append(Problem(what, error.problem))
            return None

    def _name(self, address: str, what: str) -> None:
        self.blobs.setdefault(address, what)

    def _paged(
        self, address: str, what: str, pages: Callable[[str], Sequence[str]], load: Callable[[str], T]
    ) -> T | None:
        """As `_first`, for a state or a source. Its pages are named even if one of them is damaged."""
        if address in self.blobs:
            return None
        found = self._first(address, what, pages)
        if found is None:
            return None
        for page in found:
            self._name(page, f"a page of {what}")
        try:
            return load(address)
        except DamageError as error:
            if any(map(self._store.blobs.problem, found)):
                self.unreadable.append(Problem(what, error.problem))
            else:
                self.problems.append(Problem(what, error.problem))
            return None

    def _subject(self, run: Run) -> None:
        if run.secret:
            self._name(run.secret, f"the salts of the rules of run {run.position}")
        if not run.subject or self._gone.has_subject(run):
            return
        what = f"the {run.kind} of run {run.position}"
        if subject := self._first(run.subject, what, partial(self._store.blobs.get_json, kind=Subject)):
            for address in subject.blobs:
                self._name(address, f"evidence for {what}")

    def _state(self, address: str, position: int) -> None:
        state = self._paged(address, f"the state after run {position}", self._store.pages.of_state, self._store.state)
        if state is None:
            return
        for fields in state.fields_by_kind.values():
            self.problems += mismeasured([field.across for field in fields if field.across])
        if state.reviews:
            self._name(state.reviews, f"the lapsed decisions after run {position}")
        for decision in state.decisions:
            self._decision(decision, position)
        for ref in state.sources:
            what = f"the description of {ref.name} after run {position}"
            if ref.earlier_prefixes:
                self._name(ref.earlier_prefixes, f"the prefixes of the captures of {ref.name}")
            if source := self._paged(ref.address, what, self._store.pages.of_source, self._store.source):
                self.problems += misdescribed(source)
                self._source(source)

    def _decision(self, address: str, position: int) -> None:
        what = f"the decision of run {position}"
        decision = self._first(address, what, self._store.decision)
        if decision is None:
            return
        for file in decision.files():
            self._name(file.address, f"{file.name}, evidence for run {position}")
        for seal in decision.seals():
            for blob in seal.blobs:
                self._name(blob, f"the seal of {what}")
        if isinstance(decision, CorrectDecision) and not decision.is_intact():
            self.problems.append(Problem(what, "Its hash is not that of its content."))

    def _source(self, source: Source) -> None:
        blobs, earlier = self._store.blobs, self._last.get(source.name)
        self._last[source.name] = source
        added, _ = source.added_to(earlier)
        for capture in (capture for capture in added if not capture.is_gone):
            what = f"{capture.name}, a capture of {source.name}"
            release = f"{source.name}#{capture.number + 1} ({capture.date})"
            self._repeats.setdefault(self._releases.setdefault(capture.address, release), {})[release] = None
            erased = set[str]()
            if capture.redacted:
                erased.update(capture.redacted.files)
                for address in capture.redacted.blobs:
                    self._releases.setdefault(address, release)
                    self._name(address, f"the redacted copy of {what}")
            for address in capture.file_lists:
                if files := self._first(address, what, partial(blobs.get_json, kind=list[File])):
                    for file in (file for file in files if file.address not in erased):
                        self._releases.setdefault(file.address, release)
                        self._name(file.address, f"{file.name} of {what}" if capture.listed else what)
        for address in source.replies.values():
            if index := self._first(address, f"the geocoded addresses of {source.name}", partial(read_index, blobs)):
                for reply in index.values():
                    self._name(reply.address, f"a geocoder's reply to {source.name}")
        originals = {capture.address for capture in added if capture.lacks(capture.address)}
        for address, what in source.blobs(earlier):
            if address not in originals:
                self._name(address, what)


def _faults(store: Store, addresses: list[str], progress: Progress) -> list[Fault | None]:
    return in_parallel(store.blobs.fault, addresses)


def mismeasured(mappings: list[Mapping]) -> list[Problem]:
    """A problem for each rule whose version is not the hash of its definition."""
    wrong = (mapping for mapping in mappings if version_of(mapping.rule) != mapping.version)
    return [
        Problem(f"the rule for {mapping.rule.field}", "Its version is not the hash of its definition.")
        for mapping in wrong
    ]


def misdescribed(source: Source) -> list[Problem]:
    """The problems with a source's own description: wrong versions of rules, or miscounted captures."""
    definition = source.definition
    problems = mismeasured([*definition.mappings, *definition.steps])
    if version_of(definition.match) != definition.match_version:
        problems.append(Problem(f"the match rule of {source.name}", "Its version is not the hash of its definition."))
    if occurrences(source.captures) != {capture.number: capture.occurrence for capture in source.captures}:
        problems.append(Problem(f"the captures of {source.name}", "Their occurrences are miscounted."))
    return problems
