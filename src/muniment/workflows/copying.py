"""Bringing a copy of a store up to date, and verifying it."""

from collections.abc import Sequence
from os import fspath
from pathlib import Path

from muniment.deliver.saving import output_path
from muniment.model.reports import Copied
from muniment.project import load
from muniment.proof.keys import parse_key
from muniment.proof.replicate import replicate
from muniment.proof.verify import verify
from muniment.resolve.workspace import StrPath, Workspace
from muniment.store import Store, objects_at


def copy_store(workspace: Workspace, target: StrPath, source: StrPath | None, keys: Sequence[str]) -> Copied:
    """Copy `source`, or else the project's store, to `target`. `keys` are the only signers to start from."""
    pinned = [parse_key(key) for key in keys]
    if source is None:
        origin = workspace.store(masked=False)
    else:
        objects = objects_at(_location(source))
        origin = Store(objects)
    location = _location(target)
    if "://" not in location:
        output_path(workspace, location)
    copy = Store(objects_at(location, cached=False), create=origin)
    counts = replicate(origin, copy, workspace.progress)
    return Copied(origin.location, copy.location, *counts, verified=verify(copy.reopened(), keys=pinned))


def _location(given: StrPath) -> str:
    return load.location(Path.cwd(), fspath(given))
