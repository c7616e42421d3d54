"""A BagIt bag, the seal over all of it, and its zip file."""

import hashlib
import re
import shutil
import zipfile
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path, PurePosixPath

from muniment.model import clock
from muniment.support.version import __version__

_UNSAFE = re.compile(r"[^A-Za-z0-9_. -]")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class Bag:
    """Writes files into a folder and hashes them on the way. `seal` comes last, and then `zip`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}
        self._taken: set[str] = set()
        self._payload_bytes = 0
        self.paths: dict[str, str] = {}
        """The path of each blob, by its address."""

    def place(self, wanted: str) -> str:
        """A free path for a file, made of what every system can unpack. Published names may hold anything."""
        path = PurePosixPath("data", *map(_safe_name, wanted.split("/")))
        found = str(path)
        number = 1
        while found.lower() in self._taken:
            number += 1
            found = str(path.with_stem(f"{path.stem}-{number}"))
        self._taken.add(found.lower())
        return found

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        """Add a file, and note its hash for the manifests."""
        digest, target = hashlib.sha256(), self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        if _is_payload(path):
            self._payload_bytes += target.stat().st_size
        self.hashes[path] = digest.hexdigest()

    def write_blob(self, wanted: str, address: str, chunks: Iterable[bytes]) -> None:
        """Add a file that is known by its address, at a free path like the wanted one, unless it is there already."""
        if address not in self.paths:
            self.paths[address] = self.place(wanted)
            self.write(self.paths[address], chunks)

    def seal(self, key: str, sign: Callable[[str], str]) -> None:
        """Write BagIt's own files, and `seal.txt`: a signed list of the hash of every file but the two manifests."""
        payload_files = sum(map(_is_payload, self.hashes))
        about = (
            f"Bag-Software-Agent: Muniment {__version__}\n"
            f"Bagging-Date: {clock.now()[:10]}\n"
            f"Payload-Oxum: {self._payload_bytes}.{payload_files}\n"
        )
        self.write("bagit.txt", [b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"])
        self.write("bag-info.txt", [about.encode()])
        lines = {path: f"{digest}  {path}\n" for path, digest in sorted(self.hashes.items())}
        self.write("manifest-sha256.txt", [line.encode() for path, line in lines.items() if _is_payload(path)])
        self.write("tagmanifest-sha256.txt", [line.encode() for path, line in lines.items() if not _is_payload(path)])
        self.write("seal.txt", [sign(f"muniment bundle 2\n{key}\n{''.join(lines.values())}").encode()])

    def zip(self, target: Path) -> None:
        """Put every file in a zip archive."""
        made = datetime.fromisoformat(clock.now()).timetuple()[:6]
        with zipfile.ZipFile(target, "w") as archive:
            for path in self.hashes:
                info = zipfile.ZipInfo(path, made)
                info.compress_type = zipfile.ZIP_DEFLATED
                info.external_attr = 0o100644 << 16  # a regular file that anyone may read
                with (
                    (self.folder / path).open("rb") as file,
                    archive.open(info, "w", force_zip64=_is_payload(path)) as to,
                ):
                    shutil.copyfileobj(file, to)


def _is_payload(path: str) -> bool:
    return path.startswith("data/")


def _safe_name(name: str) -> str:
    safe = _UNSAFE.sub("_", name)[-80:].strip(". -")
    if _DEVICE.match(safe):  # Windows keeps these names for itself
        return f"_{safe}"
    return safe
