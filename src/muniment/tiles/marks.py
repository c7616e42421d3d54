"""A run's id inside a tile: a layer of a vector tile, or a text chunk of a PNG.

It never holds the tile's address, so equal tiles of one run stay equal, and an archive can go on sharing them.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from muniment.support.errors import InputError

LAYER = KEYWORD = "muniment"
MAX_TILE = 64 << 20
_PNG, _GZIP = b"\x89PNG\r\n\x1a\n", b"\x1f\x8b"
_IMAGES = {"png": _PNG, "jpg": b"\xff\xd8\xff", "webp": b"RIFF", "avif": b"\0\0\0"}
_LAYERS, _NAME, _VALUES, _TEXT = 3, 1, 4, 1
"""Numbers of fields in a vector tile: its layers, a layer's name and values, and a value's text."""


def format_of(data: bytes) -> str:
    """The image format that a tile's first bytes show, or else "pbf"."""
    for name, start in _IMAGES.items():
        if data.startswith(start):
            return name
    return "pbf"


def is_gzip(data: bytes) -> bool:
    """Whether the bytes start as gzip does."""
    return data.startswith(_GZIP)


def packed(data: bytes) -> bytes:
    """As one gzip member: a browser may read only the first of several."""
    return gzip.compress(data, 6, mtime=0)


def unpacked(data: bytes) -> bytes:
    """A tile without its gzip or zlib packing. Raises InputError if it is damaged or too large."""
    try:
        if is_gzip(data):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TILE + 1)
        elif data[:1] == b"\x78" and int.from_bytes(data[:2]) % 31 == 0:
            data = zlib.decompressobj().decompress(data, MAX_TILE + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it cannot be unpacked: {error}.", "Make that tile again.") from None
    if len(data) > MAX_TILE:
        raise InputError(f"it unpacks to more than the limit of {MAX_TILE >> 20} MiB.", "Check that it is a tile.")
    return data


def read_stamp(data: bytes) -> str | None:
    """The id of the run that stamped a tile. None if it has no stamp, or cannot be read."""
    try:
        found = _stamp_in(data)
    except InputError:
        return None
    # It goes into a header, so nothing but an id is believed.
    if re.fullmatch(rb"[0-9a-f]{16}", found):
        return found.decode()
    return None


def _stamp_in(data: bytes) -> bytes:
    kind = format_of(data)
    if kind == "png":
        for chunk in _chunks(data):
            if _is_own(chunk):
                return chunk[9 + len(KEYWORD) : -4]  # between its keyword and its checksum
    elif kind == "pbf":
        for layer in filter(_is_stamp, _contents(unpacked(data), _LAYERS)):
            for value in _contents(layer, _VALUES):
                return value[2:]  # after its tag and length
    return b""


def with_stamp(data: bytes, run: str) -> bytes | None:
    """An earlier stamp is replaced. None for a format that has no place for one."""
    if format_of(data) == "png":
        header, *rest = (chunk for chunk in _chunks(data) if not _is_own(chunk))
        text = b"tEXt%s\0%s" % (KEYWORD.encode(), run.encode())
        # Straight after the header, since readers stop looking at the image's data.
        return b"".join([_PNG, header, (len(text) - 4).to_bytes(4), text, zlib.crc32(text).to_bytes(4), *rest])
    if format_of(data) != "pbf":
        return None
    plain = unpacked(data)
    kept = b"".join(whole for number, content, whole in _fields(plain) if number != _LAYERS or not _is_stamp(content))
    point = _field(2, b"\0\0") + b"\x18\x01" + _field(4, b"\x09\0\0")  # a layer should have a feature, with a shape
    layer = (
        b"\x78\x02"
        + _field(_NAME, LAYER.encode())
        + _field(2, point)
        + _field(3, b"run")
        + _field(_VALUES, _field(1, run.encode()))
        + b"\x28\x80\x20"
    )
    stamped = kept + _field(_LAYERS, layer)
    was_packed = plain is not data
    return packed(stamped) if was_packed else stamped


def texts_in(data: bytes) -> list[str]:
    """Every text that a feature of a vector tile has as a property."""
    found = []
    for layer in _contents(unpacked(data), _LAYERS):
        for value in _contents(layer, _VALUES):
            found += [text.decode(errors="replace") for text in _contents(value, _TEXT)]
    return found


def _contents(message: bytes, wanted: int) -> Iterator[bytes]:
    return (content for number, content, _ in _fields(message) if number == wanted)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def _is_stamp(layer: bytes) -> bool:
    return len(layer) < 200 and LAYER.encode() in _contents(layer, _NAME)


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field of a protocol buffer: its number, its content, and all of its bytes."""
    at = 0

    def varint() -> int:
        nonlocal at
        value = 0
        for shift, byte in enumerate(message[at : at + 10]):
            value |= (byte & 0x7F) << 7 * shift
            if byte < 0x80:
                at += shift + 1
                return value
        return -1

    while at < len(message):
        start = at
        number, kind = divmod(varint(), 8)
        if kind == 2:  # bytes, after their length
            length = varint()
        elif kind == 0:  # a number, which nothing follows; -1 if it is cut short
            length = min(varint(), 0)
        else:  # 64 or 32 bits
            length = {1: 8, 5: 4}.get(kind, -1)
        if number < 1 or not 0 <= length <= len(message) - at:
            raise InputError("it is neither a vector tile nor an image.", "Make that tile again.")
        at += length
        yield number, message[at - length : at], message[start:at]


def _chunks(data: bytes) -> Iterator[bytes]:
    at = len(_PNG)
    while data[at + 4 : at + 8] != b"IEND":
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if end > len(data) or (at == len(_PNG)) != (data[at + 4 : at + 8] == b"IHDR"):
            raise InputError("it is a PNG that was cut short.", "Make that tile again.")
        yield data[at:end]
        at = end
    yield data[at:]


def _is_own(chunk: bytes) -> bool:
    return chunk[4:].startswith(b"tEXt%s\0" % KEYWORD.encode())
