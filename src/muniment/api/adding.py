"""Writing new sources into the project file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from muniment.api.base import Day, StrPath
from muniment.api.building import Building
from muniment.build.offers import Offers
from muniment.build.workers import Workers
from muniment.deliver.files import path_from, replacing
from muniment.model import clock
from muniment.model.added import Added, Choices
from muniment.model.names import fold
from muniment.model.reports import Built, Recipe, Recipes
from muniment.model.state import Source
from muniment.project import load, urls
from muniment.project.settings import SourceSettings
from muniment.resolve.view import StoreView
from muniment.store import Store, objects_at
from muniment.support.errors import FetchError, InputError

if TYPE_CHECKING:
    from muniment.read.reading import Reading

PLACEHOLDER = "local"
"""The jurisdiction of a source that names none, in a project that does not have exactly one."""


class Adding(Building):
    def add(
        self,
        file: StrPath,
        *,
        key: str | Sequence[str] = (),
        no_key: bool = False,
        jurisdiction: str | None = None,
        text: bool = False,
        name: str | None = None,
        published: Day = None,
        limit: int | None = None,
        crs: str | None = None,
        **options: str | int | Sequence[str] | None,
    ) -> Built:
        """Add a file or URL as a source, with a field for each column, and build. The result has `choices`.

        Without `key` or `no_key`, the one obvious key is taken, and InputError lists the likely ones if there is none.
        Each field gets the type of its column, unless `text`. `crs` is that of its shapes, and `options` are
        settings of the source, such as `sheet`.
        If `name` is a source already, the file is its next release, and the result has no `choices`.
        """
        keys = [key] if isinstance(key, str) else list(key)
        if keys and no_key:
            raise InputError("--key and --no-key contradict each other.", "Leave out one.")
        where, label = self._where(file, published)
        entry = where | {"jurisdiction": jurisdiction, "key": [] if no_key else _key_setting(keys) or None}
        entry |= {option: value for option, value in options.items() if value is not None}
        sources = load.parse(self._text()).sources
        if name in sources and crs:
            raise InputError(f"The source {name} already has its rules.", f"Leave out --crs, or set it in {load.FILE}.")
        if name in sources:
            return self._add_release(name, entry)
        if usual := next((other for other in sources if name and fold(other) == fold(name)), None):
            raise InputError(f'There is a source "{usual}", and no "{name}".', "Write it so, or give another --name.")
        return self._add_source(name, label, entry, text=text, crs=crs, limit=limit)

    def _add_source(
        self, name: str | None, label: str, given: dict[str, Any], *, text: bool, crs: str | None, limit: int | None
    ) -> Added:
        from muniment.build.spool import Opened
        from muniment.infer.example import example
        from muniment.infer.source import infer, opened, with_crs
        from muniment.project import scaffold

        before = self._text()
        sources = load.parse(before).sources
        chosen = name or scaffold.source_name(label, sources)
        entry = given | {"jurisdiction": given["jurisdiction"] or _default_jurisdiction(sources)}
        # A project with the source but none of its fields is enough to fetch it.
        bare = load.parse(scaffold.with_source(before, chosen, entry | {"key": "key"}, {})[0])
        new = bare.sources[chosen]
        if name is None:
            _refuse_twin(label, new, sources)
        self.folder.mkdir(parents=True, exist_ok=True)
        store = Store(objects_at(self._given_store or load.location(self.folder, bare.store)), create=True)
        with Offers(store, bare, self.folder, self._progress) as offers:
            known = self._stored_sources(store, offers)
            offer = offers.collect(known, first=True, limit=limit)[chosen][0]
            if failure := offers.failed.get(chosen):
                raise FetchError(f"{chosen}: {failure.reasons[0]}.", failure.advice)
            keys = None if given["key"] is None else _key_columns(given["key"])
            self._progress(f"{chosen}: {offer.name}, looking at its columns", 0, None)
            with opened(store.blobs, offer, new.options, keys or ()) as (reading, folder):
                if name is None and not offer.origin:
                    _refuse_lookalike(reading, given["jurisdiction"], keys, known, sources)
                found = infer(store.blobs, reading, folder, keys, _neighbours(new.jurisdiction, sources), text=text)
                entry["key"] = _key_setting(found.key)
                after, fields = scaffold.with_source(before, chosen, entry, with_crs(found.columns, crs))
                read = {chosen: Opened(str(offer.address), reading)}
                with self._rewriting(after):
                    workers = Workers(self._progress)
                    built = self._build(load.parse(after), store, offers, workers, limit=limit, opened=read)
        defaults = [setting for setting in ("key", "jurisdiction") if given[setting] is None]
        to_try = example(StoreView.at(store), chosen, fields, found.key)
        choices = Choices(chosen, found.key, new.jurisdiction, defaults, fields, to_try)
        return Added(**asdict(built), choices=choices)

    def _stored_sources(self, store: Store, offers: Offers) -> dict[str, Source]:
        stored = self._view().state.sources if store.ledger.size() else ()
        return {ref.name: store.source(ref.address) for ref in stored if ref.jurisdiction not in offers.scope.passed}

    def _add_release(self, name: str, entry: dict[str, Any]) -> Built:
        from muniment.project import scaffold

        text = scaffold.with_release(self._text(), name, entry)
        store = self._store(create=True)
        project = load.parse(text)
        with Offers(store, project, self.folder, self._progress) as offers, self._rewriting(text):
            return self._build(project, store, offers, Workers(self._progress))

    @contextmanager
    def _rewriting(self, text: str) -> Iterator[None]:
        """The project file becomes this text, but only if the block succeeds."""
        from muniment.project.scaffold import saved_like

        path = self.folder / load.FILE
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(saved_like(path.read_bytes() if path.exists() else b"", text))
            yield

    def recipes(self) -> Recipes:
        from muniment.project import recipes

        return Recipes([recipes.describe(name) for name in recipes.names()])

    def add_recipe(
        self, recipe: str, *, url: str | None = None, jurisdiction: str | None = None, mirror: str | None = None
    ) -> Recipe:
        """Write a recipe into the project file. Nothing is fetched until the next build.

        A template needs `url` and `jurisdiction`. `mirror` takes the place of every address's scheme and host.
        """
        from muniment.project import recipes

        text = recipes.with_recipe(self._text(), recipe, url, jurisdiction, mirror)
        with self._rewriting(text):
            load.parse(text)
        return recipes.describe(recipe)

    def _text(self) -> str:
        return load.read_text(self.folder) if (self.folder / load.FILE).exists() else ""

    def _where(self, file: StrPath, published: Day) -> tuple[dict[str, Any], str]:
        """The settings that say where a source is, and something to name it after."""
        if isinstance(file, str) and re.match(r"https?://", file, re.IGNORECASE):
            if published:
                raise InputError("A network source is dated by when it is fetched.", "Leave out --published.")
            words = [
                word
                for word in file.partition("?")[0].split("/")
                if word and not re.fullmatch(r"\d+|query|(Feature|Map)Server", word)
            ]
            return urls.recognise(file), words[-1]
        path = self.folder / file
        if not path.exists():
            raise InputError(f"There is no file {path}.", "Check the path.")
        written = path_from(self.folder, path)
        return {"path": written} if published is None else {"releases": {clock.parse_day(published): written}}, written


def _key_setting(columns: list[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else columns


def _key_columns(setting: object) -> list[str]:
    """The columns of a `key` that is not an expression."""
    if isinstance(setting, str):
        return [setting]
    return setting if isinstance(setting, list) else []


def _default_jurisdiction(sources: Mapping[str, SourceSettings]) -> str:
    used = {source.jurisdiction for source in sources.values()}
    return used.pop() if len(used) == 1 else PLACEHOLDER


def _neighbours(jurisdiction: str, sources: Mapping[str, SourceSettings]) -> list[str] | None:
    """The columns by which the jurisdiction's sources name its entities, or None if it has no source yet."""
    others = [source for source in sources.values() if source.jurisdiction == jurisdiction]
    if not others:
        return None
    return [column for source in others for column in _key_columns(source.entity or source.key)]


def _refuse_twin(path: str, new: SourceSettings, written: Mapping[str, SourceSettings]) -> None:
    for name, old in written.items():
        if path in dict(old.files).values() or (old.origin and old.origin == new.origin):
            raise InputError(f"{load.FILE} already has it, as sources.{name}.", "Build, or give a new --name.")


def _refuse_lookalike(
    reading: "Reading",
    jurisdiction: str | None,
    key: list[str] | None,
    built: Mapping[str, Source],
    written: Mapping[str, SourceSettings],
) -> None:
    """As a source of its own, next month's roll would lose to this month's in every field."""
    from muniment.read.protocol import hits

    for name, old in written.items():
        if not (old.files and jurisdiction in (None, old.jurisdiction) and name in built and built[name].tables):
            continue
        same_key = key is None or list(map(fold, key)) == list(map(fold, _key_columns(old.key)))
        header = built[name].tables[-1].header
        if same_key and 2 * hits(header, reading.columns) > max(len(header), len(reading.columns)):
            dated = " --published DATE" if old.releases else ""
            raise InputError(
                f"{reading.name} has most of the columns of the source {name}.",
                f"If it is the next release of that, add it with --name {name}{dated}. "
                "If not, give a new --name, or another --jurisdiction.",
            )
