"""A run that is under way. Each finished tile is a line in its journal, so a run that dies still records those.

Its process holds a lock on the journal. One that nobody holds is of a run that was killed. The next command that builds
or that writes tiles commits it, and until then a question reads it without writing.
"""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Self

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from muniment.model.tiles import Making, OnlyChanged, Recorded, TileSource
from muniment.store import Store
from muniment.store.folder import Folder
from muniment.store.transaction import actor_named, new_id
from muniment.support.errors import InputError, MunimentError
from muniment.tiles.coverage import TileCoverage
from muniment.tiles.grid import Grid, Tile, grid_of
from muniment.tiles.lists import parse_list
from muniment.tiles.marks import with_stamp
from muniment.tiles.passes import Pass, only_changed
from muniment.tiles.rollup import rolled_up
from muniment.tiles.runs import record, runs_of
from muniment.tiles.sources import distinct

WAITING = "it was killed, and waits for the next `muniment build`, `tiles record` or `tiles run` to commit it"
"""Why a run is partial, in the answer to a question that came before it was committed."""
_UNUSABLE = (Timeout, OSError, MunimentError, msgspec.MsgspecError)
_GLANCE_SECONDS = 0.05
"""A question takes a journal's lock for an instant, which must not make a writer pass it over."""


class _Head(msgspec.Struct):
    making: Making
    actor: str
    after: int
    budget: float | None
    is_pass: bool = False


class OpenTileRun:
    """For `with project.tiles(…) as run`. However the block ends, the tiles that were done are recorded."""

    def __init__(
        self,
        store: Store,
        actor: str | None,
        making: Making,
        budget: float | None,
        resolve: Callable[[str, bool], TileSource],
        expiry: Pass | None,
    ) -> None:
        self._store = store
        self._resolve = resolve
        self._grid = grid_of(making.grid)
        self._head = _Head(making, actor_named(actor), store.ledger.size(), budget, is_pass=bool(expiry))
        self.id = new_id()
        self._folder = store.journals / self.id
        self.journal = self._folder / "done"
        """Another process may append Z/X/Y lines to it."""
        self._lock = FileLock(self._folder / "lock", thread_local=False)
        self._appending = Lock()
        self._open = False
        self._more: list[TileCoverage] = []
        self.expiry = expiry
        """Set while the run's tiles are all that its new versions touch."""
        self.failure: str | None = None
        self.result: Recorded | None = None
        if budget is not None:
            rolled_up(TileCoverage(self._grid), budget)  # so that a wrong one is refused before the work, not after

    def __enter__(self) -> Self:
        Folder(self._store.journals).create(f"{self.id}/done", b"")
        self._lock.acquire()
        self._open = True
        self._save()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._open = False
        try:
            partial = f"it raised {failure.__name__}" if failure else self.failure
            if self.journal.exists():
                self.result = _record(self._store, self._folder, self._head, partial, self._more, self.expiry)
                with suppress(OSError):  # the run is recorded, as `recover` will find
                    _end(self._folder)
        finally:
            self._lock.release()
            _remove_if_ended(self._folder)

    @property
    def making(self) -> Making:
        """What the run is made from, with any sources that were named since it began."""
        return self._head.making

    def abandon(self) -> None:
        """For work that never began: nothing is recorded."""
        _end(self._folder)

    def source(self, given: str, path: str | os.PathLike[str] | None = None, *, style: bool = False) -> TileSource:
        """Name one more source, just before reading it."""
        if path is not None:
            given = f"{given}={os.fspath(path)}"
        found = self._resolve(given, style)
        self._head.making = replace(self.making, sources=distinct([*self.making.sources, found]))
        self._save()
        return found

    def done(self, zoom: int, x: int, y: int) -> None:
        """Say that a tile has been written. Any thread may."""
        self.done_all([(zoom, x, y)])

    def done_all(self, tiles: Iterable[Tile | str]) -> None:
        """Say that these tiles have been written. Each is Z/X/Y or three numbers."""
        if not self._open:
            raise InputError("That run is not open.", "Call `done` inside its `with` block.")
        data = "".join("{}/{}/{}\n".format(*self._grid.tile(tile)) for tile in tiles).encode()
        # It is not held open, since Windows' shells cannot append to a file that is.
        with self._appending, self.journal.open("ab") as file:
            file.write(data)

    def stamp(self, data: bytes) -> bytes:
        """A vector tile, PNG, JPEG or WebP with this run's id in it. An AVIF comes back as it is."""
        return with_stamp(data, self.id) or data

    def cover(self, coverage: TileCoverage) -> None:
        """Add tiles that are recorded when the block ends. They are not in the journal, so a kill loses them."""
        self._more.append(coverage)

    def _save(self) -> None:
        with Folder(self._store.journals).draft() as draft:
            draft.file.write(msgspec.json.encode(self._head))
            draft.publish(f"{self.id}/head", mend=True)


def recover(store: Store) -> None:
    """Commit every killed run. Where the store cannot be written, the journals wait."""
    for folder in _journals(store):
        with suppress(*_UNUSABLE), FileLock(folder / "lock", timeout=_GLANCE_SECONDS):
            _record_killed(store, folder, "it was killed")
            _end(folder)
        _remove_if_ended(folder)


def with_killed_runs(store: Store) -> Store:
    """The store as it will be once its killed runs are committed. They go to a scratch folder, and nothing changes."""
    killed = tuple(folder for folder in _journals(store) if _is_abandoned(folder))
    if not killed:
        return store

    def supposing() -> Store:
        scratch = tempfile.mkdtemp(prefix="muniment-")
        trial = store.overlaid(Path(scratch))
        weakref.finalize(trial, shutil.rmtree, scratch, ignore_errors=True)
        for folder in killed:
            with suppress(*_UNUSABLE):
                _record_killed(trial, folder, WAITING)
        return trial

    return store.blobs.recent(("killed runs", store.ledger.size(), killed), supposing)


def _journals(store: Store) -> list[Path]:
    """Oldest first."""
    started = {}
    for head in store.journals.glob("*/head"):
        with suppress(OSError):  # its run may just have ended
            started[head.parent] = head.stat().st_mtime
    return sorted(started, key=started.__getitem__)


def _is_abandoned(folder: Path) -> bool:
    try:
        with FileLock(folder / "lock", timeout=0):
            return True
    except (Timeout, OSError):
        return False


def _record_killed(store: Store, folder: Path, partial: str) -> None:
    """Unless it is in the ledger already, and was killed before it could remove its journal."""
    head = msgspec.json.decode((folder / "head").read_bytes(), type=_Head)
    if all(entered.run.id != folder.name for entered in runs_of(store, after=head.after)):
        _record(store, folder, head, partial, [], None)


def _end(folder: Path) -> None:
    """Leave nothing for `recover` to commit. The lock is still held."""
    for name in ("head", "done"):
        (folder / name).unlink(missing_ok=True)


def _remove_if_ended(folder: Path) -> None:
    """Only once its lock is released: Windows deletes no file that is open."""
    if not (folder / "head").exists():
        shutil.rmtree(folder, ignore_errors=True)


def _record(
    store: Store, folder: Path, head: _Head, partial: str | None, more: list[TileCoverage], expiry: Pass | None
) -> Recorded:
    grid = grid_of(head.making.grid)
    text = (folder / "done").read_text("utf-8", errors="replace")
    if partial:  # a last line that was cut short could name another tile
        text = text[: text.rfind("\n") + 1]
    listed, warnings = _sound(text, grid)
    coverage = TileCoverage.union(grid, [listed, *more])
    # A pass that speaks for no other tile still shows that its sources have moved on.
    said = OnlyChanged(()) if head.is_pass else None
    if expiry and not (partial or warnings):  # otherwise a changed tile may be missing
        said, warnings = only_changed(store, head.making, coverage, expiry)
    commit = functools.partial(
        record, store, head.actor, head.making, coverage, id=folder.name, partial=partial, only_changed=said
    )
    try:
        entered = commit(budget=head.budget)
    except InputError as error:  # too large to roll up, and the work is done
        entered = commit()
        warnings.append(error.problem)
    return Recorded(**entered.about, warnings=warnings)


def _sound(text: str, grid: Grid) -> tuple[TileCoverage, list[str]]:
    try:
        return parse_list(text, grid), []
    except InputError as error:
        kept = []
        for line in text.split("\n"):
            with suppress(InputError):
                kept.append("{}/{}/{}\n".format(*grid.tile(line)))
        warning = f"Lines of the journal that name no tile were left out: {error.problem}"
        return parse_list("".join(kept), grid), [warning]
