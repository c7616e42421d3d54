"""Windows' rules for files, imitated on Linux: an open file cannot be renamed, replaced or deleted.

It sees what this process has open or mapped, also inside Arrow, DuckDB, GDAL and SQLite.
To run any tests under these rules: `PYTHONPATH=tests pytest -p windows -o usefixtures=windows FILE`.
"""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest

from muniment.store import folder


def held_files():
    held = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for handle in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if handle.is_file():
                held.add(str(handle.readlink()))
    return held


def refuse_if_held(path, dir_fd=None):
    start = Path.cwd() if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}")
    path = (start / os.fsdecode(path)).resolve()
    if any(held == str(path) or held.startswith(f"{path}/") for held in held_files()):
        raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))


def refuse_if_misnamed(path):
    if re.search(r'[<>:"|?*\\]|[. ]$', Path(path).name):
        raise OSError(errno.EINVAL, "The file name is incorrect", str(path))


@pytest.fixture
def windows(monkeypatch):
    if not Path("/proc/self/fd").is_dir():
        pytest.skip("the imitation of Windows needs /proc")
    real_unlink, real_replace = os.unlink, os.replace

    def unlink(path, *, dir_fd=None):
        refuse_if_held(path, dir_fd)
        real_unlink(path, dir_fd=dir_fd)

    def replace(source, target):
        refuse_if_held(source)
        refuse_if_held(target)
        refuse_if_misnamed(target)
        real_replace(source, target)

    def rename(source, target):
        """It never replaces. A link fails in the same way, and as atomically."""
        refuse_if_held(source)
        refuse_if_misnamed(target)
        os.link(source, target)
        real_unlink(source)

    for name, imitation in {"unlink": unlink, "remove": unlink, "replace": replace, "rename": rename}.items():
        monkeypatch.setattr(os, name, imitation)
    monkeypatch.setattr(folder, "WINDOWS", True, raising=False)
