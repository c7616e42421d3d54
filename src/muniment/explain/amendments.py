"""The citations that a new edition did not confirm, and how many entities rest on each."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.explain.citations import citation_of, cited_by, finding_of
from muniment.explain.every_kind import kind_shown
from muniment.model.answers import Amended
from muniment.model.citations import Finding
from muniment.model.names import MAIN
from muniment.model.state import Source
from muniment.resolve.live import live_rows
from muniment.resolve.preferred import preferred_batches, schema_of
from muniment.resolve.records import Record, record_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape
from muniment.support.columns import texts, whole
from muniment.support.engine import Database
from muniment.support.errors import counted, listed


def amended(views: Sequence[StoreView]) -> list[Amended]:
    """Those of these kinds, under each document's latest edition. The ones that most entities rest on come first."""
    found = []
    for view in views:
        for source in view.sources():
            resting = _Resting(view, source.definition.jurisdiction)
            for record, field, finding in _findings(view, source):
                if finding.passage and finding.ended_by:
                    found.append(_amended(view, source, record, field, finding, resting))
    return sorted(found, key=lambda one: -one.resting)


def count_amended(view: StoreView) -> int:
    """How many there are, of every kind. Only the sources that cite are read."""
    citing = (view.store.source(ref.address) for ref in view.whole.sources if ref.brief and ref.brief.cites)
    live = [source for source in citing if not source.withdrawn]
    return sum(bool(finding.ended_by) for source in live for _, _, finding in _findings(view, source))


def warnings_of_amendments(view: StoreView, source: Source) -> Iterator[str]:
    """For a build that changed a source: how its citations stand under an edition that ends any."""
    findings = [finding for _, _, finding in _findings(view, source) if finding.passage]
    ended = [finding.ended_by for finding in findings if finding.ended_by]
    if ended:
        edition = max(ended, key=lambda one: one.date)
        yield (
            f"{source.name}: {edition.document} of {edition.date} confirms {len(findings) - len(ended):,} of "
            f"{counted(len(findings), 'citation')}. `muniment review` lists the other {len(ended):,}."
        )


def warnings_of_citations(view: StoreView, read: Mapping[str, Collection[str]]) -> Iterator[str]:
    """For a delivery that reads these fields, by kind. A table of values has no room to say either of these."""
    for ref in view.whole.sources:
        if not (ref.brief and ref.brief.cites and ref.kind in read) or ref.brief.withdrawn:
            continue
        source = view.store.source(ref.address)
        needed = source.definition.closure(*view.of_kind(ref.kind).closure(*read[ref.kind]))
        interpreted, ended = [], []
        for record, field, finding in _findings(view, source.until(view.as_of)):
            if field not in needed or not finding.passage:
                continue
            if finding.ended_by:
                ended.append(f"{field} of {record.key}")
            elif record.value(field) and cited_by(source, record, field, finding.passage).interpreted:
                interpreted.append(f"{field} of {record.key}")
        if interpreted:
            yield f"{source.name}: interpreted, so not checked against the cited words: {listed(interpreted)}."
        if ended:
            yield f"{source.name}: blank since an amendment: {listed(ended)}. See `muniment review`."


def _findings(view: StoreView, source: Source) -> Iterator[tuple[Record, str, Finding]]:
    if not (source.definition.cites and source.tables):
        return
    with Database() as db:
        rows = live_rows(db, view.blobs, source, Shape.whole(source.definition), source.dates[-1])
        records = list(map(record_of, db.table(f"FROM {rows} ORDER BY position").to_pylist()))
    fields = source.definition.cites
    given = {(record.key, field) for record in records for field in fields if record.value(field)}
    for record in records:
        for field in fields:
            # A table may keep the row of an old edition beside that of the new one.
            if record.value(field) or (record.key, field) not in given:
                yield record, field, finding_of(source, record, field)


def _amended(
    view: StoreView, source: Source, record: Record, field: str, finding: Finding, resting: "_Resting"
) -> Amended:
    assert finding.passage and finding.ended_by
    definition, rule = source.definition, source.definition.fields[field].rule
    entity = record.entity or record.key
    cells = [record.raw(definition.attributes.index(names)).strip() for names in rule.attributes[: rule.arity]]
    return Amended(
        source=source.name,
        entity=f"{definition.jurisdiction}/{entity}",
        kind=kind_shown(view),
        field=field,
        stated=" ".join(filter(None, (*cells, rule.source_unit or rule.unit))),
        locator=source.locator(record.t, record.position),
        ended=finding.ended_by.date,
        was=cited_by(source, record, field, finding.passage),
        nearest=citation_of(finding.nearest) if finding.nearest else None,
        resting=resting.count(field, entity),
        resting_kind=view.whole.kind,
    )


class _Resting:
    """Counts the entities of the main kind that take a value from one entity's field, through any references."""

    def __init__(self, view: StoreView, jurisdiction: str) -> None:
        self._view, self._jurisdiction = view, jurisdiction
        self._references: dict[tuple[str, str], pa.Table] = {}

    def count(self, field: str, entity: str) -> int:
        view, own = self._view, texts([entity])
        reached = list(self._reached(view, field, own))
        if not reached:  # no field takes the value, but it still governs those that refer to its entity
            references = (one.name for one in view.whole.fields if one.refers == view.kind)
            reached = [self._referring(view.of_kind(MAIN), reference, own) for reference in references]
        return len(pc.unique(pa.chunked_array(reached, pa.string())))

    def _reached(self, view: StoreView, field: str, entities: pa.Array) -> Iterator[pa.Array]:
        if view.kind == MAIN:
            yield entities
            return
        for other in view.kinds():
            for follower in other.state.fields:
                for item in follower.across.rule.followed if follower.across else ():
                    if item.kind == view.kind and field in view.closure(item.field):
                        yield from self._reached(other, follower.name, self._referring(other, item.reference, entities))

    def _referring(self, view: StoreView, reference: str, entities: pa.Array) -> pa.Array:
        name = view.kind, reference
        if name not in self._references:
            batches = preferred_batches(view, [reference], tokens=False)
            rows = pa.concat_tables([schema_of([reference]).empty_table(), *batches])
            self._references[name] = rows.filter(pc.equal(rows["jurisdiction"], self._jurisdiction))
        rows = self._references[name]
        return whole(rows["entity"].filter(pc.is_in(rows[f"{reference}.value"], entities)))
