"""What tiles were made from. A source is resolved to a version when it is read: a name can come to mean another."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from muniment.deliver.files import address_of_file, path_from
from muniment.model.canonical import version_of
from muniment.model.captures import File
from muniment.model.tiles import Changed, Making, TileSource
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.support.errors import InputError
from muniment.tiles import GivenSources

_NAME = re.compile(r"\w[\w.-]{0,127}")
_MOVING = ("", "latest", "current", "newest", "head", "main", "master")
_STYLE = re.compile(r"style|font|label|sprite|glyph|\.(mss|mml|sld|qml|ttf|otf)$", re.IGNORECASE)


def checked_name(name: str, what: str) -> str:
    """The name, if it is fit for a tileset or a source. Otherwise raises InputError."""
    if not _NAME.fullmatch(name):
        raise InputError(f'"{name[:60]}" is no name for a {what}.', "Use letters, digits, _, . and -.")
    return name


def renderer_of(given: str) -> str:
    """NAME@VERSION as it was given. Raises InputError for a version that moves, such as "latest"."""
    name, _, version = given.rpartition("@")
    if not name.strip() or not given.isprintable() or version.strip().lower() in _MOVING:
        raise InputError(f'The renderer "{given}" has no fixed version.', "Write NAME@VERSION, as mapnik@4.0.2.")
    return given


def resolve_all(store: Store, folder: Path, given: GivenSources, *, style: bool = False) -> list[TileSource]:
    """Each source at the version that it has now."""
    if isinstance(given, Mapping):
        given = [f"{name}={os.fspath(path)}" for name, path in given.items()]
    elif isinstance(given, str):
        given = [given]
    view = StoreView.at(store) if given and store.ledger.size() else None
    return [resolve(one, folder, view, style=style) for one in given]


def resolve(given: str, folder: Path, view: StoreView | None, *, style: bool = False) -> TileSource:
    """NAME=PATH, NAME@VERSION, or the name of a source of the project."""
    name, *after_name = re.split("([=@])", given, maxsplit=1)
    mark, rest = after_name or ("", "")
    source = TileSource(checked_name(name, "source"), rest, "style" if style else "data")
    if not mark and view:
        captured = capture_of(view, name)
        if captured:
            return replace(source, version=captured, captured=True)
    if _STYLE.search(name):
        source = replace(source, kind="style")
    if mark == "=":
        path = Path(rest).absolute()
        if not rest or not path.exists():
            raise InputError(f"The source {name}: there is no file or folder {rest}.", "Check the path.")
        if _STYLE.fullmatch(path.suffix):
            source = replace(source, kind="style")
        return replace(source, version=hashed(path), path=path_from(folder, path))
    if rest.strip().lower() in _MOVING or not rest.isprintable():
        advice = f"Write {name}=PATH or {name}@VERSION. Only a source of the project may be named alone."
        raise InputError(f'The source "{given}" is not a version: tomorrow it could mean other data.', advice)
    return source


def distinct(sources: Iterable[TileSource]) -> tuple[TileSource, ...]:
    """The sources without repeats. Raises InputError if a name has two versions."""
    found: dict[str, TileSource] = {}
    for source in sources:
        if found.setdefault(source.name, source).version != source.version:
            raise InputError(
                f"The source {source.name} is given at two versions.", "Give each its own name, or its own run."
            )
    return tuple(found.values())


def capture_of(view: StoreView, name: str) -> str | None:
    """The address of a source's latest capture."""
    if all(ref.name != name for ref in view.whole.sources):
        return None
    source = view.source(name).until(view.as_of)
    if source.withdrawn or not source.tables:
        return None
    return source.capture_of(-1).address


def hashed(path: Path) -> str:
    """As its capture would be addressed. A shapefile counts with its sidecars."""
    from muniment.acquire.file import files_at

    files = files_at(path, path.name)
    if files is None:
        return address_of_file(path)
    return version_of([File(name, address_of_file(file)) for name, file in sorted(files.items())])


def differences(before: Making, after: Making) -> list[Changed]:
    """Each source that came, went or changed its version, and then the renderer if that changed."""
    old = {source.name: source.version for source in before.sources}
    new = {source.name: source.version for source in after.sources}
    kinds = {source.name: source.kind for source in (*before.sources, *after.sources)}
    found = [
        Changed(kind, name, old.get(name), new.get(name))
        for name, kind in kinds.items()
        if old.get(name) != new.get(name)
    ]
    if before.renderer != after.renderer:
        found.append(Changed("renderer", "renderer", before.renderer, after.renderer))
    return found
