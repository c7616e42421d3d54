"""Lineage for catalogues, written to a file or sent to a server."""

import re
from collections.abc import Sequence

import msgspec

from muniment.deliver import openlineage, prov
from muniment.deliver.delivering import field_names
from muniment.deliver.discretion import Discretion
from muniment.deliver.saving import save_lines
from muniment.explain.members import with_members
from muniment.explain.secrecy import secrecy_of
from muniment.explain.why import show, why_token
from muniment.model.reports import Written
from muniment.model.tokens import meant_as_token
from muniment.resolve.asking import about_entity
from muniment.resolve.marks import Secret
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView, find_run
from muniment.resolve.workspace import StrPath, When, Workspace


def export_prov(workspace: Workspace, view: StoreView, file: StrPath, subject: str, fields: Sequence[str]) -> Written:
    """Write the graph of a token, or of an entity's fields, as PROV-JSON. One that is personal has to be named."""
    workspace.require_marks_built()
    if not meant_as_token(subject):
        view = about_entity(workspace, view, subject, *fields)
    if meant_as_token(subject):
        answers = [why_token(view, subject)]
    else:
        names = field_names(view, fields)
        shown = show(view, subject, names).fields
        answers = [answer for name, answer in shown.items() if fields or not _is_personal(view, name, answer.token)]
    discreet = Discretion(view, answers)
    told = [discreet.shown(with_members(view, answer)) for answer in answers]
    document = msgspec.json.encode(prov.document(view.store.id, view.whole.kind, told))
    return save_lines(workspace, file, [msgspec.json.format(document)])


def _is_personal(view: StoreView, field: str, token: str | None) -> bool:
    if token and secrecy_of(view).of_token(view.kind_name, field, token) is Secret.VALUE:
        return True
    return privacy_of(view).reveals(field)


def export_openlineage(workspace: Workspace, target: StrPath, since: When) -> Written:
    """Send the events of the runs after `since` to a URL, or write them to a file."""
    view = workspace.view()
    after = 0 if since is None else find_run(view.store, str(since)).position
    events = openlineage.events(view, after)
    if isinstance(target, str) and re.match("https?://", target, re.IGNORECASE):
        return Written(target.partition("?")[0], events=openlineage.send(target, events))
    lines = [msgspec.json.encode(event) for event in events]
    return msgspec.structs.replace(save_lines(workspace, target, lines), events=len(lines))
