"""Which jurisdictions a build passes over: those that it was not asked about, or in which nothing can have changed.

In a large project this machine keeps a mark for each jurisdiction that a build left with nothing held: the hash of its
settings, its sources' addresses in the store, and the inode, size and times of its files. Marks are a cache.
"""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from muniment.acquire.file import files_at
from muniment.errors import InputError, MunimentError, suggest
from muniment.model.canonical import short, version_of
from muniment.model.state import SourceRef, State
from muniment.project.settings import ProjectSettings, resolve
from muniment.store import Store, home
from muniment.store.blobs import TIMESTAMP_GRAIN, signature
from muniment.store.folder import Folder
from muniment.workers import SOFTWARE

LARGE = 20
"""With no more jurisdictions than this, a build hashes every file and table that it was asked about."""


class _Mark(msgspec.Struct, array_like=True):
    digest: str
    read: list[str]
    """The files that its rules read."""


class Scope:
    def __init__(
        self, store: Store, project: ProjectSettings, folder: Path, named: Collection[str], *, refresh: bool
    ) -> None:
        self._store, self._whole, self._folder, self._started = store, project, folder, time.time()
        self._named = bool(named)
        self._sources = defaultdict[str, list[str]](list)
        for name, source in project.sources.items():
            self._sources[source.jurisdiction].append(name)
        for name in (name for name in named if name not in project.sources and name not in self._sources):
            raise InputError(f'The project has no source or jurisdiction "{name}".', suggest(name, project.sources))
        self.asked = {name for name, one in project.sources.items() if not named or {name, one.jurisdiction} & {*named}}
        head = store.ledger.head()
        refs = store.state(head.run.state).by_jurisdiction() if head else {}
        self._common = hashlib.sha256(msgspec.json.encode([SOFTWARE, project.fields, len(store.purges)]))
        self._name = f"builds/{store.id}/{short(version_of(str(folder)), 32)}.json"
        self._marks = self._load() if len(self._sources) > LARGE else {}
        wanted = {project.sources[name].jurisdiction for name in self.asked}
        if not named:
            fetched = {source.jurisdiction for source in project.sources.values() if refresh and source.origin}
            wanted = fetched | {one for one in {*wanted, *refs} if not self._unchanged(one, refs.get(one, []))}
        # A source that has moved is rebuilt in both places.
        for place, own in refs.items():
            for now in {project.sources[ref.name].jurisdiction for ref in own if ref.name in project.sources}:
                wanted |= {place, now} if now != place else set()
        self.passed = frozenset({*self._sources, *refs} - wanted)
        self.elsewhere = {name for name, source in project.sources.items() if source.jurisdiction in self.passed}

    def narrowed(self, project: ProjectSettings) -> ProjectSettings:
        return replace(
            project, sources={name: one for name, one in project.sources.items() if name not in self.elsewhere}
        )

    def remember(self, built: ProjectSettings, state: State, held: Collection[str]) -> None:
        """`held` names the sources that the next build must look at again."""
        # After a build of named sources, the store may keep fields that only a whole build would drop.
        if (
            len(self._sources) <= LARGE
            or self.passed >= self._sources.keys()
            or built is not self._whole
            or self._named
        ):
            return
        refs = state.by_jurisdiction()
        for place in self._sources.keys() - self.passed:
            sources = [self._store.source(ref.address) for ref in refs[place]]
            mappings = (mapping for source in sources for mapping in source.definition.mappings)
            read = sorted({name for mapping in mappings for name in mapping.names.values()})
            self._marks.pop(place, None)
            with suppress(OSError, MunimentError):
                seen = list(self._statuses(place, read))
                # Only a time from well before the file was read is sure to differ after its next change.
                settled = all(status.st_ctime < self._started - TIMESTAMP_GRAIN for status in seen if status)
                if settled and not any(source.name in held for source in sources):
                    self._marks[place] = _Mark(self._digest(place, refs[place], seen), read)
        with suppress(MunimentError), Folder(home.cache()).draft() as draft:
            draft.file.write(msgspec.json.encode(self._marks))
            draft.publish(self._name, mend=True)

    def _load(self) -> dict[str, _Mark]:
        with suppress(OSError, msgspec.MsgspecError):
            return msgspec.json.decode((home.cache() / self._name).read_bytes(), type=dict[str, _Mark])
        return {}

    def _unchanged(self, place: str, refs: list[SourceRef]) -> bool:
        with suppress(OSError, MunimentError):
            mark = self._marks.get(place)
            return bool(mark and mark.digest == self._digest(place, refs, self._statuses(place, mark.read)))
        return False

    def _statuses(self, place: str, read: list[str]) -> Iterator[os.stat_result | None]:
        published = (file for name in self._sources.get(place, ()) for _, file in self._whole.sources[name].files)
        for name in (*published, *read):
            path = resolve(self._folder, name)
            try:
                files = files_at(path, name)
            except FileNotFoundError:
                yield None
            else:
                yield from (file.stat() for file in (path, *sorted((files or {}).values())))

    def _digest(self, place: str, refs: list[SourceRef], seen: Iterable[os.stat_result | None]) -> str:
        settings = [(name, self._whole.sources[name]) for name in self._sources.get(place, ())]
        digest = self._common.copy()
        digest.update(msgspec.json.encode([settings, refs, [status and signature(status) for status in seen]]))
        return digest.hexdigest()
