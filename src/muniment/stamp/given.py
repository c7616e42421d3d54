"""What a worker hands over as a page: bytes, a file, a response, or parsed data."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from muniment.acquire.credentials import Credentials
from muniment.model import clock
from muniment.model.canonical import address_of, canonical
from muniment.model.captures import Exchange
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError


class GivenPage(NamedTuple):
    """A page as a worker handed it over."""

    page: Exchange
    was_stored: bool
    """The store had these bytes already, and no response, header or time says that they were fetched again."""


def read(path: str | PathLike[str]) -> bytes:
    """The bytes of a file that a worker names. Raises InputError if it cannot be read."""
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{str(path)[:200]} cannot be read: {getattr(error, 'strerror', error)}.", "Check the path."
        ) from None


def as_json(data: object, what: str) -> bytes:
    """Parsed data or a dataframe as canonical JSON. `what` names it in the InputError, if it has none."""
    from muniment.support import frames

    try:
        if not isinstance(data, dict | list) and frames.is_frame(data):
            rows = frames.to_arrow(data, frames.names_of(data)).to_pylist()
            data = [{name: _without_nan(cell) for name, cell in row.items()} for row in rows]
        if _has_written_numbers(data):  # RFC 8785 would make doubles of them
            return msgspec.json.encode(_with_decimals_written(data), order="deterministic")
        return canonical(data)
    except (TypeError, ValueError, RecursionError) as error:
        advice = "Give the bytes as they came, or write long numbers, NaN and other objects as text."
        raise InputError(f"{what} has no canonical JSON: {str(error)[:200]}.", advice) from None


def _has_written_numbers(data: object) -> bool:
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list | tuple):
        return any(map(_has_written_numbers, data))
    return isinstance(data, msgspec.Raw | Decimal)


def _with_decimals_written(data: object) -> object:
    """A Decimal is a number, as it is in a quotation. Left to itself, the encoder would make a text of it."""
    if isinstance(data, dict):
        return {name: _with_decimals_written(item) for name, item in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_with_decimals_written, data))
    if isinstance(data, Decimal) and data.is_finite():
        return msgspec.Raw(str(data).encode())
    return data


def _without_nan(cell: object) -> object:
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell


def store_page(
    blobs: Blobs,
    data: Any,
    *,
    name: str | None,
    url: str | None,
    loaded_url: str | None,
    canonical_url: str | None,
    headers: Mapping[str, str] | None,
    fetched_at: datetime | str | None,
    like: str | None,
) -> GivenPage:
    """Store a page's bytes, and return the account of where they came from, without credentials."""
    for option, given in (("url", url), ("loaded_url", loaded_url), ("canonical_url", canonical_url)):
        _require_url(option, given)
    method = "GET"
    body = None
    is_fetched = headers is not None or bool(fetched_at)
    if hasattr(data, "status_code") and hasattr(data, "content"):  # a response of requests or httpx
        if not 200 <= data.status_code < 300:
            raise InputError(f"That response has status {data.status_code}.", "Capture only what was published.")
        first_response = data.history[0] if data.history else data
        request = first_response.request
        method = request.method
        body = _body_of(request)
        url = url or str(request.url)
        loaded_url = loaded_url or str(data.url)
        headers = headers or data.headers
        data = data.content
        is_fetched = True

    verbatim = True
    if isinstance(data, str | PathLike):
        path = _existing_file(data)
        was_stored = not is_fetched and blobs.exists(_address_of_file(path))
        address, size = blobs.put_file(path, like=like), path.stat().st_size
        name = name or path.name
    elif isinstance(data, bytes | bytearray | memoryview):
        content = bytes(data)
        was_stored = not is_fetched and blobs.exists(address_of(content))
        address, size = blobs.put(content, like=like), len(content)
        name = name or PurePosixPath(urlsplit(str(url or "")).path.partition(";")[0]).name
    else:
        verbatim = False
        content = as_json(data, "The parsed data")
        was_stored = not is_fetched and blobs.exists(address_of(content))
        address, size = blobs.put(content, like=like), len(content)
        name = name or "data.json"

    credentials = Credentials()
    page = Exchange(
        name=name or "data",
        address=address,
        size=size,
        time=_time(fetched_at),
        method=method if url else "",
        url=credentials.hide(str(url or "")),
        loaded_url=credentials.hide(str(loaded_url or url or "")),
        headers=credentials.telling(headers or {}),
        body=None if body is None else credentials.hide_in_body(body),
        canonical_url=credentials.hide(str(canonical_url)) if canonical_url else None,
        verbatim=verbatim,
    )
    return GivenPage(page, was_stored)


def _require_url(option: str, given: object) -> None:
    """The error does not repeat it, since it may hold a credential."""
    if not given:
        return
    with suppress(ValueError):
        parts = urlsplit(str(given))
        parts.geturl().encode()  # raises for text that cannot be stored
        if parts.scheme == "file" or (parts.scheme and parts.hostname and " " not in parts.hostname):
            return
    advice = "Give the page's whole address, such as https://example.org/roll.csv, or leave it out."
    raise InputError(f"`{option}` is not a well-formed URL.", advice)


def _address_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def _body_of(request: Any) -> str | None:
    sent = getattr(request, "body", None) or getattr(request, "content", None) or None
    if isinstance(sent, bytes):
        return sent.decode(errors="replace")
    if isinstance(sent, str):
        return sent
    return None


def _existing_file(given: str | PathLike[str]) -> Path:
    with suppress(OSError):  # such as a name that is too long
        if Path(given).is_file():
            return Path(given)
    problem = f"There is no file {given}."
    if len(str(given)) > 200:
        problem = "That text is not the path of a file."
    raise InputError(problem, "Give a path, the bytes as they came, or parsed data.")


def _time(given: datetime | str | None) -> str:
    """When a page was fetched, which cannot be later than now."""
    if given is None:
        return clock.now()
    try:
        time = clock.stamp(datetime.fromisoformat(str(given)))
    except (ValueError, OverflowError):
        raise InputError(f'fetched_at: "{given}" is not a time.', "Give a datetime, or 2024-03-14T09:00Z.") from None
    return min(time, clock.now())
