"""A BagIt bag in a zip file, and the seal over all of it."""

import hashlib
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from muniment.model import clock
from muniment.support.version import __version__

_UNSAFE = re.compile(r"[^A-Za-z0-9_. -]")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class Bag:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._hashes: dict[str, str] = {}
        self._taken: set[str] = set()
        self._payload = 0

    def place(self, wanted: str) -> str:
        """A free path for a file, made of what every system can unpack. Published names may hold anything."""
        parts = [_UNSAFE.sub("_", part)[-80:].strip(". -") for part in wanted.split("/")]
        path = PurePosixPath("data", *(f"_{part}" if _DEVICE.match(part) else part for part in parts if part))
        candidates = (
            str(path.with_stem(f"{path.stem}-{n}") if n > 1 else path) for n in range(1, len(self._taken) + 2)
        )
        found = next(name for name in candidates if name.lower() not in self._taken)
        self._taken.add(found.lower())
        return found

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        digest, info = hashlib.sha256(), zipfile.ZipInfo(path, tuple(map(int, re.findall(r"\d+", clock.now())[:6])))  # type: ignore[arg-type]
        info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
        with self._archive.open(info, "w", force_zip64=path.startswith("data/")) as file:
            for chunk in chunks:
                digest.update(chunk)
                self._payload += file.write(chunk) * path.startswith("data/")
        self._hashes[path] = digest.hexdigest()

    def seal(self, key: str, sign: Callable[[str], str]) -> None:
        payload = sum(path.startswith("data/") for path in self._hashes)
        about = f"Bag-Software-Agent: Muniment {__version__}\nBagging-Date: {clock.now()[:10]}\n"
        about += f"Payload-Oxum: {self._payload}.{payload}\n"
        self.write("bagit.txt", [b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"])
        self.write("bag-info.txt", [about.encode()])
        lines = {path: f"{digest}  {path}\n" for path, digest in sorted(self._hashes.items())}
        for name, inside in (("manifest-sha256.txt", True), ("tagmanifest-sha256.txt", False)):
            self.write(name, [line.encode() for path, line in lines.items() if path.startswith("data/") == inside])
        self.write("seal.txt", [sign(f"muniment bundle 1\n{key}\n{''.join(lines.values())}").encode()])
