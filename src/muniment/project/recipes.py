"""Recipes: ready source definitions, as TOML in the folder `recipes`. They share the fields of fields.toml."""

import re
from importlib.resources import files
from typing import Any

import msgspec
import tomlkit

from muniment.model.reports import PublicFile, Recipe, Unconfirmed
from muniment.project.load import FILE, parse
from muniment.project.urls import check_url
from muniment.support.errors import InputError, suggest

_FOLDER, _COMMON = files("muniment") / "recipes", "fields"
_HOST = re.compile(r"^https?://[^/]+")


def names() -> list[str]:
    """The recipes that ship with Muniment."""
    return sorted(
        {file.name.removesuffix(".toml") for file in _FOLDER.iterdir() if file.name.endswith(".toml")} - {_COMMON}
    )


def _read(name: str) -> Any:
    return tomlkit.parse((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def describe(name: str) -> Recipe:
    """What a recipe maps, and how far that was checked."""
    if name not in names():
        raise InputError(f'There is no recipe "{name}".', suggest(name, names()))
    recipe = _read(name).unwrap()
    mapped = {field for source in recipe["sources"].values() for field in source["fields"]}
    return Recipe(
        name,
        recipe["description"],
        sources=list(recipe["sources"]),
        fields=[field for field in _read(_COMMON) if field in mapped],
        checked_against=msgspec.convert(recipe.get("checked_against", []), list[PublicFile]),
        unconfirmed=msgspec.convert(recipe.get("unconfirmed", []), list[Unconfirmed]),
    )


def with_recipe(text: str, name: str, url: str | None, jurisdiction: str | None, mirror: str | None) -> str:
    """The project file with the recipe's sources, and those of its fields that the file does not have."""
    document, project, common = tomlkit.parse(text), parse(text), _read(_COMMON)
    fields = document.setdefault("fields", tomlkit.table())
    for field in describe(name).fields:
        given, wanted = project.fields.get(field), common[field].unwrap()
        if given is None:
            fields[field] = common[field]
        elif (given.type, given.unit) != (wanted["type"], wanted.get("unit")):
            advice = f"Rename that field, or make it {common[field].as_string().strip()}."
            raise InputError(f"{FILE} has a field {field} of another type or unit than the recipe's.", advice)
    for key, source in _read(name)["sources"].items():
        if key in project.sources:
            raise InputError(f"{FILE} already has a source {key}.", "Rename it, to add the recipe again.")
        _aim(source, url, jurisdiction, mirror)
        document.setdefault("sources", tomlkit.table(is_super_table=True))[key] = source
    return tomlkit.dumps(document)


def _aim(source: Any, url: str | None, jurisdiction: str | None, mirror: str | None) -> None:
    for given in filter(None, (url, mirror)):
        check_url(given)
    source["jurisdiction"] = jurisdiction or source["jurisdiction"]
    for way in ("arcgis", "socrata", "url"):
        if way in source:
            address = url or str(source[way])
            if mirror:
                address = _HOST.sub(lambda _: mirror.rstrip("/"), address)
            source[way] = address
            if not (source[way] and source["jurisdiction"]):
                raise InputError("This recipe is a template.", "Give the layer's URL, and --jurisdiction.")
