"""How each source stands: ok, late, failed or held. Only a source with a held publication is read whole."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from muniment.explain.amendments import warnings_of_citations
from muniment.explain.doubts import warnings_of_doubts
from muniment.explain.pending import held_of
from muniment.model import clock
from muniment.model.attempts import Attempt, is_overdue
from muniment.model.reports import SourceState, SourceStatus
from muniment.model.state import Brief, SourceRef
from muniment.resolve.view import StoreView

_WORST_FIRST = get_args(SourceState)
_MOST_WARNED = 10


class _Trouble(NamedTuple):
    state: SourceState
    problems: list[str]
    next_step: str | None


def brief_of(view: StoreView, ref: SourceRef) -> Brief:
    """A source's brief. The source itself is read only in a store of format 1, which kept none."""
    return ref.brief or Brief.of(view.store.source(ref.address))


def source_statuses(view: StoreView) -> list[SourceStatus]:
    """The status of every source that is not withdrawn, worst first."""
    refs = [ref for ref in view.whole.sources if not brief_of(view, ref).withdrawn]
    attempts = view.store.attempts.latest([ref.name for ref in refs])
    last_decided = {decision.source_named(): decision.run for decision in view.every_decision()}
    now, found = clock.now(), []
    for ref in refs:
        attempt = attempts.get(ref.name)
        # A decision may have settled what held it, and only the next build can tell.
        settled = bool(attempt and attempt.outcome == "held" and last_decided.get(ref.name, 0) > attempt.run)
        found.append(_status(view, ref, attempt, now, settled=settled))
    return sorted(found, key=lambda one: (_WORST_FIRST.index(one.state), one.name))


def ailing(view: StoreView) -> list[SourceStatus]:
    """The sources that are not ok."""
    return [one for one in source_statuses(view) if one.state != "ok"]


def warnings_for_delivery(view: StoreView, fields: Sequence[str]) -> list[str]:
    """A line for each source that these fields rest on, of any kind, and that is not ok; and one for doubts."""
    bearing, read = [], view.joined(*fields)
    read.setdefault(view.kind, set()).update(fields)
    for one in ailing(view):
        definition = view.source(one.name).definition
        own, wanted = view.of_kind(definition.kind), read.get(definition.kind, ())
        needed = {name for field in wanted for name in own.bearing(field, definition.jurisdiction)}
        if needed.intersection(definition.fields):
            bearing.append(one)
    lines = [_warning(one) for one in bearing[:_MOST_WARNED]]
    if more := len(bearing[_MOST_WARNED:]):
        lines.append(f"{more:,} more sources are held, late or failing. `muniment status` lists them.")
    lines += warnings_of_citations(view, read)
    return lines + warnings_of_doubts([view.of_kind(kind) for kind in read])


def _warning(one: SourceStatus) -> str:
    state = "failing" if one.state == "failed" else one.state
    age = "It gives no values"
    if one.last_publication:
        age = f"Its values are of {clock.day_of(one.last_publication)}"
    return f"{one.name} is {state}: {one.problems[0]}. {age}. See `muniment status`."


def _status(view: StoreView, ref: SourceRef, attempt: Attempt | None, now: str, *, settled: bool) -> SourceStatus:
    brief, times = brief_of(view, ref), view.store.times
    collected = brief.collected and times.believed(brief.run, brief.collected)
    publication = brief.published or collected
    # A store may be older than its record of attempts, and a capture shows that there was one.
    tried = attempt.time if attempt and not clock.is_ahead(attempt.time) else collected
    troubles = []
    if attempt and attempt.problem and not settled:
        state: SourceState = "failed" if attempt.outcome == "failed" else "held"
        troubles.append(_Trouble(state, [attempt.problem], attempt.advice))
    if brief.held:
        for held in held_of(view, view.store.source(ref.address)):
            problems = [f"{held.name} is held: {reason}" for reason in held.reasons]
            troubles.append(_Trouble("held", problems, held.advice))
    troubles += _lateness(ref.name, brief.expect, publication, tried, now)
    first = troubles[0] if troubles else _Trouble("ok", [], None)
    return SourceStatus(
        name=ref.name,
        jurisdiction=ref.jurisdiction,
        state=first.state,
        last_publication=publication,
        expect=brief.expect,
        last_attempt=tried,
        outcome=attempt.outcome if attempt else None,
        actor=attempt.actor if attempt else None,
        problems=[problem for trouble in troubles for problem in trouble.problems],
        next_step=first.next_step,
    )


def _lateness(
    name: str, expect: str | None, publication: str | None, tried: str | None, now: str
) -> Iterator[_Trouble]:
    """A quiet publisher and a dead job both make a source late, and the last attempt tells them apart."""
    look = f"run `muniment build {name} --refresh`, or its worker"
    if publication is None:
        yield _Trouble("late", ["no publication of it stands"], f"Supply one and {look}; or withdraw it.")
    elif expect and is_overdue(publication, expect, now):
        problem = f"it has published nothing since {clock.day_of(publication)}, and is expected every {expect}"
        if tried and is_overdue(publication, expect, tried) and not is_overdue(tried, expect, now):
            yield _Trouble("late", [problem], "Ask its publisher whether it has moved or stopped, or raise `expect`.")
        else:
            unseen = f"nobody has looked since {clock.in_words(str(tried))}"
            yield _Trouble("late", [problem, unseen], f"Check that the nightly job is running, and {look}.")
