"""Everything that some values rest on: their claims, and the runs, decisions and stored files behind those."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from muniment.bundle.format import Line, Stated, Value
from muniment.explain.describe import decisions_behind, file_of
from muniment.explain.describe_rules import reply_used
from muniment.model.answers import FileInfo
from muniment.model.canonical import short
from muniment.model.captures import Capture, File
from muniment.model.decisions import Decision
from muniment.model.layout import Layout
from muniment.model.rules import MATCHED
from muniment.model.state import Mapping, Source
from muniment.model.tokens import parse
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import day_met, targets
from muniment.resolve.records import day_linked
from muniment.resolve.view import StoreView
from muniment.rules import lookup
from muniment.support.errors import PurgedError
from muniment.support.work import scratch


class DisclosedFile(NamedTuple):
    """A published file that the bundle discloses, and the records that it is there for."""

    source: Source
    t: int
    name: str
    whole: bool
    positions: set[int]


class Contents:
    """Gathers, line by line, the files, runs and decisions that a bundle must carry."""

    def __init__(self, view: StoreView) -> None:
        self._view, self._blobs = view, view.blobs
        self.files: dict[str, str] = {}
        """A folder and a name for each address."""
        self.runs: set[int] = set()
        self.decisions: dict[str, None] = {}
        self.tables: dict[str, Layout] = {}
        self.shown: dict[tuple[str, str], DisclosedFile] = {}
        self.values = self.claims = 0
        self._stated: dict[str, Stated] = {}
        latest = StoreView.at(view.store).state
        self._addresses = {view.store.decision(address).run: address for address in latest.decisions}
        self._against = lru_cache(8)(_resolver_of_targets)
        self._rules: set[tuple[str, str]] = set()
        self._state_of = cache(lambda position: view.store.ledger.entry(position).run.state)
        self._state(view)

    def line(
        self,
        resolver: EntityResolver,
        entity: Entity,
        fields: Iterable[str],
        asked: tuple[EntityResolver, Claim] | None = None,
    ) -> Line:
        """An entity's line of claims.jsonl. What its claims rest on is added to the contents.

        With `asked`, that claim stands in the place of its field's preferred one, even if it has lost or ended.
        """
        self._stated = {}
        values = [self._value(resolver, entity, field, asked) for field in fields]
        self.values += sum(bool(value.token) for value in values)
        self.claims += len(self._stated)
        return Line(str(entity), tuple(values), tuple(self._stated.values()))

    def decide(self, run: int) -> None:
        """Add the decision of a run, with any files that it gives as evidence."""
        address = self._addresses[run]
        self.runs.add(run)
        self.decisions[address] = None
        self.files[address] = f"decisions/run-{run}.json"
        for file in self._view.store.decision(address).files():
            self.files[file.address] = f"decisions/run-{run}/{file.name}"

    def _value(
        self, resolver: EntityResolver, entity: Entity, field: str, asked: tuple[EntityResolver, Claim] | None
    ) -> Value:
        eligible, others = [], []
        if field in resolver.view.fields:
            eligible, others = resolver.claims(entity.id, field), resolver.passed_over(entity.id, field)
        claims = [*eligible, *others]
        tokens = [self._claim(resolver, entity, claim) for claim in claims]
        first = preferred = eligible[0].token if eligible else None
        if asked:
            then, claim = asked
            first = self._claim(then, entity, claim)
        for claim in claims:  # it may have come up already, under a part that was since merged into this entity
            self._stated[claim.token] = replace(self._stated[claim.token], entity=str(entity))
            if claim.source:
                for decision in decisions_behind(resolver.view, entity, claim):
                    self.decide(decision.run)
        competing = tuple(token for token in tokens if token != first)
        passed_over = tuple(claim.token for claim in others if claim.token != first)
        return Value(field, first, competing, bool(first) and first == preferred, passed_over)

    def _state(self, view: StoreView) -> None:
        self.runs.add(view.position)
        self.files.setdefault(self._state_of(view.position), f"ledger/state-{view.position}.json")

    def _claim(self, resolver: EntityResolver, entity: Entity, claim: Claim) -> str:
        """Add a claim and all that it rests on, and return its token."""
        if claim.token in self._stated:
            return claim.token
        self._state(resolver.view)
        inputs = [self._claim(resolver, entity, item) for item in claim.inputs]
        inputs += filter(self._cited, claim.cited)
        stated = Stated(claim.token, str(entity), claim.field, claim.value, tuple(inputs))
        if claim.decision:
            stated = self._correction(stated, claim.decision)
        elif claim.source:
            stated = self._record(stated, resolver, entity, claim)
        elif claim.mapping:
            stated = replace(stated, rule=claim.mapping.rule)
        self._stated[claim.token] = stated
        return claim.token

    def _cited(self, token: str) -> str | None:
        """Add the claim that a token names, unless it was purged."""
        try:
            past, entity, claim = find_claim(self._view, token)
        except PurgedError:
            return None
        return self._claim(EntityResolver(past, entity.jurisdiction, [entity.id]), entity, claim)

    def _correction(self, stated: Stated, decision: Decision) -> Stated:
        self.decide(decision.run)
        return replace(stated, decision=self._addresses[decision.run], number=parse(stated.token).position)

    def _record(self, stated: Stated, resolver: EntityResolver, entity: Entity, claim: Claim) -> Stated:
        source, record, mapping, view = claim.source, claim.record, claim.mapping, resolver.view
        assert source and record and mapping
        t, position = claim.first_stated
        address = next(ref.address for ref in view.state.sources if ref.name == source.name)
        self.files.setdefault(address, f"ledger/{source.name}-{short(address, 8)}.json")
        self._capture(view, source, t, position)
        self._rule(source, mapping)
        for decision in decisions_behind(view, entity, claim):
            self.decide(decision.run)
        carried = kind_of(source).carry(record, claim.field, mapping)
        if reply := reply_used(view, source, mapping, list(carried.raw)):
            self.files[reply.address] = f"rules/{source.name}/geocoder-{short(reply.address, 8)}.json"
        return replace(
            stated,
            source=address,
            table=t,
            position=position,
            key=record.key,
            named=record.entity,
            raw=carried.raw,
            step=carried.step,
            date=claim.date,
            confidence=record.confidence,
            matched=self._matched(resolver, entity, claim),
        )

    def _matched(self, resolver: EntityResolver, entity: Entity, claim: Claim) -> tuple[str, ...]:
        """Add the place or address by which a claim's record was matched, and the entity's own, which it met."""
        source, record, view = claim.source, claim.record, resolver.view
        assert source and record
        via = source.definition.match.via
        if not via or claim.field == MATCHED or not record.value(MATCHED):
            return ()
        against = self._against(resolver, via.to, day_met(source, day_linked(record, view.as_of)))
        met = entity._replace(id=record.entity)
        tokens = [self._claim(resolver, entity, claim_of(source, record, MATCHED))]
        if met.id and via.to in view.fields and (theirs := against.claims(met.id, via.to)):
            tokens.append(self._claim(against, met, theirs[0]))
        return tuple(tokens)

    def _capture(self, view: StoreView, source: Source, t: int, position: int) -> None:
        """Add the published file that holds a record: one file of its capture where that can be told, or else all."""
        capture, file = source.capture_of(t), file_of(view, source, t, source.locator(t, position))
        holder = file or capture
        key = source.name, holder.address
        if key not in self.shown:
            self.runs.add(capture.run)
            whole = holder.address == capture.address
            self.shown[key] = DisclosedFile(source=source, t=t, name=holder.name, whole=whole, positions=set())
            self._files_of(capture, file, f"evidence/{source.name}/{capture.date}")
        self.shown[key].positions.add(position)

    def _files_of(self, capture: Capture, file: FileInfo | None, folder: str) -> None:
        listed = self._blobs.get_json(capture.address, list[File]) if capture.listed else []
        for one in listed:
            if not file or (one.name == "metadata.json" and capture.origin):
                self.files[one.address] = f"{folder}/{one.name}"
        if file:
            self.files.setdefault(file.address, f"{folder}/{file.name}")
        elif not listed:
            self.files.setdefault(capture.address, f"{folder}/{capture.name}")
        self.files.setdefault(capture.address, f"{folder}/files.json")
        if capture.envelope:
            self.files[capture.envelope] = f"{folder}/requests.json"

    def _rule(self, source: Source, mapping: Mapping) -> None:
        """Add the code, tables and geocoder's replies that a rule uses."""
        if (source.name, mapping.version) in self._rules:
            return
        self._rules.add((source.name, mapping.version))
        self.files |= {address: f"rules/{source.name}/{name}" for address, name in mapping.names.items()}
        service, table = mapping.rule.geocode, mapping.rule.lookup
        if service and service.url in source.replies:
            self.files[source.replies[service.url]] = f"rules/{source.name}/geocoded.json"
        if table:
            name, columns = mapping.names[table.table], [(table.match,), (table.take,)]
            with scratch() as folder:
                path = self._blobs.copy(table.table, folder / "table")
                reading = lookup.open_table(path, name, lookup.options_of(table), columns, folder)
            self.tables[table.table] = reading.layouts[0]


def _resolver_of_targets(resolver: EntityResolver, field: str, day: str) -> EntityResolver:
    """The same entities, with the values of a field that records were matched against on a day."""
    view = targets(resolver.view, resolver.jurisdiction, day)
    return EntityResolver(view, resolver.jurisdiction, resolver.ids, [field])
