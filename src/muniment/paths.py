"""How a path is written down, so that it means the same on any system."""

import os
from pathlib import Path


def path_from(folder: Path, path: Path) -> str:
    """The way from the folder to the path, with slashes. For one on another drive of Windows, the whole path."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()
