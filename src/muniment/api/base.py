"""What every part of `Project` shares. Heavy libraries are imported by the methods that need them."""

import os
from datetime import date, datetime
from os import PathLike
from pathlib import Path

from muniment.errors import InputError, MunimentError, StoreError
from muniment.model import clock
from muniment.model.canonical import address_of
from muniment.model.rules import Code
from muniment.model.runs import Subject
from muniment.project import load, settings
from muniment.resolve.moment import Moment
from muniment.store import Store, objects_at
from muniment.store.folder import Overlay
from muniment.store.transaction import transact
from muniment.work import Progress, quietly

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

    def _location(self) -> str:
        return self._given_store or load.store_location(self.folder)

    def _store(self, *, create: bool = False, scratch: Path | None = None, cached: bool = True) -> Store:
        objects = objects_at(self._location(), cached=cached)
        return Store(Overlay(scratch, objects) if scratch else objects, create=create)

    def _moment(self, as_of: Day = None, known_at: When = None) -> Moment:
        when = known_at.isoformat() if isinstance(known_at, date) else None if known_at is None else str(known_at)
        return Moment.at(self._store(), None if as_of is None else clock.parse_day(as_of), when)

    def _note(
        self, moment: Moment, topic: str, kind: str, subject: Subject, id: str | None = None
    ) -> tuple[int | None, list[str]]:
        """For work that is of use even where the store cannot be written: its run, or else a warning."""
        try:
            return transact(moment.store, self._actor, lambda run: run.note(topic, kind, subject), id).position, []
        except StoreError as error:
            return None, [f"This {topic} went unrecorded. {error.problem}"]

    def _trusts(self, trust: bool, code: Code) -> bool:
        """Stored Python runs only if it is what the project holds now, or the caller vouches for it."""
        modules = {self.folder / name: address for name, address in code.files.items()}
        return trust or all(
            path.is_file() and address_of(path.read_bytes()) == address for path, address in modules.items()
        )

    def _output(self, file: StrPath) -> Path:
        """Refuse to write over the project's own inputs, or into its store."""
        path, inputs = Path(file), [load.FILE]
        try:
            for source in load.load(self.folder).sources.values():
                inputs += [name for _, name in source.files]
                inputs += [name for mapping in source.rules for name in mapping.files]
        except MunimentError:
            pass  # the store answers even while the project file is being mended
        own = path.is_file() and path.resolve() in {settings.resolve(self.folder, name).resolve() for name in inputs}
        if own or path.resolve().is_relative_to(Path(self._location()).resolve()):
            raise InputError(
                f"{path} is one of the project's inputs, or is inside its store.", "Write to another file."
            )
        return path
