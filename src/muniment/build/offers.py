"""What each source offers to a build. Files are always looked at; the network only on a first build or a refresh."""

from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from muniment.acquire.file import acquire
from muniment.acquire.offer import PURGED, Offer
from muniment.acquire.unchanged import remembered, remembering
from muniment.build.scope import Scope
from muniment.model.captures import Capture, Origin
from muniment.model.reports import Held
from muniment.model.state import Source, State
from muniment.project.settings import ProjectSettings, SourceSettings, resolve
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.store.blob_reader import Hashed, chunks_of
from muniment.support.errors import FetchError
from muniment.support.work import Progress, scratch

if TYPE_CHECKING:
    from muniment.acquire.plan import FetchPlan


class _Known(NamedTuple):
    """Of one source, what is looked up for each of its files."""

    sizes: dict[str, int]
    """Of its captures, by address."""
    dates: set[str | None]
    last_release: str | None
    """The date of the last one that the project file lists."""
    accepted: dict[str | None, Capture]
    """The last accepted capture of each date, oldest first."""


def _predecessor(known: _Known, published: str | None, before: Future[Offer] | None) -> Capture | Offer | None:
    """What a file is likely to resemble: the one that it replaces, the release before it, or the latest capture."""
    if published in known.accepted:
        return known.accepted[published]
    if before and before.result().address:
        return before.result()
    return next(reversed(known.accepted.values()), None)


def _address_of(file: Path, *, is_old: bool) -> str | None:
    """That of a lone file, without storing it."""
    if is_old and (address := remembered(file)):
        return address
    with suppress(OSError), file.open("rb") as opened:
        return Hashed(chunks_of(opened)).address()
    return None


class Offers:
    """Stores a project's files from the moment that it is made, and fetches its services when asked to `collect`."""

    def __init__(
        self,
        store: Store,
        project: ProjectSettings,
        folder: Path,
        progress: Progress,
        names: Collection[str] = (),
        *,
        refresh: bool = False,
    ) -> None:
        self.scope = Scope(store, project, folder, names, refresh=refresh)
        self.refresh = refresh
        self.failed: dict[str, Held] = {}
        """The sources that could not be fetched."""
        self.notes: list[str] = []
        self._store, self._folder, self._progress = store, folder, progress
        self._whole, self._project = project, self.scope.narrowed(project)
        self._fetched: dict[Origin, Offer | FetchError] = {}
        self._plans: list[FetchPlan] = []
        self._captures_known: dict[str, int] = {}
        self._purged_notes: list[str] = []

        head = store.ledger.head()
        state = store.state(head.run.state) if head else State()
        self._store_is_empty = not head
        self._source_addresses = {ref.name: ref.address for ref in state.sources}
        self._gone: dict[str, set[str]] = {}
        for name in store.gone.sources:
            captures = StoreView.at(store).source(name).captures
            self._gone[name] = {capture.address for capture in captures if capture.is_gone}

        self._stage = ExitStack()
        if store.gone.erasures and not store.trial:  # what comes may name those people again
            self._stage.enter_context(store.staged())

        # Files are stored while the libraries load and the rules are measured.
        self._pool = ThreadPoolExecutor(2)
        self._files: dict[str, list[Future[Offer]]] = {}
        for name, source in self._project.sources.items():
            files = source.files
            known = self._known(name, files[-1][0] if files else None)
            self._files[name], before = [], None
            for published, path in files:
                before = self._pool.submit(self._store_file, name, known, published, path, before)
                self._files[name].append(before)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._stage.close()

    def collect(self, known: dict[str, Source], *, first: bool, limit: int | None) -> dict[str, list[Offer]]:
        """Each source's offers. `first` lets a source be fetched that has never been."""
        offers = {name: [future.result() for future in futures] for name, futures in self._files.items()}
        self.notes[:] = self._purged_notes
        for name, source in self._project.sources.items():
            if not first and any(rule.geocode for rule in source.rules):
                self.notes.append(f"{name}: a plan asks no geocoder, so it takes new addresses to be in quarantine.")
            origin, before = source.origin, known.get(name)
            if not origin:
                continue
            never_fetched = not (before and before.captures and before.captures[-1].origin == origin)
            is_due = (self.refresh and name in self.scope.asked) or (first and never_fetched)
            fetched = None
            if is_due and not (before and before.withdrawn):
                fetched = self._fetch(name, source, origin, limit, before)
            elif never_fetched:
                self.notes.append(f"{name}: it has yet to be fetched, which a plan does only with --refresh.")
            elif limit:
                self.notes.append(f"{name}: it is already fetched, so --limit does nothing without --refresh.")
            offers[name] = [fetched or Offer(None, name, origin=origin)]
        return offers

    def due(self) -> list[str]:
        """The sources that this build sets out to look at, even those where it can tell that nothing has changed."""
        sources = self._whole.sources
        return [name for name in sources if name in self.scope.asked and (self.refresh or not sources[name].origin)]

    def committed(self) -> None:
        """Discard the journals from which a fetch would resume, now that a run holds what was fetched."""
        for plan in self._plans:
            for journal in plan.journals:
                journal.discard()

    def _known(self, name: str, last_release: str | None) -> _Known:
        captures: tuple[Capture, ...] = ()
        if name in self._source_addresses:
            captures = self._store.source(self._source_addresses[name]).captures
        sizes = {capture.address: capture.size for capture in captures}
        accepted = {capture.published: capture for capture in captures if capture.status == "accepted"}
        return _Known(sizes, {capture.published for capture in captures}, last_release, accepted)

    def _store_file(
        self, name: str, known: _Known, published: str | None, path: str, before: Future[Offer] | None
    ) -> Offer:
        """`before` is the storing of the release that the project file lists before this one."""
        self._progress(f"{name}: {path}, storing", 0, None)
        if self._was_purged(name, published, path):
            self._purged_notes.append(f"{name}: {path} was purged, so it is not read. Delete the file.")
            return Offer(published, path, acquirer=PURGED)
        blobs, file = self._store.blobs, resolve(self._folder, path)
        speaking = known.accepted.get(published)
        if (
            speaking
            and speaking.redacted
            and _address_of(file, is_old=published != known.last_release) == speaking.address
        ):
            return Offer(published, path, speaking.address, speaking.size)
        if published != known.last_release:  # an older release is not read again while its file looks untouched
            address = remembered(file)
            if address and address in known.sizes and blobs.exists(address):
                return Offer(published, path, address, known.sizes[address])
        date_is_new = published not in known.dates
        surely_new = date_is_new and bool(published or self._store_is_empty)
        like = _predecessor(known, published, before)
        return remembering(file, lambda: acquire(blobs, file, path, published, surely_new=surely_new, like=like))

    def _was_purged(self, name: str, published: str | None, path: str) -> bool:
        """The file is hashed in a scratch folder, so that purged bytes never return to the store."""
        if name not in self._gone:
            return False
        with scratch() as trial:
            offer = acquire(self._store.overlaid(trial).blobs, resolve(self._folder, path), path, published)
        return offer.address in self._gone[name]

    def _fetch(
        self, name: str, source: SourceSettings, origin: Origin, limit: int | None, before: Source | None
    ) -> Offer | None:
        """Sources with the same origin share one fetch."""
        from muniment.acquire.network import fetch
        from muniment.acquire.plan import FetchPlan
        from muniment.read.next_page import next_link

        # A rival that committed a capture meanwhile may have fetched it later, and ours must not land on top of it.
        known = len(before.captures) if before else 0
        if self._captures_known.setdefault(name, known) != known:
            self._captures_known[name] = known
            self._fetched.pop(origin, None)
            self.failed.pop(name, None)
        if origin not in self._fetched:
            plan = FetchPlan(origin, self._store.objects, f"{name}: fetching", source.page_size, limit, self._progress)
            plan.next_link = next_link
            last = before.captures[-1] if before and before.captures else None
            if last and last.envelope and not self._store.blobs.problem(last.envelope):
                plan.earlier = self._store.envelope(last.envelope)
            try:
                self._fetched[origin] = fetch(self._store, source, plan)
                self._plans.append(plan)
            except FetchError as error:
                self._fetched[origin] = error
        found = self._fetched[origin]
        if isinstance(found, FetchError):
            self.failed[name] = Held(name, [f"it could not be fetched. {found.problem.rstrip('.')}"], found.advice)
            return None
        return found
