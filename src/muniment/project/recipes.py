"""Recipes: ready source definitions, as TOML in the folder `recipes`. They share the fields of fields.toml."""

import re
from importlib.resources import files
from typing import Any

import msgspec
import tomlkit

from muniment.model.names import MAIN
from muniment.model.reports import PublicFile, Recipe, Unconfirmed
from muniment.project.load import FILE, parse
from muniment.project.scaffold import fields_table, with_kind
from muniment.project.settings import FieldSettings
from muniment.project.urls import check_url
from muniment.support.errors import InputError, suggest

_FOLDER, _COMMON = files("muniment") / "recipes", "fields"
_PARCEL = "parcel"
_HOST = re.compile(r"^https?://[^/]+")


def names() -> list[str]:
    """The recipes that ship with Muniment."""
    return sorted(
        {file.name.removesuffix(".toml") for file in _FOLDER.iterdir() if file.name.endswith(".toml")} - {_COMMON}
    )


def _read(name: str) -> Any:
    return tomlkit.parse((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def _require(name: str) -> None:
    if name not in names():
        raise InputError(f'There is no recipe "{name}".', suggest(name, names()))


def describe(name: str) -> Recipe:
    """What a recipe maps, and how far that was checked."""
    _require(name)
    recipe = _read(name).unwrap()
    return Recipe(
        name,
        recipe["description"],
        sources=list(recipe["sources"]),
        fields=_fields_of(name)[MAIN],
        checked_against=msgspec.convert(recipe.get("checked_against", []), list[PublicFile]),
        unconfirmed=msgspec.convert(recipe.get("unconfirmed", []), list[Unconfirmed]),
    )


def _fields_of(name: str) -> dict[str, list[str]]:
    """The common fields that a recipe fills, by kind: those that it maps, and the parcel's that aggregate them."""
    mapped: dict[str, set[str]] = {MAIN: set()}
    for source in _read(name).unwrap()["sources"].values():
        mapped.setdefault(source.get("kind", MAIN), set()).update(source["fields"])
    common = _read(_COMMON)
    mapped[MAIN] |= {
        field for field, settings in common["fields"].items() if settings.get("over", "").partition(".")[0] in mapped
    }
    return {kind: [field for field in fields_table(common, kind) if field in own] for kind, own in mapped.items()}


def _with_fields(text: str, name: str) -> str:
    """The project file with those of the recipe's kinds and fields that it does not have."""
    wanted, project = _fields_of(name), parse(text)
    if project.kind in wanted.keys() - {MAIN} or _PARCEL in project.kinds:
        raise InputError(f"A recipe's parcels are the main kind, which here is {project.kind}.", "Start a new project.")
    if len(wanted) > 1 and project.kind == MAIN and not project.sources:
        text = with_kind(text, _PARCEL)
    for kind in wanted:
        text = with_kind(text, kind)
    document, project, common = tomlkit.parse(text), parse(text), _read(_COMMON)
    for kind, fields in wanted.items():
        declared = project.fields_by_kind[kind]
        for field in fields:
            written = fields_table(common, kind)[field]
            if "refers" in written:
                written["refers"] = project.kind
            if "over" in written and field in declared and not declared[field].over:
                field = f"last_{field}"  # Some other source states this one.
            if field not in declared:
                fields_table(document, kind)[field] = written
            elif not _is_as_written(declared[field], written):
                advice = f"Rename that field, or make it {written.as_string().strip()}."
                problem = f"{FILE} has a field {field} of another type, unit or meaning than the recipe's."
                raise InputError(problem, advice)
    return tomlkit.dumps(document)


def _is_as_written(given: FieldSettings, written: Any) -> bool:
    if "refers" in written and given.refers != MAIN:
        return False
    return (given.type, given.unit) == (written["type"], written.get("unit"))


def with_recipe(text: str, name: str, url: str | None, jurisdiction: str | None, mirror: str | None) -> str:
    """The project file with the recipe's sources, and those of its fields that the file does not have."""
    _require(name)
    document, project = tomlkit.parse(_with_fields(text, name)), parse(text)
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
