"""Making a bundle of what the user named, and recording what it discloses."""

from muniment.bundle.make import Maker, Wanted
from muniment.deliver.files import address_of_file, replacing
from muniment.deliver.saving import output_path
from muniment.model.deliveries import BUNDLE, DELIVERY, Delivery, Disclosure
from muniment.model.reports import Bundled
from muniment.model.tokens import meant_as_token
from muniment.resolve.view import StoreView, find_run
from muniment.resolve.workspace import Day, StrPath, When, Workspace
from muniment.support.errors import InputError
from muniment.support.work import scratch


def bundle(
    workspace: Workspace,
    subject: str | None,
    field: str | None,
    *,
    file: StrPath,
    delivery: str | int | None,
    recipient: str | None,
    as_of: Day,
    known_at: When,
) -> Bundled:
    """Write the bundle of a token, of an entity, or of a delivery."""
    view = workspace.view(as_of, known_at)
    path = output_path(workspace, file)
    both_or_neither = (subject is None) == (delivery is None)
    if both_or_neither or (delivery and (as_of or known_at)) or (field and meant_as_token(str(subject))):
        raise InputError("`bundle` takes a TOKEN, an ENTITY with or without a FIELD, or --delivery RUN.", "Give one.")
    wanted = Wanted(subject, [view.field(field).name] if field else list(view.fields))
    view = view.about(*wanted.fields)
    if delivery is not None:
        view, wanted = _as_delivered(view, str(delivery))

    with scratch() as folder, replacing(path) as draft:
        maker = Maker(view, wanted, folder, workspace.progress)
        captures = {(one.source.name, one.source.tables[one.t].capture) for one in maker.contents.shown.values()}
        # First, so that the checkpoint in the bundle is signed by the key that seals it.
        disclosure = Disclosure(path.name, tuple(sorted(captures)), recipient)
        recorded, warnings = workspace.note(view.store, BUNDLE, lambda run: run.note(BUNDLE, "bundle", disclosure))
        key = maker.write(draft)
    return Bundled(
        path=str(path),
        address=address_of_file(path),
        size=path.stat().st_size,
        values=maker.contents.values,
        claims=maker.contents.claims,
        key=key,
        discloses=maker.discloses,
        delivery=recorded,
        warnings=warnings,
    )


def _as_delivered(view: StoreView, given: str) -> tuple[StoreView, Wanted]:
    run = find_run(view.store, given)
    if run.topic != DELIVERY:
        raise InputError(f"Run {run.position} is a {run.kind}, not a delivery.", "`muniment deliveries` lists them.")
    made = view.blobs.get_json(str(run.subject), Delivery)
    then = StoreView.at(view.store, made.as_of, str(made.position)).about(*made.fields)
    return then, Wanted(fields=made.fields, delivery=(run, made))
