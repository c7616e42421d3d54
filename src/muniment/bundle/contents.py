"""Everything that some values rest on: their claims, and the runs, decisions and stored files behind those."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from muniment.bundle.format import Line, Stated, Value
from muniment.explain.describe import decisions_behind, file_of
from muniment.explain.describe_rules import reply_used
from muniment.model.canonical import short
from muniment.model.captures import File
from muniment.model.decisions import Decision
from muniment.model.layout import Layout
from muniment.model.rules import MATCHED
from muniment.model.state import Mapping, Source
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
        self._addresses = {
            view.store.decision(address).run: address for address in StoreView.at(view.store).state.decisions
        }
        self._against = lru_cache(8)(
            lambda resolver, to, day: EntityResolver(
                targets(resolver.view, resolver.jurisdiction, day), resolver.jurisdiction, resolver.ids, [to]
            )
        )
        self._rules: set[str] = set()
        self._state_of = cache(lambda position: view.store.ledger.entry(position).run.state)
        self._state(view)

    def line(
        self,
        resolver: EntityResolver,
        entity: Entity,
        fields: Iterable[str],
        asked: tuple[EntityResolver, Claim] | None = None,
    ) -> Line:
        """With `asked`, that claim stands in the place of its field's preferred one, even if it has lost or ended."""
        self._stated, values = {}, []
        for field in fields:
            eligible = resolver.claims(entity.id, field) if field in resolver.view.fields else []
            others = resolver.passed_over(entity.id, field) if field in resolver.view.fields else []
            claims = [*eligible, *others]
            tokens = [self._claim(resolver, entity, claim) for claim in claims]
            preferred = eligible[0].token if eligible else None
            first = self._claim(asked[0], entity, asked[1]) if asked else preferred
            for claim in claims:  # it may have come up already, under a part that was since merged into this entity
                self._stated[claim.token] = replace(self._stated[claim.token], entity=str(entity))
                for decision in decisions_behind(resolver.view, entity, claim) if claim.source else ():
                    self.decide(decision.run)
            competing = tuple(token for token in tokens if token != first)
            passed_over = tuple(claim.token for claim in others if claim.token != first)
            values.append(Value(field, first, competing, bool(first) and first == preferred, passed_over))
        self.values += sum(bool(value.token) for value in values)
        self.claims += len(self._stated)
        return Line(str(entity), tuple(values), tuple(self._stated.values()))

    def decide(self, run: int) -> None:
        decision = self._view.store.decision(address := self._addresses[run])
        self.runs.add(run)
        self.decisions[address] = None
        self.files[address] = f"decisions/run-{run}.json"
        self.files |= {file.address: f"decisions/run-{run}/{file.name}" for file in decision.files()}

    def _state(self, view: StoreView) -> None:
        self.runs.add(view.position)
        self.files.setdefault(self._state_of(view.position), f"ledger/state-{view.position}.json")

    def _claim(self, resolver: EntityResolver, entity: Entity, claim: Claim) -> str:
        if claim.token not in self._stated:
            self._state(resolver.view)
            inputs = (
                *(self._claim(resolver, entity, item) for item in claim.inputs),
                *filter(self._cited, claim.cited),
            )
            about = claim.token, str(entity), claim.field, claim.value, inputs
            if claim.decision:
                self._stated[claim.token] = self._correction(about, claim.decision)
            elif claim.source:
                self._stated[claim.token] = self._record(about, resolver, entity, claim)
            else:
                self._stated[claim.token] = Stated(*about, rule=claim.mapping.rule if claim.mapping else None)
        return claim.token

    def _cited(self, token: str) -> str | None:
        try:
            past, entity, claim = find_claim(self._view, token)
        except PurgedError:
            return None
        return self._claim(EntityResolver(past, entity.jurisdiction, [entity.id]), entity, claim)

    def _correction(self, about: tuple[str, str, str, str, tuple[str, ...]], decision: Decision) -> Stated:
        self.decide(decision.run)
        return Stated(*about, decision=self._addresses[decision.run], number=int(about[0].split("-")[1].rstrip("c")))

    def _record(
        self, about: tuple[str, str, str, str, tuple[str, ...]], resolver: EntityResolver, entity: Entity, claim: Claim
    ) -> Stated:
        source, record, mapping, view = claim.source, claim.record, claim.mapping, resolver.view
        assert source and record and mapping
        definition, (t, position) = source.definition, claim.first_stated
        address = next(ref.address for ref in view.state.sources if ref.name == source.name)
        self.files.setdefault(address, f"ledger/{source.name}-{short(address, 8)}.json")
        self._capture(view, source, t, position)
        self._rule(source, mapping)
        for decision in decisions_behind(view, entity, claim):
            self.decide(decision.run)
        carried = kind_of(source).carry(record, claim.field, mapping)
        if reply := reply_used(view, source, mapping, list(carried.raw)):
            self.files[reply.address] = f"rules/{source.name}/geocoder-{short(reply.address, 8)}.json"
        matched: list[str] = []
        if (via := definition.match.via) and claim.field != MATCHED and record.value(MATCHED):
            day = day_met(source, day_linked(record, view.as_of))
            against, met = self._against(resolver, via.to, day), entity._replace(id=record.entity)
            matched.append(self._claim(resolver, entity, claim_of(source, record, MATCHED)))
            matched += [
                self._claim(against, met, theirs)
                for theirs in (against.claims(met.id, via.to)[:1] if met.id and via.to in view.fields else [])
            ]
        return Stated(
            *about,
            source=address,
            table=t,
            position=position,
            key=record.key,
            named=record.entity,
            raw=carried.raw,
            step=carried.step,
            date=claim.date,
            confidence=record.confidence,
            matched=tuple(matched),
        )

    def _capture(self, view: StoreView, source: Source, t: int, position: int) -> None:
        capture, file = source.capture_of(t), file_of(view, source, t, source.locator(t, position))
        key = source.name, file.address if file else capture.address
        if key not in self.shown:
            self.runs.add(capture.run)
            folder = f"evidence/{source.name}/{capture.date}"
            self.shown[key] = DisclosedFile(
                source, t, file.name if file else capture.name, key[1] == capture.address, set()
            )
            listed = self._blobs.get_json(capture.address, list[File]) if capture.listed else []
            needed = (one for one in listed if not file or (one.name == "metadata.json" and capture.origin))
            self.files |= {one.address: f"{folder}/{one.name}" for one in needed}
            self.files.setdefault(key[1], f"{folder}/{'files.json' if listed and not file else self.shown[key].name}")
            self.files.setdefault(capture.address, f"{folder}/files.json")
            self.files |= {capture.envelope: f"{folder}/requests.json"} if capture.envelope else {}
        self.shown[key].positions.add(position)

    def _rule(self, source: Source, mapping: Mapping) -> None:
        if f"{source.name} {mapping.version}" not in self._rules:
            self._rules.add(f"{source.name} {mapping.version}")
            self.files |= {address: f"rules/{source.name}/{name}" for address, name in mapping.names.items()}
            if (service := mapping.rule.geocode) and service.url in source.replies:
                self.files[source.replies[service.url]] = f"rules/{source.name}/geocoded.json"
            if table := mapping.rule.lookup:
                with scratch() as folder:
                    path, columns = self._blobs.copy(table.table, folder / "table"), [(table.match,), (table.take,)]
                    reading = lookup.open_table(
                        path, mapping.names[table.table], lookup.options_of(table), columns, folder
                    )
                self.tables[table.table] = reading.layouts[0]
