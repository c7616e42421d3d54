"""For answers that cover several kinds of entity: which kinds, and how each is told from the others."""

from collections.abc import Iterable

from muniment.model.names import MAIN
from muniment.model.state import Source
from muniment.resolve.view import StoreView


def kinds_asked(view: StoreView, *, alone: bool, field: str | None = None) -> list[StoreView]:
    """Every kind, or those that have a field. With `alone`, or if none has the field, only the view's own."""
    if alone:
        return [view]
    if not field:
        return view.kinds()
    return [own for own in view.kinds() if field.lower() in map(str.lower, own.fields)] or [view]


def kind_shown(view: StoreView) -> str | None:
    """The name of a view's kind. None where there is only one, so that no id can be mistaken."""
    if view.kind == MAIN and not view.whole.kinds:
        return None
    return view.kind_name


def joined_sources(view: StoreView, fields: Iterable[str]) -> list[Source]:
    """The sources that state what these fields read of other entities."""
    found = []
    for kind, read in view.joined(*(name for name in fields if name in view.fields)).items():
        for source in view.of_kind(kind).about().sources():
            if read.intersection(source.definition.fields):
                found.append(source)
    return found
