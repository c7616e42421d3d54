"""Where a command may not write: over or among a project's inputs, in a store, or over a signing key.

Names are compared without regard to case, since a project goes from one system to another.
"""

import codecs
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from muniment.acquire.file import SIDECARS
from muniment.project import load
from muniment.project.settings import ProjectSettings, resolve
from muniment.resolve.view import StoreView
from muniment.rules.python_code import files_of
from muniment.store import MARKER, home
from muniment.support.errors import InputError, MunimentError

_QUOTED = re.compile(r"""(?=["']([^"'\n]+)["'])""")


def check_output(path: Path, project: Path, view: Callable[[], StoreView], *, restoring: bool = False) -> None:
    """Raises InputError if a file may not be written there. With `restoring`, it may be an input that is missing."""
    place = _Place(path)
    for folder in place.folders:
        if (folder / MARKER).is_file() and (folder / "ledger").is_dir():
            raise InputError(f"{path} is inside the store {folder}.", "Write somewhere else.")
    for own in home.private_paths():
        if place.is_at(own) or place.is_in(own):
            raise InputError(f"{path} is where your signing key or checkpoints are kept.", "Write somewhere else.")

    # With --store, or from another folder, the project whose file this is may not be the one that was named.
    around = [folder for folder in place.folders if (folder / load.FILE).is_file()]
    for folder in dict.fromkeys([_real(project), *around]):
        for given in _inputs(folder, view):
            if place.is_at(given) and not (restoring and not path.exists()):
                raise InputError(f"{path} is one of the project's inputs, {given}.", "Write to another file.")
            if place.is_in(given):
                raise InputError(
                    f"{path} is in {given}, one of the project's inputs, and a build would read it.",
                    "Write outside that folder.",
                )


class _Place:
    """A path, under each name by which it can be reached."""

    def __init__(self, path: Path) -> None:
        names = _names(path)
        self._names = set(map(_folded, names))
        self._file = _identity(path)
        self.folders = list(dict.fromkeys(folder for name in names for folder in name.parents))
        self._folder_names = set(map(_folded, self.folders))
        self._folder_files = set(filter(None, map(_identity, self.folders)))

    def is_at(self, other: Path) -> bool:
        if self._file and self._file == _identity(other):
            return True
        return not self._names.isdisjoint(map(_folded, _names(other)))

    def is_in(self, folder: Path) -> bool:
        """Also by way of a link in that folder."""
        if _folded(_real(folder)) in self._folder_names or _identity(folder) in self._folder_files:
            return True
        if not os.path.isdir(folder):  # noqa: PTH112 (it never raises)
            return False
        return any(self.is_at(member) for member in folder.rglob("*") if self._file or member.is_symlink())


def _names(path: Path) -> list[Path]:
    """Where it leads; and if it is a link, where that lies."""
    if path.is_symlink():
        return [_real(path), _real(path.parent) / path.name]
    return [_real(path)]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a loop of links


def _folded(path: Path) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold()


def _identity(path: Path) -> tuple[int, int] | None:
    """What hard links share. Some network drives give every file the number 0."""
    with suppress(OSError, ValueError):
        found = path.stat()
        if found.st_ino:
            return found.st_dev, found.st_ino
    return None


def _inputs(project: Path, view: Callable[[], StoreView]) -> Iterator[Path]:
    """Files and folders, which need not exist."""
    yield project / load.FILE
    try:
        names = list(_named_in_settings(project))
    except (MunimentError, OSError):  # the store answers even while the project file, or a rule, is being mended
        is_project = (project / load.FILE).exists() or (project / ProjectSettings().store).exists()
        if not is_project:
            return
        names = [*_named_in_store(view), *_named_in_text(project)]
    for name in dict.fromkeys(names):
        with suppress(RuntimeError, ValueError):  # it cannot be a path
            path = resolve(project, name)
            yield path
            if path.suffix.lower() == ".shp":
                yield from (path.with_name(path.stem + ending) for ending in SIDECARS)


def _named_in_settings(project: Path) -> Iterator[str]:
    sources = load.load(project).sources.values()
    rules = [rule for source in sources for rule in source.rules]
    yield from (name for source in sources for _, name in source.files)
    yield from (name for rule in rules for name in rule.files)
    for reference in {rule.python for rule in rules if rule.python}:
        yield from map(str, files_of(reference, project))


def _named_in_store(view: Callable[[], StoreView]) -> Iterator[str]:
    with suppress(MunimentError):
        for source in view().every_source():
            yield from (capture.name for capture in source.captures if capture.is_project_file)
            for mapping in source.definition.mappings:
                if mapping.rule.code:
                    yield from mapping.rule.code.files


def _named_in_text(project: Path) -> Iterator[str]:
    """Whatever is in quotes and exists. The store has no name for a lookup table, nor for what is yet to be built."""
    with suppress(OSError):
        data = (project / load.FILE).read_bytes()
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_utf16 else "utf-8", "replace")
        for quoted in set(_QUOTED.findall(text)):
            name = re.sub(r"(?<=\.py):\w+$", "", quoted).replace("\\", "/")
            with suppress(OSError, ValueError):
                path = project / name
                if path.exists() and not (project.is_relative_to(_real(path)) or (path / MARKER).exists()):
                    yield name
