"""Values on their way out. Each export and publish is recorded, so a later repair can say who has the old value."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from muniment.api.base import Base, Day, StrPath, When
from muniment.model.answers import Deliveries
from muniment.model.deliveries import DELIVERY, Delivery
from muniment.model.reports import FieldMaps, Published, Written
from muniment.model.rules import SELECTION
from muniment.model.runs import Run
from muniment.model.tokens import meant_as_token
from muniment.resolve.view import StoreView, find_run
from muniment.store.transaction import Transaction, actor_named, new_id
from muniment.support.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Delivering(Base):
    def export(
        self,
        file: StrPath,
        *,
        fields: Sequence[str] = (),
        recipient: str | None = None,
        as_of: Day = None,
        known_at: When = None,
    ) -> Written:
        """Preferred values with their tokens, in the format that the file's name ends with."""
        from muniment.deliver.export import export

        view, path = self._view(as_of, known_at), self._output(file)
        names = _names(view, fields)
        rows, address = export(view, path, names)
        delivery = Delivery("export", path.name, view.position, view.as_of, tuple(names), rows, recipient, address)
        run, warnings = self._record(view, delivery, latest=known_at is None)
        if not rows:
            warnings.append(f"No record was in force on {view.as_of}, so the file has no entities.")
        return Written(str(path), address, path.stat().st_size, rows, delivery=run, warnings=warnings)

    def table(self, *, fields: Sequence[str] = (), as_of: Day = None, known_at: When = None) -> "pa.Table":
        """The columns of a Parquet export, in memory. It is not a delivery."""
        import pyarrow as pa

        from muniment.deliver.typed import delivered, typed_schema

        view = self._view(as_of, known_at)
        schema = typed_schema(view, names := _names(view, fields))
        return pa.concat_tables([schema.empty_table(), *delivered(view, names, schema)])

    def export_prov(
        self, file: StrPath, subject: str, *, fields: Sequence[str] = (), as_of: Day = None, known_at: When = None
    ) -> Written:
        """The graph of a token, or of an entity's fields, as W3C PROV-JSON."""
        from muniment.deliver.prov import document
        from muniment.explain.why import show, why_token

        view = self._view(as_of, known_at)
        if meant_as_token(subject):
            answers = [why_token(view, subject)]
        else:
            answers = list(show(view, subject, _names(view, fields)).fields.values())
        return self._write(file, [msgspec.json.format(msgspec.json.encode(document(view.store.id, answers)))])

    def export_openlineage(self, target: StrPath, *, since: When = None) -> Written:
        """The runs after `since` as OpenLineage events: to a URL, or to a file with one on each line."""
        from muniment.deliver import openlineage

        view = self._view()
        events = openlineage.events(view, 0 if since is None else find_run(view.store, str(since)).position)
        if isinstance(target, str) and re.match("https?://", target, re.IGNORECASE):
            return Written(target.partition("?")[0], events=openlineage.send(target, events))
        lines = list(map(msgspec.json.encode, events))
        return msgspec.structs.replace(self._write(target, lines), events=len(lines))

    def publish(
        self,
        dsn: str,
        table: str,
        *,
        fields: Sequence[str] = (),
        recipient: str | None = None,
        as_of: Day = None,
        known_at: When = None,
        force: bool = False,
    ) -> Published:
        """Make a PostgreSQL table hold the preferred values with their provenance, in one transaction.

        Without `force`, it raises UnapprovedError and changes nothing if it would delete over a tenth of the rows, turn
        the table back in time, or destroy rows of other tables through their foreign keys.
        """
        from muniment.postgres import catalogue
        from muniment.postgres.connection import connect
        from muniment.postgres.kept import kept_beside
        from muniment.postgres.publish import Publisher, require_own
        from muniment.postgres.watch import watching_publish

        _names(self._view(as_of, known_at), fields)
        is_routine = as_of is None and known_at is None
        watching = watching_publish(self._view(), self._actor, dsn, table) if is_routine else nullcontext()
        with watching, connect(dsn) as db, db.transaction():
            place = db.table(table)
            catalogue.prepare(db, place.schema)
            # Only now that it is this publish's turn, or an older state could land on top of a newer one.
            view, relation, id = self._view(as_of, known_at), db.relation(place), new_id()
            last = require_own(place, relation, catalogue.last_publish(db, place), view.store.id) if relation else None
            chosen = fields or (
                [] if not last or last.all_fields else [n for n in last.fields if n in view.fields] or last.fields
            )
            publisher = Publisher(db, place, view, names := _names(view, chosen), self._progress)
            done = publisher.update(relation, last, force=force) if relation and last else publisher.create()
            counts = done.counts
            catalogue.write_field_maps(db, place.schema, view)
            about = {"run_id": id, "actor": actor_named(self._actor), "recipient": recipient, "all_fields": not chosen}
            catalogue.add_publish(db, place, view, names, done.forced, **about, **counts._asdict())
            # Before the commit: a delivery that is recorded and fails does less harm than one that is not recorded.
            target = f"postgresql://{db.server}/{db.database} {place}"
            delivery = Delivery("publish", target, view.position, view.as_of, tuple(names), counts.rows, recipient)
            delivery = msgspec.structs.replace(delivery, forced=done.forced, cluster=db.cluster() or None)
            run, warnings = self._record(view, delivery, id, latest=known_at is None)
            if done.unrestored:
                warnings.append(
                    f"{done.unrestored:,} of the values in your own columns could not be put back when their rows "
                    f"returned. They are in {kept_beside(place)}, where `not_restored` says why. "
                    "Copy what you need, and delete them there."
                )
            own = {"kept": done.kept, "restored": done.restored, "unrestored": done.unrestored}
            return Published(target, *counts, run, warnings, **own, forced=list(done.forced))

    def publish_field_map(self, dsn: str, *, schema: str | None = None) -> FieldMaps:
        """Write `source_field_map` alone, for a table that a worker fills."""
        from muniment.postgres import catalogue
        from muniment.postgres.connection import checked_name, connect

        view = self._view()
        with connect(dsn) as db, db.transaction():
            schema = checked_name(schema, "The schema") if schema else db.default_schema()
            catalogue.prepare(db, schema)
            return FieldMaps(schema, catalogue.write_field_maps(db, schema, view))

    def deliveries(self, *, limit: int | None = None) -> Deliveries:
        """Newest first, each with the values that it carried and that have since been repaired."""
        from muniment.explain.deliveries import deliveries
        from muniment.support.engine import Database

        with Database() as db:
            return Deliveries(list(islice(deliveries(self._view(), db), limit)))

    def _record(
        self, view: StoreView, delivery: Delivery, id: str | None = None, *, latest: bool
    ) -> tuple[int | None, list[str]]:
        """Its run, and its warnings. Only one of the `latest` values is warned of how its sources stand today."""
        from muniment.explain.deliveries import unreplaced
        from muniment.explain.standing import warnings_for_delivery

        def note(run: Transaction) -> Run:
            earlier = unreplaced(StoreView(run.store, run.before, run.position - 1, view.as_of))
            positions = tuple(made.position for made, _ in earlier)
            return run.note(DELIVERY, delivery.kind, msgspec.structs.replace(delivery, unreplaced=positions))

        run, warnings = self._note(view, DELIVERY, note, id)
        if latest:
            warnings += [*warnings_for_delivery(view, delivery.fields), *_not_yet_rebuilt(view)]
        return run, warnings

    def _write(self, file: StrPath, lines: Sequence[bytes]) -> Written:
        from muniment.deliver.files import replacing

        path: Path = self._output(file)
        with replacing(path) as draft:
            draft.write_bytes(b"".join(line + b"\n" for line in lines))
        return Written(str(path), size=path.stat().st_size)


def _not_yet_rebuilt(view: StoreView) -> list[str]:
    """A state answers as the release that made it did, until the next build."""
    stale = [source.name for source in view.sources() if source.definition.selection < SELECTION]
    if not stale:
        return []
    named = ", ".join(stale[:5]) + (f" and {len(stale) - 5:,} more" if len(stale) > 5 else "")
    return [
        f"An earlier release last built {named}, so a value may be misread, or a row may mix several records. "
        "Run `muniment build`, or the source's worker, and deliver again."
    ]


def _names(view: StoreView, fields: Sequence[str]) -> list[str]:
    if isinstance(fields, str):
        raise InputError("`fields` is a list of names.", f'Write fields=["{fields}"].')
    return list(dict.fromkeys(view.field(name).name for name in fields)) or list(view.fields)
