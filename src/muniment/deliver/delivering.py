"""Values on their way out. Each delivery is recorded, so a later repair can say who has the old value."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from muniment.deliver.export import export
from muniment.deliver.saving import output_path
from muniment.deliver.typed import delivered, typed_schema
from muniment.explain.deliveries import calm_since, unreplaced
from muniment.explain.standing import warnings_for_delivery
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.reports import Written
from muniment.model.rules import SELECTION
from muniment.model.runs import Run
from muniment.resolve.asking import about_fields
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError


def field_names(view: StoreView, fields: Sequence[str]) -> list[str]:
    """The fields as the store spells them, each once. If none is given, all."""
    if isinstance(fields, str):
        raise InputError("`fields` is a list of names.", f'Write fields=["{fields}"].')
    return list(dict.fromkeys(view.field(name).name for name in fields)) or list(view.fields)


def export_file(
    workspace: Workspace, view: StoreView, file: StrPath, fields: Sequence[str], recipient: str | None, *, latest: bool
) -> Written:
    """Write the view's preferred values to a file, and record the delivery."""
    path = output_path(workspace, file)
    view = about_fields(workspace, view, fields)
    names = field_names(view, fields)
    rows, address = export(view, path, names)
    delivery = Delivery(
        kind="export",
        target=path.name,
        position=view.position,
        as_of=view.as_of,
        fields=tuple(names),
        rows=rows,
        recipient=recipient,
        address=address,
        entity_kind=view.kind,
    )
    run, warnings = record_delivery(workspace, view, delivery, latest=latest)
    if not rows:
        warnings.append(f"No record was in force on {view.as_of}, so the file has no entities.")
    return Written(str(path), address, size=path.stat().st_size, rows=rows, delivery=run, warnings=warnings)


def in_memory(workspace: Workspace, view: StoreView, fields: Sequence[str]) -> pa.Table:
    """The columns of a Parquet export, as one table."""
    view = about_fields(workspace, view, fields)
    names = field_names(view, fields)
    schema = typed_schema(view, names)
    return pa.concat_tables([schema.empty_table(), *delivered(view, names, schema)])


def record_delivery(
    workspace: Workspace, view: StoreView, delivery: Delivery, id: str | None = None, *, latest: bool
) -> tuple[int | None, list[str]]:
    """Note a delivery in the ledger. Returns the position of that run, and any warnings.

    Only a delivery of the `latest` values is warned of how its sources stand today.
    """

    def note(run: Transaction) -> Run:
        earlier = unreplaced(StoreView(run.store, run.before, run.position - 1, view.as_of))
        positions = tuple(made.position for made, _ in earlier)
        calm = calm_since(view, earlier[0]) if earlier else None
        return run.note(DELIVERY, delivery.kind, replace(delivery, unreplaced=positions, calm_since=calm))

    run, warnings = workspace.note(view.store, DELIVERY, note, id)
    if latest:
        warnings += [*warnings_for_delivery(view, delivery.fields), *_not_yet_rebuilt(view, delivery.fields)]
    return run, warnings


def _not_yet_rebuilt(view: StoreView, fields: Sequence[str]) -> list[str]:
    """A state answers as the release that made it did, until the next build."""
    kinds = dict.fromkeys([view.kind, *view.joined(*fields)])
    sources = [source for kind in kinds for source in view.of_kind(kind).about().sources()]
    stale = [source.name for source in sources if source.definition.selection < SELECTION]
    if not stale:
        return []
    named = ", ".join(stale[:5])
    if len(stale) > 5:
        named += f" and {len(stale) - 5:,} more"
    return [
        f"An earlier release last built {named}, so a value may be misread, or a row may mix several records. "
        "Run `muniment build`, or the source's worker, and deliver again."
    ]
