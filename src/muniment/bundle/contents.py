"""Everything that some values rest on: their claims, and the records, rules and decisions behind those."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from muniment.bundle.format import Line, Stated, Value
from muniment.explain.describe import decisions_behind, file_of
from muniment.explain.describe_rules import rule_on_record
from muniment.model.answers import FileInfo
from muniment.model.decisions import Decision
from muniment.model.layout import MEMBER_SPAN
from muniment.model.rules import MATCHED, RuleDefinition
from muniment.model.state import Mapping, Source
from muniment.model.tokens import parse
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import day_met, targets
from muniment.resolve.privacy import Privacy
from muniment.resolve.records import day_linked
from muniment.resolve.view import StoreView
from muniment.rules.kinds.base import RuleKind, kinds_in
from muniment.support.errors import PurgedError


@dataclass
class TableNeeds:
    """The records of one table that claims need, by their positions."""

    positions: set[int] = field(default_factory=set)
    by_field: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Those whose cells for a field are quoted. Of any other, only its key and entity matter."""
    files: dict[int, FileInfo | None] = field(default_factory=dict)
    """For each member or page, the file that holds it, if that is less than the whole capture."""


@dataclass
class SourceNeeds:
    """What claims need of a source, as the run of `view` left it."""

    view: StoreView
    source: Source
    tables: dict[int, TableNeeds] = field(default_factory=lambda: defaultdict(TableNeeds))
    rules: dict[str, Mapping] = field(default_factory=dict)
    """By version, each as the bundle has it."""
    rows: dict[tuple[str, type[RuleKind]], set[int]] = field(default_factory=lambda: defaultdict(set))
    """By a rule's version and the kind that consults a table for it, the indexes of the rows that were used."""
    replies: dict[str, str] = field(default_factory=dict)
    """The address of each reply of a geocoder, by the URL that was asked."""

    @property
    def fields(self) -> set[str]:
        """Those that it has claims for."""
        return {mapping.rule.field for mapping in self.rules.values()}


class Contents:
    """Gathers, line by line, what a bundle's claims need."""

    def __init__(self, view: StoreView, *, whole_rules: bool) -> None:
        self._view = view
        self._whole_rules = whole_rules
        self._shown: dict[tuple[str | None, str], Mapping] = {}
        """By source and version. Two sources may have one rule, and only one read a personal column with it."""
        self.sources: dict[str, SourceNeeds] = {}
        """By the address of the stored source."""
        self.across: dict[str, tuple[StoreView, Mapping]] = {}
        """By version, each rule that derives across records, with a view that has it."""
        self.decisions: dict[str, Decision] = {}
        """By address."""
        self.corrections: dict[str, set[int]] = defaultdict(set)
        """By the address of a decision, the numbers of its corrections that are claims here."""
        self.fields: set[str] = set()
        self.values = self.claims = 0
        self._stated: dict[str, Stated] = {}
        latest = StoreView.at(view.store).state
        self._addresses = {view.store.decision(address).run: address for address in latest.decisions}
        self._against = lru_cache(8)(_resolver_of_targets)
        self._consulted: set[tuple[object, ...]] = set()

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
        values = [self._value(resolver, entity, name, asked) for name in fields]
        self.values += sum(bool(value.token) for value in values)
        self.claims += len(self._stated)
        return Line(str(entity), tuple(values), tuple(self._stated.values()))

    def decide(self, run: int) -> str:
        """Add the decision of a run, and return its address."""
        address = self._addresses[run]
        self.decisions[address] = self._view.store.decision(address)
        return address

    def _value(
        self, resolver: EntityResolver, entity: Entity, name: str, asked: tuple[EntityResolver, Claim] | None
    ) -> Value:
        self.fields.add(name)
        eligible, others = [], []
        if name in resolver.view.fields:
            eligible, others = resolver.claims(entity.id, name), resolver.passed_over(entity.id, name)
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
        return Value(name, first, competing, bool(first) and first == preferred, passed_over)

    def _claim(self, resolver: EntityResolver, entity: Entity, claim: Claim) -> str:
        """Add a claim and all that it rests on, and return its token."""
        if claim.token in self._stated:
            return claim.token
        inputs = [self._claim(resolver, entity, item) for item in claim.inputs]
        inputs += filter(self._cited, claim.cited)
        stated = Stated(claim.token, str(entity), claim.field, claim.value, tuple(inputs))
        if claim.decision:
            address, number = self.decide(claim.decision.run), parse(claim.token).position
            self.corrections[address].add(number)
            stated = replace(stated, decision=address, number=number)
        elif claim.source:
            stated = self._record(stated, resolver, entity, claim)
        elif claim.mapping:
            self.across.setdefault(claim.mapping.version, (resolver.view, claim.mapping))
            stated = replace(stated, rule=self._rule_of(resolver.view, claim).rule)
        self._stated[claim.token] = stated
        return claim.token

    def _cited(self, token: str) -> str | None:
        """Add the claim that a token names, unless it was purged."""
        try:
            past, entity, claim, _ = find_claim(self._view, token)
        except PurgedError:
            return None
        return self._claim(EntityResolver(past, entity.jurisdiction, [entity.id]), entity, claim)

    def _record(self, stated: Stated, resolver: EntityResolver, entity: Entity, claim: Claim) -> Stated:
        source, record, mapping, view = claim.source, claim.record, claim.mapping, resolver.view
        assert source and record and mapping
        address = next(ref.address for ref in view.state.sources if ref.name == source.name)
        if address not in self.sources:
            self.sources[address] = SourceNeeds(view, source)
        needs = self.sources[address]
        self._add_rules(needs, claim)
        t, position = claim.first_stated
        file = _add_record(needs, t, position)
        named_at = None
        if not claim.inputs:
            needs.tables[t].by_field[claim.field].add(position)
            self._add_consulted(needs, claim)
        # A key may move to another entity and keep its claims. Then a later row is the one that names the entity.
        may_have_moved = source.definition.match.entity or record.entity != record.key
        if record.t != t and may_have_moved and not source.definition.match.via:
            named_at = record.t, record.position
            _add_record(needs, *named_at)
        for decision in decisions_behind(view, entity, claim):
            self.decide(decision.run)
        carried = kind_of(source).carry(record, claim.field, mapping)
        return replace(
            stated,
            source=address,
            table=t,
            position=position,
            file=file,
            key=record.key,
            named=record.entity,
            named_at=named_at,
            raw=carried.raw,
            step=carried.step,
            date=claim.date,
            confidence=record.confidence,
            matched=self._matched(resolver, entity, claim),
        )

    @property
    def withheld_rules(self) -> list[Mapping]:
        """The rules of which it has only a part."""
        return [mapping for mapping in self._shown.values() if mapping.rule.withheld]

    def _rule_of(self, view: StoreView, claim: Claim) -> Mapping:
        """A claim's rule as the bundle has it. One that reads a personal cell goes without its typed text."""
        assert claim.mapping
        rule, version, names = claim.mapping.rule, claim.mapping.version, claim.mapping.names
        key = claim.source_name, version
        if key not in self._shown:
            privacy = Privacy(view)
            is_at_risk = not self._whole_rules and _may_name_someone(rule)
            if is_at_risk and (privacy.rests_on_personal(claim) or privacy.shares_personal_code(rule)):
                rule = replace(rule, null=(), expression=None, code=None, check=None, withheld=version)
            self._shown[key] = Mapping(rule, version, names)
        return self._shown[key]

    def _add_rules(self, needs: SourceNeeds, claim: Claim) -> None:
        """Add a claim's rule, and the rules and records of its inputs, which may have come up under another state."""
        mapping = self._rule_of(needs.view, claim)
        needs.rules[mapping.version] = mapping
        for item in claim.inputs:
            self._add_rules(needs, item)
            _add_record(needs, *item.first_stated)

    def _add_consulted(self, needs: SourceNeeds, claim: Claim) -> None:
        """Add the row of a table, or the reply of a service, that a claim's rule used."""
        assert claim.mapping
        rule, version = claim.mapping.rule, claim.mapping.version
        kinds = [kind for kind in kinds_in(rule) if kind.table(rule) or kind.shown_as == "reply"]
        if not kinds:
            return
        question = id(needs), version, claim.first_stated[0], *claim.raw
        if question in self._consulted:
            return
        self._consulted.add(question)
        record = rule_on_record(needs.view, claim)
        for kind in kinds:
            if kind.table(rule):
                row = kind.row_used(record)
                if row is not None:
                    needs.rows[version, kind].add(row)
            elif reply := kind.consulted(record):
                needs.replies[reply.name] = reply.address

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


def _may_name_someone(rule: RuleDefinition) -> bool:
    """Whether a rule has text that was typed, as one has that blanks or mends certain names."""
    return bool(rule.null or rule.code) or any("'" in text for text in (rule.expression or "", rule.check or ""))


def _add_record(needs: SourceNeeds, t: int, position: int) -> str:
    """Returns the address of the file that holds it."""
    source, table, member = needs.source, needs.tables[t], position // MEMBER_SPAN
    table.positions.add(position)
    if member not in table.files:
        table.files[member] = file_of(needs.view, source, t, source.locator(t, position))
    return (table.files[member] or source.capture_of(t)).address


def _resolver_of_targets(resolver: EntityResolver, name: str, day: str) -> EntityResolver:
    """The same entities, with the values of a field that records were matched against on a day."""
    view = targets(resolver.view, resolver.jurisdiction, day)
    return EntityResolver(view, resolver.jurisdiction, resolver.ids, [name])
