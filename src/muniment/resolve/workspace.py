"""What every operation starts from: a project's folder, its store, and who is asking."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from muniment.model import clock
from muniment.model.canonical import address_of
from muniment.model.decisions.suppressions import standing_suppressions
from muniment.model.names import field_name
from muniment.model.rules import Code
from muniment.model.runs import Run
from muniment.model.state import Source
from muniment.model.typed_dates import usual_form
from muniment.project import load
from muniment.project.settings import ProjectSettings
from muniment.resolve.view import StoreView
from muniment.store import MARKER, Store, objects_at
from muniment.store.folder import ScratchOverlay
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError, StoreError, UncheckedError
from muniment.support.work import Progress, quietly

StrPath = str | PathLike[str]
Day = str | date | None
When = str | int | date | datetime | None


class _Opened(NamedTuple):
    location: str
    store: Store | None
    state: str | None
    """That for which its mask, or the lack of one, was worked out."""


class Workspace:
    """Opens a project's store. Opening it never adds a run, except through `store_to_write`.

    A store that is opened to be read is masked, so it withholds whatever is suppressed.
    """

    def __init__(
        self,
        folder: Path,
        given_store: str | None = None,
        *,
        kind: str | None = None,
        actor: str | None = None,
        progress: Progress = quietly,
        before_writing: Callable[[Store], None] = lambda store: None,
    ) -> None:
        self.folder = folder
        self.given_store = given_store
        self.kind = kind
        """The kind of entity that the user named, if any."""
        self.actor = actor
        self.progress = progress
        self._before_writing = before_writing
        self._opened = _Opened("", None, None)

    @property
    def keeps_to_one_kind(self) -> bool:
        """Whether a list such as `conflicts` is of one kind only, which the user named."""
        return bool(self.kind)

    def location(self) -> str:
        """Where the store is: as it was given, or else as the project file says."""
        return self.given_store or load.store_location(self.folder)

    @property
    def is_masking(self) -> bool:
        """Whether the last question was asked of a store that withholds something."""
        return bool(self._opened.store and self._opened.store.blobs.mask)

    def store(self, *, cached: bool = True, masked: bool = True) -> Store:
        """Open the store anew. Without `cached`, a bucket's objects are not read from this machine's copies.

        Only work that checks or looks after the store, and shows no value, may do without the mask.
        """
        store = Store(objects_at(self.location(), cached=cached))
        if masked:
            return as_shown(store)
        return store

    def store_to_write(self, *, create: bool = True) -> Store:
        """Open the store for work that adds runs, and first let `before_writing` finish what others left."""
        store = Store(objects_at(self._location_to_create() if create else self.location()), create=create)
        self._before_writing(store)
        return store

    def trial_store(self, scratch: Path) -> Store:
        """Open the store so that whatever is written goes to a scratch folder. It need not exist yet."""
        return Store(ScratchOverlay(scratch, objects_at(self._location_to_create())), create=True)

    def _location_to_create(self) -> str | Path:
        if self.given_store or (self.folder / load.FILE).exists() or (self.folder / MARKER).exists():
            return self.location()
        # Tiles and stamps need no project file, so their first run makes the usual store.
        return self.folder / ProjectSettings().store

    def store_to_ask(self) -> Store:
        """The store stays open from one question to the next, which is most of what makes the next quick."""
        location = self.location()
        known, store, state = self._opened
        if not (store and known == location and store.unmasked.is_current()):
            store, state = self.store(masked=False), None
        last = store.unmasked.last_run()
        if last and last.state != state:
            store = as_shown(store)
            self._opened = _Opened(location, store, last.state)
        return store

    def view(self, as_of: Day = None, known_at: When = None) -> StoreView:
        """What the store said at `known_at` about the world on `as_of`. Both default to now."""
        if isinstance(known_at, date):
            known_at = known_at.isoformat()
        elif known_at is not None:
            known_at = usual_form(str(known_at))
        if isinstance(as_of, str):
            as_of = usual_form(as_of)
        store = self.store_to_ask()
        day = None if as_of is None else clock.parse_day(as_of)
        return self.of_its_kind(StoreView.at(store, day, known_at))

    def of_its_kind(self, view: StoreView) -> StoreView:
        """The view of the kind that the user named, or else this one. Raises InputError if there is no such kind."""
        return view.kind_named(self.kind) if self.kind else view

    def require_marks_built(self) -> None:
        """For work that hands data out. Raises InputError if the project file protects what the store does not yet."""
        try:
            project = load.load(self.folder)
        except InputError:
            return  # a store answers without a sound project file
        view = StoreView.at(self.store_to_ask())
        changes = []
        for kind, fields in project.fields_by_kind.items():
            built = {name for name, field in view.of_kind(kind).fields.items() if field.personal}
            unbuilt = [name for name, field in fields.items() if field.personal and name not in built]
            changes += [f"{field_name(kind, name)} is personal" for name in unbuilt]
        for ref in view.whole.sources:
            if ref.name not in project.sources or project.sources[ref.name].public:
                continue
            if view.store.source(ref.address).definition.public:
                changes.append(f"{ref.name} is not public")
        if changes:
            problem = f"{load.FILE} says that {' and '.join(changes)}, but that has not been built."
            raise InputError(problem, "Run `muniment build` first, so that nothing personal goes out.")

    def fresh_view(self) -> StoreView:
        """The latest view with nothing remembered, for a proof, which must read every blob itself."""
        return self.of_its_kind(StoreView.at(self.store()))

    def note(
        self, store: Store, topic: str, note: Callable[[Transaction], Run], id: str | None = None
    ) -> tuple[int | None, list[str]]:
        """Record work that is of use even where the store cannot be written.

        Returns the run's position and its warnings, or None and a warning that the work went unrecorded.
        """

        def attempt(run: Transaction) -> tuple[int, list[str]]:
            return note(run).position, run.take_warnings()

        try:
            return transact(store, self.actor, attempt, id)
        except StoreError as error:
            return None, [f"This {topic} went unrecorded. {error.problem}"]

    def trusting(self, trust: bool) -> Callable[[Code], bool]:
        """Says whether stored Python may run: if it is what the project holds now, or the caller gave `trust`."""
        return lambda code: trust or self._holds(code)

    def permitting(self, trust: bool) -> Callable[[Source], None]:
        """The same test for all the rules of a source. The function raises UncheckedError if one fails it."""
        trusts = self.trusting(trust)

        def permit(source: Source) -> None:
            for mapping in source.definition.mappings:
                code = mapping.rule.code
                if code and not trusts(code):
                    problem = f"This would run the stored {code.file}, which is not the project's."
                    raise UncheckedError(problem, "Run `muniment build` first, or pass --trust.")

        return permit

    def _holds(self, code: Code) -> bool:
        for name, address in code.files.items():
            path = self.folder / name
            if not path.is_file() or address_of(path.read_bytes()) != address:
                return False
        return True


def as_shown(store: Store) -> Store:
    """The store behind the mask of the suppressions that stand at its latest run, if there are any."""
    store = store.unmasked
    last = store.last_run()
    if not last:
        return store
    return view_as_shown(StoreView.of(store, last)).store


def view_as_shown(latest: StoreView, also: Sequence[Source] = ()) -> StoreView:
    """A view behind the mask of its own suppressions. `also` are sources that no run had, as for `Suppression`."""
    latest = latest.unmasked()
    decisions = standing_suppressions(latest.every_decision())
    if not decisions:
        return latest
    from muniment.resolve.mask import SuppressionMask  # it loads Arrow, which some commands do without

    return latest.in_store(latest.store.behind(SuppressionMask(latest, decisions, also)))
