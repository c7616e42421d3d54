"""From what a worker declared to the next state. Every token that was handed out resolves in it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muniment.acquire.offer import put_list
from muniment.build.project import settled, view_of
from muniment.build.series import Verdicts, advance, append
from muniment.build.workers import Workers
from muniment.model.captures import Capture, Stamps, occurrences, page_name
from muniment.model.state import FieldDefinition, Source, SourceDefinition, State
from muniment.resolve.bulk_find import unresolved
from muniment.stamp.pending import PendingCapture
from muniment.stamp.register import definition_of, fields_with
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError
from muniment.support.work import Progress


def next_state(run: Transaction, pending: Sequence[PendingCapture], progress: Progress) -> State:
    """The state with the worker's captures in it. Raises InputError if a token given as an input does not resolve."""
    sources = dict(run.sources)
    state = run.before
    standing = view_of(run, run.before).decisions.standing
    for one in pending:
        before = sources.get(one.name)
        kind = one.registered.kind
        fields = fields_with(one.registered, before, state.fields_by_kind.get(kind, ()))
        state = state.with_fields(kind, fields)
        sources[one.name] = _next_source(run, one, before, fields, Verdicts.of(one.name, standing), progress)
    state = settled(run, state, list(sources.values()), Workers(progress))

    cited = {token for one in pending for token in one.cited}
    unknown = unresolved(view_of(run, state), cited)
    if unknown:
        problem = f"{len(unknown):,} of the tokens given as inputs name no claim in this store, such as {min(unknown)}."
        raise InputError(problem, "Nothing was recorded. Use tokens of this store, from runs that committed.")
    return state


def _next_source(
    run: Transaction,
    one: PendingCapture,
    before: Source | None,
    fields: Sequence[FieldDefinition],
    verdicts: Verdicts,
    progress: Progress,
) -> Source:
    old = before.definition if before else None
    captures = before.captures if before else ()
    definition = definition_of(one.registered, old, one.steps.values(), fields, keyed=one.keyed, dated=one.dated)
    capture = _capture(run, one, captures)
    if capture is None:
        if before and definition == old:
            return before
    elif before and _only_follows(before, definition, capture):
        return append(run.store.blobs, before, definition, capture, progress)
    else:
        captures = (*captures, capture)
    return advance(run.store.blobs, definition, captures, before, verdicts, progress)


def _only_follows(before: Source, definition: SourceDefinition, capture: Capture) -> bool:
    """Whether the capture can be put after the others with no earlier table looked at again."""
    same = replace(definition, steps=before.definition.steps) == before.definition
    return same and all(other.order < capture.order for other in before.captures)


def _capture(run: Transaction, one: PendingCapture, captures: Sequence[Capture]) -> Capture | None:
    """What the worker captured. None if that is nothing, or a retry of the source's latest capture."""
    pages = one.pages
    if not pages:
        return None
    blobs = run.store.blobs
    declared = Stamps(
        parts=one.parts,
        layout=one.layout,
        first=pages[0].address,
        occurrence=one.occurrence,
        seen=_captures_seen(one, captures),
        whole=one.whole,
        steps=tuple(sorted({step.version for step in one.steps.values()})),
    )
    listed = len(pages) > 1
    address = pages[0].address
    if listed:
        address = put_list(blobs, ((page_name(number), page.address) for number, page in enumerate(pages, 1)))
    if _is_retry(one, address, declared, captures):
        return None
    capture = Capture(
        number=len(captures),
        address=address,
        name=pages[0].name,
        size=sum(page.size for page in pages),
        collected=pages[0].time,
        acquirer="worker/1",
        run=run.position,
        published=one.published,
        complete=one.whole,
        passed=True,
        listed=listed,
        envelope=blobs.put_json(pages),
        stamps=declared,
    )
    return replace(capture, occurrence=occurrences([*captures, capture])[capture.number])


def _captures_seen(one: PendingCapture, captures: Sequence[Capture]) -> int:
    """How many of the source's captures the worker's tokens took into account."""
    known = one.before.captures if one.before else ()
    # A withdrawal since the run began brings back claims that the worker could not know it was confirming.
    if any(then.status != now.status for then, now in zip(known, captures, strict=False)):
        return 0
    return len(known)


def _is_retry(one: PendingCapture, address: str, declared: Stamps, captures: Sequence[Capture]) -> bool:
    """Whether the worker has declared just what the source's latest capture did, of the same bytes."""
    if not captures or declared.seen != len(captures):
        return False
    last = captures[-1]
    assert last.stamps
    if (last.address, last.published, last.status) != (address, one.published, "accepted"):
        return False
    if last.collected > one.pages[0].time or any(other.order > last.order for other in captures):
        return False
    return replace(last.stamps, seen=declared.seen, occurrence=declared.occurrence) == declared


def warnings_of(pending: Sequence[PendingCapture]) -> Iterator[str]:
    """Warn of keys that came twice, and of mapped attributes that no record had."""
    for one in pending:
        repeated = [key for key, times in one.repeats.items() if times]
        if repeated:
            outcome = "Their records compete."
            if not one.registered.combine:
                outcome = "One record speaks for each. If each states only some fields, register it with combine=True."
            yield f'{one.name}: {len(repeated):,} keys came twice, such as "{repeated[0]}". {outcome}'
        if one.sheet.records and one.unmet:
            yield f"{one.name}: no record had the mapped attribute {', '.join(sorted(one.unmet))}."
