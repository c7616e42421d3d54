"""The gate. A plan needs a standing approval of its digest and target, by someone who did not plan it."""

from typing import NamedTuple

from muniment.build.approvers import public_keys
from muniment.model.canonical import short
from muniment.model.decisions.deliveries import ApproveDecision
from muniment.model.decisions.reverts import RevertDecision
from muniment.model.deliveries import BACKFILL, BackfillPlan
from muniment.model.names import fold
from muniment.model.runs import Run
from muniment.resolve.view import StoreView
from muniment.store import home
from muniment.store.checkpoints import Key, check_note
from muniment.support.errors import InputError, NotFoundError, PurgedError, UnapprovedError

PLANNED = "backfill plan"


class Stored(NamedTuple):
    run: Run
    address: str
    plan: BackfillPlan

    @property
    def id(self) -> str:
        """The start of its address, by which users name it."""
        return short(self.address)


def plans(view: StoreView) -> list[Run]:
    """The runs that made a plan which is still in the store, newest first."""
    return [
        run
        for run in view.store.ledger.about(BACKFILL, view.position)
        if run.kind == PLANNED and not view.store.gone.has_subject(run)
    ]


def find_plan(view: StoreView, given: str) -> Stored:
    """The plan whose address starts with the given digits. Raises PurgedError or NotFoundError unless there is one."""
    digits, known = given.strip().removeprefix("sha256:").lower(), plans(view)
    if len(digits) >= 6:
        start = f"sha256:{digits}"
        found = [run for run in known if str(run.subject).startswith(start)]
        if len(found) == 1:
            address = str(found[0].subject)
            return Stored(found[0], address, view.blobs.get_json(address, BackfillPlan))
        removal = view.store.gone.removal_of_subject(start)
        if removal and not found:
            problem = f"Plan {given} quoted evidence {removal.clause}"
            raise PurgedError(problem, "Make another with `muniment backfill plan`.")
    ids = ", ".join(short(str(run.subject)) for run in known[:5])
    advice = f"The latest are: {ids}." if ids else "Run `muniment backfill plan`."
    raise NotFoundError(f'There is no plan "{given}".', advice)


def approval_of(view: StoreView, stored: Stored) -> ApproveDecision | None:
    """The first standing approval of this plan and target by someone who may give it."""
    for approval in view.decisions.standing_of(ApproveDecision):
        if (approval.plan, approval.target) != (stored.address, str(stored.plan.target)):
            continue
        if view.whole.approvers:
            if _is_signed_by_an_approver(view, stored, approval):
                return approval
        elif fold(approval.actor) != fold(stored.run.actor):
            return approval
    return None


def _is_signed_by_an_approver(view: StoreView, stored: Stored, approval: ApproveDecision) -> bool:
    # Anyone can revert a revert, so an approval that was ever taken back has to be given again.
    if any(isinstance(one, RevertDecision) and one.reverts == approval.run for one in view.decisions.all):
        return False
    entry = view.store.ledger.entry(approval.run)
    key = Key.parse(entry.run.signer)
    return key.public in _may_approve(view, stored) and check_note(entry.checkpoint, key)


def _may_approve(view: StoreView, stored: Stored) -> set[bytes]:
    return public_keys(view.whole.approvers) - public_keys([stored.run.signer])


def approve(view: StoreView, stored: Stored, actor: str, reason: str) -> ApproveDecision:
    """The decision to approve a plan. Raises if this user may not, or it is approved already."""
    if view.whole.approvers:
        if home.signer().public not in _may_approve(view, stored):
            raise UnapprovedError(
                f"Your key cannot approve plan {stored.id}: it made the plan, or is not among the project's approvers.",
                "Ask another of the `approvers` to.",
            )
    elif fold(actor) == fold(stored.run.actor):
        raise UnapprovedError(f"{actor} made plan {stored.id}, and so cannot approve it.", "Ask someone else to.")
    if earlier := approval_of(view, stored):
        raise InputError(f"{earlier.actor} already approved plan {stored.id}, in run {earlier.run}.", "Apply it.")
    return ApproveDecision(reason=reason, plan=stored.address, target=str(stored.plan.target))


def require_approval(view: StoreView, stored: Stored) -> ApproveDecision:
    """The plan's approval. Raises UnapprovedError if it has none."""
    if approval := approval_of(view, stored):
        return approval
    who = "One of the `approvers`" if view.whole.approvers else "Someone"
    raise UnapprovedError(
        f"Plan {stored.id} is not approved, so nothing was touched.",
        f"{who} other than {stored.run.actor} reads `muniment backfill show {stored.id}`, "
        f"and then runs `muniment backfill approve {stored.id}`.",
    )
