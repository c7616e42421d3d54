"""Writing a new source into muniment.toml, keeping whatever the user wrote there."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from muniment.errors import InputError
from muniment.project.load import FILE, RESERVED, parse


def name_for(text: str, taken: Collection[str], fallback: str) -> str:
    """A free name in snake case."""
    words = re.findall(
        r"[^\W_]+", unicodedata.normalize("NFKC", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)).lower()
    )
    base = "_".join(words)[:100] or fallback
    base = f"{fallback}_{base}" if base[0].isdigit() or base in RESERVED else base
    clashes = {name.lower() for name in taken}
    clashes |= {f"{name}_token" for name in clashes} | {name.removesuffix("_token") for name in clashes}
    return next(name for name in chain([base], (f"{base}_{number}" for number in count(2))) if name not in clashes)


def source_name(path: str, taken: Collection[str]) -> str:
    return name_for(PurePosixPath(path).name.partition(".")[0], taken, "source")


def with_source(text: str, name: str, settings: dict[str, object], columns: dict[str, str]) -> str:
    """Each column becomes a field of the type given, or joins the field that already has its name."""
    document, declared = tomlkit.parse(text), parse(text).fields
    fields = document.setdefault("fields", tomlkit.table())
    mapping = tomlkit.table()
    for column, kind in columns.items():
        field = name_for(column, list(mapping), "column")
        field = next((known for known in declared if known.lower() == field), field)
        # Joining a field that has a unit would be a guess at this file's unit.
        if (
            field not in declared
            or declared[field].derive
            or declared[field].unit
            or kind not in ("text", declared[field].type)
        ):
            field = name_for(column, list(fields), "column")
            fields[field] = kind
        mapping[field] = column
    source = tomlkit.table()
    source.update(settings)
    source["fields"] = mapping
    document.setdefault("sources", tomlkit.table(is_super_table=True))[name] = source
    return tomlkit.dumps(document)


def with_release(text: str, name: str, given: Mapping[str, Any]) -> str:
    """`given` are the settings that a new source would get. They name one file, and must not contradict this one's."""
    document, old = tomlkit.parse(text), parse(text).sources[name]
    source: Any = document["sources"][name]
    if old.origin:
        raise InputError(f"{FILE} already has a source {name}, which is fetched.", "Run `muniment build --refresh`.")
    for key, value in given.items():
        if key not in ("path", "releases") and value not in (None, source.get(key)):
            advice = f"For its next release, leave that option out, and make any change in {FILE}."
            raise InputError(f"The source {name} has another `{key}`.", advice)
    if bool(old.path) != ("path" in given):
        advice = f"Leave out --published, or date its present file under `releases` in {FILE}."
        raise InputError(
            f"The releases of {name} are {'not ' if old.path else ''}dated.",
            advice if old.path else "Give --published DATE.",
        )
    if old.path:
        source["path"] = given["path"]
        return tomlkit.dumps(document)
    [(day, path)] = given["releases"].items()
    for other, written in old.files:
        if written == path and other != day:
            advice = "Rename the new file. The store keeps the old one's bytes, even if they were overwritten."
            raise InputError(f"{path} is already the release of {other}.", advice)
    source["releases"][day] = path
    return tomlkit.dumps(document)
