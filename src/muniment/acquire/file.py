"""A publication on this machine: a file, a shapefile with its sidecars, or a folder."""

from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from muniment.acquire.offer import Offer, put_list
from muniment.model.captures import Capture, File
from muniment.store.blobs import Blobs
from muniment.support.errors import DamageError, InputError

MAX_FILES = 10_000
SIDECARS = {".shp", ".shx", ".dbf", ".prj", ".cpg", ".qpj", ".qix", ".sbn", ".sbx", ".shp.xml", ".qmd"}
_ALONE = ""
"""In place of the name of a file that is a publication by itself."""


def acquire(
    blobs: Blobs,
    path: Path,
    name: str,
    published: str | None,
    *,
    surely_new: bool = False,
    like: Capture | Offer | None = None,
) -> Offer:
    """Store what is at a path, as deltas of what it is `like` if that pays. If nothing is, the offer has no address."""
    try:
        _refuse_unsaved_edits(path, name)
        files = files_at(path, name)
        earlier = _files_of(blobs, like)
        if files is None:
            address = blobs.put_file(path, surely_new=surely_new, like=earlier.get(_ALONE))
            return Offer(published, name, address, path.stat().st_size)
        stored = [(inner, blobs.put_file(file, like=earlier.get(inner))) for inner, file in sorted(files.items())]
        address = put_list(blobs, stored)
        return Offer(published, name, address, sum(file.stat().st_size for file in files.values()), listed=True)
    except (FileNotFoundError, NotADirectoryError):
        return Offer(published, name)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.", "Name a file that you may read.") from None


def _files_of(blobs: Blobs, publication: Capture | Offer | None) -> dict[str, str]:
    """The address of each of its files, by name."""
    if not (publication and publication.address):
        return {}
    if not publication.listed:
        return {_ALONE: publication.address}
    with suppress(DamageError):
        return {file.name: file.address for file in blobs.get_json(publication.address, list[File])}
    return {}


def files_at(path: Path, name: str) -> dict[str, Path] | None:
    """The files of a folder or shapefile, by their names in the capture. None for a file that stands alone."""
    mode = path.stat().st_mode
    if S_ISREG(mode) and path.suffix.lower() != ".shp":
        return None
    files = _in_folder(path, name) if S_ISDIR(mode) else _sidecars(path)
    if not files:
        raise InputError(f"{name} is not a regular file, or a folder with files.", "Check the path.")
    return files


def _refuse_unsaved_edits(path: Path, name: str) -> None:
    """While a GeoPackage is open, its latest edits are in a log beside it, and the file alone is out of date."""
    logs = path.rglob("*.gpkg-wal") if path.is_dir() else [Path(f"{path}-wal")]
    for log in logs:
        if log.is_file() and log.stat().st_size:
            raise InputError(
                f"{name} has edits that are still in {log.name}.",
                "Close the program that has it open. If none has, open it in one and close it again.",
            )


def _sidecars(path: Path) -> dict[str, Path]:
    """Listed without the shapefile's own name, so that renaming it changes no token."""
    beside = (file for file in path.parent.iterdir() if file.name.startswith(path.stem) and file.is_file())
    endings = {file.name[len(path.stem) :].lower(): file for file in beside}
    return {f"layer{ending}": file for ending, file in endings.items() if ending in SIDECARS}


def _in_folder(folder: Path, name: str) -> dict[str, Path]:
    if (folder / "muniment.toml").exists():
        raise InputError(f"{name} is not a regular file, but a project's folder.", "Name a file, or a folder of data.")
    prefix = "layers.gdb/" if folder.suffix.lower() == ".gdb" else ""
    files = {}
    for file in folder.rglob("*"):
        inner = file.relative_to(folder)
        hidden = any(part.startswith((".", "~$")) for part in inner.parts)
        if file.is_file() and file.suffix != ".lock" and not hidden:
            files[prefix + inner.as_posix()] = file
        if len(files) > MAX_FILES:
            raise InputError(f"{name} has more than the limit of {MAX_FILES:,} files.", "Name a smaller folder.")
    return files
