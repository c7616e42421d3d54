"""Names from the project file, for the shell to complete."""

from pathlib import Path

import click

from muniment.project import load
from muniment.project.settings import ProjectSettings
from muniment.support.errors import MunimentError


def _project(context: click.Context) -> ProjectSettings:
    try:
        return load.load(Path(context.params.get("folder") or context.find_root().params.get("folder") or "."))
    except (MunimentError, OSError):
        return ProjectSettings()


def fields(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The project's fields that begin with `start`."""
    return [name for name in _project(context).fields if name.startswith(start)]


def sources(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The project's sources that begin with `start`."""
    return [name for name in _project(context).sources if name.startswith(start)]


def recipes(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The recipes that begin with `start`."""
    from muniment.project.recipes import names

    return [name for name in names() if name.startswith(start)]
