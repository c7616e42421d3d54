"""The gate. A plan needs a standing approval of its digest and target, by someone who did not plan it."""

from typing import NamedTuple

from muniment.model.canonical import short
from muniment.model.decisions.deliveries import ApproveDecision
from muniment.model.deliveries import BACKFILL, BackfillPlan
from muniment.model.names import fold
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError, NotFoundError, PurgedError, UnapprovedError

PLANNED = "backfill plan"


class Stored(NamedTuple):
    run: Run
    address: str
    plan: BackfillPlan

    @property
    def id(self) -> str:
        return short(self.address)


def plans(view: StoreView) -> list[Run]:
    """Newest first."""
    gone = view.store.purged_subjects
    return [
        run
        for run in view.store.ledger.about(BACKFILL, view.position)
        if run.kind == PLANNED and run.subject not in gone
    ]


def find_plan(view: StoreView, given: str) -> Stored:
    digits, known = given.strip().removeprefix("sha256:").lower(), plans(view)
    found = [run for run in known if len(digits) >= 6 and str(run.subject).startswith(f"sha256:{digits}")]
    for run, purge in view.store.purges if not found and len(digits) >= 6 else ():
        if run and any(address.startswith(f"sha256:{digits}") for address in purge.subjects):
            raise PurgedError(
                f'Plan {given} quoted evidence which {run.actor} purged on {run.time[:10]}: "{purge.reason}".',
                "Make another with `muniment backfill plan`.",
            )
    if len(found) != 1:
        ids = ", ".join(short(str(run.subject)) for run in known[:5])
        raise NotFoundError(
            f'There is no plan "{given}".', f"The latest are: {ids}." if ids else "Run `muniment backfill plan`."
        )
    return Stored(found[0], str(found[0].subject), view.blobs.get_json(str(found[0].subject), BackfillPlan))


def approval_of(view: StoreView, stored: Stored) -> ApproveDecision | None:
    """The first standing approval of this plan and target by someone who did not plan it."""
    for approval in view.decisions.standing_of(ApproveDecision):
        same_plan = (approval.plan, approval.target) == (stored.address, str(stored.plan.target))
        if same_plan and fold(approval.actor) != fold(stored.run.actor):
            return approval
    return None


def approve(view: StoreView, stored: Stored, actor: str, reason: str) -> ApproveDecision:
    """The decision to approve a plan. Raises if the actor made the plan, or it is approved already."""
    if fold(actor) == fold(stored.run.actor):
        raise UnapprovedError(f"{actor} made plan {stored.id}, and so cannot approve it.", "Ask someone else to.")
    if earlier := approval_of(view, stored):
        raise InputError(f"{earlier.actor} already approved plan {stored.id}, in run {earlier.run}.", "Apply it.")
    return ApproveDecision(reason=reason, plan=stored.address, target=str(stored.plan.target))


def require_approval(view: StoreView, stored: Stored) -> ApproveDecision:
    """The plan's approval. Raises UnapprovedError if it has none."""
    if approval := approval_of(view, stored):
        return approval
    raise UnapprovedError(
        f"Plan {stored.id} is not approved, so nothing was touched.",
        f"Someone other than {stored.run.actor} reads `muniment backfill show {stored.id}`, "
        f"and then runs `muniment backfill approve {stored.id}`.",
    )
