"""Files that a command writes for the user."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from muniment.deliver.files import replacing
from muniment.deliver.outputs import check_output
from muniment.explain.evidence import Evidence, find_evidence, find_unrecorded, write_evidence
from muniment.model.captures import File
from muniment.model.deliveries import BUNDLE, Disclosure
from muniment.model.reports import Written
from muniment.resolve.find import find_captures
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace
from muniment.store import Store
from muniment.store.transaction import transact
from muniment.support.errors import NotFoundError, PurgedError, SuppressedError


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


def save_evidence(workspace: Workspace, subject: str, file: StrPath, *, include_withheld: bool = False) -> Written:
    """Write the stored bytes behind a token or an address. They may take the place of an input that is missing.

    A file that may hold a suppressed cell needs `include_withheld`, and is written only once that is recorded.
    """
    store = workspace.store()
    path = output_path(workspace, file, restoring=True)
    try:
        found = find_evidence(workspace.fresh_view(), subject)
    except NotFoundError as error:  # also where a worker's very first run failed, and so the store has none
        unrecorded = find_unrecorded(store, subject)
        if not unrecorded or isinstance(error, PurgedError | SuppressedError):
            raise
        found = unrecorded
    blobs, run = store.blobs, None
    if include_withheld and _is_withheld(store, found):
        view, blobs = StoreView.at(store), blobs.unmasked
        captures = tuple((source.name, one.number) for source, one in find_captures(view, found.address))
        disclosure = Disclosure(path.name, captures, withheld=True)
        run = transact(store, workspace.actor, lambda run: run.note(BUNDLE, "evidence", disclosure)).position
    with replacing(path) as draft:
        write_evidence(blobs, found, draft)
    written = Written(str(path), found.address, path.stat().st_size, licence=found.licence, delivery=run)
    if found.copy_of:
        notice = f"This is a redacted copy, in Parquet, and not the published file. The original was {found.copy_of}."
        return replace(written, warnings=[notice])
    return written


def _is_withheld(store: Store, evidence: Evidence) -> bool:
    mask, addresses = store.blobs.mask, [evidence.address]
    if evidence.listed:
        addresses = [file.address for file in store.blobs.get_json(evidence.address, list[File])]
    return bool(mask and any(map(mask.has_file, addresses)))
