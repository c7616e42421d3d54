"""What one copy of a project has seen of a store that it shares with others.

A file or a rule that goes back to what it was may be meant, or may come from a checkout that is behind. Only a checkout
that has had the later one can mean it. So this machine notes, for each project folder, what its builds have had.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from muniment.model.canonical import Frozen, short, version_of
from muniment.model.captures import Capture
from muniment.store import Store, home
from muniment.store.folder import Folder
from muniment.support.errors import StoreError

FIELDS = "[fields]"
"""In place of a source's name, for what the sources share."""


class _Seen(Frozen, frozen=True):
    runs: dict[str, int] = {}
    """For each source, the last run with whose settings this checkout agreed."""
    captures: dict[str, list[int]] = {}
    """For each source, the numbers of the captures that it has had, and that may still matter."""


class Checkout:
    def __init__(self, store: Store, folder: Path) -> None:
        folder = folder.resolve()
        self._name = f"checkouts/{store.id}/{short(version_of(str(folder)), 32)}.json"
        self._seen: _Seen | None = None
        with suppress(OSError, msgspec.MsgspecError):
            self._seen = msgspec.json.decode((home.home() / self._name).read_bytes(), type=_Seen)
        if self._seen and max(self._seen.runs.values(), default=0) > store.ledger.size():
            self._seen = None  # the store was restored from a backup
        # A store inside the folder went wherever the folder was moved or copied, so the two are in step.
        inside = "://" not in store.location and Path(store.location).resolve().is_relative_to(folder)
        self._in_step = store.ledger.size() if inside and not self._seen else None
        self._had: dict[str, list[int]] = {}

    @property
    def is_new(self) -> bool:
        """Whether this machine knows of no build from it, as with a fresh clone."""
        return self._seen is None

    def last_run(self, source: str) -> int | None:
        """The last run with whose settings of a source it agreed, if that is known."""
        return self._seen.runs.get(source) if self._seen else self._in_step

    def has_had(self, source: str, capture: Capture) -> bool:
        if self._seen:
            return capture.number in self._seen.captures.get(source, ())
        return capture.run <= (self._in_step or 0)

    def has_now(self, source: str, captures: Collection[int]) -> None:
        self._had[source] = sorted(captures)

    def remember(self, position: int, sources: Iterable[str]) -> None:
        """After a build of these sources. If it cannot be noted, the checkout is later taken to have seen less."""
        before = self._seen or _Seen()
        seen = _Seen(before.runs | dict.fromkeys([FIELDS, *sources], position), before.captures | self._had)
        if seen != self._seen:
            with suppress(StoreError), Folder(home.home()).draft() as draft:
                draft.file.write(msgspec.json.encode(seen))
                draft.publish(self._name, mend=True)
