"""Committing a run that brings captures, in a store from which someone has been erased.

Such a run is worked out on a stage. Its captures and tables are redacted there, and only what is left is stored.
"""

from msgspec.structs import replace

from muniment.build.project import view_of
from muniment.build.series import summary_of
from muniment.model.captures import Capture
from muniment.model.runs import Run
from muniment.model.state import Source, State
from muniment.resolve.erased import standing_erasures
from muniment.store.transaction import Transaction
from muniment.support.work import Progress


def without_the_erased(run: Transaction, state: State, progress: Progress) -> State:
    """The state, in which the captures that this run brings have lost the cells of everyone who is erased."""
    store = run.store
    if not store.is_staged or state == run.before:
        return state
    view = view_of(run, state)

    def is_new(source: str, capture: Capture) -> bool:
        if capture.run == run.position:
            return True
        before = run.sources.get(source)
        if not (before and capture.redacted and before.captures[capture.number].status == "held"):
            return False
        return all(map(store.blobs.is_staged, capture.redacted.files))

    sources = [store.source(ref.address) for ref in state.sources if ref not in run.before.sources]
    erasures = standing_erasures(view)
    if not (erasures and any(is_new(source.name, one) for source in sources for one in source.surviving_captures)):
        return state
    # Only now, so that a store without an erasure does not wait for them to load.
    from muniment.redact.redactor import Redactor
    from muniment.resolve.suppression import Suppression

    redactor = Redactor(Suppression(view, erasures), run.position, progress)
    redactor.redact_evidence(is_new, sources)
    left = {source.name: _named_again(run, _counted_again(run, redactor.redacted(source))) for source in sources}
    every = (ref for ref in state.sources if ref.jurisdiction not in run.passed)
    return replace(state, sources=run.refer(left.get(ref.name) or store.source(ref.address) for ref in every))


def _counted_again(run: Transaction, source: Source) -> Source:
    """The source, with a summary that does not count the erased cells as claims."""
    if not any(capture.redacted for capture in source.captures):
        return source
    return replace(source, summary=summary_of(run.store.blobs, source))


def _named_again(run: Transaction, source: Source) -> Source:
    """The source, in which a worker's new capture has only what is left of the name of its first page."""
    captures = list(source.captures)
    for one in source.captures:
        if one.run == run.position and one.stamps and one.redacted and one.envelope:
            captures[one.number] = replace(one, name=run.store.envelope(one.envelope)[0].name)
    return replace(source, captures=tuple(captures))


def commit(run: Transaction, kind: str, state: State) -> Run:
    """Commit a state. From a stage, only the blobs that it names are stored."""
    store = run.store
    if not store.is_staged:
        return run.commit(kind, state)
    from muniment.proof.inventory import Inventory

    named = Inventory(store, state=store.pages.put_state(state, None)).blobs
    with store.admitting(named):
        return run.commit(kind, state)
