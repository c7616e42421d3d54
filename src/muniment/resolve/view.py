"""The store as one run left it, asked about one date."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Self, TypeVar

from msgspec.structs import replace

from muniment.model import clock
from muniment.model.captures import Hold
from muniment.model.decisions import Decision
from muniment.model.decisions.base import RecordDecision
from muniment.model.names import MAIN
from muniment.model.runs import EVERYWHERE, REVISION, STATE, Run
from muniment.model.state import FieldDefinition, Source, SourceRef, State
from muniment.model.withheld import WITHHELD
from muniment.resolve.decisions import Decisions, DecisionsByDay
from muniment.store import Store
from muniment.store.times import present
from muniment.support.errors import InputError, NotFoundError, PurgedError, suggest

T = TypeVar("T")


class StoreView:
    """A state of the store, the `position` of the run that left it, and `as_of`, the day that is asked about.

    It is of one `kind` of entity. Its `state`, fields, sources and decisions are that kind's, so code that answers
    about entities need not know of others. Work on the whole store asks `kinds`, `every_source` or `whole`.
    """

    def __init__(self, store: Store, whole: State, position: int, as_of: str, kind: str = MAIN) -> None:
        self.store, self.blobs, self.position, self.as_of = store, store.blobs, position, as_of
        self.whole, self.kind = whole, kind
        self.state = whole.of_kind(kind)
        self.exact = False
        """Its answers will be given as what was said then, so none may come from what a purge left of a source."""
        self._asked: frozenset[str] | None = None
        self.fields = {field.name: field for field in self.state.fields}
        self._siblings = {kind: self}
        """The views of this state and day, by kind. They all share it."""
        self._decisions_by_kind: dict[str, DecisionsByDay] = {}
        """It is shared with the views of other days too."""

    @classmethod
    def of(cls, store: Store, run: Run, as_of: str | None = None) -> Self:
        """The store as a run left it, asked about `as_of` or else about the day of that run."""
        return cls(store, store.state(run.state), run.position, as_of or clock.day_of(store.times.of(run)))

    @classmethod
    def at(cls, store: Store, as_of: str | None = None, known_at: str | None = None) -> Self:
        """By default, what is known now about today. With `known_at` alone, about the day of `known_at`."""
        run = find_run(store, known_at)
        if not known_at:
            today = present(store.ledger, run)
        elif moment := clock.parse_moment(known_at):
            today = moment
        else:  # it names a run
            today = store.times.of(run)
        view = cls.of(store, run, as_of or clock.day_of(today))
        view.exact = True
        return view

    def on(self, as_of: str) -> "StoreView":
        """The same state, asked about another day."""
        if as_of == self.as_of:
            return self
        other = StoreView(self.store, self.whole, self.position, as_of, self.kind)
        other.exact, other._asked = self.exact, self._asked
        other._decisions_by_kind = self._decisions_by_kind
        return other

    def of_kind(self, kind: str) -> "StoreView":
        """The same state and day, for entities of a kind as the store calls it. It is empty if there is none such."""
        if kind == self.kind:
            return self
        if kind not in self._siblings:
            other = StoreView(self.store, self.whole, self.position, self.as_of, kind)
            other.exact = self.exact
            other._siblings, other._decisions_by_kind = self._siblings, self._decisions_by_kind
            self._siblings.setdefault(kind, other)
        return self._siblings[kind]

    def kinds(self) -> list["StoreView"]:
        """A view for each kind, the main one first."""
        return [self.of_kind(kind) for kind in self.whole.fields_by_kind]

    def kinds_ever_decided(self) -> list["StoreView"]:
        """`kinds`, and an empty view for each that has gone from the project, though decisions name its entities."""
        named = (decision.entity_kind for decision in self.every_decision())
        return [self.of_kind(kind) for kind in dict.fromkeys([*self.whole.fields_by_kind, *named])]

    def kind_named(self, name: str) -> "StoreView":
        """The view of the kind that a user names. Raises InputError if there is none."""
        views = {view.kind_name: view for view in self.kinds()}
        if name.lower() not in views:
            raise InputError(f'There is no kind "{name}".', suggest(name, views))
        return views[name.lower()]

    @property
    def kind_name(self) -> str:
        """What the project calls its kind."""
        return self.whole.kind if self.kind == MAIN else self.kind

    def with_state(self, whole: State) -> "StoreView":
        """A view of the same kind, run and day, of a state that the run did not leave."""
        return StoreView(self.store, whole, self.position, self.as_of, self.kind)

    def in_store(self, store: Store) -> "StoreView":
        """The same view, of the same store behind another mask or none."""
        if store is self.store:
            return self
        other = StoreView(store, self.whole, self.position, self.as_of, self.kind)
        other.exact, other._asked = self.exact, self._asked
        return other

    def unmasked(self) -> "StoreView":
        """The same view with nothing withheld, for a check. What it gives must not be shown."""
        return self.in_store(self.store.unmasked)

    def is_withheld(self, value: str | None) -> bool:
        """Whether a value that it gave only stands for one that is suppressed."""
        return value == WITHHELD and self.blobs.mask is not None

    def with_first_tables(self, counts: Mapping[str, int]) -> "StoreView":
        """The view as if each of these sources, of any kind, had only so many of its first tables."""
        refs = []
        for ref in self.whole.sources:
            if ref.name in counts:
                source = self.store.source(ref.address)
                refs.append(self.store.imagine(replace(source, tables=source.tables[: counts[ref.name]])))
            else:
                refs.append(ref)
        return self.with_state(replace(self.whole, sources=tuple(refs)))

    def about(self, *fields: str) -> "StoreView":
        """For a question about these fields alone, which a purge of evidence for others does not stop."""
        if not self.store.gone:
            return self
        other = copy(self)
        other._asked = frozenset(fields)
        return other

    def recent(self, name: Hashable, make: Callable[[], T]) -> T:
        """Something that is costly, and that depends only on the state and the date."""
        # The store keeps every state that it has read, so the id cannot come to mean another.
        return self.blobs.recent((id(self.whole), self.kind, self.as_of, name), make)

    def earlier(self, position: int) -> "StoreView":
        """The state that the run at a position left, asked about the same day."""
        return StoreView.of(self.store, self.run(position), self.as_of).of_kind(self.kind)

    def run(self, position: int) -> Run:
        """The ledger's entry at a position."""
        return self.store.ledger.entry(position).run

    def why_held(self, hold: Hold) -> list[str]:
        """The reasons for which a capture is held."""
        return list(map(self.scrubbed, self.blobs.get_json(hold.reasons, list[str])))

    def scrubbed(self, sentence: str) -> str:
        """A sentence that was made from what is stored, without any withheld value that it quotes."""
        if self.blobs.mask:
            return self.blobs.mask.scrubbed(sentence)
        return sentence

    def past(self) -> Iterator["StoreView"]:
        """This view, then each different earlier state, newest first."""
        last = self
        yield last
        position = self.position - 1
        while position > 0:
            run = self.run(position)
            view = StoreView.of(self.store, run, self.as_of).of_kind(self.kind)
            if view.whole != last.whole:
                last = view
                yield last
            position = min(position, run.latest.get(STATE, 0)) - 1

    def revisions(self, *jurisdictions: str) -> Iterator["StoreView"]:
        """This view, then each earlier one that holds a claim or a match which the next lacks, anywhere or there."""

        def bears(revised: Sequence[str]) -> bool:
            if not jurisdictions:
                return bool(revised)
            return not {EVERYWHERE, *jurisdictions}.isdisjoint(revised)

        yield self
        if self.position > 1:
            # This state may be one that no run has yet.
            last = self.earlier(self.position - 1)
            if bears(self.whole.revises(last.whole, self.store.source)):
                yield last
            for run in self.store.ledger.about(REVISION, self.position - 1):
                if bears(run.revised):
                    yield self.earlier(run.position - 1)

    @cached_property
    def decisions(self) -> Decisions:
        """What the decisions add up to on this view's day."""
        return self.decisions_by_day.on(self.as_of)

    @property
    def decisions_by_day(self) -> DecisionsByDay:
        """The same for any day."""
        if self.kind not in self._decisions_by_kind:
            self._decisions_by_kind.setdefault(self.kind, self._read_decisions())
        return self._decisions_by_kind[self.kind]

    def every_decision(self) -> list[Decision]:
        """Every recorded decision, whatever kind of entity it is about, oldest first."""
        return [self.store.decision(address) for address in self.whole.decisions]

    def _read_decisions(self) -> DecisionsByDay:
        decisions = self.every_decision()
        if self.whole.kinds or any(decision.entity_kind != MAIN for decision in decisions):
            decisions = [decision for decision in decisions if decision.is_about(self.kind)]
        # A decision about a record goes along when its source is given another jurisdiction.
        homes = {ref.name: ref.jurisdiction for ref in self.state.sources} if decisions else {}
        for index, decision in enumerate(decisions):
            if isinstance(decision, RecordDecision) and decision.source in homes:
                decisions[index] = replace(decision, jurisdiction=homes[decision.source])
        return DecisionsByDay(decisions, self.store.reviews(self.state.reviews))

    @cached_property
    def refs(self) -> dict[str, list[SourceRef]]:
        """Each jurisdiction's sources, without reading them."""
        return self.state.by_jurisdiction()

    @cached_property
    def jurisdictions(self) -> list[str]:
        """Those that have a source, in order of name."""
        return sorted(self.refs)

    def sources(self, jurisdiction: str | None = None, *, withdrawn: bool = False) -> list[Source]:
        """The sources of one jurisdiction, or of all. Raises PurgedError if a purge prevents an `exact` answer."""
        if self.exact and self.store.gone:
            unknown = self.unknown_fields(jurisdiction)
            if self._asked is not None:
                unknown &= self._asked
            if unknown:
                field = min(unknown)
                problem = f"What run {self.position} said of {field} rested on evidence that has since been purged."
                raise PurgedError(problem, "Ask about a later run or another field. `muniment log` has the purge.")
        return [source for source in self._stored(jurisdiction) if withdrawn or not source.withdrawn]

    def every_source(self, *, withdrawn: bool = False) -> list[Source]:
        """The sources of every kind."""
        return [source for view in self.kinds() for source in view.sources(withdrawn=withdrawn)]

    def _stored(self, jurisdiction: str | None) -> list[Source]:
        refs = self.state.sources if jurisdiction is None else self.refs.get(jurisdiction, ())
        return [self.store.source(ref.address) for ref in refs]

    def unknown_fields(self, jurisdiction: str | None = None) -> set[str]:
        """The fields whose preferred values can no longer be told at this run, because evidence is gone."""
        if not self.store.gone:
            return set()
        found = self._unknown_by_themselves(jurisdiction)
        for field in self.fields:
            for kind, read in self.joined(field).items():
                if read & self.of_kind(kind)._unknown_by_themselves(jurisdiction):
                    found.add(field)
        return found

    def _unknown_by_themselves(self, jurisdiction: str | None) -> set[str]:
        found: set[str] = set()
        for source in self._stored(jurisdiction):
            definition, via = source.definition, source.definition.match.via
            if source.rests_on_purged or (source.lacks_matches and via and via.to in self.fields):
                own = definition.fields.keys()
                found |= {field for field in self.fields if own & self.bearing(field, definition.jurisdiction)}
            for rule in source.fills(self.state.fields):
                if rule.field not in source.references:
                    found |= {field for field in self.fields if rule.field in self.closure(field)}
        return found

    def ever_unknown_fields(self, jurisdiction: str) -> set[str]:
        """The fields that have had claims or matches which a purge removed."""
        if not self.store.gone:
            return set()
        return {field for past in self.revisions(jurisdiction) for field in past.unknown_fields(jurisdiction)}

    def bearing(self, field: str, jurisdiction: str) -> set[str]:
        """The fields that decide one's preferred value: itself, its inputs, and those that records are matched to."""
        names = set(self.closure(field))
        met = []
        for source in self._stored(jurisdiction):
            via = source.definition.match.via
            if via and via.to in self.fields and names & source.definition.fields.keys():
                met.append(via.to)
        return names.union(self.closure(*met))

    def located(self, prefix: str) -> list[Source]:
        """The sources, of any kind, that have a capture with this prefix."""
        return [self.store.source(ref.address) for ref in self.whole.sources if prefix in self.store.prefixes(ref)]

    def source(self, name: str) -> Source:
        """The source of this name, whatever its kind. Raises NotFoundError if there is none."""
        for ref in self.whole.sources:
            if ref.name == name:
                return self.store.source(ref.address)
        raise NotFoundError(f'There is no source "{name}".', suggest(name, (ref.name for ref in self.whole.sources)))

    def field(self, name: str) -> FieldDefinition:
        """The field of this name, in any letter case. Raises InputError if there is none."""
        for field in self.state.fields:
            if field.name.lower() == name.lower():
                return field
        raise InputError(f'There is no field "{name}".', suggest(name, self.fields))

    def closure(self, *names: str) -> list[str]:
        """These fields, each after those whose preferred values it is derived from, or whose record it shares."""
        found: dict[str, None] = {}

        def add(name: str) -> None:
            if name in found:
                return
            if across := self.fields[name].across:
                for item in across.rule.inputs:
                    add(item.field)
            elif partner := self.fields[name].partner:
                add(partner)
            found[name] = None

        for name in names:
            add(name)
        return list(found)

    def joined(self, *names: str) -> dict[str, set[str]]:
        """By kind, the fields of other entities that these rest on, through any number of references."""
        found: dict[str, set[str]] = {}
        for name in self.closure(*names):
            across = self.fields[name].across
            if not across:
                continue
            read = [(item.kind, item.field) for item in across.rule.followed]
            if via := across.rule.via:
                read.append((via.kind, via.to))
            if over := across.rule.over:
                read += [(over.kind, field) for field in over.fields]
            for kind, field in read:
                other = self.of_kind(kind)
                found.setdefault(kind, set()).update(other.closure(field))
                for further, fields in other.joined(field).items():
                    found.setdefault(further, set()).update(fields)
        return found


def find_run(store: Store, given: str | None) -> Run:
    """The run that a user names: by number, by id or its start, or the last one by a time. By default, the latest."""
    size = store.ledger.size()
    if not size:
        raise NotFoundError("Nothing has been built yet.", "Run `muniment build`, or a worker until it commits.")
    if given is None:
        return store.ledger.entry(size).run
    if given.isascii() and given.isdigit() and len(given) < 16 and 1 <= int(given) <= size:
        return store.ledger.entry(int(given)).run
    if time := clock.parse_moment(given):
        position = bisect_right(range(1, size + 1), time, key=lambda n: store.times.of(store.ledger.entry(n).run))
        if position:
            return store.ledger.entry(position).run
        raise NotFoundError(f"Nothing was known at {given}.", f"The first run was at {store.ledger.entry(1).run.time}.")
    return _run_with_id(store, given)


def _run_with_id(store: Store, given: str) -> Run:
    named = (run for run in store.ledger.runs() if len(given) >= 4 and run.id.startswith(given))
    enough = 1 if len(given) == 16 else 2  # a whole id cannot match a second run
    runs = list(islice(named, enough))
    advice = "Give a number or id from `muniment log`, or a time such as 2024-03-14T09:00Z."
    if not runs:
        raise NotFoundError(f'There is no run or time "{given}".', advice)
    if len(runs) > 1:
        raise NotFoundError(f'Several runs match "{given}".', advice)
    return runs[0]
