"""What waits for a person: held publications, lapsed decisions, and records that a split left behind."""

from collections.abc import Iterator

from muniment.explain.describe_runs import describe_decision
from muniment.explain.lapses import Wording
from muniment.model.answers import RecordInfo
from muniment.model.reports import Held, Lapsed, Pending
from muniment.model.rules import MATCHED
from muniment.model.state import Source
from muniment.resolve.dossier import Dossier
from muniment.resolve.links import read_links
from muniment.resolve.moment import Moment
from muniment.resolve.records import Trail


def pending(moment: Moment) -> Pending:
    return Pending(list(held(moment)), list(lapsed(moment)), list(unassigned(moment)))


def held(moment: Moment) -> Iterator[Held]:
    for source in moment.sources():
        for capture in source.captures:
            if capture.status == "held" and capture.hold:
                advice = "Mend that, and build again" + " with --refresh" * bool(capture.origin and capture.hold.basis)
                if capture.hold.readable:
                    command = f'muniment accept {source.name} --reason "…"'
                    advice = f"If it is right, run `{command}`, with --partial if it is only a part"
                yield Held(
                    source.name,
                    moment.blobs.get_json(capture.hold.reasons, list[str]),
                    advice + ".",
                    capture.address,
                    capture.name,
                )


def lapsed(moment: Moment, run: int | None = None) -> Iterator[Lapsed]:
    """Until it is reverted or decided afresh. With `run`, only those that lapsed in that run."""
    decisions, wording = moment.decisions, Wording(moment)
    latest: dict[tuple[str | None, ...], int] = {}
    for decision in decisions.standing:
        latest |= {(item.jurisdiction, item.entity, item.field): decision.run for item in decision.corrections}
        latest[decision.source, decision.key] = decision.run
    for decision in decisions.standing:
        for number in range(len(decision.corrections) + 1):
            review = decisions.reviews.get((decision.run, number))
            if review and review.lapsed and run in (None, review.run):
                item = decision.corrections[number - 1] if number else None
                if (
                    latest[(item.jurisdiction, item.entity, item.field) if item else (decision.source, decision.key)]
                    == decision.run
                ):
                    subject = (f"{item.jurisdiction}/{item.entity}", item.field, item.value) if item else ()
                    yield Lapsed(
                        review.lapsed if run else wording.of(decision, review),
                        describe_decision(moment, decision),
                        *subject,
                    )


def unassigned(moment: Moment) -> Iterator[RecordInfo]:
    decisions = moment.decisions
    for jurisdiction in {place for place, _ in decisions.split}:
        parents = [entity for place, entity in decisions.split if place == jurisdiction]
        dossier = Dossier(moment, jurisdiction, parents, [])
        for parent in parents:
            # A polygon finds the children by itself, once they have shapes.
            own = ((s, r) for s, r in dossier.records(parent) if not (s.links and "POLYGON" in r.value(MATCHED)))
            for name, key in dict.fromkeys((source.name, record.key) for source, record in own):
                yield RecordInfo(name, key, f"{jurisdiction}/{parent}")
    for source in moment.sources():
        yield from _ambiguous(moment, source)
    for name, key in decisions.unmatched:
        source = moment.source(name)
        trail = Trail(moment.blobs, source, [key], [])
        found = trail.in_force(key, moment.as_of) if key in trail.versions and not source.withdrawn else None
        here = source.definition.jurisdiction
        detached = [not decisions.attach(name, here, key, row.entity) for row in found[1]] if found else []
        if any(detached) and (all(detached) or not source.links):
            yield RecordInfo(name, key, None)


def _ambiguous(moment: Moment, source: Source) -> Iterator[RecordInfo]:
    """Until a person matches the record."""
    found: dict[tuple[str, int], list[str]] = {}
    for link in read_links(moment.blobs, source, ambiguous=True).to_pylist():
        if (source.name, link["key"]) not in moment.decisions.matched:
            found.setdefault((link["key"], link["origin"]), []).append(
                f"{source.definition.jurisdiction}/{link['entity']}"
            )
    trail = Trail(moment.blobs, source, {key for key, _ in found}, [], [])
    for (key, origin), entities in sorted(found.items()):
        if any(record.origin(MATCHED) == origin for record in (trail.in_force(key, moment.as_of) or (0, []))[1]):
            yield RecordInfo(source.name, key, None, entities)
