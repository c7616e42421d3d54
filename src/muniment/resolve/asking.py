"""Which kind of entity a question is about: the one that was named, or else the only one that it can be."""

from collections.abc import Sequence

from muniment.resolve.find import kind_meant, kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Workspace
from muniment.support.errors import InputError


def about_entity(workspace: Workspace, view: StoreView, entity: str, *fields: str | None) -> StoreView:
    """For a question about one entity, and perhaps some of its fields. Raises InputError if several kinds have it."""
    if workspace.kind or not view.whole.kinds:
        return workspace.of_its_kind(view)
    return kind_meant(view, entity, [field for field in fields if field])


def about_fields(workspace: Workspace, view: StoreView, fields: Sequence[str | None]) -> StoreView:
    """For a question about all entities: the main kind, unless only another has these fields."""
    if workspace.kind:
        return workspace.of_its_kind(view)
    named = [field for field in fields if field]
    views = kinds_with(view, named)
    if len(views) > 1 and views[0].kind != view.kind:
        choices = ", ".join(own.kind_name for own in views)
        raise InputError(f"Several kinds have {', '.join(named)}: {choices}.", "Say which, with --kind.")
    return views[0]
