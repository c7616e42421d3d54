"""Handing out the signed head of the ledger, with or without a timestamp."""

from contextlib import suppress
from pathlib import Path

from muniment.deliver.files import replacing
from muniment.deliver.saving import output_path
from muniment.model.reports import Kept
from muniment.resolve.workspace import StrPath, Workspace
from muniment.store import Store, home
from muniment.store.checkpoints import Checkpoint, origin_of
from muniment.store.kept import read_kept
from muniment.store.ledger import Entry
from muniment.support.errors import InputError


def checkpoint(workspace: Workspace, file: StrPath | None, authority: str | None, reset: bool) -> Kept:
    """Return the latest checkpoint, and write it to `file` if one is named."""
    view = workspace.view()
    head = view.store.ledger.entry(view.position)
    path = None
    time = None
    if file is not None:
        path = output_path(workspace, file)
        _refuse_to_replace(path, view.store, head)
        beside = output_path(workspace, path.with_name(f"{path.name}.tsr"))
        time = _write(head.checkpoint.encode(), path, beside, authority)
    elif authority:
        raise InputError("A timestamp is written beside its checkpoint.", "Name that file with -o.")
    if reset:
        home.reset(view.store.id, view.store.location, head.checkpoint)
    return Kept(
        checkpoint=head.checkpoint,
        size=view.position,
        key=head.run.signer,
        path=str(path) if path else None,
        timestamp=time,
    )


def _write(signed: bytes, path: Path, beside: Path, authority: str | None) -> str | None:
    """Returns the time that the authority gave. A timestamp is never left beside another checkpoint than its own."""
    time = None
    with replacing(path) as draft:
        draft.write_bytes(signed)
        if authority:
            from muniment.proof.timestamps import request_timestamp

            reply, time = request_timestamp(authority, signed)
            with replacing(beside) as reply_draft:
                reply_draft.write_bytes(reply)
        elif beside.exists() and not (path.is_file() and path.read_bytes() == signed):
            raise InputError(f"{beside.name} is the timestamp of the checkpoint there now.", "Write to another file.")
    return time


def _refuse_to_replace(path: Path, store: Store, head: Entry) -> None:
    """A checkpoint that the ledger does not extend is the only evidence of that."""
    with suppress(FileNotFoundError, ValueError):
        kept = Checkpoint.parse(read_kept(path))
        if kept.origin != origin_of(store.id) or not store.ledger.extends(kept, head):
            advice = f"Keep it, and write to another file. `muniment verify --against {path}` says how they differ."
            raise InputError(f"{path} holds a checkpoint that this ledger does not extend.", advice)
