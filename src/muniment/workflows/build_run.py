"""The run of a build: collect what the sources offer, make the next state, commit it and report."""

from collections.abc import Mapping

from muniment.build import attempts
from muniment.build.checkout import Checkout
from muniment.build.erased_keys import refuse_erased_keys
from muniment.build.offers import Offers
from muniment.build.project import define, next_state, refuse_half_changed, view_of
from muniment.build.spool import Opened
from muniment.build.suppress import refuse_lost_keys
from muniment.build.undoing import undone
from muniment.build.workers import Workers
from muniment.explain.build_report import behind, report
from muniment.model.reports import Built
from muniment.project.settings import ProjectSettings
from muniment.redact import intake
from muniment.resolve.workspace import Workspace
from muniment.store import Store
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import BehindError


def build_from(
    workspace: Workspace,
    whole: ProjectSettings,
    store: Store,
    offers: Offers,
    workers: Workers,
    *,
    plan: bool = False,
    limit: int | None = None,
    undo: int = 0,
    opened: Mapping[str, Opened] | None = None,
) -> Built:
    """Build these settings in one transaction. Raises BehindError if that would undo someone's run."""
    scope = offers.scope
    project = scope.narrowed(whole)

    def attempt(run: Transaction) -> Built:
        run.passed = scope.passed
        definitions = define(run, project, workspace.folder, scope.elsewhere)
        checkout = Checkout(store, workspace.folder)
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
        refuse_erased_keys(run.before, view_of(run, outcome.state))
        refuse_lost_keys(run.before, view_of(run, outcome.state))
        outcome = outcome._replace(state=intake.without_the_erased(run, outcome.state, workspace.progress))
        committed = None
        if outcome.state != run.before or run.rewinds:
            committed = intake.commit(run, "build", outcome.state)
        offers.committed()

        held = list(offers.failed.values())
        if stale:
            held.insert(0, stale)
        built = report(run, project, outcome, committed, held, plan)
        if not plan:
            checkout.remember(committed.position if committed else run.position - 1, project.sources)
            scope.remember(whole, outcome.state, {one.source for one in built.held})
            built.warnings.extend(attempts.note_built(run, offers, offered, built, committed, trial=bool(limit)))
        return built

    return transact(store, workspace.actor, attempt)
