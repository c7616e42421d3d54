"""A short text inside an image, where decoders pass over it: the pixels stay as they are."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muniment.support.errors import InputError

PNG = b"\x89PNG\r\n\x1a\n"
_KEYWORD = b"muniment\0"
_WEBP_CHUNK = b"MUNI"
_APPLICATION, _COMMENT, _SCAN = range(0xE0, 0xF0), 0xFE, 0xDA
"""Markers of a JPEG's segments."""


class Carrier(NamedTuple):
    """How one format holds the text. Both raise InputError for an image that was cut short."""

    read: Callable[[bytes], bytes]
    write: Callable[[bytes, bytes], bytes]


def _cut_short(kind: str) -> InputError:
    return InputError(f"it is a {kind} that was cut short.", "Make that tile again.")


def _read_png(data: bytes) -> bytes:
    own = (chunk[8 + len(_KEYWORD) : -4] for chunk in _png_chunks(data) if _is_own_png_chunk(chunk))
    return next(own, b"")


def _write_png(data: bytes, text: bytes) -> bytes:
    header, *rest = (chunk for chunk in _png_chunks(data) if not _is_own_png_chunk(chunk))
    chunk = b"tEXt" + _KEYWORD + text
    # Straight after the header, since readers stop looking at the image's data.
    return b"".join([PNG, header, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), *rest])


def _png_chunks(data: bytes) -> Iterator[bytes]:
    at = len(PNG)
    while data[at + 4 : at + 8] != b"IEND":
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if end > len(data) or (at == len(PNG)) != (data[at + 4 : at + 8] == b"IHDR"):
            raise _cut_short("PNG")
        yield data[at:end]
        at = end
    yield data[at:]


def _is_own_png_chunk(chunk: bytes) -> bool:
    return chunk[4:].startswith(b"tEXt" + _KEYWORD)


def _read_jpeg(data: bytes) -> bytes:
    return next((segment[4 + len(_KEYWORD) :] for segment in _jpeg_segments(data) if _is_own_comment(segment)), b"")


def _write_jpeg(data: bytes, text: bytes) -> bytes:
    segments = [segment for segment in _jpeg_segments(data) if not _is_own_comment(segment)]
    comment = bytes([0xFF, _COMMENT]) + (2 + len(_KEYWORD + text)).to_bytes(2) + _KEYWORD + text
    # JFIF and Exif must come first.
    place = next(number for number, segment in enumerate(segments) if segment[1] not in _APPLICATION)
    return b"".join([data[:2], *segments[:place], comment, *segments[place:]])


def _jpeg_segments(data: bytes) -> Iterator[bytes]:
    """Those before the image's data, and then all the rest as one."""
    at = 2
    while True:
        while data[at : at + 2] == b"\xff\xff":  # padding
            at += 1
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if end > len(data) or data[at] != 0xFF:
            raise _cut_short("JPEG")
        if data[at + 1] == _SCAN:
            yield data[at:]
            return
        yield data[at:end]
        at = end


def _is_own_comment(segment: bytes) -> bool:
    return segment[1] == _COMMENT and segment[4:].startswith(_KEYWORD)


def _read_webp(data: bytes) -> bytes:
    return next((content for name, content in _webp_chunks(data) if name == _WEBP_CHUNK), b"")


def _write_webp(data: bytes, text: bytes) -> bytes:
    chunks = [chunk for chunk in _webp_chunks(data) if chunk[0] != _WEBP_CHUNK]
    if not chunks:
        raise _cut_short("WebP")
    if chunks[0][0] != b"VP8X":  # only the extended format may have other chunks
        chunks.insert(0, (b"VP8X", _extended_header(*chunks[0])))
    body = b"WEBP"
    for name, content in (*chunks, (_WEBP_CHUNK, text)):
        body += name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def _webp_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at, length = 12, 8 + int.from_bytes(data[4:8], "little")
    while at < length:
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        if at + 8 + size > len(data):
            raise _cut_short("WebP")
        yield data[at : at + 4], data[at + 8 : at + 8 + size]
        at += 8 + size + size % 2


def _extended_header(name: bytes, image: bytes) -> bytes:
    """Its flags, and its width and height less one, as RFC 9649 lays them out."""
    if name == b"VP8L":
        bits = int.from_bytes(image[1:5], "little")
        width, height, has_alpha = bits & 0x3FFF, bits >> 14 & 0x3FFF, bits >> 28 & 1
    else:
        width, height = (int.from_bytes(image[at : at + 2], "little") - 1 & 0x3FFF for at in (6, 8))
        has_alpha = 0
    return (has_alpha << 4).to_bytes(4, "little") + width.to_bytes(3, "little") + height.to_bytes(3, "little")


CARRIERS = {
    "png": Carrier(_read_png, _write_png),
    "jpg": Carrier(_read_jpeg, _write_jpeg),
    "webp": Carrier(_read_webp, _write_webp),
}
