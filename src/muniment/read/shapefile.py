"""What must be settled about a shapefile before GDAL reads it. Its files are scratch copies, and may be removed."""

import codecs
import re
from pathlib import Path

from muniment.read.gdal import pyogrio
from muniment.support.errors import UnreadableError

_LANGUAGE_BYTE = 29
_NO_LANGUAGE = (0x00, 0x57)
"""0x57 is "ANSI", which most programs write whatever the text is."""
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{5}")
"""A word of nothing but accented letters is Cyrillic, Greek or the like."""


def require_sidecars(path: Path) -> None:
    """Raises UnreadableError if one of its files is missing or cut short."""
    for suffix in (".shx", ".dbf"):
        if path.suffix == ".shp" and not path.with_suffix(suffix).exists():
            raise UnreadableError(f"its {suffix} file is missing.", "Keep a shapefile's files together, or zip them.")
    with path.with_suffix(".dbf").open("rb") as file:
        header = file.read(12)
    rows, start, width = (int.from_bytes(header[a:b], "little") for a, b in ((4, 8), (8, 10), (10, 12)))
    if len(header) < 12 or path.with_suffix(".dbf").stat().st_size < max(start, _LANGUAGE_BYTE + 1) + rows * width:
        raise UnreadableError("its .dbf file is cut short.", "Download it again.")
    if path.suffix == ".shp":
        with path.open("rb") as file:
            if path.stat().st_size < 2 * int.from_bytes(file.read(28)[24:], "big"):
                raise UnreadableError("its .shp file is cut short.", "Download it again.")


def set_aside_broken_prj(path: Path) -> bool:
    """Whether the .prj was unreadable. The layer then has no system, and `crs` can give it one."""
    try:
        pyogrio.read_info(path, encoding="iso-8859-1")
    except (pyogrio.errors.CRSError, UnicodeDecodeError):
        path.with_suffix(".prj").unlink(missing_ok=True)
        return True
    return False


def choose_encoding(path: Path) -> tuple[str | None, str | None]:
    """The encoding, or None to leave it to GDAL; and a note, if the choice was not the file's own.

    The .cpg comes first, then the code page in the .dbf. Either is often false of UTF-8, which shows in the text.
    """
    declared = _cpg(path)
    with path.with_suffix(".dbf").open("rb") as file:
        has_language = file.read(32)[_LANGUAGE_BYTE] not in _NO_LANGUAGE
    letters, strays, is_western = _survey(path.with_suffix(".dbf"))
    if not letters and not strays:
        return declared or "utf-8", None
    # A field's width may cut a UTF-8 letter in two, and another code page may spell one by chance.
    if declared == "utf-8":
        is_utf8 = letters > 0
    else:
        is_utf8 = letters > 2 * strays
    if declared and is_utf8 == (declared == "utf-8"):
        return declared, None
    if not is_utf8:
        if declared:
            path.with_suffix(".cpg").unlink()
        named = has_language or path.with_suffix(".cpg").exists()
        if named and pyogrio.read_info(path)["encoding"] == "UTF-8":  # GDAL knows the code page, and recodes it
            return None, None
        if not is_western:
            raise UnreadableError(
                "its text is neither UTF-8 nor Western, and it does not name its code page.",
                'Set `encoding`, as to "cp1251".',
            )
    found = "utf-8" if is_utf8 else "windows-1252"
    if declared:
        return found, f"its .cpg says {declared}, but its text is {found}"
    return found, f"it has no .cpg, and its text looks like {found}"


def _cpg(path: Path) -> str | None:
    page = path.with_suffix(".cpg")
    if not page.exists():
        return None
    written = page.read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1").strip()
    try:
        return codecs.lookup(re.sub(r"^(ANSI |OEM )?(?=[0-9]+$)", "cp", written).replace("cp8859", "iso8859_")).name
    except (LookupError, ValueError):
        if not re.search("[0-9]", written):
            page.unlink()  # such as "System", which would only hide the .dbf's own code page from GDAL
        return None


def _survey(dbf: Path) -> tuple[int, int, bool]:
    """Its count of UTF-8 letters beyond ASCII, its count of other such bytes, and whether it could be Western."""
    letters, strays, is_western = 0, 0, True
    with dbf.open("rb") as file:
        header = file.read(32)
        descriptors = file.read(max(int.from_bytes(header[8:10], "little") - 32, 0))
        names = b" ".join(descriptors[at : at + 11].partition(b"\0")[0] for at in range(0, len(descriptors) - 31, 32))
        rows_at_once = max(int.from_bytes(header[10:12], "little"), 1) * 1024
        block = names + b" "
        while block:
            if not block.isascii():
                text = block.decode("utf-8", "ignore")
                letters += len(text) - len(text.encode("ascii", "ignore"))
                strays += len(block) - len(text.encode())
                is_western = is_western and not (strays and _NOT_WESTERN.search(block))
            block = file.read(rows_at_once)
    return letters, strays, is_western
