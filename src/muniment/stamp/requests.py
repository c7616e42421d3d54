"""The requests of the stamp protocol, one to a line. docs/stamp-protocol.md is the specification."""

import json
import re
from typing import Any

import msgspec

from muniment.support.errors import InputError


class _Request(msgspec.Struct, tag_field="call", forbid_unknown_fields=True, kw_only=True, gc=False):
    pass


class FieldLine(msgspec.Struct, forbid_unknown_fields=True):
    """A `Field`."""

    attribute: str | list[str] | None = None
    type: Any = None
    unit: str | None = None
    notes: str | None = None
    personal: bool | None = None


class SourceCall(_Request, tag="source"):
    """The arguments of `WorkerRun.source`."""

    name: str
    jurisdiction: str | None = None
    fields: dict[str, str | list[str] | FieldLine] | None = None
    published: str | None = None
    link: str | None = None
    licence: str | None = None
    combine: bool | None = None
    expect: str | None = None
    kind: str | None = None
    guards: dict[str, int | float] | None = None


class RuleCall(_Request, tag="rule"):
    """A `Rule`, which later stamps give by its name."""

    name: str
    text: str | None = None
    code: list[str] | None = None
    tables: list[str] | dict[str, Any] | None = None


class CaptureCall(_Request, tag="capture"):
    """The arguments of `WorkerSource.capture`."""

    source: str
    path: str | None = None
    base64: bytes | None = None
    data: list[Any] | dict[str, Any] | None = None
    url: str | None = None
    loaded_url: str | None = None
    canonical_url: str | None = None
    headers: dict[str, str] | None = None
    fetched_at: str | None = None
    name: str | None = None


class StampLine(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The arguments of `WorkerRecord.stamp`, or with `refuse` those of `WorkerRecord.refuse`."""

    field: str
    value: Any = None
    rule: str | None = None
    inputs: list[str | int | None] | None = None
    refuse: str | None = None


class RecordCall(_Request, tag="record"):
    """The arguments of `WorkerPage.record`, and all of that record's stamps."""

    page: int
    entity: Any
    raw: Any
    stamps: list[StampLine]
    line: int | None = None
    row: int | None = None
    feature: int | None = None
    place: str | None = None
    key: Any = None
    effective: Any = None


class CompleteCall(_Request, tag="complete"):
    """`WorkerSource.complete`."""

    source: str


class CommitCall(_Request, tag="commit"):
    """The end of the run's `with` block."""


Request = SourceCall | RuleCall | CaptureCall | RecordCall | CompleteCall | CommitCall
_VAST = re.compile(r"[eE][-+]?0*[1-9][0-9]{4}")


def _as_written(text: str) -> float | msgspec.Raw:
    """A fraction is a double only if that is written in the same way, or is too large or small to write out."""
    number = float(text)
    if repr(number) == text or _VAST.search(text):
        return number
    return msgspec.Raw(text.encode())


_decode = msgspec.json.Decoder(Request, float_hook=_as_written).decode
_CALLS = "The calls are source, rule, capture, record, complete and commit; docs/stamp-protocol.md has their members."


def parse_request(line: bytes) -> Request:
    """Raises InputError if the line is no request."""
    try:
        try:
            request: Request = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Python's own parser also takes a byte order mark, NaN, and half of a surrogate pair. The last two are bad
            # data and not a bad line, so they must reach quarantine.
            request = msgspec.convert(json.loads(line.decode("utf-8-sig")), Request)
            if not isinstance(request, RecordCall):
                msgspec.json.encode(request)  # raises for such text
            if not isinstance(request, SourceCall):  # whose guards are plain numbers
                request = msgspec.convert(json.loads(line.decode("utf-8-sig"), parse_float=_as_written), Request)
    except msgspec.ValidationError as error:
        raise InputError(f"That is not a request: {str(error)[:200]}.", _CALLS) from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        advice = "Write each request as one JSON object on one line, in UTF-8."
        raise InputError(f"That line is not JSON: {str(error)[:200]}.", advice) from None
    return request
