"""Decisions: a person's recorded acts. Each is a blob, so that its reason and values stay out of the ledger.

Each kind is one class, which checks, applies and describes itself. Start with `Decision` in `base.py`.

Invariants:
- The tag and the members of a kind are its stored form. A member that is added later needs a default.
- Nothing here does I/O. A kind learns about the store only through `StoreFacts`.
"""

from typing import cast

from muniment.model.decisions import (
    captures,
    corrections,
    deliveries,
    entities,
    records,
    retention,
    reverts,
    suppressions,
)
from muniment.model.decisions.base import Decision

__all__ = ["ANY_KIND", "Decision"]

ANY_KIND = cast(
    type[Decision],
    captures.AcceptDecision
    | captures.WithdrawDecision
    | corrections.CorrectDecision
    | deliveries.ApproveDecision
    | deliveries.DismissDecision
    | entities.MergeDecision
    | entities.SplitDecision
    | records.MatchDecision
    | records.UnmatchDecision
    | retention.HoldDecision
    | retention.RetainDecision
    | reverts.RevertDecision
    | suppressions.SuppressDecision,
)
"""The type to decode a stored decision as. Its member `kind` chooses the class."""
