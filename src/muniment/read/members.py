"""From a capture's files to the things to read: archives unpacked, and a layer's several files put together."""

import json
import secrets
import shutil
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from muniment.model.captures import Capture, File
from muniment.model.citations import DOCUMENT_READER
from muniment.model.layout import ReadOptions
from muniment.read.containers import Unpacker
from muniment.read.formats import FORMATS, PAGE_ENDINGS, format_of
from muniment.read.pages import QUERY
from muniment.read.protocol import Member
from muniment.read.recognise import layer_suffix
from muniment.store.blobs import Blobs
from muniment.support.errors import UnreadableError

Files = Path | Sequence[Member]
_SHAPEFILE = {".shp", ".shx", ".dbf", ".prj", ".cpg"}
_KNOWN = {".gz", *(ending for entry in FORMATS for ending in entry.endings)}
_DOCUMENTS = set(format_of("pdf").endings)
"""Members that are read only with a `pattern`, and then alone."""
_LOOSE = ("layer.shp", "layers.gdb")
"""What a shapefile or geodatabase is called in a capture of nothing else."""


@contextmanager
def files_of(blobs: Blobs, capture: Capture, scratch: Path, only: Container[str] | None = None) -> Iterator[Files]:
    """A capture's files on disk, for as long as the block lasts.

    With `only`, the files or pages that have other addresses are left out, and no record's position changes.
    """
    if not capture.listed:
        with blobs.as_file(capture.address, scratch) as path:
            yield path
        return
    folder, members = _new_folder(scratch), []
    service = None
    if capture.origin and capture.origin.kind != "url":
        service = capture.origin.kind
    for n, file in enumerate(blobs.get_json(capture.address, list[File])):
        is_metadata = service and n == 0
        if only is None or file.address in only or is_metadata:
            members.append(Member(file.name, blobs.copy(file.address, folder / f"{n:06d}")))
        elif service:
            (folder / f"{n:06d}").write_bytes(format_of(service).empty_page)
    if service and capture.origin:
        (folder / QUERY).write_text(json.dumps(capture.origin.query))
        # A service's reader is given the folder: its metadata first, then its pages.
        members = [Member("", folder, service)]
    yield members
    shutil.rmtree(folder, ignore_errors=True)  # Windows keeps a file that is still mapped


def find_members(files: Files, options: ReadOptions, scratch: Path) -> list[Member]:
    """The members that could hold records, or those that `member` names."""
    if options.document:  # a Word file is a zip, and must stay one
        if not isinstance(files, Path):
            raise UnreadableError("a document is one file, and this is a folder.", "Name the file.")
        return [Member("", files, DOCUMENT_READER)]
    endings = _DOCUMENTS if options.pattern else _KNOWN - _DOCUMENTS

    def wanted(name: str) -> bool:
        if options.member is None:
            return _suffix(name) in endings
        spellings = (name, PurePosixPath(name).name)
        return any(spelling == options.member or fnmatch(spelling, options.member) for spelling in spellings)

    members = unpack(files, wanted, scratch)
    if options.member is None:  # XML that is neither GML nor KML is a layer's metadata
        members = [member for member in members if member.reader or _suffix(member.name) != ".xml"]
    # Web pages beside other data only describe it.
    return [member for member in members if _suffix(member.name) not in PAGE_ENDINGS] or members


def other_members(files: Files, scratch: Path) -> list[Member]:
    """The members whose endings say nothing of their format."""
    members = unpack(files, lambda name: _suffix(name) not in _KNOWN, scratch)
    return [member for member in members if member.name]


def member_names(files: Files, scratch: Path) -> list[str]:
    """What an archive or folder holds, for a message."""
    names: set[str] = set()

    def note(name: str) -> bool:
        names.add(name)
        return False

    unpack(files, note, scratch)
    return sorted(names)


def unpack(files: Files, wanted: Callable[[str], bool], scratch: Path) -> list[Member]:
    """The wanted members, in order of name. A layer is always a copy in a folder of its own."""

    def needed(name: str) -> bool:
        return wanted(name) or _layer_of(name) is not None

    found: list[Member] = []
    if isinstance(files, Path):
        files = [Member("", files)]
    for given in files:
        if given.reader:
            found.append(given)
        elif not given.name or needed(given.name) or _suffix(given.name) == ".zip":
            found += Unpacker(given, scratch).members(given, needed)
    layers: dict[str, list[Member]] = {}
    for member in found:
        if layer := _layer_of(member.name):
            layers.setdefault(layer, []).append(member)
    members = [_named_for_gdal(member, scratch) for member in found if not _layer_of(member.name)]
    for layer, parts in layers.items():
        if whole := _gather(layer, parts, scratch):
            members.append(whole)
    return [member for member in sorted(members) if not member.name or wanted(member.name)]


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _layer_of(name: str) -> str | None:
    """The geodatabase, or the shapefile without its ending, that a file is part of."""
    path = PurePosixPath(name)
    if path.parent.suffix.lower() == ".gdb":
        return str(path.parent)
    if _suffix(name) in _SHAPEFILE:
        return str(path.with_suffix(""))
    return None


def _gather(layer: str, parts: list[Member], scratch: Path) -> Member | None:
    """GDAL finds a layer's files by their names, in one folder."""
    folder = _new_folder(scratch)
    if _suffix(layer) == ".gdb":
        name, path = layer, folder / "layers.gdb"
        path.mkdir()
        targets = [path / PurePosixPath(part.name).name.replace("\\", "_") for part in parts]
    else:
        main = next((part.name for suffix in (".shp", ".dbf") for part in parts if _suffix(part.name) == suffix), None)
        if main is None:
            return None
        name, path = main, folder / f"layer{_suffix(main)}"
        targets = [folder / f"layer{_suffix(part.name)}" for part in parts]
    for part, target in zip(parts, targets, strict=True):
        shutil.copyfile(part.path, target)
    if name in _LOOSE:
        name = ""
    return Member(name, path, "gis")


def _named_for_gdal(member: Member, scratch: Path) -> Member:
    """GDAL picks a driver by a file's name, and must never pick one that follows references to other files."""
    if member.reader:
        return member
    suffix = layer_suffix(member.path)
    if suffix is None:
        return member
    return Member(member.name, shutil.copyfile(member.path, _new_folder(scratch) / f"layer{suffix}"), "gis")


def _new_folder(scratch: Path) -> Path:
    folder = scratch / secrets.token_hex(8)
    folder.mkdir()
    return folder
