"""From what a project offers to a source's captures: which are new, which are retries, and which have gone."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.offer import PURGED, Offer
from muniment.build import lines
from muniment.build.checkout import Checkout
from muniment.build.series import Verdicts
from muniment.model.captures import Capture
from muniment.project.load import FILE
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError

_MOST_COMPARED = 30


class Missing(NamedTuple):
    """A source or release that the store relies on and the project file no longer lists."""

    source: str
    published: str | None = None


class Intake:
    """One source's captures, as a build takes what is offered."""

    def __init__(
        self, run: Transaction, checkout: Checkout, source: str, offers: Sequence[Offer], *, is_document: bool
    ) -> None:
        self._run, self._checkout, self._source = run, checkout, source
        self._setting = f"documents.{source}" if is_document else f"sources.{source}"
        before = run.sources.get(source)
        self.captures = _dated(before.captures if before else (), offers)
        self._published: dict[str | None, list[int]] = {}
        """The numbers of the captures of each date."""
        for capture in self.captures:
            self._published.setdefault(capture.published, []).append(capture.number)
        self.warnings: list[str] = []
        self._present: set[int] = set()
        """The captures whose bytes are on offer."""
        self._absent: set[int] = set()
        """Those that stand in for a file which is missing, or for a service which was not asked."""
        for offer in offers:
            if offer.address is None:
                self._keep_stored(offer)
            else:
                self._take(offer)
        self._drop_replaced(fetched=any(offer.origin for offer in offers))
        had = (capture.number for capture in reversed(self._accepted(None)) if checkout.has_had(source, capture))
        checkout.has_now(source, {*self._present, *islice(had, 1)})

    def _of_date(self, published: str | None) -> list[Capture]:
        return [self.captures[number] for number in self._published.get(published, ())]

    def _rivals(self, offer: Offer) -> list[Capture]:
        return [one for one in self._of_date(offer.published) if one.status != "dropped"]

    def _accepted(self, published: str | None) -> list[Capture]:
        """Those that a file with this date, or with none, would come after. The one that speaks is last."""
        found = self._of_date(published) if published else self.captures
        return sorted((one for one in found if one.status == "accepted"), key=lambda capture: capture.order)

    def _keep_stored(self, offer: Offer) -> None:
        last = self._rivals(offer)[-1:]
        self._absent.update(capture.number for capture in last)
        if offer.origin or offer.acquirer == PURGED:
            return
        if not last:
            problem = f"{self._setting}: there is no file {offer.name}."
            raise InputError(problem, f"Paths start at the folder of {FILE}.")
        if not (last[0].is_gone or last[0].redacted):
            self.warnings.append(f"{self._source}: {offer.name} is missing, so its stored capture is used.")

    def _take(self, offer: Offer) -> None:
        accepted = self._accepted(offer.published)
        speaking = accepted[-1] if accepted else None
        if retried := self._retried(offer, speaking):
            self._present.add(retried.number)
            if retried.status == "held" and retried.undoes and not self._run_undone(offer, speaking):
                self.captures[retried.number] = replace(retried, undoes=None)
            return

        undoes = self._run_undone(offer, speaking)
        goes_on_top = not (undoes or offer.origin or offer.published)
        if speaking and goes_on_top and self._is_earlier(offer, speaking):
            self.warnings.append(
                f"{self._source}: {offer.name} is an earlier file again, and takes the place of that of run "
                f"{speaking.run}. If that was not meant, as on an old branch, put the later one back and build."
            )
        number, run = len(self.captures), self._run
        self._present.add(number)
        self._published.setdefault(offer.published, []).append(number)
        self.captures.append(Capture(number, collected=run.started, run=run.position, undoes=undoes, **offer._asdict()))

    def _retried(self, offer: Offer, speaking: Capture | None) -> Capture | None:
        """The capture that an offer only repeats: the last in its place, or the one that speaks there."""
        candidates = [capture for capture in self._rivals(offer)[-1:] if not capture.is_gone]
        if speaking:
            candidates.append(speaking)
        for capture in candidates:
            if (capture.address, capture.shortfall, capture.origin) == (offer.address, offer.shortfall, offer.origin):
                return capture
        return None

    def _run_undone(self, offer: Offer, speaking: Capture | None) -> int | None:
        """The run that brought the speaking capture, if this checkout has not had that and offers an older file."""
        # A service that gives its earlier bytes again has really gone back. A file may only be old.
        if speaking is None or offer.origin or self._checkout.has_had(self._source, speaking):
            return None
        if self._is_earlier(offer, speaking) or self._is_retouched(offer, speaking):
            return speaking.run
        return None

    def _is_earlier(self, offer: Offer, speaking: Capture) -> bool:
        same = (
            one for one in self.captures if one.address == offer.address and offer.published in (None, one.published)
        )
        return any(one.order < speaking.order or one.number < speaking.number for one in same)

    def _is_retouched(self, offer: Offer, speaking: Capture) -> bool:
        """As when a cell is mended in a checkout that has yet to get the new release."""
        earlier = self._accepted(offer.published)[:-1]
        if speaking.redacted:
            return False
        earlier = [one for one in earlier if not one.redacted]
        bases = [one.address for one in earlier if abs(one.size - offer.size) <= lines.FEW_BYTES][-_MOST_COMPARED:]
        if not bases or max(offer.size, speaking.size) > lines.MOST_BYTES:
            return False
        blobs = self._run.store.blobs
        mine, later = lines.lines_of(blobs, str(offer.address)), lines.lines_of(blobs, speaking.address)
        return any(lines.is_retouched(mine, lines.lines_of(blobs, base), later) for base in bases)

    def _drop_replaced(self, *, fetched: bool) -> None:
        """A held file that the project no longer offers is dropped, unless it is a colleague's and has yet to come."""
        new_dates = {capture.published for capture in self.captures if capture.run == self._run.position}
        for capture in self.captures:
            if capture.status != "held" or capture.number in self._present | self._absent:
                continue
            ours = self._checkout.is_new or self._checkout.has_had(self._source, capture)
            if ours or fetched or capture.undoes or capture.published in new_dates:
                self.captures[capture.number] = replace(capture, status="dropped")


def _dated(captures: Sequence[Capture], offers: Sequence[Offer]) -> list[Capture]:
    """A file that moves from `path` to `releases` is the same capture, and those before it stay before it."""
    found = list(captures)
    dates = {capture.published for capture in captures}
    for offer in reversed(offers):
        if not offer.published or offer.published in dates:
            continue
        undated = [one for one in found if not one.published and one.status == "accepted"]
        same_bytes = [one for one in undated if one.address == offer.address]
        if not same_bytes:
            continue
        number = same_bytes[-1].number
        found[number] = replace(found[number], published=offer.published, by=None)
        for earlier in range(number):
            if not found[earlier].published:
                found[earlier] = replace(found[earlier], by=offer.published)
    return found


def unlisted(
    source: str, captures: Sequence[Capture], offers: Sequence[Offer], verdicts: Verdicts
) -> Iterator[Missing]:
    """The accepted releases that the project file no longer has."""
    listed = {offer.published for offer in offers}
    if None in listed or verdicts.source_withdrawn:
        return
    releases = [capture for capture in captures if capture.status == "accepted" and not capture.by]
    dates = [capture.date for capture in releases if capture.published not in listed]
    for date in dict.fromkeys(dates):
        yield Missing(source, date)
