"""How a change reaches joined fields: which entities it can touch, and with which causes.

A joined value changes only if something that it reads does. So its field is compared after all that it reads, and only
for the entities that one of those changes reaches.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.causes import OF_SERIES, Difference
from muniment.model.rules import Aggregate, Followed, RuleDefinition, Via
from muniment.resolve.competitors import Competitors
from muniment.resolve.contenders import contenders, contending_rows
from muniment.resolve.links import on_day
from muniment.resolve.matched import digest_sql, reference_links
from muniment.resolve.settle import Settled
from muniment.resolve.view import StoreView
from muniment.store.tables import among
from muniment.support.columns import texts
from muniment.support.engine import Database
from muniment.support.sql import literal, literals
from muniment.support.work import in_order

FieldOfKind = tuple[str, str]
_REFERENCES = pa.schema([("entity", pa.string()), ("named", pa.string())])
_MOVED = "['match', 'decision']"
_NO_FIELD = ""
"""What bears on no field of a source bears on which records it has."""


def reads(view: StoreView, field: str) -> list[FieldOfKind]:
    """The fields, of any kind, that a field is derived from across records in one step."""
    across = view.fields[field].across
    if not across:
        return []
    found = [(view.kind, item.field) for item in across.rule.inputs]
    found += [(item.kind, item.field) for item in across.rule.followed]
    if via := across.rule.via:
        found.append((via.kind, via.to))
    if over := across.rule.over:
        found += [(over.kind, name) for name in over.fields]
    return found


def is_joined(view: StoreView, field: str) -> bool:
    """Whether a view has a field that is derived from other entities, directly or through its inputs."""
    return field in view.fields and bool(view.fields[field].across and view.joined(field))


def joined_in_order(view: StoreView, fields: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, list[str]]]:
    """Of these fields by kind, the joined ones, in groups of one kind that each come after all that they read."""

    @cache
    def depth(kind: str, field: str) -> int:
        if not is_joined(view.of_kind(kind), field):
            return 0
        return 1 + max(depth(*read) for read in reads(view.of_kind(kind), field))

    ranked = sorted((depth(kind, field), kind, field) for kind in fields for field in fields[kind])
    for (level, kind), group in groupby(ranked, lambda one: one[:2]):
        if level:
            yield kind, [field for _, _, field in group]


def references(db: Database, view: StoreView, jurisdiction: str, field: str) -> str:
    """SQL for each `entity` that has a reference, and the id that it has `named`, before merges are followed."""
    competitors = Competitors(view, jurisdiction, [field])

    def settle(rows: pa.Table) -> pa.Table:
        settled = Settled(competitors, rows)
        return pa.table([settled.entities, settled.values(field)], schema=_REFERENCES).drop_null()

    return db.stream(_REFERENCES, lambda: in_order(settle, contenders(competitors)))


def survivor_sql(db: Database, view: StoreView, jurisdiction: str, rows: str) -> str:
    """These rows, with the `target` that each one's `named` leads to among a view's kind once merges are followed."""
    merged = [entity for here, entity in view.decisions.merged if here == jurisdiction]
    into = [view.decisions.survivor(jurisdiction, entity) for entity in merged]
    merges = db.name(pa.table({"named": texts(merged), "survivor": texts(into)}))
    return f"(SELECT r.*, coalesce(survivor, named) AS target FROM {rows} r LEFT JOIN {merges} USING (named))"


class Reach:
    """Of one jurisdiction. It reads the table `all_changes`, which must already hold all that a field reads."""

    def __init__(self, db: Database, differences: Mapping[str, Difference]) -> None:
        """`differences` are by kind."""
        self._db, self._differences = db, differences
        self._here = next(iter(differences.values())).jurisdiction
        self._tables = 0
        self._references = cache(self._read_references)
        self._redirected = cache(self._find_redirected)
        self._come_or_gone = cache(self._find_come_or_gone)

    def of(self, kind: str, field: str) -> str:
        """SQL for each `entity` that a change reaches, with that change's `causes` and whether it is a `repair`."""
        difference = self._differences[kind]
        across = difference.after.fields[field].across
        assert across
        rule = across.rule
        corrected = self._db.name(pa.table({"entity": texts(_corrected_otherwise(difference, field))}))
        selects = [f"SELECT entity, []::VARCHAR[] AS causes, false AS repair FROM {corrected}"]
        own_inputs = self._changes(kind, [item.field for item in rule.inputs])
        selects.append(f"SELECT entity, causes, repair FROM {own_inputs}")
        for item in rule.followed:
            selects += self._through_reference(kind, item)
        if rule.via:
            selects += self._through_links(kind, rule, rule.via)
        if rule.over:
            come_or_gone = self._come_or_gone(kind)
            selects.append(f"SELECT entity, causes, causes <> ['source'] FROM {come_or_gone}")
            for select in self._through_members(kind, rule.over):
                selects.append(f"FROM ({select}) WHERE entity NOT IN (SELECT entity FROM {come_or_gone} WHERE gone)")
        return " UNION ALL ".join(f"({select})" for select in selects)

    def _through_reference(self, kind: str, item: Followed) -> Iterator[str]:
        """What happened to the entity that is referred to now. The one that it was before no longer matters."""
        changed, redirected = self._changes(item.kind, [item.field]), self._redirected(item.kind)
        if not (self._any(changed) or self._any(redirected)):
            return
        leading = self._leading(self._differences[item.kind].after, self._references(kind, item.reference))
        yield f"SELECT r.entity, causes, repair FROM {leading} r JOIN {changed} c ON c.entity = r.target"
        yield f"SELECT entity, {_MOVED}, true FROM {leading} SEMI JOIN {redirected} USING (named)"

    def _through_links(self, kind: str, rule: RuleDefinition, via: Via) -> Iterator[str]:
        """What happened to the entities that a place or address has come to meet, or has ceased to."""
        own, theirs, here = self._differences[kind], self._differences[via.kind], self._here
        old, new = (f"FROM {self._db.name(_links(side, here, rule.field))}" for side in (own.before, own.after))
        differing = self._keep(f"({old} EXCEPT {new}) UNION ({new} EXCEPT {old})")
        if not self._any(differing):
            return
        located = rule.inputs[0].field
        met = self._keep(
            f"""SELECT r.entity, d.entity AS target FROM {self._references(kind, located)} r
            JOIN {differing} d ON d.located = {digest_sql("r.named")}"""
        )
        moved = self._db.name(pa.table({"target": texts(theirs.moved)}))
        explained = self._keep(
            f"""SELECT m.entity, causes, repair FROM {met} m JOIN {self._changes(via.kind, [via.to])} c
                ON c.entity = m.target
            UNION ALL SELECT entity, {_MOVED}, true FROM {met} SEMI JOIN {moved} USING (target)"""
        )
        yield f"FROM {explained}"
        if own.across_changed(rule.field):
            return
        # What is left met a claim that is not the preferred one, or was matched in another way.
        causes = {cause for source in theirs.stating(via.to) for cause in source.causes(via.to)} or {"match"}
        yield f"""SELECT entity, {literals(causes)}, {causes != {"source"}} FROM {met}
            ANTI JOIN {explained} USING (entity) ANTI JOIN {self._changes(kind, [located])} USING (entity)"""

    def _through_members(self, kind: str, over: Aggregate) -> Iterator[str]:
        """A member that leaves takes only its reference's causes to the entity that it left."""
        changed, redirected = self._changes(over.kind, over.fields), self._redirected(kind)
        if not (self._any(changed) or self._any(redirected)):
            return
        owners, now = self._differences[kind], self._references(over.kind, over.reference)
        moves = self._changes(over.kind, [over.reference])
        left = f"(SELECT entity, old.value AS named, causes, repair FROM {moves} WHERE old.value IS NOT NULL)"
        stayed = f"(FROM {now} ANTI JOIN {moves} USING (entity))"
        members = self._leading(owners.after, now)
        yield f"SELECT target AS entity, causes, repair FROM {members} JOIN {changed} USING (entity)"
        yield f"SELECT target AS entity, causes, repair FROM {self._leading(owners.before, left)}"
        for rows in (members, self._leading(owners.before, stayed)):
            yield f"SELECT DISTINCT target AS entity, {_MOVED}, true FROM {rows} SEMI JOIN {redirected} USING (named)"

    def _leading(self, view: StoreView, rows: str) -> str:
        return survivor_sql(self._db, view, self._here, rows)

    def _changes(self, kind: str, fields: Sequence[str]) -> str:
        return f"""(FROM all_changes WHERE jurisdiction = {literal(self._here)} AND entity_kind = {literal(kind)}
            AND list_contains({literals(fields)}, field))"""

    def _any(self, rows: str) -> bool:
        return bool(self._db.rows(f"SELECT 1 FROM {rows} LIMIT 1"))

    def _keep(self, query: str) -> str:
        self._tables += 1
        self._db.rows(f"CREATE OR REPLACE TEMP TABLE reach_{self._tables} AS {query}")
        return f"reach_{self._tables}"

    def _read_references(self, kind: str, field: str) -> str:
        return self._keep(f"FROM {references(self._db, self._differences[kind].after, self._here, field)}")

    def _find_redirected(self, kind: str) -> str:
        """The ids that a merge or a split has made lead elsewhere."""
        difference, here = self._differences[kind], self._here
        old, new = difference.before.decisions, difference.after.decisions
        retired = {name for side in (old, new) for place, name in (*side.merged, *side.split) if place == here}
        redirected = []
        for name in retired:
            was, now = (here, old.survivor(here, name)), (here, new.survivor(here, name))
            if was != now or (was in old.split) != (now in new.split):
                redirected.append(name)
        return self._db.name(pa.table({"named": texts(redirected)}))

    def _find_come_or_gone(self, kind: str) -> str:
        """The entities that only one side has. Even one without members has a count."""
        db, difference = self._db, self._differences[kind]
        everywhere = any(source.rereads(_NO_FIELD) for source in difference.sources.values())
        if not (everywhere or (difference.possible and len(difference.entities))):
            return "(SELECT '' AS entity, []::VARCHAR[] AS causes, false AS gone WHERE false)"
        only = None if everywhere else dict.fromkeys(difference.sources, among("entity", difference.entities))
        sides = []
        for view in (difference.before, difference.after):
            competitors = Competitors(view, self._here, [])
            names = literals(source.name for source in competitors.sources)
            rows = contending_rows(db, competitors, only)
            sides.append(self._keep(f"SELECT DISTINCT entity, {names}[s + 1] AS source FROM {rows}"))
        old, new = sides
        found = db.table(
            f"""SELECT *, true AS gone FROM {old} ANTI JOIN {new} USING (entity)
            UNION ALL SELECT *, false FROM {new} ANTI JOIN {old} USING (entity)"""
        )
        given, moved = db.name(found), db.name(pa.table({"entity": texts(difference.moved)}))
        selects = [f"SELECT entity, {_MOVED} AS causes, gone FROM {given} SEMI JOIN {moved} USING (entity)"]
        selects.append(f"SELECT entity, ['decision'], gone FROM {given} WHERE source IS NULL")
        for name in pc.unique(found["source"]).drop_null().to_pylist():
            source = difference.sources[name]
            causes = source.causes(_NO_FIELD) | ({"reader"} if source.upgraded else set())
            mentioned = db.name(pa.table({"entity": source.entities(source.keys)}))
            selects.append(
                f"""SELECT entity, if(entity IN (FROM {mentioned}), {literals(causes)}, {literals(causes - OF_SERIES)}),
                gone FROM {given} WHERE source = {literal(name)}"""
            )
        return self._keep(" UNION ALL ".join(selects))


def _links(view: StoreView, jurisdiction: str, field: str) -> pa.Table:
    """A field's links and candidates on the view's day."""
    links = on_day(reference_links(view, jurisdiction, field), view.as_of)
    return links.select(["located", "entity", "token", "doubt"])


def _corrected_otherwise(difference: Difference, field: str) -> set[str]:
    """The entities whose correction of a field is in force on one side only, or is another."""
    old, new = difference.before.decisions.corrected, difference.after.decisions.corrected
    cells = (cell for cell in (*old, *new) if old.get(cell) != new.get(cell))
    return {entity for here, entity, name in cells if (here, name) == (difference.jurisdiction, field)}
