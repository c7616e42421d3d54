"""The replies of a fetch that has not yet been committed, so that a failure does not cost them.

A journal lives among the store's drafts: no reader sees it, and it is swept away after a day.
"""

import time
from contextlib import suppress

import msgspec

from muniment.model.canonical import short, version_of
from muniment.model.captures import Exchange
from muniment.store.folder import ABANDONED_AFTER
from muniment.store.objects import Objects


class Journal:
    def __init__(self, objects: Objects, *subject: object, trusted: bool = False) -> None:
        """`subject` is whatever must be the same for earlier replies to be still good.

        Many services give no sign of an edit, so until it is `trusted` a request is made again and compared.
        """
        self.trusted = trusted
        self._path = objects.drafts / f"journal-{short(version_of(*subject), 32)}"
        self._known: dict[str, Exchange] = {}
        with suppress(OSError):
            if time.time() - self._path.stat().st_mtime > ABANDONED_AFTER:
                self.discard()
            for line in self._path.read_bytes().splitlines():
                with suppress(msgspec.MsgspecError):  # the last line of a killed writer
                    request, exchange = msgspec.json.decode(line, type=tuple[str, Exchange])
                    self._known[request] = exchange

    def get(self, request: str) -> Exchange | None:
        """The reply that this request got earlier, if it got one."""
        return self._known.get(request)

    def add(self, request: str, exchange: Exchange) -> None:
        """Note a reply. If the request got another one earlier, all earlier replies are forgotten."""
        if known := self._known.get(request):
            self.trusted = True
            if known.address != exchange.address:
                self.discard()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode((request, exchange)))

    def discard(self) -> None:
        """Forget every reply."""
        self._known.clear()
        self._path.unlink(missing_ok=True)
