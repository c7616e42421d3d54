"""Changing muniment.toml on the user's behalf."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from muniment.deliver.files import replacing
from muniment.model.reports import Recipe
from muniment.project import load, recipes
from muniment.project.scaffold import saved_like


def project_text(folder: Path) -> str:
    """The project file's text, which is empty if there is no such file yet."""
    if not (folder / load.FILE).exists():
        return ""
    return load.read_text(folder)


@contextmanager
def rewriting(folder: Path, text: str) -> Iterator[None]:
    """The project file becomes this text, but only if the block succeeds."""
    path = folder / load.FILE
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        before = path.read_bytes() if path.exists() else b""
        draft.write_bytes(saved_like(before, text))
        yield


def add_recipe(folder: Path, recipe: str, url: str | None, jurisdiction: str | None, mirror: str | None) -> Recipe:
    """Write a recipe's sources and fields into the project file, if the result is a valid one."""
    text = recipes.with_recipe(project_text(folder), recipe, url, jurisdiction, mirror)
    with rewriting(folder, text):
        load.parse(text)
    return recipes.describe(recipe)
