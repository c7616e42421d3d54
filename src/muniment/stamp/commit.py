"""From what a worker declared to the next state. Every token that was handed out resolves in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.offer import put_list
from muniment.build.project import settled, view_of
from muniment.build.series import Verdicts, advance, append
from muniment.build.workers import Workers
from muniment.model.captures import Capture, Exchange, Stamps, occurrences, page_name
from muniment.model.stamps import DRIFT_ADVICE
from muniment.model.state import FieldDefinition, Source, SourceDefinition, State
from muniment.resolve.bulk_find import fields_of
from muniment.stamp.capture_name import capture_name
from muniment.stamp.pending import PendingCapture
from muniment.stamp.register import definition_of, fields_with
from muniment.store.blobs import Blobs
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError
from muniment.support.work import Progress


class Taken(NamedTuple):
    """A source after the run, and the worker's capture in it: a new one, or the one that it repeated."""

    source: Source
    capture: Capture | None

    @property
    def is_followed(self) -> bool:
        """Whether a later capture of the source speaks after it."""
        return bool(self.capture and self.source.tables and self.source.capture_of(-1).order > self.capture.order)

    @property
    def withdrawn_before(self) -> Capture | None:
        """A withdrawn capture of the same bytes."""
        same = (one for one in self.source.captures if self.capture and one.address == self.capture.address)
        return next((one for one in same if one.status == "withdrawn"), None)

    @property
    def quarantined(self) -> int:
        """How many of the capture's values and whole records are in quarantine."""
        for table in self.source.tables:
            if self.capture and table.capture == self.capture.number:
                return table.counts.rejected + sum(column.tally.quarantined for column in table.columns.values())
        return 0


def next_state(run: Transaction, pending: Sequence[PendingCapture], progress: Progress) -> tuple[State, list[Taken]]:
    """The state with the worker's captures in it. Raises InputError if a token given as an input does not resolve."""
    sources = dict(run.sources)
    state = run.before
    standing = view_of(run, run.before).decisions.standing
    taken = []
    for one in pending:
        before = sources.get(one.name)
        kind = one.registered.kind
        fields = fields_with(one.registered, before, state.fields_by_kind.get(kind, ()))
        state = state.with_fields(kind, fields)
        taken.append(_take(run, one, before, fields, Verdicts.of(one.name, standing), progress))
        sources[one.name] = taken[-1].source
    state = settled(run, state, list(sources.values()), Workers(progress))

    cited = {token for one in pending for given in one.cited.values() for token in given}
    fields_cited = fields_of(view_of(run, state), cited)
    if unknown := cited - fields_cited.keys():
        problem = f"{len(unknown):,} of the tokens given as inputs name no claim in this store, such as {min(unknown)}."
        raise InputError(problem, "Nothing was recorded. Use tokens of this store, from runs that committed.")
    citing = {one.name: _with_cites(sources[one.name], one, fields_cited) for one in pending}
    if any(source.definition != sources[name].definition for name, source in citing.items()):
        state = settled(run, state, list((sources | citing).values()), Workers(progress))
    return state, taken


def _with_cites(source: Source, one: PendingCapture, fields_cited: Mapping[str, tuple[str, str]]) -> Source:
    """Each step keeps the fields that it has cited, so that a mark on one of them, even a later one, spreads to it."""
    steps = []
    for step_id, step in source.definition.steps_by_id.items():
        cites = {fields_cited[token] for token in one.cited.get(step_id, ())}
        cites.update((source.definition.kind, field) for field in one.cited_fields.get(step_id, ()))
        steps.append(replace(step, cites=tuple(sorted(cites.union(step.cites)))))
    return replace(source, definition=replace(source.definition, steps=tuple(steps)))


def _take(
    run: Transaction,
    one: PendingCapture,
    before: Source | None,
    fields: Sequence[FieldDefinition],
    verdicts: Verdicts,
    progress: Progress,
) -> Taken:
    blobs = run.store.blobs
    old = before.definition if before else None
    captures = before.captures if before else ()
    definition = definition_of(one.registered, old, one.steps.values(), fields, keyed=one.keyed, dated=one.dated)
    if definition != old:
        captures = _without_held(captures)
    capture = _capture(run, one, captures)
    is_new = capture is not None and capture.number == len(captures)
    if is_new and one.whole:
        captures = _without_held(captures)
    if before and not is_new and definition == old:
        source = before
    elif before and capture and is_new and _only_follows(before, definition, capture):
        source = append(blobs, replace(before, captures=captures), definition, capture, progress)
    else:
        if capture and is_new:
            captures = (*captures, capture)
        source = advance(blobs, definition, captures, before, verdicts, progress)
    return Taken(source, source.captures[capture.number] if capture else None)


def _without_held(captures: Sequence[Capture]) -> tuple[Capture, ...]:
    """Drop any that is held whole. Judged again it might pass, and change the tokens that were just handed out."""
    return tuple(replace(one, status="dropped") if one.status == "held" else one for one in captures)


def _only_follows(before: Source, definition: SourceDefinition, capture: Capture) -> bool:
    """Whether the capture can be put after the others with no earlier table looked at again."""
    same = replace(definition, steps=before.definition.steps) == before.definition
    return same and all(other.order < capture.order for other in before.captures)


def _capture(run: Transaction, one: PendingCapture, captures: Sequence[Capture]) -> Capture | None:
    """What the worker captured, if anything. For a retry, it is the capture that the source has already."""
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
        rejects=one.sheet.put_rejects(),
        compared=one.compared,
    )
    address = address_of_pages(blobs, pages)
    capture = Capture(
        number=len(captures),
        address=address,
        name=capture_name(one),
        size=sum(page.size for page in pages),
        collected=pages[0].time,
        acquirer="worker/1",
        run=run.position,
        published=one.captured.published,
        complete=one.whole,
        passed=not one.whole,  # the guards can compare only what is whole
        listed=len(pages) > 1,
        envelope=blobs.put_json(pages),
        stamps=declared,
    )
    if repeated := _repeated(capture, captures):
        return repeated
    return replace(capture, occurrence=occurrences([*captures, capture])[capture.number])


def address_of_pages(blobs: Blobs, pages: Sequence[Exchange]) -> str:
    """That of the only page, or else of the list of them, which is stored."""
    if len(pages) == 1:
        return pages[0].address
    return put_list(blobs, ((page_name(number), page.address) for number, page in enumerate(pages, 1)))


def _captures_seen(one: PendingCapture, captures: Sequence[Capture]) -> int:
    """How many of the source's captures the worker's tokens took into account."""
    if one.moved:
        return 0
    known = one.before.captures if one.before else ()
    # A withdrawal since the run began brings back claims that the worker could not know it was confirming.
    pairs = zip(known, captures, strict=False)
    if any(then.status != now.status and now.status != "dropped" for then, now in pairs):
        return 0
    return len(known)


def _repeated(new: Capture, captures: Sequence[Capture]) -> Capture | None:
    """The capture just before the new one's place, if the worker has declared the same of the same bytes."""
    earlier = [capture for capture in captures if capture.order < new.order]
    assert new.stamps
    if not earlier or new.stamps.seen != len(captures):
        return None
    last = max(earlier, key=lambda capture: capture.order)
    assert last.stamps
    if (last.address, last.published) != (new.address, new.published) or last.status not in ("accepted", "held"):
        return None
    if replace(last.stamps, seen=new.stamps.seen, occurrence=new.stamps.occurrence) != new.stamps:
        return None
    return last


def warnings_of(pending: Sequence[PendingCapture], taken: Sequence[Taken]) -> Iterator[str]:
    """Warn of quarantine, drift, old bytes, keys that came twice, and mapped attributes that no record had."""
    for one, result in zip(pending, taken, strict=True):
        if count := result.quarantined:
            advice = f"`muniment quarantine {one.name}` says why."
            yield f"{one.name}: {count:,} of its values and records went to quarantine. {advice}"
        if one.first_drifted:
            key, field = one.first_drifted
            yield f"{one.name}: {one.drifted:,} of its values drifted, such as {field} of {key}. {DRIFT_ADVICE}"
        if one.captured.is_stamped_again and result.is_followed:
            problem = f"these are its bytes of {one.captured.place[0]}, so they stay before its later captures"
            yield f"{one.name}: {problem}. If they were published again since, give `fetched_at`."
        if not one.captured.is_stamped_again and (withdrawn := result.withdrawn_before):
            problem = f"these bytes were withdrawn as {one.name}#{withdrawn.number + 1}, and stand again as news"
            yield f"{one.name}: {problem}. If they are still wrong, withdraw them again."
        repeated = [key for key, times in one.repeats.items() if times]
        if repeated:
            outcome = "Their records compete."
            if not one.registered.combine:
                outcome = "One record speaks for each. If each states only some fields, register it with combine=True."
            yield f'{one.name}: {len(repeated):,} keys came twice, such as "{repeated[0]}". {outcome}'
        if one.sheet.records and one.unmet:
            yield f"{one.name}: no record had the mapped attribute {', '.join(sorted(one.unmet))}."
