"""Everything that some values rest on: their claims, and the records, rules and decisions behind those."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from muniment.bundle.format import Line, Stated, Value
from muniment.bundle.suppressed import needs_withheld
from muniment.explain.citations import editions_behind
from muniment.explain.describe import decisions_behind, file_of
from muniment.explain.describe_rules import rule_on_record
from muniment.explain.rivals import Ranking
from muniment.explain.why import last_holder
from muniment.model.answers import FileInfo
from muniment.model.citations import Edition
from muniment.model.decisions import Decision
from muniment.model.layout import MEMBER_SPAN
from muniment.model.rules import MATCHED
from muniment.model.state import Mapping, Source
from muniment.model.tokens import parse
from muniment.model.withheld import WITHHELD
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import erasure_of_field
from muniment.resolve.find import find_claim
from muniment.resolve.kinds import kind_of
from muniment.resolve.links import day_met, targets
from muniment.resolve.locators import FoundClaim
from muniment.resolve.privacy import Privacy
from muniment.resolve.records import day_linked
from muniment.resolve.view import StoreView
from muniment.rules.kinds.base import RuleKind, kinds_in
from muniment.support.errors import PurgedError, SuppressedError

FEW_CELLS = 200


@dataclass
class TableNeeds:
    """The records of one table that claims need, by their positions."""

    positions: set[int] = field(default_factory=set)
    by_field: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Those whose cells for a field are quoted. Of any other, only its key and entity matter."""
    files: dict[int, FileInfo | None] = field(default_factory=dict)
    """For each member or page, the file that holds it, if that is less than the whole capture."""
    of_members: set[str] = field(default_factory=set)
    """The fields that are quoted for an aggregate, from the records of other entities."""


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
    editions: dict[Edition, None] = field(default_factory=dict)
    """Those that its claims cite, or that confirm them."""

    @property
    def fields(self) -> set[str]:
        """Those that it has claims for."""
        return {mapping.rule.field for mapping in self.rules.values()}


class HeldClaim(NamedTuple):
    """A claim, the entity that it is about, and the resolver that gave it."""

    resolver: EntityResolver
    entity: Entity
    claim: Claim
    of_member: bool = False
    """An aggregate rests on it."""

    @property
    def name(self) -> tuple[str, str, str]:
        """A record that is matched by place gives one token to many entities, so a token alone is no name."""
        return self.resolver.view.kind, str(self.entity), self.claim.token

    @property
    def is_followed(self) -> bool:
        """Whether a reference led to it, other than a member's."""
        return bool(self.claim.holder) and not self.of_member

    def input(self, claim: Claim) -> "HeldClaim":
        """One of its inputs, which may be about another entity."""
        if not claim.holder:
            return self._replace(claim=claim)
        entity = self.entity._replace(id=claim.holder.id)
        return HeldClaim(claim.holder.resolver, entity, claim, of_member=self.of_member or bool(self.claim.members))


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
        self.withheld: set[tuple[Entity, str]] = set()
        """The entities' fields that it goes without, because their proofs would hold something suppressed."""
        self.cells: set[tuple[str, str, str, str]] = set()
        """The kind, jurisdiction, entity and field of each claim, until there are over `FEW_CELLS`."""
        self._stated: dict[tuple[str, str, str], Stated] = {}
        self._shared: set[str] = set()
        """The tokens of the aggregates that were followed. Each is stated once, however many lines follow it."""
        latest = StoreView.at(view.store).whole
        self._addresses = {view.store.decision(address).run: address for address in latest.decisions}
        self._against = lru_cache(8)(_resolver_of_targets)
        self._privacy = cache(lambda kind: Privacy(view.of_kind(kind)))
        self._consulted: set[tuple[object, ...]] = set()

    def line(
        self,
        resolver: EntityResolver,
        entity: Entity,
        fields: Iterable[str],
        asked: HeldClaim | None = None,
        *,
        reported: bool = False,
    ) -> Line:
        """An entity's line of claims.jsonl. What its claims rest on is added to the contents.

        With `asked`, that claim stands in the place of its field's preferred one, even if it has lost or ended. One
        that is `reported` also has the claims that dispute its values' inputs.
        """
        self._stated = {}
        values = []
        disputed: dict[str, tuple[str, ...]] = {}
        for name in fields:
            value, first = self._value(resolver, entity, name, asked)
            values.append(value)
            if first and reported:
                disputed |= self._disputed_inputs(first, set())
        self.values += sum(bool(value.token) for value in values)
        self.claims += len({stated.token for stated in self._stated.values()})
        claims = tuple(self._stated.values())
        return Line(str(entity), tuple(values), claims, kind=resolver.view.kind, disputed=disputed)

    def decide(self, run: int) -> str:
        """Add the decision of a run, and return its address."""
        address = self._addresses[run]
        self.decisions[address] = shown = self._view.store.decision(address)
        if shown.reason != self._view.store.unmasked.decision(address).reason:
            problem = f"These values rest on the decision of run {run}, whose reason is withheld."
            raise SuppressedError(problem, "Bundle other fields, or revert that run and decide it again.")
        return address

    def _value(
        self, resolver: EntityResolver, entity: Entity, name: str, asked: HeldClaim | None
    ) -> tuple[Value, HeldClaim | None]:
        self.fields.add(name)
        eligible, others = [], []
        if name in resolver.view.fields:
            eligible, others = resolver.claims(entity.id, name), resolver.passed_over(entity.id, name)
        view = resolver.view
        is_erased = not eligible and erasure_of_field(view, *entity, name)
        if not asked and (is_erased or (eligible and needs_withheld(view, entity, eligible[0]))):
            self.withheld.add((entity, name))
            return Value(name, None, (), preferred=False), None
        if view.blobs.mask:
            eligible[1:] = [claim for claim in eligible[1:] if not needs_withheld(view, entity, claim)]
            others = [claim for claim in others if not needs_withheld(view, entity, claim)]
        standing = {claim.token: HeldClaim(resolver, entity, claim) for claim in (*eligible, *others)}
        for held in standing.values():
            self._claim(held)
        first = standing[eligible[0].token] if eligible else None
        if asked and asked.claim.token in standing:
            first = standing[asked.claim.token]
        elif asked:
            first = asked
            self._claim(asked)
            self._add_merges(resolver.view, asked.entity)
        token = first.claim.token if first else None
        competing = tuple(other for other in standing if other != token)
        passed_over = tuple(claim.token for claim in others if claim.token != token)
        is_preferred = bool(eligible) and token == eligible[0].token
        return Value(name, token, competing, is_preferred, passed_over), first

    def _disputed_inputs(self, held: HeldClaim, seen: set[object]) -> dict[str, tuple[str, ...]]:
        """For each input that other claims dispute, at any depth, the tokens of those that are added."""
        found = {}
        for given in map(held.input, held.claim.inputs):
            within_record = bool(held.claim.source)
            if (given.name, within_record) in seen:  # several claims may share an input
                continue
            seen.add((given.name, within_record))
            if rivals := _rivals(given, within_record=within_record):
                privacy = Privacy(given.resolver.view)
                shown = [rival for rival in rivals if not privacy.is_proved_by_personal(rival.claim)]
                found[given.claim.token] = tuple(map(self._claim, shown))
            found |= self._disputed_inputs(given, seen)
        return found

    def _claim(self, held: HeldClaim) -> str:
        """Add a claim and all that it rests on, and return its token."""
        view, entity, claim = held.resolver.view, held.entity, held.claim
        if held.name in self._stated or (held.is_followed and claim.token in self._shared):
            return claim.token
        if view.is_withheld(claim.value):
            problem = f"The proof would hold a value of {entity} that is withheld."
            raise SuppressedError(problem, "Name the fields that do not rest on it, and were not matched by it.")
        if len(self.cells) <= FEW_CELLS:
            self.cells.add((view.kind, *entity, claim.field))
        inputs = [self._claim(given) for given in map(held.input, held.claim.inputs)]
        inputs += [token for token in claim.cited if self._add_cited(token, of_member=held.of_member)]
        stated = Stated(claim.token, str(entity), claim.field, claim.value, tuple(inputs), kind=view.kind)
        if claim.decision:
            address, number = self.decide(claim.decision.run), parse(claim.token).position
            if claim.decision.corrections[number - 1].reason == WITHHELD and view.blobs.mask:
                problem = f"The reason for which {claim.field} of {entity} was corrected is withheld."
                raise SuppressedError(problem, "Bundle other fields, or correct it again with another reason.")
            self.corrections[address].add(number)
            self._add_merges(view, entity._replace(id=claim.decision.corrections[number - 1].entity))
            stated = replace(stated, decision=address, number=number)
        elif claim.source:
            stated = self._record(stated, held)
        else:
            stated = self._across(stated, held)
        self._stated[held.name] = stated
        return claim.token

    def _across(self, stated: Stated, held: HeldClaim) -> Stated:
        """Add the rule of a claim that is derived across records, and the merges through which its references lead."""
        view, entity, claim = held.resolver.view, held.entity, held.claim
        assert claim.mapping
        self.across.setdefault(claim.mapping.version, (view, claim.mapping))
        stated = replace(stated, rule=self._rule_of(view, claim).rule)
        references = {item.field: item.value for item in claim.inputs if not item.holder}
        for followed in claim.mapping.rule.followed:
            self._add_merges(view.of_kind(followed.kind), entity._replace(id=references[followed.reference]))
        if not claim.mapping.rule.over:
            return stated
        members = []
        for member in claim.members:
            assert member.claims[0]
            self._add_merges(view, entity._replace(id=member.claims[0].value))
            members.append((member.id, *(item.token if item else "" for item in member.claims)))
        if held.is_followed:
            self._shared.add(claim.token)
        return replace(stated, inputs=(), members=tuple(members), shared=held.is_followed)

    def _add_merges(self, view: StoreView, entity: Entity) -> None:
        """Add the decisions that lead from an entity to the one that has survived it."""
        while merge := view.decisions.merged.get(entity):
            self.decide(merge.run)
            entity = entity._replace(id=merge.successors[0])

    def _add_cited(self, token: str, *, of_member: bool) -> bool:
        """Add the claim that a token names. Returns False if it was purged."""
        try:
            cited = held_at_last(find_claim(self._view, token))
        except PurgedError:
            return False
        self._claim(cited._replace(of_member=of_member))
        return True

    def _record(self, stated: Stated, held: HeldClaim) -> Stated:
        view, entity, claim = held.resolver.view, held.entity, held.claim
        source, record = claim.source, claim.record
        assert source and record and claim.mapping
        address = next(ref.address for ref in view.whole.sources if ref.name == source.name)
        if address not in self.sources:
            self.sources[address] = SourceNeeds(view, source)
        needs = self.sources[address]
        self._add_rules(needs, claim)
        t, position = claim.first_stated
        file = _add_record(needs, t, position)
        tables = [t]
        named_at = None
        if not claim.inputs:
            needs.tables[t].by_field[claim.field].add(position)
            self._add_consulted(needs, claim)
            needs.editions.update(dict.fromkeys(editions_behind(claim)))
        # A key may move to another entity and keep its claims. Then a later row is the one that names the entity.
        may_have_moved = source.definition.match.entity or record.entity != record.key
        if record.t != t and may_have_moved and not source.definition.match.via:
            named_at = record.t, record.position
            _add_record(needs, *named_at)
            tables.append(record.t)
        for table in tables if held.of_member else ():
            needs.tables[table].of_members.add(claim.field)
        for decision in decisions_behind(view, entity, claim):
            self.decide(decision.run)
        carried = kind_of(source).carry(record, claim.field, claim.mapping)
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
            matched=self._matched(held),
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
            is_at_risk = not self._whole_rules and rule.may_name_someone
            if is_at_risk and (privacy.rests_on_personal(claim) or privacy.shares_personal_code(rule)):
                over = rule.over and replace(rule.over, where=None)
                rule = replace(rule, null=(), expression=None, code=None, check=None, over=over, withheld=version)
            self._shown[key] = Mapping(rule, version, names)
        return self._shown[key]

    def _add_rules(self, needs: SourceNeeds, claim: Claim) -> None:
        """Add a claim's rule, and the rules and records of its inputs, which may have come up under another state."""
        for item in claim.with_inputs():
            mapping = self._rule_of(needs.view, item)
            needs.rules[mapping.version] = mapping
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

    def _matched(self, held: HeldClaim) -> tuple[str, ...]:
        """Add the place or address by which a claim's record was matched, and the entity's own, which it met."""
        resolver, entity, claim, of_member = held
        source, record, view = claim.source, claim.record, resolver.view
        assert source and record
        via = source.definition.match.via
        if not via or claim.field == MATCHED or not record.value(MATCHED):
            return ()
        against = self._against(resolver, via.to, day_met(source, day_linked(record, view.as_of)))
        met = entity._replace(id=record.entity)
        tokens = [self._claim(held.input(claim_of(source, record, MATCHED)))]
        if met.id and via.to in view.fields and (theirs := against.claims(met.id, via.to)):
            tokens.append(self._claim(HeldClaim(against, met, theirs[0], of_member=of_member)))
        return tuple(tokens)


def held_at_last(found: FoundClaim) -> HeldClaim:
    """The claim that a token names, with the entity that it was last about. A key may move, and keep its claims."""
    view, entity, claim, resolver = found
    if claim.source and claim.record and not claim.interim:
        name, record = last_holder(view, claim.source, claim.record, claim.field)
        entity, claim = entity._replace(id=name), claim_of(claim.source, record, claim.field)
    return HeldClaim(resolver or EntityResolver(view, entity.jurisdiction, [entity.id]), entity, claim)


def _rivals(given: HeldClaim, *, within_record: bool) -> list[HeldClaim]:
    """The claims that dispute an input. One that is taken from the same record may not even be the preferred one."""
    resolver, entity, claim, of_member = given
    if claim.field not in resolver.view.fields or not entity.id or (within_record and of_member):
        return []
    if not claim.decision and resolver.view.fields[claim.field].across:
        return []  # only a correction could compete, and that would have won
    if within_record:  # the resolver may not have read the other sources of that field
        try:
            resolver = EntityResolver(resolver.view.about(claim.field), entity.jurisdiction, [entity.id], [claim.field])
        except PurgedError:
            return []
    ranking = Ranking(resolver, entity.id, claim.field)
    claims = [ranking.winner, *(loser.claim for loser in ranking.losers if loser.disputes)]
    differing = [other for other in claims if other and other.value != claim.value]
    differing = [other for other in differing if not needs_withheld(resolver.view, entity, other)]
    return [HeldClaim(resolver, entity, other, of_member=of_member) for other in differing]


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
