"""Getting publications in."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from muniment.api.base import Base
from muniment.api.offers import Offers
from muniment.model.reports import Built, Sources
from muniment.project import load
from muniment.project.settings import ProjectSettings
from muniment.store import Store
from muniment.store.transaction import Transaction, transact
from muniment.work import scratch

if TYPE_CHECKING:
    from muniment.stamp.run import Run


class Building(Base):
    def build(self, *, plan: bool = False, refresh: bool = False, limit: int | None = None) -> Built:
        """Do what is out of date. With `plan`, say what would change and write nothing.

        A network source is fetched by its first build and with `refresh`. With `limit`, that is only a trial.
        """
        project = load.load(self.folder)
        with scratch() if plan else nullcontext() as folder:
            store = self._store(create=True, scratch=folder)
            with Offers(store, project, self.folder, self._progress) as offers:
                return self._build(project, store, offers, plan=plan, refresh=refresh, limit=limit)

    def sources(self, *, check: bool = False, trust: bool = False) -> Sources:
        """What each source covers. `check` compares its field map with what it offers now, and traces one value."""
        from muniment.api.coverage import coverage

        project = load.load(self.folder)
        with scratch() as overlay:
            store = self._store(create=True, scratch=overlay)
            return coverage(store, self.folder, project, check, lambda code: self._trusts(trust, code))

    def run(self) -> "Run":
        """For a worker: `with project.run() as run`, capture bytes and stamp the values that it makes of them."""
        from muniment.stamp.run import Run

        return Run(self._store(create=True), self._actor, self._progress)

    def _build(
        self,
        project: ProjectSettings,
        store: Store,
        offers: Offers,
        *,
        plan: bool = False,
        refresh: bool = False,
        limit: int | None = None,
    ) -> Built:
        from muniment.api.report import report
        from muniment.build.project import define, next_state

        def attempt(run: Transaction) -> Built:
            definitions = define(run, project, self.folder)
            offered = offers.collect(run.sources, first=not plan, refresh=refresh, limit=limit)
            outcome = next_state(run, project, definitions, offered, self._progress, geocode=not plan)
            outcome.warnings.extend(offers.notes)
            committed = run.commit("build", outcome.state) if outcome.state != run.before else None
            offers.committed()
            return report(run, project, outcome, committed, list(offers.failed.values()), plan)

        return transact(store, self._actor, attempt)
