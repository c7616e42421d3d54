"""From what a worker declared to the next state. Every token that was handed out resolves in it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muniment.acquire.offer import put_list
from muniment.build.project import settled, view_of
from muniment.build.series import Verdicts, advance, append
from muniment.build.workers import Workers
from muniment.model.captures import Capture, Stamps, occurrences, page_name
from muniment.model.state import Source, SourceDefinition, State
from muniment.resolve.bulk_find import unresolved
from muniment.stamp.pending import PendingCapture
from muniment.stamp.register import definition_of, fields_with
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError
from muniment.support.work import Progress


def next_state(run: Transaction, pending: Sequence[PendingCapture], progress: Progress) -> State:
    sources, fields = dict(run.sources), run.before.fields
    standing = view_of(run, run.before).decisions.standing
    for one in pending:
        before = sources.get(one.name)
        fields = fields_with(one.registered, before, fields)
        old = before.definition if before else None
        definition = definition_of(one.registered, old, one.steps.values(), keyed=one.keyed, dated=one.dated)
        captures, blobs = before.captures if before else (), run.store.blobs
        capture = _capture(run, one, captures) if one.pages else None
        if before and not capture and definition == old:
            continue
        if before and capture and _only_follows(before, definition, capture):
            sources[one.name] = append(blobs, before, definition, capture, progress)
        else:
            captures += (capture,) if capture else ()
            sources[one.name] = advance(blobs, definition, captures, before, Verdicts.of(one.name, standing), progress)
    state = settled(run, replace(run.before, fields=fields), list(sources.values()), Workers(progress))
    if unknown := unresolved(view_of(run, state), {token for one in pending for token in one.cited}):
        problem = f"{len(unknown):,} of the tokens given as inputs name no claim in this store, such as {min(unknown)}."
        raise InputError(problem, "Nothing was recorded. Use tokens of this store, from runs that committed.")
    return state


def _only_follows(before: Source, definition: SourceDefinition, capture: Capture) -> bool:
    same = replace(definition, steps=before.definition.steps) == before.definition
    return same and all(other.order < capture.order for other in before.captures)


def _capture(run: Transaction, one: PendingCapture, captures: Sequence[Capture]) -> Capture | None:
    """None for a retry of the source's latest capture."""
    blobs, pages, known = run.store.blobs, one.pages, one.before.captures if one.before else ()
    # A withdrawal since the run began brings back claims that the worker could not know it was confirming.
    seen = len(known) if all(a.status == b.status for a, b in zip(known, captures, strict=False)) else 0
    steps = tuple(sorted({step.version for step in one.steps.values()}))
    declared = Stamps(one.parts, one.layout, pages[0].address, one.occurrence, seen, one.whole, steps)
    listed = len(pages) > 1
    address = (
        put_list(blobs, ((page_name(n), p.address) for n, p in enumerate(pages, 1))) if listed else pages[0].address
    )
    for last in captures[-1:] if seen == len(captures) else ():
        assert last.stamps
        same = (last.address, last.published, last.status) == (address, one.published, "accepted")
        last_of_all = all(other.order <= last.order for other in captures) and last.collected <= pages[0].time
        if same and last_of_all and replace(last.stamps, seen=seen, occurrence=one.occurrence) == declared:
            return None
    capture = Capture(
        len(captures),
        address,
        pages[0].name,
        sum(page.size for page in pages),
        pages[0].time,
        "worker/1",
        run.position,
        one.published,
        complete=one.whole,
        passed=True,
        listed=listed,
        envelope=blobs.put_json(pages),
        stamps=declared,
    )
    return replace(capture, occurrence=occurrences([*captures, capture])[capture.number])


def warnings_of(pending: Sequence[PendingCapture]) -> Iterator[str]:
    for one in pending:
        if repeated := [key for key, times in one.repeats.items() if times]:
            outcome = "Their records compete."
            if not one.registered.combine:
                outcome = "One record speaks for each. If each states only some fields, register it with combine=True."
            yield f'{one.name}: {len(repeated):,} keys came twice, such as "{repeated[0]}". {outcome}'
        if one.sheet.records and one.unmet:
            yield f"{one.name}: no record had the mapped attribute {', '.join(sorted(one.unmet))}."
