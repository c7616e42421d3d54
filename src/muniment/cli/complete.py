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
    """The fields that begin with `start`: those of the kind that has been named, or else of any."""
    project, named = _project(context), context.params.get("kind")
    found = []
    for kind, own in project.fields_by_kind.items():
        if named in (None, project.name_of(kind)):
            found += [name for name in own if name.startswith(start)]
    return list(dict.fromkeys(found))


def kinds(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The project's kinds that begin with `start`."""
    project = _project(context)
    return [name for name in (project.kind, *project.kinds) if name.startswith(start)]


def sources(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The project's sources that begin with `start`."""
    return [name for name in _project(context).sources if name.startswith(start)]


def recipes(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """The recipes that begin with `start`."""
    from muniment.project.recipes import names

    return [name for name in names() if name.startswith(start)]
