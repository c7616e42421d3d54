"""Everything that rests on a rule, a table, a capture or a source."""

from collections.abc import Callable, Container
from functools import partial
from pathlib import PurePath

from muniment.explain.deliveries import deliveries
from muniment.model.answers import FieldImpact, Impact, Resting
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.claim_sql import Narrowing, claims_ever
from muniment.resolve.find import find_captures
from muniment.resolve.kinds import kind_of
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.view import StoreView
from muniment.support.engine import Database
from muniment.support.errors import NotFoundError, suggest
from muniment.support.sql import limited, literal, literals, quoted

_OWNERS = "SELECT (jurisdiction, entity) FROM preferred"
_Test = Callable[[str | None, Mapping], bool]
"""Whether a rule, of a source or of none, is the one meant or reads the table meant."""


def impact(view: StoreView, target: str, limit: int | None) -> Impact:
    """The claims, preferred values and deliveries that rest on a target. `limit` bounds how many values are listed."""
    kind, narrow, test = _target(view, target)
    with Database() as db:
        db.rows(f"CREATE TEMP TABLE resting AS SELECT DISTINCT field, token FROM {claims_ever(db, view, narrow)}")
        _follow_citations(db, view)
        claims: dict[str, int] = dict(db.rows("SELECT field, count(*) FROM resting GROUP BY field"))
        reached = _find_preferred(db, view, claims, test)
        preferred: dict[str, int] = dict(db.rows("SELECT field, count(*) FROM preferred GROUP BY field"))
        [(entities,)] = db.rows("SELECT count(DISTINCT (jurisdiction, entity)) FROM preferred")
        values = db.rows(
            f"""SELECT jurisdiction || '/' || entity, field, value, token FROM preferred
            ORDER BY jurisdiction, entity, n {limited(limit)}"""
        )
        indirect = [name for name in reached if view.fields[name].across or name not in claims]
        carried = f"(old.token IN (SELECT token FROM resting) OR list_contains({literals(indirect)}, field))"
        delivered = [one for one in deliveries(view, db, carried) if one.repaired]
    by_field = {}
    for name in dict.fromkeys([*reached, *sorted(claims)]):
        count = preferred.get(name, 0)
        by_field[name] = FieldImpact(claims=claims.get(name, count), preferred=count)
    return Impact(
        target=target,
        kind=kind,
        claims=sum(field.claims for field in by_field.values()),
        preferred=sum(preferred.values()),
        entities=entities,
        by_field=by_field,
        values=[Resting(*row) for row in values],
        deliveries=delivered,
    )


def _find_preferred(db: Database, view: StoreView, claimed: Container[str], test: _Test) -> list[str]:
    """Make the table `preferred`, of today's values that rest on the target. Returns the fields that could have any.

    `claimed` are the fields that have claims in the table `resting`. A field is taken after all that it depends on.
    """
    db.rows("CREATE TEMP TABLE preferred (n INT, jurisdiction TEXT, entity TEXT, field TEXT, value TEXT, token TEXT)")
    matched = []
    for source in view.sources():
        via = source.definition.match.via
        if via and via.to in view.fields:
            matched.append((source, via.to))
    order = dict.fromkeys([*view.closure(*(to for _, to in matched)), *view.closure(*view.fields)])
    reached: list[str] = []
    for n, name in enumerate(order):
        across, token = view.fields[name].across, quoted(f"{name}.token")
        inputs = [item.field for item in across.rule.inputs if item.field in reached] if across else []
        # What is matched by place or address rests on the entity's own too.
        through = [
            f"""{quoted(f"{name}.source")} = {literal(source.name)}
            AND (jurisdiction, entity) IN ({_OWNERS} WHERE field = {literal(to)})"""
            for source, to in matched
            if to in reached and name in source.definition.fields
        ]
        if across and test(None, across):
            condition = f"{token} IS NOT NULL"
        elif inputs:
            used = f"{_OWNERS} WHERE field IN ({', '.join(map(literal, inputs))})"
            condition = f"{token} LIKE '%x-%' AND (jurisdiction, entity) IN ({used})"
        elif name in claimed or through:
            condition = f"{token} IN (SELECT token FROM resting WHERE field = {literal(name)})"
        else:
            continue
        reached.append(name)
        rows = db.stream(schema_of([name]), partial(preferred_batches, view, [name]))
        db.rows(
            f"""INSERT INTO preferred SELECT {n}, jurisdiction, entity, {literal(name)}, {quoted(f"{name}.value")},
            {token} FROM {rows} WHERE {" OR ".join([condition, *through])}"""
        )
    return reached


def _follow_citations(db: Database, view: StoreView) -> None:
    """A claim rests on whatever it cites, to any depth."""

    def citing(source: Source, field: str) -> str | None:
        return kind_of(source).citing_sql(field)

    if any(citing(source, field) for source in view.sources(withdrawn=True) for field in source.definition.fields):
        claims = claims_ever(db, view, citing)
        db.rows(f"CREATE TEMP TABLE citing AS SELECT field, token, unnest(cited) AS cited FROM {claims}")
        more = "SELECT field, token FROM citing WHERE cited IN (SELECT token FROM resting) EXCEPT FROM resting"
        while db.rows(f"INSERT INTO resting {more}")[0][0]:
            pass


def _target(view: StoreView, target: str) -> tuple[str, Narrowing, _Test]:
    """What kind of thing a user named, which claims rest on it, and which rules are it or read it."""

    def never(source: str | None, mapping: Mapping) -> bool:
        return False

    if any(ref.name == target for ref in view.state.sources):
        return "source", lambda source, _: "true" if source.name == target else None, never
    digits = target.lstrip("#").removeprefix("sha256:").lower()

    def by_address(address: str) -> bool:
        return len(digits) >= 4 and address.startswith(f"sha256:{digits}")

    def is_rule(source: str | None, mapping: Mapping) -> bool:
        step = mapping.rule.step and mapping.rule.step.name
        return target in (mapping.rule.field, f"{source}.{mapping.rule.field}", step) or by_address(mapping.version)

    def is_table(source: str | None, mapping: Mapping) -> bool:
        by_name = any(target in (name, PurePath(name).name) for name in mapping.names.values())
        return by_name or any(map(by_address, mapping.rule.evidence))

    known: list[tuple[str | None, Mapping]] = []
    for past in view.revisions():
        for source in past.sources(withdrawn=True):
            known += [(source.name, mapping) for mapping in source.definition.applied]
        known += [(None, field.across) for field in past.state.fields if field.across]
    for kind, test in (("rule", is_rule), ("table", is_table)):
        if any(test(*pair) for pair in known):
            return kind, partial(_by_rule, test), test
    if captures := {(source.name, capture.number) for source, capture in find_captures(view, target)}:
        return "capture", partial(_by_capture, captures), never
    names: list[str | None] = []
    for owner, mapping in known:
        names += [owner, *mapping.names.values(), f"{owner}.{mapping.rule.field}"]
    advice = suggest(target, dict.fromkeys(filter(None, names)))
    raise NotFoundError(f'There is no rule, table, capture or source "{target}".', advice)


def _by_rule(test: _Test, source: Source, field: str) -> str | None:
    return kind_of(source).rests_on_sql(field, partial(test, source.name))


def _by_capture(captures: set[tuple[str, int]], source: Source, field: str) -> str | None:
    tables = [t for t, table in enumerate(source.tables) if (source.name, table.capture) in captures]
    if not tables:
        return None
    origins = (f"{quoted(f'{name}.origin')} // {TABLE_SPAN} IN {tables}" for name in source.definition.closure(field))
    return f"({' OR '.join(origins)})"
