"""What every part of `Project` shares. Heavy libraries are imported by the methods that need them."""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from os import PathLike
from pathlib import Path

from muniment.model import clock
from muniment.model.canonical import address_of
from muniment.model.rules import Code
from muniment.model.runs import Run
from muniment.project import load, settings
from muniment.resolve.view import StoreView
from muniment.store import MARKER, Store, objects_at
from muniment.store.folder import ScratchOverlay
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import StoreError
from muniment.support.work import Progress, quietly

StrPath = str | PathLike[str]
Day = str | date | None
When = str | int | date | datetime | None


class Base:
    def __init__(
        self,
        folder: StrPath = ".",
        *,
        store: StrPath | None = None,
        actor: str | None = None,
        progress: Progress = quietly,
    ) -> None:
        """With `store`, no project file is needed. `actor` labels the runs: by default, $MUNIMENT_ACTOR."""
        self._given_store = None if store is None else load.location(Path.cwd(), os.fspath(store))
        self.folder = Path(folder).absolute()
        self._actor, self._progress = actor, progress
        self._opened: tuple[str, Store | None] = "", None

    def _location(self) -> str:
        return self._given_store or load.store_location(self.folder)

    def _store(self, *, create: bool = False, scratch: Path | None = None, cached: bool = True) -> Store:
        # Tiles and stamps need no project file, so their first run makes the usual store.
        bare = create and not (
            self._given_store or (self.folder / load.FILE).exists() or (self.folder / MARKER).exists()
        )
        objects = objects_at(
            self.folder / settings.ProjectSettings().store if bare else self._location(), cached=cached
        )
        return self._recovered(Store(ScratchOverlay(scratch, objects) if scratch else objects, create=create))

    def _open(self) -> Store:
        """For a question. The store stays open from one to the next, which is most of what makes the next quick."""
        location, (known, store) = self._location(), self._opened
        if not (store and known == location and store.is_current()):
            self._opened = location, (store := self._store())
            return store
        return self._recovered(store)

    def _recovered(self, store: Store) -> Store:
        """A run of tiles that was killed is committed by whoever comes next."""
        with suppress(OSError):
            if not store.trial and set(os.listdir(store.journals)) - {"drafts"}:  # noqa: PTH208
                from muniment.tiles.journal import recover

                recover(store)
        return store

    def _view(self, as_of: Day = None, known_at: When = None) -> StoreView:
        when = known_at.isoformat() if isinstance(known_at, date) else None if known_at is None else str(known_at)
        return StoreView.at(self._open(), None if as_of is None else clock.parse_day(as_of), when)

    def _afresh(self) -> StoreView:
        """For a proof, which must read every blob itself."""
        return StoreView.at(self._store())

    def _note(
        self, view: StoreView, topic: str, note: Callable[[Transaction], Run], id: str | None = None
    ) -> tuple[int | None, list[str]]:
        """For work that is of use even where the store cannot be written: its run, or else a warning."""

        def attempt(run: Transaction) -> tuple[int, list[str]]:
            return note(run).position, run.take_warnings()

        try:
            return transact(view.store, self._actor, attempt, id)
        except StoreError as error:
            return None, [f"This {topic} went unrecorded. {error.problem}"]

    def _trusts(self, trust: bool, code: Code) -> bool:
        """Stored Python runs only if it is what the project holds now, or the caller vouches for it."""
        modules = {self.folder / name: address for name, address in code.files.items()}
        return trust or all(
            path.is_file() and address_of(path.read_bytes()) == address for path, address in modules.items()
        )

    def _output(self, file: StrPath, *, restoring: bool = False) -> Path:
        """Every file that a command writes for the user is named through this. See `check_output`."""
        from muniment.deliver.outputs import check_output

        check_output(Path(file), self.folder, self._view, restoring=restoring)
        return Path(file)
