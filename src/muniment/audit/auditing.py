"""An audit of the store, or of a file that was exported from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from muniment.audit.completeness import Values, audit
from muniment.deliver.files import address_of_file
from muniment.deliver.reread import first_tokens, reread
from muniment.explain.deliveries import recorded
from muniment.model.reports import Audited
from muniment.model.tokens import is_token, parse
from muniment.resolve.asking import about_fields
from muniment.resolve.locators import claims_named
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.support.work import scratch

_VOTES = 5


def audit_values(
    workspace: Workspace,
    file: StrPath | None,
    *,
    fields: Sequence[str],
    sample: int | None,
    seed: int | None,
    minimum: float,
    trust: bool,
) -> Audited:
    """Follow these fields, or else the required ones, to the bytes. If nothing names a kind, those of every kind."""
    view = workspace.fresh_view()
    with scratch() as folder:
        if file is not None:
            audited = [_of_file(workspace, view, Path(file), fields, folder)]
        elif fields or workspace.kind:
            own = about_fields(workspace, view, fields)
            audited = [Values(own, _names(own, fields))]
        else:
            requiring = [own for own in view.kinds() if _names(own, ())]
            audited = [Values(own, _names(own, ())) for own in requiring or [view]]
        return audit(audited, sample, seed, minimum, workspace.trusting(trust), workspace.progress)


def _names(view: StoreView, fields: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(view.field(name).name for name in fields))
    return names or [field.name for field in view.state.fields if field.required]


def _of_file(workspace: Workspace, view: StoreView, path: Path, fields: Sequence[str], folder: Path) -> Values:
    if view.whole.kinds and not workspace.kind:
        view = _kind_of_file(workspace, view, path, fields, folder)
    names = _names(view, fields)
    return Values(view, names, reread(path, [view.fields[name] for name in names], folder), _exported_from(view, path))


def _kind_of_file(workspace: Workspace, view: StoreView, path: Path, fields: Sequence[str], folder: Path) -> StoreView:
    """The one kind that has the file's fields, or else the one that most of its first tokens are of."""
    tokens = first_tokens(path, [name for own in view.kinds() for name in own.fields], folder)
    fitting = [own for own in view.kinds() if tokens.keys() <= own.fields.keys()]
    if len(fitting) == 1:
        return fitting[0]
    votes = Counter[str]()
    # A record's token is the quickest to find.
    given = sorted(filter(is_token, chain(*tokens.values())), key=lambda token: parse(token).mark)
    for token in given[:_VOTES]:
        if found := next(claims_named(view, token), None):
            votes[found.view.kind] += 1
    if votes:
        return view.of_kind(max(votes, key=votes.__getitem__))
    return about_fields(workspace, view, [*tokens, *fields])


def _exported_from(view: StoreView, path: Path) -> Iterator[StoreView]:
    """The view that was exported to these very bytes, or else the last that was exported under this name."""
    exports = [one for _, one in recorded(view) if one.kind == "export" and one.entity_kind == view.kind]
    address = address_of_file(path)
    same = [one for one in exports if one.address == address] or [one for one in exports if one.target == path.name]
    for one in same[:1]:
        yield view.earlier(one.position).on(one.as_of)
