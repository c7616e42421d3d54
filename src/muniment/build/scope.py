"""Which jurisdictions a build passes over: those that it was not asked about, or in which nothing can have changed.

In a large project this machine keeps a mark for each jurisdiction that a build left with nothing held: the hash of its
settings and Python, the store's fields and its sources' addresses there, and the name, inode, size and times of its
files. Marks are a cache.
"""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from muniment.acquire.file import files_at
from muniment.build.workers import SOFTWARE
from muniment.model.canonical import short, version_of
from muniment.model.state import SourceRef, State
from muniment.project.settings import ProjectSettings, resolve
from muniment.rules import python_code
from muniment.store import Store, home
from muniment.store.blobs import TIMESTAMP_GRAIN, signature
from muniment.store.folder import Folder
from muniment.support.errors import InputError, MunimentError, suggest

LARGE = 20
"""With no more jurisdictions than this, a build hashes every file and table that it was asked about."""


class Scope:
    """The sources that a build was `asked` about, the jurisdictions `passed` over, and the sources `elsewhere`."""

    def __init__(
        self, store: Store, project: ProjectSettings, folder: Path, named: Collection[str], *, refresh: bool
    ) -> None:
        self._store, self._whole, self._folder, self._started = store, project, folder, time.time()
        self.named = bool(named)
        self._code = cache(lambda spec: python_code.measure(spec, folder, store.blobs))
        self._sources = defaultdict[str, list[str]](list)
        for name, source in project.sources.items():
            self._sources[source.jurisdiction].append(name)
        self.asked = self._sources_named(named)
        head = store.ledger.head()
        state = store.state(head.run.state) if head else State()
        self._name = f"builds/{store.id}/{short(version_of(str(folder)), 32)}.json"
        self._marks = self._load() if len(self._sources) > LARGE else {}

        stored = state.by_jurisdiction().keys()
        wanted = {project.sources[name].jurisdiction for name in self.asked}
        if not named:
            wanted = (wanted | stored) - self._unchanged(state, wanted)
            if refresh:
                wanted |= {source.jurisdiction for source in project.sources.values() if source.origin}
        for ref in state.sources:  # a source that has moved is rebuilt in both places
            now = project.sources.get(ref.name)
            if now and now.jurisdiction != ref.jurisdiction:
                wanted |= {ref.jurisdiction, now.jurisdiction}
        self.passed = frozenset({*self._sources, *stored} - wanted)
        self.elsewhere = {name for name, source in project.sources.items() if source.jurisdiction in self.passed}

    def narrowed(self, project: ProjectSettings) -> ProjectSettings:
        """The project without the sources of the jurisdictions that are passed over."""
        sources = {name: source for name, source in project.sources.items() if name not in self.elsewhere}
        return replace(project, sources=sources)

    def remember(self, built: ProjectSettings, state: State, held: Collection[str]) -> None:
        """Mark the jurisdictions that were built. `held` names the sources that the next build must look at again."""
        places = self._sources.keys() - self.passed
        if len(self._sources) <= LARGE or built is not self._whole or not places:
            return
        waiting = {ref.jurisdiction for ref in state.sources if ref.name in held}
        marks = {place: mark for place, mark in self._marks.items() if place not in places}
        with suppress(MunimentError), Folder(home.cache()).draft() as draft:
            draft.file.write(msgspec.json.encode(marks | self._measure(state, places - waiting)))
            draft.publish(self._name, mend=True)

    def _sources_named(self, named: Collection[str]) -> set[str]:
        """The sources that have one of these names, or whose jurisdiction has. All of them, if none is given."""
        sources = self._whole.sources
        if not named:
            return set(sources)
        for name in named:
            if name not in sources and name not in self._sources:
                problem = f'The project has no source or jurisdiction "{name}".'
                raise InputError(problem, suggest(name, [*sources, *self._sources]))
        return {name for name, source in sources.items() if name in named or source.jurisdiction in named}

    def _unchanged(self, state: State, places: set[str]) -> set[str]:
        now = self._measure(state, self._marks.keys() & places)
        return {place for place, mark in now.items() if mark == self._marks[place]}

    def _load(self) -> dict[str, str]:
        with suppress(OSError, msgspec.MsgspecError):
            return msgspec.json.decode((home.cache() / self._name).read_bytes(), type=dict[str, str])
        return {}

    def _measure(self, state: State, places: Iterable[str]) -> dict[str, str]:
        """A mark for each of these jurisdictions that can have one."""
        fields = self._whole.fields_by_kind, state.fields_by_kind
        common = msgspec.json.encode([SOFTWARE, *fields, len(self._store.gone.removals)])
        start, refs = hashlib.sha256(common), state.by_jurisdiction()
        marks = {}
        for place in places:
            with suppress(OSError, MunimentError):
                if inputs := self._inputs(place, refs.get(place)):
                    digest = start.copy()
                    digest.update(inputs)
                    marks[place] = digest.hexdigest()
        return marks

    def _inputs(self, place: str, stored: list[SourceRef] | None) -> bytes | None:
        """All that one jurisdiction's build depends on, encoded. None if one of its files has only just changed."""
        sources = {name: self._whole.sources[name] for name in self._sources[place]}
        rules = [rule for source in sources.values() for rule in source.rules]
        code = [self._code(rule.python) for rule in rules if rule.python]
        names = [file for source in sources.values() for _, file in source.files]
        names += [file for rule in rules for file in rule.files]
        names += [file for measured, _ in code for file in measured.files]
        statuses = [pair for name in dict.fromkeys(names) for pair in self._statuses(name)]
        # Only a time from well before the file was read is sure to differ after its next change.
        if any(status.st_ctime >= self._started - TIMESTAMP_GRAIN for _, status in statuses):
            return None
        signatures = [(name, signature(status)) for name, status in statuses]
        return msgspec.json.encode([sources, code, stored, signatures])

    def _statuses(self, name: str) -> list[tuple[str, os.stat_result]]:
        try:
            path = resolve(self._folder, name)
            inner = files_at(path, name) or {}
        except FileNotFoundError:
            return []
        return [(name, path.stat()), *((member, file.stat()) for member, file in sorted(inner.items()))]
