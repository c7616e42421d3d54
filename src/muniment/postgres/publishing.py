"""A publish from end to end: take the table's turn, bring it up to date, and record the delivery."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from muniment.deliver.delivering import field_names, record_delivery
from muniment.deliver.withheld import personal_columns
from muniment.model.deliveries import Delivery
from muniment.model.reports import FieldMaps, Published
from muniment.postgres import catalogue, field_view
from muniment.postgres.connection import TableName, checked_name, connect
from muniment.postgres.kept import kept_beside
from muniment.postgres.publish import Publisher, require_own
from muniment.postgres.watch import watching_publish
from muniment.resolve.asking import about_fields
from muniment.resolve.find import kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Day, When, Workspace
from muniment.store.transaction import actor_named, new_id
from muniment.support.errors import InputError


def publish(
    workspace: Workspace,
    dsn: str,
    table: str,
    *,
    fields: Sequence[str],
    recipient: str | None,
    as_of: Day,
    known_at: When,
    force: bool,
) -> Published:
    """Create or update the table in one transaction. Without `fields`, it keeps those of its last publish."""
    view = workspace.view(as_of, known_at)
    likeliest = view if workspace.kind else kinds_with(view, fields)[0]
    field_names(likeliest, fields)  # so that a wrong name is refused before connecting
    watching: AbstractContextManager[None] = nullcontext()
    if as_of is None and known_at is None:  # a routine publish, whose failure `status` should tell of
        watching = watching_publish(workspace.view(), workspace.actor, dsn, table)
    with watching, connect(dsn) as db, db.transaction():
        place = db.table(table)
        catalogue.prepare(db, place.schema)
        # Only now that it is this publish's turn, or an older state could land on top of a newer one.
        view = workspace.view(as_of, known_at)
        relation = db.relation(place)
        last = None
        if relation:
            last = require_own(place, relation, catalogue.last_publish(db, place), view.store.id)
        view = _kind_to_publish(workspace, view, fields, place, last)
        if not fields and last and last.kind == view.kind and not last.all_fields:
            fields = [name for name in last.fields if name in view.fields] or last.fields
        names = field_names(view, fields)
        workspace.require_marks_built()

        personal = personal_columns(view)
        publisher = Publisher(db, place, view, names, personal, workspace.progress)
        done = publisher.update(relation, last, force=force) if relation and last else publisher.create()
        catalogue.write_field_maps(db, place.schema, view)
        of_the_map = catalogue.write_adopted_map(db, place.schema, view)
        field_view.create(db, place)
        id = new_id()
        about = {"run_id": id, "actor": actor_named(workspace.actor), "recipient": recipient, "all_fields": not fields}
        about |= done.counts._asdict()
        catalogue.add_publish(db, place, view, names, personal, done.forced, done.contents, **about)

        # Before the commit: a delivery that is recorded and fails does less harm than one that is not recorded.
        delivery = Delivery(
            kind="publish",
            target=f"postgresql://{db.server}/{db.database} {place}",
            position=view.position,
            as_of=view.as_of,
            fields=tuple(names),
            rows=done.counts.rows,
            recipient=recipient,
            forced=done.forced,
            cluster=db.cluster() or None,
            entity_kind=view.kind,
        )
        run, warnings = record_delivery(workspace, view, delivery, id, latest=known_at is None)
        warnings += of_the_map
        if done.unrestored:
            warnings.append(
                f"{done.unrestored:,} of the values in your own columns could not be put back when their rows "
                f"returned. They are in {kept_beside(place)}, where `not_restored` says why. "
                "Copy what you need, and delete them there."
            )
        return Published(
            target=delivery.target,
            **done.counts._asdict(),
            delivery=run,
            warnings=warnings,
            kept=done.kept,
            restored=done.restored,
            unrestored=done.unrestored,
            forced=list(done.forced),
        )


def _kind_to_publish(
    workspace: Workspace, view: StoreView, fields: Sequence[str], table: TableName, last: catalogue.Publish | None
) -> StoreView:
    """A table keeps its kind, unless another is named, or the fields that are named are not of its own."""
    if workspace.kind or not last:
        return about_fields(workspace, view, fields)
    if last.kind not in view.whole.fields_by_kind:
        problem = f'{table} holds the kind "{last.kind}", which run {view.position:,} does not have.'
        raise InputError(problem, "It was not touched. Say with --kind which to publish, or use another table.")
    if any(own.kind == last.kind for own in kinds_with(view, fields)):
        return view.of_kind(last.kind)
    return about_fields(workspace, view, fields)


def publish_field_map(view: StoreView, dsn: str, schema: str | None) -> FieldMaps:
    """Write `source_field_map` in this schema, or in the connection's default one."""
    with connect(dsn) as db, db.transaction():
        schema = checked_name(schema, "The schema") if schema else db.default_schema()
        catalogue.prepare(db, schema)
        versions = catalogue.write_field_maps(db, schema, view)
        return FieldMaps(schema, versions, catalogue.write_adopted_map(db, schema, view))
