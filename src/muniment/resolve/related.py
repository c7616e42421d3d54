"""The other entities that a few entities' values rest on: those that they refer to, and their members.

`resolve.joined` finds the same for all entities at once. Here each one's history is read once, for every day.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from typing import Protocol, Self

from msgspec.structs import replace

from muniment.model.clock import START_OF_TIME
from muniment.model.rules import Aggregate, Followed, RuleDefinition
from muniment.resolve.claims import Claim, Membership, OtherEntity
from muniment.resolve.links import targets
from muniment.resolve.matched import ReferenceLink, first_day_met, links_of_values
from muniment.resolve.records import KeyHistory
from muniment.resolve.referring import referring
from muniment.resolve.view import StoreView


class Resolver(Protocol):
    """What this module needs of an `EntityResolver`, which says what each one means."""

    view: StoreView
    jurisdiction: str
    ids: set[str]
    key_histories: dict[str, KeyHistory]
    related: "Related"

    def on(self, as_of: str) -> Self: ...
    def about(self, entity: str) -> Self: ...
    def claims(self, entity: str, field: str) -> list[Claim]: ...
    def passed_over(self, entity: str, field: str) -> list[Claim]: ...
    def is_decided(self, entity: str) -> bool: ...
    def own_days(self) -> set[str]: ...
    def confirmations(self) -> set[str]: ...


MakeResolver = Callable[[StoreView, str, Collection[str], Collection[str]], Resolver]


class Related:
    """Of one resolver's entities. The resolver shares it with its copies for other days and for single entities."""

    def __init__(self, root: Resolver, make: MakeResolver) -> None:
        self._root, self._make = root, make
        self._referred: dict[Followed, Resolver] = {}
        self._members: dict[tuple[str, ...], Members] = {}
        self._links: dict[str, dict[str, list[ReferenceLink]]] = {}
        self._met: dict[str, Resolver] = {}
        self._alone: dict[str, Resolver] = {}
        self._on_day: dict[tuple[str, str], Resolver] = {}
        self._followed: dict[tuple[Followed, str, str], Claim | None] = {}
        self._days: dict[tuple[str, ...], set[str]] = {}

    def followed(self, item: Followed, reference: str, day: str) -> Claim | None:
        """On a day, the preferred claim of the entity that a reference names. None if it has none, or was split."""
        if (item, reference, day) not in self._followed:
            self._followed[item, reference, day] = self._follow(item, reference, day)
        return self._followed[item, reference, day]

    def _follow(self, item: Followed, reference: str, day: str) -> Claim | None:
        referred = self._resolver_of(item)
        decisions = referred.view.decisions_by_day.on(day)
        entity = decisions.survivor(referred.jurisdiction, reference)
        if (referred.jurisdiction, entity) in decisions.split:
            return None
        return _preferred(referred.related.resolver_on(entity, day), entity, item.field)

    def links(self, rule: RuleDefinition, located: str, day: str) -> list[ReferenceLink]:
        """On a day, the links and candidates of the place or address by which a rule fills a reference."""
        return [link for link in self._links_of(rule).get(located, ()) if link.period.has(day)]

    def matched(self, rule: RuleDefinition, located: str, day: str) -> Claim | None:
        """On a day, the claim of another entity's shape or address that this one meets beyond doubt."""
        link = next((link for link in self.links(rule, located, day) if not link.doubt), None)
        if not link:
            return None
        via = rule.via
        assert via
        # A first file without a date also serves for the days before it came.
        for asked in (day, first_day_met(self._root.view, self._root.jurisdiction, rule.field) or day):
            theirs = self._resolver_met(rule).related.resolver_on(link.entity, asked)
            for claims in (theirs.claims, theirs.passed_over):
                for claim in claims(link.entity, via.to):
                    if claim.token == link.token:
                        return replace(claim, holder=OtherEntity(theirs, link.entity))
        return None

    def _resolver_met(self, rule: RuleDefinition) -> Resolver:
        if rule.field not in self._met:
            root, via = self._root, rule.via
            assert via
            against = targets(root.view.of_kind(via.kind), root.jurisdiction, root.view.as_of)
            self._met[rule.field] = self._make(against, root.jurisdiction, self._linked(root, rule), [via.to])
        return self._met[rule.field]

    def _links_of(self, rule: RuleDefinition) -> dict[str, list[ReferenceLink]]:
        if rule.field not in self._links:
            root = self._root
            values = self._possible_values(root, rule.inputs[0].field)
            self._links[rule.field] = links_of_values(root.view, root.jurisdiction, rule.field, values)
        return self._links[rule.field]

    def _possible_links(self, resolver: Resolver, rule: RuleDefinition) -> list[ReferenceLink]:
        by_value = self._links_of(rule)
        values = self._possible_values(resolver, rule.inputs[0].field)
        return [link for value in values for link in by_value.get(value, ())]

    def _linked(self, resolver: Resolver, rule: RuleDefinition) -> set[str]:
        return {link.entity for link in self._possible_links(resolver, rule) if not link.doubt}

    def members(self, over: Aggregate) -> "Members":
        """The members that an aggregate reads."""
        name = over.kind, *over.fields
        if name not in self._members:
            root = self._root
            view = root.view.of_kind(over.kind).about()
            with ThreadPoolExecutor(1) as pool:
                # NumPy and DuckDB load while the tables are searched, where they would otherwise leave a core idle.
                pool.submit(import_module, "muniment.rules.aggregates")
                ids = referring(view, root.jurisdiction, over.reference, root.ids)
                resolver = self._make(view, root.jurisdiction, ids, over.fields)
            self._members[name] = Members(root.view, resolver, over.fields)
        return self._members[name]

    def resolver_on(self, entity: str, day: str) -> Resolver:
        """A resolver for one of the entities on a day. Other days than the first are not worked out for them all."""
        if day == self._root.view.as_of:
            return self._root
        if (entity, day) not in self._on_day:
            self._on_day[entity, day] = self._about(entity).on(day)
        return self._on_day[entity, day]

    def days(self, entity: str, fields: Sequence[str]) -> set[str]:
        """The days on which any of these fields of one entity could change."""
        if (entity, *fields) not in self._days:
            alone = self._about(entity)
            days = alone.own_days()
            records = [record for history in alone.key_histories.values() for record in history.records()]
            if len(records) > 1:  # a release that only confirms one of them may make it the newest
                days |= alone.confirmations()
            self._days[entity, *fields] = days | self.days_of_others(alone, fields)
        return self._days[entity, *fields]

    def first_day(self, entity: str) -> str:
        """A day before which nothing is claimed of one of the entities, unless by an aggregate."""
        if self._root.is_decided(entity):  # a correction may hold for all time
            return START_OF_TIME
        return min(self._about(entity).own_days(), default=START_OF_TIME)

    def days_of_others(self, resolver: Resolver, fields: Sequence[str]) -> set[str]:
        """The days on which a related entity could change these fields of a resolver's entities."""
        view, days = self._root.view, set[str]()
        for name in view.closure(*fields):
            across = view.fields[name].across
            if not across:
                continue
            for item in across.rule.followed:
                theirs = self._resolver_of(item).related
                for entity in self._possible_values(resolver, item.reference):
                    days |= theirs.days(entity, [item.field])
            if across.rule.via:
                self._resolver_met(across.rule)  # so that `entities_read` has them
                days.update(day for link in self._possible_links(resolver, across.rule) for day in link.period if day)
            if across.rule.over:
                days |= self.members(across.rule.over).days(resolver.ids)
        return days

    def entities_read(self) -> dict[str, set[str]]:
        """By kind, the ids of the resolver's own entities and of all the others that have been read for them."""
        found = {self._root.view.kind: set(self._root.ids)}
        of_members = (members.resolver for members in self._members.values())
        for resolver in (*self._referred.values(), *self._met.values(), *of_members):
            for kind, ids in resolver.related.entities_read().items():
                found.setdefault(kind, set()).update(ids)
        return found

    def _about(self, entity: str) -> Resolver:
        if entity not in self._alone:
            self._alone[entity] = self._root.about(entity)
        return self._alone[entity]

    def _resolver_of(self, item: Followed) -> Resolver:
        if item not in self._referred:
            root = self._root
            ids = self._possible_values(root, item.reference)
            self._referred[item] = self._make(
                root.view.of_kind(item.kind).about(), root.jurisdiction, ids, [item.field]
            )
        return self._referred[item]

    def _possible_values(self, resolver: Resolver, field: str) -> set[str]:
        """Every id that a reference of a resolver's entities could hold, on any day."""
        view, values = resolver.view, set[str]()
        for entity in resolver.ids:
            made = view.decisions.every.get((resolver.jurisdiction, entity, field), ())
            values.update(one.correction.value for one in made)
        if across := view.fields[field].across:
            if across.rule.via:
                return values | self._linked(resolver, across.rule)
            [item] = across.rule.followed  # a reference can only be a copy of another
            referred = self._resolver_of(item)
            if resolver is self._root:
                return values | referred.related._possible_values(referred, item.field)
            for entity in self._possible_values(resolver, item.reference):
                values |= referred.related._possible_values(referred.related._about(entity), item.field)
            return values
        for history in resolver.key_histories.values():
            if field in history.source.definition.fields:
                values.update(record.value(field) for record in history.records())
        return values - {""}


class Members:
    """The entities that could refer to some others, with their claims for an aggregate's fields."""

    def __init__(self, owners: StoreView, resolver: Resolver, fields: Sequence[str]) -> None:
        """`owners` is a view of the kind that they refer to. The first of the fields is the reference."""
        self._owners, self.resolver, self._fields = owners, resolver, fields
        self._ids = sorted(resolver.ids)

    def of(self, entity: str, day: str) -> list[Membership]:
        """An entity's members on a day, in order of id."""
        if day == self.resolver.view.as_of:
            return self._by_owner.get(entity, [])
        here, decisions = self.resolver.jurisdiction, self._owners.decisions_by_day.on(day)
        members = []
        for days, states in self._timelines:
            member = states[bisect_right(days, day) - 1]
            if member and decisions.survivor(here, _reference(member)) == entity:
                members.append(member)
        return members

    def days(self, entities: Collection[str]) -> set[str]:
        """The days on which one of these entities gains or loses a member, or a member's claims change."""
        found = set()
        for days, states in self._timelines:
            if any(member and _reference(member) in entities for member in states):
                found.update(days)
        return found

    @cached_property
    def _by_owner(self) -> dict[str, list[Membership]]:
        here, found = self.resolver.jurisdiction, defaultdict(list)
        for member in filter(None, self._on_own_day.values()):
            found[self._owners.decisions.survivor(here, _reference(member))].append(member)
        return found

    @cached_property
    def _on_own_day(self) -> dict[str, Membership | None]:
        return {name: self._member(self.resolver, name) for name in self._ids}

    @cached_property
    def _timelines(self) -> list[tuple[list[str], list[Membership | None]]]:
        """For each entity, the days on which it changes, and what it is from each of them on."""
        return list(map(self._timeline, self._ids))

    def _timeline(self, name: str) -> tuple[list[str], list[Membership | None]]:
        related, last = self.resolver.related, None
        days, states, first_day = [], [], related.first_day(name)
        for day in sorted({START_OF_TIME, *related.days(name, self._fields)}):
            member = None
            if day == self.resolver.view.as_of:
                member = self._on_own_day[name]
            elif day >= first_day:
                member = self._member(related.resolver_on(name, day), name)
            line = member.line() if member else b""
            if line != last:
                days.append(day)
                states.append(member)
            last = line
        return days, states

    def _member(self, resolver: Resolver, name: str) -> Membership | None:
        """None for an entity that refers to nothing that day, or that a merge or a split has retired."""
        if resolver.view.decisions.retirement(resolver.jurisdiction, name):
            return None
        reference = _preferred(resolver, name, self._fields[0])
        if not reference:
            return None
        return Membership(name, [reference, *(_preferred(resolver, name, field) for field in self._fields[1:])])


def _preferred(resolver: Resolver, entity: str, field: str) -> Claim | None:
    claims = resolver.claims(entity, field)
    return replace(claims[0], holder=OtherEntity(resolver, entity)) if claims else None


def _reference(member: Membership) -> str:
    assert member.claims[0]
    return member.claims[0].value
