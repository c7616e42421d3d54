"""What the readers of a service's stored pages share. A position counts pages, then the features on one."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa

from muniment.model.layout import MEMBER_SPAN, Layout, ReadOptions
from muniment.read.json_text import compact
from muniment.read.protocol import Batch
from muniment.support.columns import texts
from muniment.support.errors import UnreadableError

T = TypeVar("T")
QUERY = "query.json"
"""The file beside the pages that holds their source's `query`."""
_string = msgspec.json.Decoder(str).decode


def metadata_and_pages(folder: Path) -> tuple[Path, list[Path]]:
    """The files in a service's folder: its metadata, and its pages in order."""
    metadata, *pages = sorted(path for path in folder.iterdir() if path.name != QUERY)
    return metadata, pages


def query_of(folder: Path, options: ReadOptions) -> dict[str, str]:
    """The `query` with which the pages were fetched, by lower-case name. A replay heeds it if the first reading did."""
    if not (folder / QUERY).exists() or (isinstance(options, Layout) and not options.narrowed):
        return {}
    return {name.lower(): value for name, value in decode(folder / QUERY, list[tuple[str, str]])}


def decode(path: Path, kind: type[T]) -> T:
    """Esri's servers write NaN, which is not JSON, for a coordinate that is missing."""
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            return msgspec.json.decode(
                re.sub(rb'("(?:[^"\\]|\\.)*")|NaN', lambda found: found[1] or b'"NaN"', data), type=kind
            )
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise UnreadableError(
            f"a stored reply is not what the service should give: {error}.", "Fetch it again."
        ) from None


def text_of(raw: msgspec.Raw | None) -> str:
    """A string's content, and anything else as written."""
    if raw is None:
        return ""
    data = bytes(raw)
    if data.startswith(b'"'):
        return _string(data)
    if data.startswith((b"[", b"{", b"null")):
        return compact(raw)
    return data.decode()


def page_batches(pages: Sequence[Path], columns: Callable[[Path], tuple[int, list[list[str]]]]) -> Iterator[Batch]:
    """`columns` gives a page's number of features, and their cells."""
    for index, page in enumerate(pages):
        try:
            rows, cells = columns(page)
        except msgspec.MsgspecError as error:
            raise UnreadableError(
                f"page {index + 1} holds text that is not valid: {error}.", "Tell the publisher."
            ) from None
        first = index * MEMBER_SPAN + 1
        yield Batch(pa.arange(first, first + rows), [texts(column) for column in cells], pa.nulls(rows, pa.string()))
