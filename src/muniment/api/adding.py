"""Writing new sources into the project file."""

import re
from collections.abc import Mapping, Sequence
from os.path import relpath
from pathlib import Path
from typing import Any

from muniment.acquire.offer import Offer
from muniment.api.base import Day, StrPath
from muniment.api.building import Building
from muniment.api.offers import Offers
from muniment.errors import FetchError, InputError, choices, suggest
from muniment.model import clock
from muniment.model.names import find_column, fold
from muniment.model.reports import Built, Recipe, Recipes
from muniment.model.state import Source
from muniment.project import load, urls
from muniment.project.settings import SourceSettings
from muniment.store import Store, objects_at
from muniment.workers import Workers


class Adding(Building):
    def add(
        self,
        file: StrPath,
        *,
        key: str | Sequence[str] = (),
        jurisdiction: str | None = None,
        name: str | None = None,
        published: Day = None,
        limit: int | None = None,
        **options: str | None,
    ) -> Built:
        """Add a file or URL as a source, a field for each column, and build. `options` are settings such as sheet.

        If `name` is a source already, the file is its next release.
        """
        from muniment.api.coverage import natures_offered
        from muniment.project import scaffold

        keys, text = [key] if isinstance(key, str) else list(key), self._text()
        where, label = self._where(file, published)
        sources = load.parse(text).sources
        entry = where | {"jurisdiction": jurisdiction, "key": keys[0] if len(keys) == 1 else keys or None}
        entry |= {option: value for option, value in options.items() if value is not None}
        if name in sources:
            return self._add_release(text, name, entry)
        if usual := next((other for other in sources if name and fold(other) == fold(name)), None):
            raise InputError(f'There is a source "{usual}", and no "{name}".', "Write it so, or give another --name.")
        if not jurisdiction:
            raise InputError("A new source needs --jurisdiction.", "For the next release of one, give its --name.")
        chosen = name or scaffold.source_name(label, sources)
        bare = load.parse(scaffold.with_source(text, chosen, entry | {"key": entry["key"] or "key"}, {}))
        for other, source in sources.items() if name is None else ():
            if label in dict(source.files).values() or (source.origin and source.origin == bare.sources[chosen].origin):
                raise InputError(f"{load.FILE} already has it, as sources.{other}.", "Build, or give a new --name.")
        self.folder.mkdir(parents=True, exist_ok=True)
        store = Store(objects_at(self._given_store or load.location(self.folder, bare.store)), create=True)
        with Offers(store, bare, self.folder, self._progress) as offers:
            stored = self._moment().state.sources if store.ledger.size() else ()
            known = {
                ref.name: store.source(ref.address) for ref in stored if ref.jurisdiction not in offers.scope.passed
            }
            offer: Offer = offers.collect(known, first=True, limit=limit if keys else 1)[chosen][0]
            if failure := offers.failed.get(chosen):
                raise FetchError(f"{chosen}: {failure.reasons[0]}.", failure.advice)
            natures = natures_offered(store.blobs, offer, bare.sources[chosen].options, keys)
            if not keys:
                raise InputError(f"Say with --key which column identifies a record of {offer.name}.", choices(natures))
            for column in keys:
                if find_column((column,), list(natures)) is None:
                    raise InputError(f'{offer.name} has no column "{column}".', suggest(column, natures))
            if name is None and not offer.origin:
                _refuse_lookalike(offer.name, bare.sources[chosen], list(natures), known, sources)
            kinds = {
                column: "geometry" if nature.crs else "timestamp" if nature.epoch else "text"
                for column, nature in natures.items()
            }
            text = scaffold.with_source(text, chosen, entry, kinds)
            return self._build_as(text, store, offers, limit)

    def _add_release(self, text: str, name: str, entry: dict[str, Any]) -> Built:
        from muniment.project import scaffold

        text = scaffold.with_release(text, name, entry)
        store = self._store(create=True)
        with Offers(store, load.parse(text), self.folder, self._progress) as offers:
            return self._build_as(text, store, offers)

    def _build_as(self, text: str, store: Store, offers: Offers, limit: int | None = None) -> Built:
        """The project file changes only if the build that it describes succeeds."""
        from muniment.deliver.files import replacing

        with replacing(self.folder / load.FILE) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
            return self._build(load.parse(text), store, offers, Workers(self._progress), limit=limit)

    def recipes(self) -> Recipes:
        from muniment.project import recipes

        return Recipes([recipes.describe(name) for name in recipes.names()])

    def add_recipe(
        self, recipe: str, *, url: str | None = None, jurisdiction: str | None = None, mirror: str | None = None
    ) -> Recipe:
        """Write a recipe into the project file. Nothing is fetched until the next build.

        A template needs `url` and `jurisdiction`. `mirror` takes the place of every address's scheme and host.
        """
        from muniment.deliver.files import replacing
        from muniment.project import recipes

        text = recipes.with_recipe(self._text(), recipe, url, jurisdiction, mirror)
        load.parse(text)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / load.FILE) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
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
        written = Path(relpath(path, self.folder)).as_posix()
        return {"path": written} if published is None else {"releases": {clock.parse_day(published): written}}, written


def _refuse_lookalike(
    file: str,
    new: SourceSettings,
    columns: Sequence[str],
    built: Mapping[str, Source],
    written: Mapping[str, SourceSettings],
) -> None:
    """As a source of its own, next month's roll would lose to this month's in every field."""
    from muniment.read.protocol import hits

    for name, old in written.items():
        alike = old.files and (old.jurisdiction, old.key) == (new.jurisdiction, new.key)
        header = built[name].tables[-1].header if alike and name in built and built[name].tables else ()
        if 2 * hits(header, columns) > max(len(header), len(columns)):
            dated = " --published DATE" if old.releases else ""
            raise InputError(
                f"{file} has most of the columns of the source {name}.",
                f"If it is the next release of that, add it with --name {name}{dated}. If not, give a new --name.",
            )
