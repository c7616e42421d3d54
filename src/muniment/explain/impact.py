"""Everything that rests on a rule, a table, a capture or a source."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PurePath

from muniment.explain.deliveries import repaired_deliveries
from muniment.explain.reach import FieldOfKind, is_joined, joined_in_order, reads, references, survivor_sql
from muniment.model.answers import FieldImpact, Impact, Resting
from muniment.model.layout import TABLE_SPAN
from muniment.model.names import MAIN, field_name
from muniment.model.state import Mapping, Source
from muniment.resolve.ever import Narrowing, claims_ever
from muniment.resolve.find import find_captures
from muniment.resolve.kinds import kind_of
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.view import StoreView
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError, suggest
from muniment.support.sql import limited, literal, literals, quoted

_Test = Callable[[str | None, Mapping], bool]
"""Whether a rule is the one meant or reads the table meant. It is given with its source, or else with its kind."""


def impact(view: StoreView, target: str, limit: int | None, only: str | None = None) -> Impact:
    """The claims, preferred values and deliveries that rest on a target, of every kind of entity or `only` of one.

    `limit` bounds how many values are listed.
    """
    kind, narrow, test = _target(view, target)
    asked = f"entity_kind = {literal(only)}" if only else "true"
    with Database() as db:
        db.rows(
            f"CREATE TEMP TABLE resting AS SELECT DISTINCT entity_kind, field, token FROM {_claims(db, view, narrow)}"
        )
        reached = _follow_everything(db, view, test)
        claims, preferred = (_count_by_field(db, table, asked) for table in ("resting", "preferred"))
        [(entities,)] = db.rows(
            f"SELECT count(DISTINCT (entity_kind, jurisdiction, entity)) FROM preferred WHERE {asked}"
        )
        values = db.rows(
            f"""SELECT jurisdiction || '/' || entity, field, value, token, entity_kind FROM preferred WHERE {asked}
            ORDER BY entity_kind <> {literal(MAIN)}, entity_kind, jurisdiction, entity, n {limited(limit)}"""
        )
        reached = [one for one in reached if only in (None, one[0])]
        carried = ["old.token IN (SELECT token FROM resting)"]
        for own, name in reached:
            if view.of_kind(own).fields[name].across or (own, name) not in claims:
                carried.append(f"entity_kind = {literal(own)} AND field = {literal(name)}")
        delivered = repaired_deliveries(view, db, f"({' OR '.join(carried)})", only)
    by_field = {}
    for one in dict.fromkeys([*reached, *sorted(claims)]):
        count = preferred.get(one, 0)
        by_field[field_name(*one)] = FieldImpact(claims=claims.get(one, count), preferred=count)
    return Impact(
        target=target,
        kind=kind,
        claims=sum(field.claims for field in by_field.values()),
        preferred=sum(preferred.values()),
        entities=entities,
        by_field=by_field,
        values=[
            Resting(entity, field, value, token, entity_kind=view.of_kind(own).kind_name)
            for entity, field, value, token, own in values
        ],
        deliveries=delivered,
    )


def _count_by_field(db: Database, table: str, condition: str = "true") -> dict[FieldOfKind, int]:
    rows = db.rows(f"SELECT entity_kind, field, count(*) FROM {table} WHERE {condition} GROUP BY ALL")
    return {(kind, field): count for kind, field, count in rows}


def _claims(db: Database, view: StoreView, narrow: Narrowing) -> str:
    """The claims that records of any kind ever made, each with its `entity_kind`."""

    def of_kind(kind: str, source: Source, field: str) -> str | None:
        return narrow(source, field) if source.definition.kind == kind else None

    selects = [
        f"SELECT {literal(kind)} AS entity_kind, * FROM {claims_ever(db, view.of_kind(kind), partial(of_kind, kind))}"
        for kind in sorted({MAIN, *(ref.kind for ref in view.whole.sources)})
    ]
    return f"({' UNION ALL '.join(selects)})"


def _follow_everything(db: Database, view: StoreView, test: _Test) -> list[FieldOfKind]:
    """Make the table `preferred`, and add to `resting` whatever cites one of either, to any depth."""

    def citing(source: Source, field: str) -> str | None:
        return kind_of(source).citing_sql(field)

    def follow(table: str) -> int:
        more = f"SELECT entity_kind, field, token FROM citing WHERE cited IN (SELECT token FROM {table})"
        return int(db.rows(f"INSERT INTO resting {more} EXCEPT FROM resting")[0][0])

    sources = view.every_source(withdrawn=True)
    if not any(citing(source, field) for source in sources for field in source.definition.fields):
        return _find_preferred(db, view, test)
    claims = _claims(db, view, citing)
    db.rows(f"CREATE TEMP TABLE citing AS SELECT entity_kind, field, token, unnest(cited) AS cited FROM {claims}")
    while True:
        while follow("resting"):
            pass
        reached = _find_preferred(db, view, test)
        if not follow("preferred"):
            return reached


def _find_preferred(db: Database, view: StoreView, test: _Test) -> list[FieldOfKind]:
    """Make the table `preferred`, of today's values that rest on the target. Returns the fields that could have any."""
    db.rows(
        """CREATE OR REPLACE TEMP TABLE preferred
        (n INT, entity_kind TEXT, jurisdiction TEXT, entity TEXT, field TEXT, value TEXT, token TEXT)"""
    )
    claimed = _count_by_field(db, "resting")
    reached: list[FieldOfKind] = []
    for n, (kind, name) in enumerate(_inputs_first(view)):
        own, token = view.of_kind(kind), quoted(f"{name}.token")
        across = own.fields[name].across
        # What is matched by place or address rests on the entity's own too.
        through = [
            f"""{quoted(f"{name}.source")} = {literal(source.name)}
            AND (jurisdiction, entity) IN (FROM {_holders(kind, [to])})"""
            for source, to in _matched(own)
            if (kind, to) in reached and name in source.definition.fields
        ]
        if across and test(own.kind_name, across):
            condition = f"{token} IS NOT NULL"
        elif across and not set(reads(own, name)).isdisjoint(reached):
            used = " UNION ALL ".join(_users(db, own, across, reached))
            condition = f"{token} LIKE '%x-%' AND (jurisdiction, entity) IN ({used})"
        elif (kind, name) in claimed or through:
            condition = f"{token} IN (SELECT token FROM resting WHERE field = {literal(name)})"
        else:
            continue
        reached.append((kind, name))
        rows = db.stream(schema_of([name]), partial(preferred_batches, own, [name]))
        db.rows(
            f"""INSERT INTO preferred SELECT {n}, {literal(kind)}, jurisdiction, entity, {literal(name)},
            {quoted(f"{name}.value")}, {token} FROM {rows} WHERE {" OR ".join([condition, *through])}"""
        )
    return reached


def _matched(view: StoreView) -> list[tuple[Source, str]]:
    """The sources that are matched by place or address, each with the field that it is matched to."""
    found = []
    for source in view.sources():
        via = source.definition.match.via
        if via and via.to in view.fields:
            found.append((source, via.to))
    return found


def _inputs_first(view: StoreView) -> Iterator[FieldOfKind]:
    """Every field of every kind, each after all that it depends on."""
    for own in view.kinds():
        order = own.closure(*(to for _, to in _matched(own)), *own.fields)
        yield from ((own.kind, name) for name in order if not is_joined(own, name))
    for kind, fields in joined_in_order(view, {own.kind: list(own.fields) for own in view.kinds()}):
        yield from ((kind, name) for name in fields)


def _holders(kind: str, fields: Sequence[str]) -> str:
    """The entities that have a value in `preferred` for one of these fields."""
    return f"""(SELECT jurisdiction, entity FROM preferred
        WHERE entity_kind = {literal(kind)} AND list_contains({literals(fields)}, field))"""


def _users(db: Database, view: StoreView, across: Mapping, reached: Sequence[FieldOfKind]) -> Iterator[str]:
    """Queries for the entities for which a rule reads a value in `preferred`, whether their own or another's."""
    rule = across.rule
    yield f"FROM {_holders(view.kind, [item.field for item in rule.inputs])}"
    for here in view.jurisdictions:
        theirs = f"WHERE jurisdiction = {literal(here)}"
        for item in rule.followed:
            if (item.kind, item.field) in reached:
                rows = survivor_sql(db, view.of_kind(item.kind), here, references(db, view, here, item.reference))
                held = f"SELECT entity FROM {_holders(item.kind, [item.field])} {theirs}"
                yield f"SELECT {literal(here)}, entity FROM {rows} WHERE target IN ({held})"
        if (via := rule.via) and (via.kind, via.to) in reached:
            rows = survivor_sql(db, view.of_kind(via.kind), here, references(db, view, here, rule.field))
            held = f"SELECT entity FROM {_holders(via.kind, [via.to])} {theirs}"
            yield f"SELECT {literal(here)}, entity FROM {rows} WHERE target IN ({held})"
        if over := rule.over:
            rows = survivor_sql(db, view, here, references(db, view.of_kind(over.kind), here, over.reference))
            held = f"SELECT entity FROM {_holders(over.kind, over.fields)} {theirs}"
            yield f"SELECT {literal(here)}, target FROM {rows} WHERE entity IN ({held})"


def _target(view: StoreView, target: str) -> tuple[str, Narrowing, _Test]:
    """What kind of thing a user named, which claims rest on it, and which rules are it or read it."""

    def never(source: str | None, mapping: Mapping) -> bool:
        return False

    if any(ref.name == target for ref in view.whole.sources):
        return "source", partial(_by_source, target), never
    digits = target.lstrip("#").removeprefix("sha256:").lower()

    kind_of_source: dict[str | None, str] = {ref.name: view.of_kind(ref.kind).kind_name for ref in view.whole.sources}

    def by_address(address: str) -> bool:
        return len(digits) >= 4 and address.startswith(f"sha256:{digits}")

    def is_rule(source: str | None, mapping: Mapping) -> bool:
        step = mapping.rule.step and mapping.rule.step.name
        field = mapping.rule.field
        names = field, f"{source}.{field}", f"{kind_of_source.get(source, source)}.{field}", step
        return target in names or by_address(mapping.version)

    def is_table(source: str | None, mapping: Mapping) -> bool:
        by_name = any(target in (name, PurePath(name).name) for name in mapping.names.values())
        return by_name or any(map(by_address, mapping.rule.evidence))

    known: list[tuple[str | None, Mapping]] = []
    for past in view.revisions():
        for source in past.every_source(withdrawn=True):
            known += [(source.name, mapping) for mapping in source.definition.applied]
        for own in past.kinds():
            known += [(own.kind_name, field.across) for field in own.state.fields if field.across]
    for kind, test in (("rule", is_rule), ("table", is_table)):
        if any(test(*pair) for pair in known):
            return kind, partial(_by_rule, test), test
    if captures := {(source.name, capture.number) for source, capture in find_captures(view, target)}:
        editions = {(name, view.source(name).captures[number].address) for name, number in captures}
        return "capture", partial(_by_capture, captures, editions), never
    names: list[str | None] = []
    for owner, mapping in known:
        names += [owner if owner in kind_of_source else None, *mapping.names.values(), f"{owner}.{mapping.rule.field}"]
    advice = suggest(target, dict.fromkeys(filter(None, names)))
    raise NotFoundError(f'There is no rule, table, capture or source "{target}".', advice)


def _by_rule(test: _Test, source: Source, field: str) -> str | None:
    return kind_of(source).rests_on_sql(field, partial(test, source.name))


def _documents_cited(source: Source, field: str) -> set[str]:
    cites = source.definition.cites
    return {cites[name].document for name in source.definition.closure(field) if name in cites}


def _by_source(name: str, source: Source, field: str) -> str | None:
    return "true" if name in (source.name, *_documents_cited(source, field)) else None


def _by_capture(
    captures: set[tuple[str, int]], editions: set[tuple[str, str]], source: Source, field: str
) -> str | None:
    """`editions` has the same captures by their addresses, for any that are of a document."""
    tables, cited = [], _documents_cited(source, field)
    for t, table in enumerate(source.tables):
        in_force = [table.cited.editions[index] for index in table.cited.in_force] if table.cited else []
        is_under_one = any(one.document in cited and (one.document, one.address) in editions for one in in_force)
        if is_under_one or (source.name, table.capture) in captures:
            tables.append(t)
    if not tables:
        return None
    origins = (f"{quoted(f'{name}.origin')} // {TABLE_SPAN} IN {tables}" for name in source.definition.closure(field))
    return f"({' OR '.join(origins)})"
