"""The questions that the health pages ask beyond those of `Project`, answered as far as the visitor may know."""

from muniment.explain.needs import Need, needs
from muniment.explain.quarantine import quarantine
from muniment.explain.secrecy import WithheldError, secrecy_of
from muniment.explain.withholding import Withholding
from muniment.model.answers import Quarantine
from muniment.model.withheld import WITHHELD
from muniment.resolve.view import StoreView
from muniment.support.errors import MunimentError
from muniment.web.shared_viewer import ASK_THE_KEEPER
from muniment.web.viewer import Viewer


class Steward:
    """For one request. `shown` is the project as the visitor may see it, and `viewer` the whole of it."""

    def __init__(self, viewer: Viewer, shown: Viewer) -> None:
        self._viewer = viewer
        self._shown = shown

    def needs(self) -> list[Need]:
        """What `status` says needs a person. A shared explorer says of what, and not why."""
        if not self._shown.shared:
            return needs(self._viewer.status())
        try:
            found = needs(self._viewer.status())
        except MunimentError:
            raise WithheldError("What needs a person is withheld.", ASK_THE_KEEPER) from None
        return [Need(one.label, one.subject, problems=[WITHHELD] * bool(one.problems), advice=None) for one in found]

    def quarantine(
        self, kind: str | None, source: str | None, field: str | None, reason: str | None, limit: int
    ) -> Quarantine:
        """What was set aside, for one reason or for any."""
        shown, viewer = self._shown.within(kind), self._viewer.within(kind)
        if not reason:
            return shown.quarantine(source, field, limit=limit)
        if not shown.shared:
            return quarantine(viewer._kinds_asked(field), source, field, limit, reason)
        # A count under a reason that is withheld would confirm a guess at the cell which that reason quotes.
        groups = shown.quarantine(source, field, limit=0).by_reason
        if not groups or any(group.reason == WITHHELD for group in groups):
            return Quarantine(0, [], [])
        found = quarantine(viewer._kinds_asked(field), source, field, limit, reason)
        return Withholding(secrecy_of(StoreView.at(viewer._workspace.store_to_ask()))).quarantine(found)
