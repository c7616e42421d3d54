"""JSON text, decoded so that numbers stay as they were written."""

import json
import re
from typing import Any

import msgspec

from muniment.support.errors import UnreadableError

MAX_DEPTH = 100
TRUNCATION_FLAG = "exceededTransferLimit"
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


class Repeated(dict[str, Any]):
    """An object that gave one key twice, so that either value could be meant."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) < len(pairs):
        return Repeated(plain)
    return plain


decode_as_written = json.JSONDecoder(
    parse_float=msgspec.Raw, parse_int=msgspec.Raw, parse_constant=msgspec.Raw, object_pairs_hook=_object, strict=False
).decode


def decode_document(text: str) -> object:
    """A JSON document, with its numbers as written. Raises UnreadableError if the text is none."""
    if not text.strip():
        raise UnreadableError("it is empty.", "Export or download it again.")
    if text.lstrip().startswith("<"):
        raise UnreadableError("it is a web page or XML, not JSON.", "It may be an error page: download it again.")
    try:
        return decode_as_written(text)
    except json.JSONDecodeError as error:
        # The text there is not quoted: it may be anyone's record, and a held capture's reasons are stored.
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        raise UnreadableError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {fault}.",
            "Look there for a comment, a trailing comma, a code fence or a download that was cut short.",
        ) from None


def without_deepest_shapes(text: str) -> str:
    """Empty the collections of shapes that lie far beyond the limit, so that the other records can be decoded.

    What is left of such a shape is still too deep, and a geometry rule quarantines it.
    """
    kept: list[str] = []
    depth, kept_to, cut_depth, before = 0, 0, None, ""
    for token in _STRUCTURE.finditer(text):
        if token[0] in "[{":
            depth += 1
            if cut_depth is None and depth > 3 * MAX_DEPTH and before == '"geometries"':
                kept.append(text[kept_to : token.start()] + '["(left out: nested too deeply)"]')
                kept_to, cut_depth = len(text), depth
        elif token[0] in "]}":
            if depth == cut_depth:
                kept_to, cut_depth = token.end(), None
            depth -= 1
        before = token[0]
    return "".join(kept) + text[kept_to:]


def compact(raw: msgspec.Raw) -> str:
    """JSON without its spacing, and with its numbers as written. Null is blank."""
    return msgspec.json.format(bytes(raw), indent=-1).decode().removeprefix("null")


def encoded(value: object) -> str:
    """What `decode_as_written` gave, as compact JSON again. Null is blank."""
    if value is None:
        return ""
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return "\ud800"  # half of a surrogate pair, for which its record is quarantined
