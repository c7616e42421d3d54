"""Writing a file for the user: whole, or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from muniment.errors import InputError


@contextmanager
def replacing(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if all goes well."""
    path = path.resolve() if path.is_symlink() and path.is_file() else path
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file.", "Name a file to write.")
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        draft.mkdir() if folder else draft.touch()
        if path.exists():
            draft.chmod(path.stat().st_mode)
        yield draft
        draft.replace(path)
    except OSError as error:
        advice = "Check that its folder exists, that there is room, and that no other program has it open."
        raise InputError(f"Cannot write {path}: {error.strerror or error}.", advice) from None
    finally:
        if draft.exists():
            shutil.rmtree(draft) if folder else draft.unlink()
