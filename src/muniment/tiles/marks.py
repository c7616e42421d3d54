"""A run's id inside a tile: a layer of a vector tile, or a text in an image.

It never holds the tile's address, so equal tiles of one run stay equal, and an archive can go on sharing them.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from muniment.support.errors import InputError
from muniment.tiles.images import CARRIERS, PNG

LAYER = "muniment"
MAX_TILE = 64 << 20
_GZIP = b"\x1f\x8b"
_IMAGES = {"png": PNG, "jpg": b"\xff\xd8\xff", "webp": b"RIFF", "avif": b"\0\0\0"}
# Numbers of fields in a vector tile: of the tile, of a layer, of a feature and of a value.
_LAYERS = 3
_NAME, _FEATURES, _KEYS, _VALUES = 1, 2, 3, 4
_TAGS = 2
_TEXT, _BOOLEAN = 1, 7
_TYPES = {_TEXT: "String", _BOOLEAN: "Boolean"}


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
    if kind in CARRIERS:
        return CARRIERS[kind].read(data)
    if kind == "pbf":
        for layer in filter(_is_stamp, _contents(unpacked(data), _LAYERS)):
            for value in _contents(layer, _VALUES):
                return value[2:]  # after its tag and length
    return b""


def with_stamp(data: bytes, run: str) -> bytes | None:
    """An earlier stamp is replaced. None for a format that has no place for one."""
    kind = format_of(data)
    if kind in CARRIERS:
        return CARRIERS[kind].write(data, run.encode())
    if kind != "pbf":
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


def can_be_stamped(data: bytes) -> bool:
    """Whether a tile's format has a place for a stamp."""
    try:
        return with_stamp(data, "") is not None
    except InputError:
        return False


def note_layers(data: bytes, layers: dict[str, dict[str, str]]) -> None:
    """Add a vector tile's layers to those that are known, each with the types of its fields as TileJSON names them."""
    for layer in _contents(unpacked(data), _LAYERS):
        fields = layers.setdefault(next(_contents(layer, _NAME), b"").decode(errors="replace"), {})
        keys = [key.decode(errors="replace") for key in _contents(layer, _KEYS)]
        if fields.keys() >= set(keys):
            continue
        types = [_TYPES.get(value[0] >> 3, "Number") if value else "String" for value in _contents(layer, _VALUES)]
        for feature in _contents(layer, _FEATURES):
            tags = [number for packed_tags in _contents(feature, _TAGS) for number in _varints(packed_tags)]
            for key, value in zip(tags[::2], tags[1::2], strict=False):
                if (
                    key < len(keys)
                    and value < len(types)
                    and fields.setdefault(keys[key], types[value]) != types[value]
                ):
                    fields[keys[key]] = "String"  # which can hold either


def _varints(data: bytes) -> Iterator[int]:
    for digits in re.findall(rb"[\x80-\xff]*[\x00-\x7f]", data):
        yield sum((byte & 0x7F) << 7 * place for place, byte in enumerate(digits))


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
            raise InputError("it is not a sound vector tile, nor a PNG, JPEG or WebP.", "No other can be stamped.")
        at += length
        yield number, message[at - length : at], message[start:at]
