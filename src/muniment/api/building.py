"""Getting publications in."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from muniment.api.base import Base
from muniment.build import attempts
from muniment.build.offers import Offers
from muniment.build.workers import Workers, workers_at
from muniment.model.reports import Built, Held, Sources
from muniment.project import load
from muniment.project.settings import ProjectSettings
from muniment.store import Store
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import BehindError, InputError, MunimentError
from muniment.support.work import scratch

if TYPE_CHECKING:
    from muniment.build.spool import Opened
    from muniment.stamp.run import WorkerRun


class Building(Base):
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
        A project file that is behind the store is held, unless `undo` is the newest run that it is meant to undo.
        """
        if plan and cluster is not None:
            raise InputError("A plan writes nothing to the store, so workers could not share it.", "Leave out one.")
        is_nightly = refresh and not plan  # its troubles are the team's business, as a slip while editing is not
        try:
            project = load.load(self.folder)
            with scratch() if plan else nullcontext() as folder, workers_at(cluster, self._progress) as workers:
                store = self._store(create=True, scratch=folder)
                with Offers(store, project, self.folder, self._progress, names, refresh=refresh) as offers:
                    return self._build(project, store, offers, workers, plan=plan, limit=limit, undo=undo)
        except BehindError as error:
            held = Held(load.FILE, error.problem.splitlines(), error.advice)
            warnings = attempts.note_behind(self._store(), self._actor, names, held) if is_nightly else []
            return Built(None, None, {}, [held], warnings)
        except Exception:
            if is_nightly:
                with suppress(MunimentError):  # the error may be that the store cannot be found
                    attempts.note_stopped(self._store(), self._actor, names)
            raise

    def sources(self, *, check: bool = False, trust: bool = False) -> Sources:
        """What each source covers. `check` compares its field map with what it offers now, and traces one value."""
        from muniment.explain.coverage import coverage

        project = load.load(self.folder)
        with scratch() as overlay:
            store = self._store(create=True, scratch=overlay)
            return coverage(store, self.folder, project, check, lambda code: self._trusts(trust, code))

    def run(self) -> "WorkerRun":
        """For a worker: `with project.run() as run`, capture bytes and stamp the values that it makes of them."""
        from muniment.stamp.run import WorkerRun

        return WorkerRun(self._store(create=True), self._actor, self._progress)

    def _build(
        self,
        whole: ProjectSettings,
        store: Store,
        offers: Offers,
        workers: Workers,
        *,
        plan: bool = False,
        limit: int | None = None,
        undo: int = 0,
        opened: "Mapping[str, Opened] | None" = None,
    ) -> Built:
        from muniment.build.checkout import Checkout
        from muniment.build.project import define, next_state, refuse_half_changed
        from muniment.build.undoing import undone
        from muniment.explain.build_report import behind, report

        scope, project = offers.scope, offers.scope.narrowed(whole)

        def attempt(run: Transaction) -> Built:
            run.passed = scope.passed
            definitions = define(run, project, self.folder, scope.elsewhere)
            checkout = Checkout(store, self.folder)
            stale = behind(undone(run, checkout, definitions.fields, definitions.sources, allowed=undo))
            if stale and not plan:
                raise BehindError("\n".join(stale.reasons), stale.advice)
            if scope.named and scope.passed:
                refuse_half_changed(run, definitions)
            offered = offers.collect(run.sources, first=not plan, limit=limit)
            outcome = next_state(
                run, project, definitions, offered, workers, checkout=checkout, geocode=not plan, opened=opened or {}
            )
            outcome.warnings.extend(offers.notes)
            changes = outcome.state != run.before
            committed = run.commit("build", outcome.state) if changes or run.rewinds else None
            offers.committed()
            built = report(run, project, outcome, committed, [*filter(None, [stale]), *offers.failed.values()], plan)
            if not plan:
                checkout.remember(committed.position if committed else run.position - 1, project.sources)
                scope.remember(whole, outcome.state, {held.source for held in built.held})
                built.warnings.extend(attempts.note_built(run, offers, offered, built, committed, trial=bool(limit)))
            return built

        return transact(store, self._actor, attempt)
