"""Files that a command writes for the user."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from muniment.deliver.files import replacing
from muniment.deliver.outputs import check_output
from muniment.explain.evidence import find_evidence, find_unrecorded, write_evidence
from muniment.model.reports import Written
from muniment.resolve.workspace import StrPath, Workspace
from muniment.support.errors import NotFoundError, PurgedError


def output_path(workspace: Workspace, file: StrPath, *, restoring: bool = False) -> Path:
    """Every such file is named through this. It raises InputError where `check_output` forbids writing."""
    check_output(Path(file), workspace.folder, workspace.view, restoring=restoring)
    return Path(file)


def save_lines(workspace: Workspace, file: StrPath, lines: Iterable[bytes]) -> Written:
    """Write the lines, each with a line feed, in place of any file of that name."""
    path = output_path(workspace, file)
    with replacing(path) as draft:
        draft.write_bytes(b"".join(line + b"\n" for line in lines))
    return Written(str(path), size=path.stat().st_size)


def save_text(workspace: Workspace, subject: str, file: StrPath) -> Written:
    """Write a document's text, page by page."""
    from muniment.explain.cited_pages import text_by_page

    found, text = text_by_page(workspace.fresh_view(), subject)
    return replace(save_lines(workspace, file, [text.encode()]), licence=found.licence)


def save_evidence(workspace: Workspace, subject: str, file: StrPath) -> Written:
    """Write the stored bytes behind a token or an address. They may take the place of an input that is missing."""
    store = workspace.store()
    path = output_path(workspace, file, restoring=True)
    try:
        found = find_evidence(workspace.fresh_view(), subject)
    except NotFoundError as error:  # also where a worker's very first run failed, and so the store has none
        unrecorded = find_unrecorded(store, subject)
        if not unrecorded or isinstance(error, PurgedError):
            raise
        found = unrecorded
    with replacing(path) as draft:
        write_evidence(store.blobs, found, draft)
    return Written(str(path), found.address, path.stat().st_size, licence=found.licence)
