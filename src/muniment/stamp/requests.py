"""The requests of the stamp protocol, one to a line. docs/stamp-protocol.md is the specification."""

import json
from decimal import Decimal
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
_SHORT = 16
"""A double holds every digit of a number with no more characters."""


class _TooPreciseError(Exception):
    """A line has a number that a double would round."""


def _number(text: str) -> float | Decimal:
    number = float(text)
    if len(text) <= _SHORT or repr(number) == text or Decimal(repr(number)) == Decimal(text):
        return number
    return Decimal(text)


def _double(text: str) -> float:
    number = _number(text)
    if isinstance(number, Decimal):
        raise _TooPreciseError
    return number


_decode = msgspec.json.Decoder(Request, float_hook=_double).decode
_CALLS = "The calls are source, rule, capture, record, complete and commit; docs/stamp-protocol.md has their members."


def parse_request(line: bytes) -> Request:
    """Raises InputError if the line is no request."""
    try:
        try:
            request: Request = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, _TooPreciseError):
            # Python's own parser also takes a byte order mark, NaN, and half of a surrogate pair. The last two are bad
            # data and not a bad line, so they must reach quarantine.
            request = msgspec.convert(json.loads(line.decode("utf-8-sig")), Request)
            if isinstance(request, RecordCall):
                _keep_digits(request, json.loads(line.decode("utf-8-sig"), parse_float=_number))
            else:
                msgspec.json.encode(request)  # raises for such text
    except msgspec.ValidationError as error:
        raise InputError(f"That is not a request: {str(error)[:200]}.", _CALLS) from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        advice = "Write each request as one JSON object on one line, in UTF-8."
        raise InputError(f"That line is not JSON: {str(error)[:200]}.", advice) from None
    return request


def _keep_digits(record: RecordCall, exact: Any) -> None:
    """Give a record's own cells and values the digits that they were sent with. A shape's points stay doubles."""
    if isinstance(record.raw, dict):
        record.raw |= {name: cell for name, cell in exact["raw"].items() if isinstance(cell, Decimal)}
    for stamp, sent in zip(record.stamps, exact["stamps"], strict=True):
        if isinstance(sent.get("value"), Decimal):
            stamp.value = sent["value"]
