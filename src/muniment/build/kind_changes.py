"""The changes of kind that a build refuses, because a name or a decision would come to mean other entities."""

from muniment.model.names import MAIN
from muniment.model.state import State
from muniment.project.load import FILE
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, some


def refuse_confused_kinds(before: StoreView, after: State) -> None:
    """Raise InputError if two kinds would have one name, or if the main kind changes places under its decisions."""
    if after.kind in after.kinds:
        sources = ", ".join(ref.name for ref in after.sources if ref.kind == after.kind)
        raise InputError(
            f'{FILE}: `kind` is "{after.kind}", and the store has another kind of that name, with {sources}.',
            "Give the main kind another name.",
        )
    was = before.whole
    if was.kind not in after.kinds and after.kind not in was.kinds:
        return
    # The store does not know the main kind by name, so its decisions would pass to whichever takes its place.
    standing = [decision for kind in (MAIN, after.kind) for decision in before.of_kind(kind).decisions.standing]
    if runs := sorted({decision.run for decision in standing if decision.entities()}):
        raise InputError(
            f"{FILE}: another kind would take the place of {was.kind} as the main one, and decisions name their "
            f"entities, in run {some([str(run) for run in runs], 6, ', ')}.",
            f'Keep `kind = "{was.kind}"`: every kind can do all that the main one can. Or revert those decisions.',
        )
