"""What a worker hands over as a page: bytes, a file, a response, or parsed data."""

import math
from collections.abc import Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from muniment.acquire.credentials import Credentials
from muniment.model import clock
from muniment.model.canonical import canonical
from muniment.model.captures import Exchange
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError


def read(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{str(path)[:200]} cannot be read: {getattr(error, 'strerror', error)}.", "Check the path."
        ) from None


def as_json(data: object, what: str) -> bytes:
    from muniment.support import frames

    try:
        if not isinstance(data, dict | list) and frames.is_frame(data):
            rows = frames.to_arrow(data, frames.names_of(data)).to_pylist()
            data = [{k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()} for row in rows]
        return canonical(data)
    except (TypeError, ValueError, RecursionError) as error:
        advice = "Give the bytes as they came, or write long numbers, NaN and other objects as text."
        raise InputError(f"{what} has no canonical JSON: {str(error)[:200]}.", advice) from None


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
) -> Exchange:
    method, body, verbatim = "GET", None, True
    if hasattr(data, "status_code") and hasattr(data, "content"):  # of requests or httpx
        if not 200 <= data.status_code < 300:
            raise InputError(f"That response has status {data.status_code}.", "Capture only what was published.")
        request = (data.history[0] if data.history else data).request
        sent = getattr(request, "body", None) or getattr(request, "content", None)
        method, body = request.method, sent.decode(errors="replace") if isinstance(sent, bytes) else sent
        url, loaded_url, headers = url or str(request.url), loaded_url or str(data.url), headers or data.headers
        data = data.content
    if isinstance(data, str | PathLike):
        if not _is_file(data):
            problem = "That text is not the path of a file." if len(str(data)) > 200 else f"There is no file {data}."
            raise InputError(problem, "Give a path, the bytes as they came, or parsed data.")
        address, size, name = blobs.put_file(Path(data)), Path(data).stat().st_size, name or Path(data).name
    else:
        verbatim = isinstance(data, bytes | bytearray | memoryview)
        content = bytes(data) if verbatim else as_json(data, "The parsed data")
        address, size = blobs.put(content), len(content)
    credentials = Credentials()
    hide = credentials.hide
    name = (
        name
        or (PurePosixPath(urlsplit(str(url or "")).path.partition(";")[0]).name if verbatim else "data.json")
        or "page"
    )
    return Exchange(
        name,
        address,
        size,
        _time(fetched_at),
        method if url else "",
        hide(str(url or "")),
        hide(str(loaded_url or url or "")),
        credentials.telling(headers or {}),
        credentials.hide_in_body(body) if isinstance(body, str) else None,
        hide(str(canonical_url)) if canonical_url else None,
        verbatim,
    )


def _is_file(path: str | PathLike[str]) -> bool:
    try:
        return Path(path).is_file()
    except OSError:
        return False


def _time(given: datetime | str | None) -> str:
    try:
        time = clock.now() if given is None else clock.stamp(datetime.fromisoformat(str(given)))
    except (ValueError, OverflowError):
        raise InputError(f'fetched_at: "{given}" is not a time.', "Give a datetime, or 2024-03-14T09:00Z.") from None
    return min(time, clock.now())
