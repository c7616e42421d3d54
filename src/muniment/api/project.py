"""`Project`. Its docstrings are the API's reference."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from muniment.api.screening import screening
from muniment.explain.screen import without_quotations
from muniment.model import clock
from muniment.model.answers import Conflicts, Deliveries, Diff, History, Impact, Quarantine, Shown, Why
from muniment.model.comparisons import ReleaseDiff
from muniment.model.erasure import Erased
from muniment.model.overviews import Excerpts, Health, Hits
from muniment.model.reports import (
    Applied,
    Attested,
    Audited,
    Built,
    Bundled,
    Cleared,
    Copied,
    Decided,
    FieldMaps,
    Kept,
    KeyInfo,
    Log,
    Mended,
    Pending,
    Planned,
    Probed,
    Published,
    Purged,
    Recipe,
    Recipes,
    Replayed,
    Rows,
    Sources,
    Stamped,
    Status,
    Verified,
    Written,
)
from muniment.model.tiles import (
    Recorded,
    RolledUp,
    Stale,
    StampedTiles,
    TileDiff,
    TileRunInfo,
    TilesBuilt,
    Tilesets,
    TileWhy,
)
from muniment.model.tokens import meant_as_token
from muniment.project import load
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Day, StrPath, When, Workspace
from muniment.store import Store, objects_at
from muniment.store.transaction import actor_named
from muniment.support.errors import InputError, SuppressedError
from muniment.support.work import Progress, quietly, scratch
from muniment.tiles import GivenSources

if TYPE_CHECKING:
    import pyarrow as pa

    from muniment.stamp.run import WorkerRun
    from muniment.tiles.journal import OpenTileRun


@screening
class Project:
    """A folder with muniment.toml, and its store. Every call sees the latest run.

    `as_of` asks about the world on a date, and `known_at` asks what the store said at a time or a run. Both default to
    now. An entity is written JURISDICTION/ID, or as its id alone where only one jurisdiction has it. `limit` bounds a
    list, and not its counts. `trust` lets stored Python run even if it differs from the project's files.

    Any method may raise InputError for a wrong argument or project file, StoreError if the store cannot be opened or
    written, and DamageError if a part of it is missing or altered. Each is a MunimentError, with a `problem` and
    `advice`.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        store: StrPath | None = None,
        kind: str | None = None,
        actor: str | None = None,
        progress: Progress = quietly,
    ) -> None:
        """Name a project. Nothing is opened until the first call.

        With `store`, a folder or an s3:// address, no project file is needed. `actor` labels the runs: by default,
        $MUNIMENT_ACTOR or else the user's name. `progress` is called with a task, how much is done, and the total.
        With `kind`, calls are about that kind of entity. Without, they find it where there is no doubt.
        """
        self.folder = Path(folder).absolute()
        location = None if store is None else load.location(Path.cwd(), os.fspath(store))
        self._workspace = Workspace(
            self.folder,
            location,
            kind=kind,
            actor=actor,
            progress=progress,
            before_writing=_commit_killed_tile_runs,
        )

    def of_kind(self, kind: str) -> Self:
        """Return the same project, with calls that are about one kind of entity, as in `of_kind("sale").export(…)`."""
        other = copy(self)
        other._workspace = copy(self._workspace)
        other._workspace.kind = kind
        return other

    def _kinds_asked(self, field: str | None = None, as_of: Day = None, known_at: When = None) -> list[StoreView]:
        from muniment.explain.every_kind import kinds_asked

        return kinds_asked(self._workspace.view(as_of, known_at), alone=self._workspace.keeps_to_one_kind, field=field)

    # Building

    def demo(self) -> Written:
        """Write the invented town of Alder Creek into this project's folder, and build it.

        Returns the folder's `path`. Raises InputError unless the folder is new or empty.
        """
        from muniment.workflows.demo import demo

        return demo(self._workspace)

    def add(
        self,
        file: StrPath,
        *,
        key: str | Sequence[str] = (),
        no_key: bool = False,
        jurisdiction: str | None = None,
        kind: str | None = None,
        text: bool = False,
        name: str | None = None,
        published: Day = None,
        limit: int | None = None,
        crs: str | None = None,
        **options: str | int | Sequence[str] | None,
    ) -> Built:
        """Add a file or URL as a source, with a field for each column, and build.

        Without `key` or `no_key`, the one obvious key is taken. Each field gets the type of its column, unless `text`.
        `crs` is that of its shapes, and `options` are settings of the source, such as `sheet`. If `name` is a source
        already, the file is its next release. `kind` is what its rows are, such as "sale": a new kind is declared, and
        references between it and the others are found by their values.

        Returns the build's report, with `choices` for a new source. Raises InputError, which lists the likely keys, if
        none is obvious, and FetchError if a URL fails. Either way the project file stays as it was.
        """
        from muniment.workflows.adding import add

        return add(
            self._workspace,
            file,
            key=key,
            no_key=no_key,
            jurisdiction=jurisdiction,
            kind=kind,
            text=text,
            name=name,
            published=published,
            limit=limit,
            crs=crs,
            options=options,
        )

    def recipes(self) -> Recipes:
        """Return the ready definitions of county sources that `add_recipe` takes, and how each was checked."""
        from muniment.project import recipes

        return Recipes([recipes.describe(name) for name in recipes.names()])

    def add_recipe(
        self, recipe: str, *, url: str | None = None, jurisdiction: str | None = None, mirror: str | None = None
    ) -> Recipe:
        """Write a recipe into the project file, and return its description. Nothing is fetched until the next build.

        A template needs `url` and `jurisdiction`. `mirror` takes the place of every address's scheme and host.
        """
        from muniment.workflows.project_file import add_recipe

        return add_recipe(self.folder, recipe, url, jurisdiction, mirror)

    def build(
        self,
        *names: str,
        plan: bool = False,
        refresh: bool = False,
        limit: int | None = None,
        cluster: str | None = None,
        undo: int = 0,
    ) -> Built:
        """Do what is out of date: everywhere, or in the jurisdictions of the named sources or jurisdictions.

        With `plan`, say what would change and write nothing. A network source is fetched by its first build and with
        `refresh`; with `limit`, that is only a trial. `cluster` is the address of a Dask scheduler.

        Returns a report whose `run` is None if nothing was recorded. A publication that a guard stops is no error: it
        is listed in `held`. So is a project file that is behind the store, unless `undo` is the newest run that it is
        meant to undo.
        """
        from muniment.workflows.building import build

        return build(self._workspace, names, plan=plan, refresh=refresh, limit=limit, cluster=cluster, undo=undo)

    def sources(self, *, check: bool = False, trust: bool = False) -> Sources:
        """Return each source with its link, its fields and its last capture.

        `check` also compares its field map with what it offers now, and traces one value. Nothing is stored.
        """
        from muniment.explain.coverage import coverage

        project = load.load(self.folder)
        with scratch() as folder:
            store = self._workspace.trial_store(folder)
            return coverage(store, self.folder, project, check, self._workspace.trusting(trust))

    def run(self) -> "WorkerRun":
        """Return a run for a worker's own code: `with project.run() as run`, capture bytes and stamp its values.

        It makes the store if there is none, and needs no project file.
        """
        from muniment.stamp.run import WorkerRun

        workspace = self._workspace
        declared = (self.folder / load.FILE).exists()
        return WorkerRun(
            workspace.store_to_write(), workspace.actor, workspace.progress, kind=workspace.kind, declared=declared
        )

    def stamp(self, requests: BufferedIOBase, replies: BufferedIOBase) -> Stamped:
        """Take one worker's run as JSON Lines, as `muniment stamp` does, and return what was recorded.

        Raises what the commit of a `run` does, and InputError if the requests end without one.
        """
        from muniment.stamp.protocol import serve

        return serve(self.run(), requests, replies)

    # Asking

    def why(
        self,
        subject: str,
        field: str | None = None,
        *,
        as_of: Day = None,
        known_at: When = None,
        entity: str | None = None,
    ) -> Why:
        """Explain an entity's field, or a token: which bytes said it, when, by which rule, and who disagreed.

        A field without a value is no error: the answer's `value` is None, and its `reason` says why. Raises
        NotFoundError for an unknown entity or token, and InputError for an entity without a `field`. Where several
        entities share a token, as the lots in a zoning polygon do, `entity` says which is meant.
        """
        from muniment.explain.sharers import why_shared_token
        from muniment.explain.why import why
        from muniment.resolve.asking import about_entity

        view = self._workspace.view(as_of, known_at)
        if field is not None:
            return why(about_entity(self._workspace, view, subject, field), subject, field)
        if not meant_as_token(subject):
            raise InputError(
                f'"{subject}" is not a token.', "Name a field too, or use `muniment show` to see them all."
            )
        return why_shared_token(view, subject, entity)

    def show(self, entity: str, *, as_of: Day = None, known_at: When = None) -> Shown:
        """Return an entity's records, and `why` for each field. Raises NotFoundError for an unknown entity."""
        from muniment.explain.why import show
        from muniment.resolve.asking import about_entity

        return show(about_entity(self._workspace, self._workspace.view(as_of, known_at), entity), entity)

    def history(self, entity: str, field: str | None = None, *, known_at: When = None) -> History:
        """Return each value ever claimed for a field, or for all: when first stated, last confirmed, and why it ended.

        Raises NotFoundError for an unknown entity.
        """
        from muniment.explain.history import history
        from muniment.resolve.asking import about_entity

        return history(
            about_entity(self._workspace, self._workspace.view(None, known_at), entity, field), entity, field
        )

    def search(self, text: str, *, limit: int | None = None) -> Hits:
        """Return the entities that match the start of an id, the words of an address, or a token. There may be none."""
        from muniment.explain.search import search_kinds

        return search_kinds(self._kinds_asked(), text, limit)

    def excerpts(self, answer: Why) -> Excerpts:
        """Return the record behind an answer of `why` as it was published, and the lookup table's row that it took."""
        from muniment.explain.excerpt import excerpt_of, misquoted, row_looked_up

        view = self._workspace.view()
        return Excerpts(excerpt_of(view, answer), row_looked_up(view, answer), misquoted(view, answer))

    def health(self) -> Health:
        """Return completeness by field and source, and all that is held, in quarantine or in conflict."""
        from muniment.explain.health import health
        from muniment.explain.standing import ailing

        view = self._workspace.view()
        alone = self._workspace.keeps_to_one_kind
        counted = view.recent(("health", alone), lambda: health(view, alone=alone))
        return replace(counted, pending=replace(counted.pending, ailing=ailing(view)))

    def status(self) -> Status:
        """Return how each source stands, worst first, and whatever else needs a person. `ok` says that nothing does."""
        from muniment.explain.status import status

        return status(self._workspace.view())

    def quarantine(
        self, source: str | None = None, field: str | None = None, *, limit: int | None = None
    ) -> Quarantine:
        """Return the rows and cells that were set aside, with place and reason: all, or a source's or a field's."""
        from muniment.explain.quarantine import quarantine

        return quarantine(self._kinds_asked(field), source, field, limit)

    def conflicts(
        self,
        field: str | None = None,
        *,
        tolerance: str | float | None = None,
        other_records: bool = False,
        limit: int | None = None,
        as_of: Day = None,
        known_at: When = None,
    ) -> Conflicts:
        """Return where sources disagree, in one field or in all, with who won and by what criterion.

        Numbers within `tolerance` agree: an amount in the field's unit, or a share such as "2%". With `other_records`,
        a source's earlier records are listed too, such as an older offer that is still live.
        """
        from muniment.explain.conflicts import conflicts

        margin = None if tolerance is None else str(tolerance)
        return conflicts(self._kinds_asked(field, as_of, known_at), field, margin, limit, other_records=other_records)

    def diff(
        self, before: When = None, after: When = None, *, limit: int | None = None, trust: bool = False
    ) -> Diff | ReleaseDiff:
        """Return `diff_runs` or `diff_releases`, by what is named. A name that could be either is taken for a run's.

        Raises NotFoundError for a name that is neither, and InputError for one of each.
        """
        from muniment.explain.comparing import compare

        return compare(self._workspace, before, after, limit, trust)

    def diff_runs(
        self,
        before: When = None,
        after: When = None,
        *,
        limit: int | None = None,
        field: str | None = None,
        cause: str | None = None,
    ) -> Diff:
        """Return each value that changed between two runs or times, and whether a source or a rule did it.

        With one, what that run changed; with none, the last run that changed a value or a token. Raises NotFoundError
        for an unknown run. `field` and `cause` narrow which changes are listed, and not which are counted.
        """
        from muniment.explain.comparing import compare_runs
        from muniment.explain.diff import Only

        only = Only(field or None, cause or None) if field or cause else None
        return compare_runs(self._workspace, before, after, limit, only)

    def diff_releases(
        self, before: str, after: str | None = None, *, limit: int | None = None, trust: bool = False
    ) -> ReleaseDiff:
        """Return the records and columns that came, went or changed between two captures of a source.

        Each is SOURCE@DATE, SOURCE#NUMBER, an address or a file's name. One alone is compared with the one before it.
        Both are read by the rules of the last build, even one that is held, withdrawn or replaced.
        """
        from muniment.explain.comparing import compare_releases

        return compare_releases(self._workspace, before, after, limit, trust)

    def impact(self, target: str, *, limit: int | None = None) -> Impact:
        """Return the claims, preferred values and deliveries that rest on a rule, a table, a capture or a source.

        A rule is SOURCE.FIELD or a version; a table is a file's name or an address; a capture is an address or
        SOURCE@DATE. Raises NotFoundError if `target` is none of these.
        """
        from muniment.explain.impact import impact

        view = self._workspace.view()
        return impact(view, target, limit, view.kind if self._workspace.kind else None)

    def review(self, *, limit: int | None = None) -> Pending:
        """Return held publications, lapsed decisions, records without an entity, and references that name nothing.

        `limit` bounds the unmatched records and the references.
        """
        from muniment.explain.pending import pending
        from muniment.explain.stale import stale_claims
        from muniment.explain.standing import ailing

        view = self._workspace.view()
        stale = stale_claims(view)
        waiting = pending(view, limit, alone=self._workspace.keeps_to_one_kind)
        return replace(waiting, ailing=ailing(view), stale=stale[:limit], stale_count=len(stale))

    def log(self, *, limit: int | None = None, known_at: When = None) -> Log:
        """Return the runs of the ledger, newest first, each with its captures, rules and decisions."""
        from muniment.explain.log import log

        return log(self._workspace.view(None, known_at), limit, with_ailing=known_at is None)

    def sql(self, query: str, *, as_of: Day = None, known_at: When = None) -> "pa.Table":
        """Run one read-only query over entities, each kind, claims, captures, field_map, audit_log and unmatched.

        Returns an Arrow table. Raises InputError for a query that DuckDB refuses, or that would write.
        """
        from muniment.deliver import views

        return views.query(self._workspace.view(as_of, known_at), query)

    def sql_rows(self, query: str, *, as_of: Day = None, known_at: When = None) -> Rows:
        """Return the result of `sql` as plain rows, in which a column named after a field holds canonical text."""
        from muniment.deliver import views

        view = self._workspace.view(as_of, known_at)
        return views.as_rows(view, query, views.query(view, query))

    def sql_export(self, query: str, file: StrPath, *, as_of: Day = None, known_at: When = None) -> Written:
        """Write the result of `sql` to a file, in the format that its name ends with. It is not a delivery.

        Returns the file's path, address, size and number of rows.
        """
        from muniment.deliver import results
        from muniment.deliver.saving import output_path

        view = self._workspace.view(as_of, known_at)
        path = output_path(self._workspace, file)
        rows, address = results.save(view, query, path)
        return Written(str(path), address, size=path.stat().st_size, rows=rows)

    # Delivering

    def export(
        self,
        file: StrPath,
        *,
        fields: Sequence[str] = (),
        recipient: str | None = None,
        as_of: Day = None,
        known_at: When = None,
    ) -> Written:
        """Write the preferred values with their tokens to a file, and record that as a delivery to `recipient`.

        The name ends with .csv, .parquet, .jsonl, .xlsx, .geoparquet, .gpkg or .geojson. Returns the file's address,
        its `rows`, the run of the `delivery`, and `warnings`. Raises InputError for a path in the store or among the
        project's inputs, as does every method that writes a file.
        """
        from muniment.deliver.delivering import export_file

        view = self._workspace.view(as_of, known_at)
        return export_file(self._workspace, view, file, fields, recipient, latest=known_at is None)

    def table(self, *, fields: Sequence[str] = (), as_of: Day = None, known_at: When = None) -> "pa.Table":
        """Return the columns of a Parquet export as an Arrow table. It is not a delivery."""
        from muniment.deliver.delivering import in_memory

        return in_memory(self._workspace, self._workspace.view(as_of, known_at), fields)

    def export_prov(
        self, file: StrPath, subject: str, *, fields: Sequence[str] = (), as_of: Day = None, known_at: When = None
    ) -> Written:
        """Write the graph of a token, or of an entity's fields, as W3C PROV-JSON.

        Returns the file's path and size. Raises NotFoundError for an unknown entity or token.
        """
        from muniment.deliver.lineage import export_prov

        return export_prov(self._workspace, self._workspace.view(as_of, known_at), file, subject, fields)

    def export_openlineage(self, target: StrPath, *, since: When = None) -> Written:
        """Send the runs after `since` as OpenLineage events to a URL, or write them to a file, one on each line.

        Returns the number of `events`.
        """
        from muniment.deliver.lineage import export_openlineage

        return export_openlineage(self._workspace, target, since)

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

        Returns the rows inserted, updated and deleted, and the run of the `delivery`. Without `force`, it raises
        UnapprovedError and changes nothing if it would delete over a tenth of the rows, turn the table back in time, or
        destroy rows of other tables through their foreign keys. Raises DatabaseError if PostgreSQL refuses.
        """
        from muniment.postgres.publishing import publish

        return publish(
            self._workspace, dsn, table, fields=fields, recipient=recipient, as_of=as_of, known_at=known_at, force=force
        )

    def publish_field_map(self, dsn: str, *, schema: str | None = None) -> FieldMaps:
        """Write the table `source_field_map` alone, for a table that a worker fills.

        Returns the schema and each map's version. Raises DatabaseError if PostgreSQL refuses.
        """
        from muniment.workflows.foreign_tables import publish_field_map

        return publish_field_map(self._workspace.view(), dsn, schema)

    def deliveries(self, *, limit: int | None = None) -> Deliveries:
        """Return the exports and publishes, newest first, each with the values in it that have since been repaired."""
        from muniment.explain.deliveries import deliveries
        from muniment.support.engine import Database

        with Database() as db:
            view = self._workspace.view()
            found = deliveries(view, db, kind=view.kind if self._workspace.kind else None)
            return Deliveries(list(islice(found, limit)))

    # Tables that were made elsewhere

    def attest(self, table: Any, *, key: str, output: StrPath | None = None, **options: Any) -> Attested:
        """Grade a file or a dataframe against a `source`, or against all the evidence of a `jurisdiction`.

        `key` is its column of ids. `columns` maps its columns to fields, where their names differ. `output` is a .csv
        or .parquet file for the table with each cell's token and grade. It also takes `fields`, `as_of`, `limit`,
        `trust`, and settings such as `sheet`.

        Returns how many cells are reproduced, only declared and contradicted, and records that in a run. `ok` says
        that some are reproduced, and that none is declared or contradicted.
        """
        from muniment.audit.attesting import attest

        report, _ = attest(self._workspace, table, key, output, **options)
        return report

    def attest_table(self, table: Any, *, key: str, **options: Any) -> Any:
        """Grade a dataframe as `attest` does, and return it with `COLUMN_token` and `COLUMN_grade` for each column."""
        from muniment.audit.attesting import attest
        from muniment.support import frames

        _, grades = attest(self._workspace, table, key, None, **options)
        return frames.with_columns(table, dict(zip(grades.column_names, grades.columns, strict=True)))

    def backfill_plan(
        self,
        dsn: str,
        table: str,
        *,
        key: str,
        columns: Mapping[str, str] | None = None,
        fields: Sequence[str] = (),
        jurisdiction: str | None = None,
        jurisdiction_column: str | None = None,
        written: str | None = None,
        trust: bool = False,
    ) -> Planned:
        """Grade a PostgreSQL table's values against the evidence, and store a plan to give it provenance.

        `key` is its column of ids, and `written` the column that says when each row was written. `columns` maps its
        columns to fields, where their names differ. The database is only read.

        Returns the plan, whose `plan` is the id that the next steps take. Raises DatabaseError if PostgreSQL refuses.
        """
        from muniment.workflows.foreign_tables import NamedColumns, plan_backfill

        named = NamedColumns(
            key=key,
            renamed=columns or {},
            fields=fields,
            jurisdiction=jurisdiction,
            jurisdiction_column=jurisdiction_column,
            written=written,
        )
        return plan_backfill(self._workspace, dsn, table, named, trust)

    def backfill_show(self, plan: str) -> Planned:
        """Return a stored plan: target, counts, samples, DDL and approval. Raises NotFoundError for an unknown id."""
        from muniment.workflows.foreign_tables import show_backfill

        return show_backfill(self._workspace.view(), plan)

    def backfill_approve(self, plan: str, *, reason: str = "The plan was read.") -> Decided:
        """Agree to a plan, which its own planner may not do. Returns the decision, which `revert` undoes."""
        from muniment.backfill.approval import approve, find_plan
        from muniment.workflows.deciding import decide

        actor = actor_named(self._workspace.actor)
        stored = find_plan(self._workspace.view(), plan)
        return decide(self._workspace, lambda view: approve(view, stored, actor, reason))

    def backfill_apply(self, plan: str, dsn: str, *, batch: int = 5000, lock_timeout: float = 2) -> Applied:
        """Fill in what an approved plan found, `batch` rows at a time. It can be stopped at any point, and run again.

        Returns the rows filled, filled already and skipped. Raises UnapprovedError if the plan has no approval, and
        LockedError if it keeps waiting over `lock_timeout` seconds for a lock.
        """
        from muniment.workflows.foreign_tables import apply_backfill

        return apply_backfill(self._workspace, plan, dsn, batch, lock_timeout)

    def backfill_undo(self, plan: str, dsn: str, *, batch: int = 5000, lock_timeout: float = 2) -> Cleared:
        """Set what an applied plan filled back to NULL. No column is dropped. It can be stopped, and run again.

        Returns the count of rows. Raises InputError if the plan is not applied.
        """
        from muniment.workflows.foreign_tables import undo_backfill

        return undo_backfill(self._workspace, plan, dsn, batch, lock_timeout)

    # Deciding. Each decision is a run with a reason and an actor.

    def accept(self, source: str, *, reason: str, partial: bool = False, trust: bool = False) -> Decided:
        """Let a source's held publication in. With `partial`, the keys that it lacks do not end.

        Returns the decision with its run, and `warnings` of what follows from it.
        """
        from muniment.build.decide import accept
        from muniment.workflows.deciding import decide

        return decide(self._workspace, lambda view: accept(view, source, reason, partial), trust=trust)

    def withdraw(self, target: str, *, reason: str, plan: bool = False, trust: bool = False) -> Decided:
        """Stop a source or a capture from contributing, and return the decision. Its evidence stays.

        A capture is an address, SOURCE@DATE or SOURCE#NUMBER. With `plan`, nothing is recorded, and the warnings name
        any capture that would come back.
        """
        from muniment.workflows.deciding import withdraw

        return withdraw(self._workspace, target, reason, plan=plan, trust=trust)

    def correct(
        self,
        entity: str,
        field: str,
        value: str,
        *,
        reason: str,
        evidence: StrPath | None = None,
        expect: str | None = None,
    ) -> Decided:
        """Overrule the sources on one value, for as long as they say what they say now.

        `evidence` is a document to keep with it. Returns the decision, with the new value's token in `tokens`. Raises
        StaleError if `expect` is given and is not the present value.
        """
        from muniment.build.correct import Request
        from muniment.workflows.deciding import correct

        return correct(self._workspace, Request(entity, field, str(value), expect), reason, evidence)

    def correct_table(
        self,
        table: StrPath,
        *,
        reason: str,
        key: str | None = None,
        evidence: StrPath | None = None,
        skip_stale: bool = False,
    ) -> Decided:
        """Make many corrections as one decision, from a file with the columns entity, field, value and expected.

        `key` is its column of entities, if that has another name. Returns the decision, with a token for each
        correction. Raises StaleError if a row does not find what it expects; with `skip_stale`, that is a warning.
        """
        from muniment.workflows.deciding import correct_table

        return correct_table(self._workspace, table, reason=reason, key=key, evidence=evidence, skip_stale=skip_stale)

    def match(self, record: str, entity: str, *, reason: str) -> Decided:
        """Attach the record SOURCE:KEY to an entity, whatever its match rule says. Returns the decision."""
        from muniment.build.decide import match
        from muniment.workflows.deciding import on_record

        return on_record(self._workspace, record, lambda view: match(view, record, entity, reason))

    def unmatch(self, record: str, entity: str | None = None, *, reason: str) -> Decided:
        """Detach the record SOURCE:KEY from its entity, and keep it from going back. Returns the decision."""
        from muniment.build.decide import unmatch
        from muniment.workflows.deciding import on_record

        return on_record(self._workspace, record, lambda view: unmatch(view, record, entity, reason))

    def merge(self, retired: str, survivor: str, *, reason: str, effective: Day = None) -> Decided:
        """Merge one entity into another, and return the decision. The retired id still answers.

        Without the date `effective`, the two were always one.
        """
        from muniment.build.decide import merge
        from muniment.workflows.deciding import on_entities

        day = None if effective is None else clock.parse_day(effective)
        return on_entities(
            self._workspace, [retired, survivor], lambda view: merge(view, retired, survivor, reason, day)
        )

    def split(self, parent: str, children: Sequence[str], *, reason: str, effective: Day = None) -> Decided:
        """Split an entity into children from the date `effective`, by default today, and return the decision.

        No value is copied: records stay with the parent until they are matched to a child.
        """
        from muniment.build.decide import split
        from muniment.workflows.deciding import on_entities

        return on_entities(
            self._workspace,
            [parent],
            lambda view: split(view, parent, children, reason, clock.parse_day(effective or view.as_of)),
        )

    def suppress(self, entity: str, fields: str | Sequence[str] = (), *, reason: str) -> Decided:
        """Withhold these fields of an entity, or else its personal ones, in every answer until this is reverted.

        It covers what is derived from them, and the personal fields of the entities that refer to this one. Returns
        the decision, with the `carriers` that already have the values. Raises InputError if no field is named and
        none is personal.
        """
        from muniment.workflows.suppressing import suppress_entity

        return suppress_entity(self._workspace, entity, [fields] if isinstance(fields, str) else fields, reason)

    def suppress_table(self, table: StrPath, *, reason: str, key: str | None = None) -> Decided:
        """Suppress many entities as one decision, from a file with the column entity, and perhaps field.

        `key` is its column of entities, if that has another name. The file is not stored. Returns the decision. Raises
        NotFoundError, and records nothing, if a row names no entity.
        """
        from muniment.workflows.suppressing import suppress_table

        return suppress_table(self._workspace, table, reason=reason, key=key)

    def erase(
        self,
        entity: str,
        fields: str | Sequence[str] = (),
        *,
        reason: str,
        confirm: bool = False,
        all_text: bool = False,
        receipt: StrPath | None = None,
    ) -> Erased:
        """Suppress these fields of an entity, or else its personal ones, and destroy their cells for good.

        Without `confirm` it only returns the plan. With `all_text`, each reason that was typed about the entity goes
        too. `receipt` is the file for the signed receipt. Returns what was destroyed, and what is `owed` because of a
        hold, `retain_years` or a lock. Raises InputError if those cells name their record.
        """
        from muniment.build.suppress import SuppressRequest
        from muniment.workflows.erasing import erase

        request = SuppressRequest(entity, (fields,) if isinstance(fields, str) else tuple(fields))
        return erase(self._workspace, [request], reason, confirm=confirm, all_text=all_text, receipt=receipt)

    def erase_table(
        self,
        table: StrPath,
        *,
        reason: str,
        key: str | None = None,
        confirm: bool = False,
        all_text: bool = False,
        receipt: StrPath | None = None,
    ) -> Erased:
        """Erase many entities at once, from a file such as `suppress_table` takes. Returns what `erase` does."""
        from muniment.build.suppress import read_requests
        from muniment.workflows.erasing import erase

        requests = read_requests(Path(table), key)
        return erase(self._workspace, requests, reason, confirm=confirm, all_text=all_text, receipt=receipt)

    def revert(self, run: str | int, *, reason: str, trust: bool = False) -> Decided:
        """Undo the decision of a run, by a new decision, which is returned. Raises NotFoundError for an unknown run."""
        from muniment.build.decide import revert
        from muniment.workflows.deciding import decide

        return decide(self._workspace, lambda view: revert(view, str(run), reason), trust=trust)

    def dismiss(self, run: str | int, *, reason: str) -> Decided:
        """Stop `status` from watching an export or a publish that no longer matters. Returns the decision."""
        from muniment.build.decide import dismiss
        from muniment.workflows.deciding import decide

        return decide(self._workspace, lambda view: dismiss(view, str(run), reason))

    def retain(self, *, reason: str) -> Decided:
        """Agree to the shorter `retain_years` that the project file now has.

        Returns the decision. Raises InputError if it is not shorter.
        """
        from muniment.workflows.deciding import retain

        return retain(self._workspace, reason)

    def hold(self, target: str, *, reason: str) -> Decided:
        """Keep all the evidence of an entity or a source from being purged, until the returned decision is reverted."""
        from muniment.workflows.deciding import hold

        return hold(self._workspace, target, reason)

    # Proving

    def verify(
        self,
        *,
        against: StrPath | Sequence[StrPath] = (),
        keys: Sequence[str] = (),
        authority: StrPath | None = None,
        cluster: str | None = None,
    ) -> Verified:
        """Check the ledger, its signatures and every blob that it names, and that it extends the checkpoints `against`.

        `keys` are the only signers to start from. `authority` is the root certificate for a checkpoint's timestamp.
        Damage is returned in `problems`, and what could not be checked in `unchecked`. `ok` says that both are empty.
        """
        from muniment.build.workers import workers_at
        from muniment.proof.keys import parse_key
        from muniment.proof.verify import verify

        checkpoints = [Path(against)] if isinstance(against, str | os.PathLike) else [Path(one) for one in against]
        certificate = Path(authority) if authority else None
        store = self._workspace.store(cached=False, masked=False)
        with workers_at(cluster, self._workspace.progress, cached=False) as workers:
            return verify(store, checkpoints, [parse_key(key) for key in keys], certificate, workers)

    def mend(self, files: Sequence[StrPath] = (), *, trust: bool = False) -> Mended:
        """Restore damaged blobs from these files, and damaged tables from their captures.

        Returns what was `mended`, and the problems `remaining`.
        """
        from muniment.proof.mend import mend

        store = self._workspace.store(cached=False, masked=False)
        return mend(store, [Path(file) for file in files], self._workspace.trusting(trust), self._workspace.progress)

    def replay(self, token: str, *, trust: bool = False) -> Replayed:
        """Read a token's record again, run its rule again, and compare value and token.

        Returns a report whose `result` is "reproduced" if both are the same. Raises NotFoundError for an unknown token.
        """
        from muniment.proof.replay_claims import replay_claims
        from muniment.resolve.find import find_claim

        view = self._workspace.fresh_view()
        claim = find_claim(view, token).claim
        if view.is_withheld(claim.value):
            raise SuppressedError("That token may name a value that is withheld.")
        findings = replay_claims(view.blobs.unmasked, [claim], self._workspace.trusting(trust))
        return without_quotations(findings.report(claim.token, claim.value), view.blobs.mask)

    def replay_sample(self, size: int, *, seed: int | None = None, trust: bool = False) -> Replayed:
        """Replay `size` claims drawn at random, and return the counts and failures. A `seed` draws the same again."""
        from muniment.proof.replay_claims import replay_claims, sample_claims

        view = self._workspace.fresh_view()
        claims = [claim for claim in sample_claims(view, size, seed) if not view.is_withheld(claim.value)]
        findings = replay_claims(view.blobs.unmasked, claims, self._workspace.trusting(trust))
        return without_quotations(findings.report(), view.blobs.mask)

    def replay_all(self, *, trust: bool = False, cluster: str | None = None) -> Replayed:
        """Replay every claim ever made from a record, under the rule that made it. Returns the counts and failures."""
        from muniment.build.workers import workers_at
        from muniment.proof.replay_all import replay_all

        view = self._workspace.fresh_view()
        with workers_at(cluster, self._workspace.progress) as workers:
            findings = replay_all(view.unmasked(), self._workspace.trusting(trust), workers)
        return without_quotations(findings.report(), view.blobs.mask)

    def audit(
        self,
        file: StrPath | None = None,
        *,
        sample: int | None = None,
        seed: int | None = None,
        minimum: float = 1.0,
        fields: Sequence[str] = (),
        trust: bool = False,
    ) -> Audited:
        """Follow the required fields (or `fields`) of the store, or of an exported file, all the way to the bytes.

        `sample` draws that many values at random. Returns completeness by field and source. To be `ok`, at least the
        share `minimum` of the values must reach their evidence.
        """
        from muniment.audit.auditing import audit_values

        return audit_values(
            self._workspace, file, fields=fields, sample=sample, seed=seed, minimum=minimum, trust=trust
        )

    def audit_table(
        self,
        dsn: str,
        table: str,
        *,
        key: str | None = None,
        columns: Mapping[str, str] | None = None,
        jurisdiction: str | None = None,
        jurisdiction_column: str | None = None,
        sample: int | None = None,
        seed: int | None = None,
        minimum: float = 1.0,
        fields: Sequence[str] = (),
        trust: bool = False,
    ) -> Audited:
        """Find what was edited in a PostgreSQL table, and follow its values to the bytes. It only reads.

        `key` and the three after it are for a table that was neither published nor backfilled. Returns what `audit`
        does, and for a published table the number of rows `edited`. Raises DatabaseError if PostgreSQL refuses.
        """
        from muniment.workflows.foreign_tables import NamedColumns, audit_table

        named = NamedColumns(
            key=key,
            renamed=columns or {},
            fields=fields,
            jurisdiction=jurisdiction,
            jurisdiction_column=jurisdiction_column,
        )
        return audit_table(self._workspace, dsn, table, named, sample=sample, seed=seed, minimum=minimum, trust=trust)

    def evidence(self, subject: str, file: StrPath, *, text: bool = False, include_withheld: bool = False) -> Written:
        """Write the original bytes behind a token, or those of a capture, table or module by its address.

        With `text`, write a document's text by page instead, from which quotes can be copied.
        Returns the file's path, address and licence. Raises NotFoundError if the store has no such thing, and
        SuppressedError if it may hold a suppressed cell. `include_withheld` writes its bytes anyway, and records that.
        """
        from muniment.deliver.saving import save_evidence, save_text

        if text:
            return save_text(self._workspace, subject, file)
        return save_evidence(self._workspace, subject, file, include_withheld=include_withheld)

    def bundle(
        self,
        subject: str | None = None,
        field: str | Sequence[str] | None = None,
        *,
        file: StrPath | None = None,
        delivery: str | int | None = None,
        recipient: str | None = None,
        as_of: Day = None,
        known_at: When = None,
        whole_files: bool = False,
        include_withheld: bool = False,
        plan: bool = False,
        entity: str | None = None,
    ) -> Bundled:
        """Write a zip that proves a token, an entity's fields or a whole delivery to someone without Muniment.

        It holds only the records that those values rest on or compete with, or with `whole_files` their files, and it
        is recorded in a run. A value that rests on a personal cell needs `field` or `whole_files`, unless the delivery
        has that cell itself. Returns its `contents` and the `key` that checks it. With `plan` nothing is written, and
        no `file` is needed. Raises InputError unless exactly one of `subject` and `delivery` is given, and DamageError
        if the bundle would fail its own check. It never proves a suppressed value, and raises SuppressedError for
        `whole_files` that may hold one, unless `include_withheld`. A token that several entities share needs `entity`.
        """
        from muniment.bundle.bundling import BundleRequest, bundle, plan_bundle

        request = BundleRequest(
            subject=subject,
            fields=[field] if isinstance(field, str) else list(field or ()),
            delivery=delivery,
            as_of=as_of,
            known_at=known_at,
            whole_files=whole_files,
            include_withheld=include_withheld,
            entity=entity,
        )
        if plan:
            return plan_bundle(self._workspace, request)
        return bundle(self._workspace, request, file, recipient)

    def verify_bundle(
        self,
        file: StrPath,
        *,
        keys: Sequence[str] = (),
        trust: bool = False,
        published: Sequence[StrPath] = (),
        checkpoints: Sequence[StrPath] = (),
    ) -> Verified:
        """Check a bundle's signature, proofs and report, and make its claims again. It needs no project.

        `keys` are the signers to accept. A rule's Python runs only with `trust`. `published` are files from their
        publishers, to compare with its records, and `checkpoints` are earlier ones that its seals must be in. Returns
        what `verify` does.
        """
        from muniment.bundle.verdicts import verify_bundle

        return verify_bundle(file, keys=keys, trust=trust, published=published, checkpoints=checkpoints)

    def replay_bundle(
        self, file: StrPath, *, keys: Sequence[str] = (), trust: bool = False, published: Sequence[StrPath] = ()
    ) -> Replayed:
        """Make the checks of `verify_bundle`, and return a report like that of `replay`, which counts claims."""
        from muniment.bundle.verdicts import replay_bundle

        return replay_bundle(file, keys=keys, trust=trust, published=published)

    # Keeping

    def checkpoint(self, file: StrPath | None = None, *, timestamp: str | None = None, reset: bool = False) -> Kept:
        """Return the signed head of the ledger, to keep elsewhere, and write it to `file` if one is named.

        `timestamp` is the URL of an RFC 3161 authority, whose token goes to FILE.tsr. With `reset`, this machine
        forgets what it has seen of the store before: for one that was restored on purpose. Raises InputError rather
        than replace a checkpoint that the ledger does not extend.
        """
        from muniment.deliver.checkpoint import checkpoint

        return checkpoint(self._workspace, file, timestamp, reset)

    def key_show(self) -> KeyInfo:
        """Return the verifier key that your runs in this store are signed under, for whoever is to check them."""
        from muniment.proof.keys import own_key

        return own_key(self._workspace.store(masked=False))

    def key_add(self, key: str, *, reason: str) -> KeyInfo:
        """Vouch for another writer's verifier key, and for the runs that it has signed. Returns the key and the run."""
        from muniment.proof.keys import change_key, parse_key

        return change_key(self._workspace.store(), self._workspace.actor, "add", parse_key(key).public, reason)

    def key_retire(self, key: str, *, reason: str) -> KeyInfo:
        """Vouch for the runs that a key has signed so far, and for no later one, as for a lost key.

        Returns the key and the run. Raises InputError for your own key, which `key_rotate` replaces.
        """
        from muniment.proof.keys import change_key, parse_key

        return change_key(self._workspace.store(), self._workspace.actor, "retire", parse_key(key).public, reason)

    def key_rotate(self, *, reason: str) -> KeyInfo:
        """Replace your key: the old one adds a new one, which retires the old.

        Returns the new key and the runs. Raises InputError if your key comes from the environment.
        """
        from muniment.proof.keys import rotate

        return rotate(self._workspace, reason)

    def store_check(self) -> Probed:
        """Try what the folder or bucket should prevent, and return how each try went. It need not hold a store yet."""
        from muniment.store.probes import probe

        years = load.load(self.folder).retain_years if (self.folder / load.FILE).exists() else None
        location = self._workspace.location()
        return Probed(location, list(probe(objects_at(location, cached=False), years)))

    def store_copy(self, target: StrPath, *, source: StrPath | None = None, keys: Sequence[str] = ()) -> Copied:
        """Bring a copy of the store up to date, and verify it. With `source`, copy that store instead.

        Returns the runs and blobs copied, and in `verified` what `verify` says of the copy with these `keys`.
        """
        from muniment.workflows.copying import copy_store

        return copy_store(self._workspace, target, source, keys)

    def purge(self, targets: str | Sequence[str], *, reason: str, confirm: bool = False, trust: bool = False) -> Purged:
        """Destroy withdrawn sources or captures, and all that was made from them. Without `confirm`, only plan it.

        Returns the captures, who may hold copies, and any blobs `remaining` because they are locked. Raises
        ProtectedError for evidence that is under a hold, or that `retain_years` still keeps.
        """
        from muniment.retain.purging import purge

        return purge(self._workspace, targets, reason, confirm=confirm, trust=trust)

    # Map tiles

    def tiles(
        self,
        tileset: str,
        *,
        renderer: str,
        sources: GivenSources = (),
        styles: GivenSources = (),
        grid: str | None = None,
        budget: float | None = None,
        only_changed: bool = False,
        since: GivenSources = (),
    ) -> "OpenTileRun":
        """Return a run for `with project.tiles(…) as run`. Call `run.done(z, x, y)` after each tile is written.

        `renderer` is NAME@VERSION. Each of `sources` and `styles` is NAME=PATH, NAME@VERSION or a source of the
        project; or they are a mapping from names to paths. `grid` is an OGC TileMatrixSet, by default WebMercatorQuad.
        `budget` rolls the coverage up, with at most that share of extra tiles. `only_changed` says that the run's
        tiles are all that its new versions touch `since` the versions given. Without `since`, only a source's very next
        version after the last run's counts. Raises InputError for a version that could move, such as "latest".
        """
        from muniment.tiles.recording import Pipeline, open_run

        pipeline = Pipeline(
            tileset,
            renderer=renderer,
            sources=sources,
            styles=styles,
            grid=grid,
            only_changed=only_changed,
            since=since,
        )
        return open_run(self._workspace, pipeline, budget)

    def tiles_record(
        self,
        tileset: str,
        *,
        renderer: str,
        sources: GivenSources,
        styles: GivenSources = (),
        grid: str | None = None,
        budget: float | None = None,
        only_changed: bool = False,
        since: GivenSources = (),
        everything: bool = False,
        **which: Any,
    ) -> Recorded:
        """Record tiles that are already made, and return the run. The named arguments are those of the method `tiles`.

        `which` is `tiles`, `lists` (with a `meaning`), `bbox` or `quadkeys` with `zoom`, or an `archive`. Of an
        archive, only the tiles that changed count, unless `everything`. Raises InputError if that names no tile.
        """
        from muniment.tiles.lists import Which
        from muniment.tiles.recording import Pipeline, record_made

        pipeline = Pipeline(
            tileset,
            renderer=renderer,
            sources=sources,
            styles=styles,
            grid=grid,
            only_changed=only_changed,
            since=since,
        )
        return record_made(self._workspace, pipeline, Which(**which), budget, everything=everything)

    def tiles_run(
        self,
        tileset: str,
        command: Sequence[str],
        *,
        renderer: str,
        sources: GivenSources,
        styles: GivenSources = (),
        grid: str | None = None,
        budget: float | None = None,
        only_changed: bool = False,
        since: GivenSources = (),
        output: IO[Any] | None = None,
        everything: bool = False,
        **which: Any,
    ) -> Recorded:
        """Run a command, and record the tiles that it lists in $MUNIMENT_TILES_DONE and, if it succeeds, `which` too.

        What it prints goes to `output`. Returns the run, with the command's exit `status`. One that fails is partial.
        """
        from muniment.tiles.lists import Which
        from muniment.tiles.recording import Pipeline, record_command

        pipeline = Pipeline(
            tileset,
            renderer=renderer,
            sources=sources,
            styles=styles,
            grid=grid,
            only_changed=only_changed,
            since=since,
        )
        return record_command(
            self._workspace, pipeline, command, Which(**which), budget=budget, output=output, everything=everything
        )

    def tiles_stamp(
        self, tileset: str, source: StrPath, file: StrPath, *, run: str | int | None = None
    ) -> StampedTiles:
        """Copy an archive, a folder or one tile to `file`, in which each tile carries the id of its run.

        It stamps the tiles of `run`, or else each unstamped tile with its latest run. Returns the counts.
        """
        from muniment.tiles.stamping import stamp_copy

        return stamp_copy(self._workspace, tileset, source, file, None if run is None else str(run))

    def tiles_build(
        self,
        tileset: str,
        file: StrPath | None = None,
        *,
        fields: Sequence[str] = (),
        geometry: str | None = None,
        zoom: Any = None,
        full: bool = False,
    ) -> TilesBuilt:
        """Draw the preferred values as stamped vector tiles: the stale ones, or with `full` all.

        `file` is a .pmtiles or .mbtiles, and `zoom` a range such as "12-16". What is not given stays as in the
        tileset's last build, less any field that has since been marked personal. A new tileset holds only shapes and
        ids unless `fields` are named. Returns the counts, with no `run` if no tile was stale. Raises InputError if no
        field is a geometry.
        """
        from muniment.tiles.drawing import build_tileset

        return build_tileset(self._workspace, tileset, file, fields=fields, geometry=geometry, zoom=zoom, full=full)

    def tiles_list(self) -> Tilesets:
        """Return the tilesets, the one with the latest run first."""
        from muniment.tiles.questions import list_tilesets

        return list_tilesets(self._workspace)

    def tiles_log(self, tileset: str, *, limit: int | None = None) -> list[TileRunInfo]:
        """Return a tileset's runs, newest first."""
        from muniment.tiles.questions import list_runs

        return list_runs(self._workspace, tileset, limit)

    def tiles_of_run(self, run: str | int) -> TileRunInfo:
        """Return a run's sources, renderer and coverage.

        Raises NotFoundError for an unknown run, and InputError for one that made no tiles.
        """
        from muniment.tiles.questions import describe_run

        return describe_run(self._workspace, str(run))

    def tiles_why(
        self,
        tileset: str,
        tile: str | tuple[int, int, int],
        *,
        served: StrPath | None = None,
        pixel: tuple[float, float] | None = None,
        field: str | None = None,
        known_at: When = None,
    ) -> TileWhy:
        """Return the latest run that covers the tile Z/X/Y, with its sources and its renderer.

        `served` is what a user received, as a run's id or a tile's file, and the answer says how far behind that is.
        `pixel` counts to 256, and gives the `values` drawn there. Raises NotFoundError if no run covers the tile.
        """
        from muniment.tiles.questions import why

        return why(self._workspace, tileset, tile, served=served, pixel=pixel, field=field, known_at=known_at)

    def tiles_stale(
        self,
        tileset: str,
        file: StrPath | None = None,
        *,
        sources: GivenSources = (),
        renderer: str | None = None,
        zoom: Any = None,
        limit: int | None = None,
    ) -> Stale:
        """Return the tiles that were built from an older version of a source, or by another than `renderer`.

        `sources` gives today's versions, where the store cannot find them out. `file` gets all the tiles: as an expiry
        list, or as GeoJSON if it is named so. Raises NotFoundError for an unknown tileset.
        """
        from muniment.tiles.questions import list_stale

        return list_stale(self._workspace, tileset, file, sources=sources, renderer=renderer, zoom=zoom, limit=limit)

    def tiles_diff(self, before: str | int, after: str | int) -> TileDiff:
        """Return what differs between two runs of tiles: the data, the style or the renderer."""
        from muniment.tiles.questions import diff

        return diff(self._workspace, str(before), str(after))

    def tiles_coverage(self, run: str | int, *, budget: float = 0) -> RolledUp:
        """Return a run's coverage as the fewest quadkey prefixes, with at most the share `budget` of extra tiles.

        The default is the run's own budget. Raises InputError for one if only a roll-up of the run was stored.
        """
        from muniment.tiles.questions import coverage_of

        return coverage_of(self._workspace, str(run), budget)


def _commit_killed_tile_runs(store: Store) -> None:
    if any(store.journals.glob("*/head")):  # there seldom is one, and the import is slow
        from muniment.tiles.journal import recover

        recover(store)
