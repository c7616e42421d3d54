"""Writing a new source into muniment.toml, keeping whatever the user wrote there."""

import posixpath
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Collection, Container, Mapping
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Item, Table, Whitespace

from muniment.model.added import AddedField, ColumnChoice
from muniment.model.names import MAIN, is_unnamed
from muniment.model.rules import Type
from muniment.project.entity_kinds import check_kind_name, stored_kind
from muniment.project.load import FILE, RESERVED, parse
from muniment.project.settings import FieldSettings, SourceSettings
from muniment.support.errors import InputError

_HELD_BY: dict[Type, tuple[Type, ...]] = {
    "text": (),
    "integer": ("integer", "decimal", "float"),
    "decimal": ("decimal", "float"),
    "float": ("decimal", "float"),
    "boolean": ("boolean",),
    "date": ("date", "timestamp"),
    "timestamp": ("date", "timestamp"),
    "geometry": ("geometry",),
}
"""The types of field, other than text, that a column of each type can join."""


def name_for(text: str, taken: Container[str], fallback: str) -> str:
    """A free name in snake case. Those that are `taken` are in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)  # YearBuilt is two words
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spaced).lower())
    # The end of a long path of attributes is what tells it from its neighbours.
    base = "_".join(words)[-100:].lstrip("_") or fallback
    if base[0].isdigit() or base in RESERVED:
        base = f"{fallback}_{base}"
    for name in chain([base], (f"{base}_{number}" for number in count(2))):
        # A field's tokens are a column too.
        if not any(clash in taken for clash in (name, f"{name}_token", name.removesuffix("_token"))):
            break
    return name


def source_name(path: str, taken: Collection[str]) -> str:
    """A free name for a source, from its file's."""
    return name_for(PurePosixPath(path).name.partition(".")[0], {name.lower() for name in taken}, "source")


def with_source(
    text: str, name: str, settings: Mapping[str, object], columns: Mapping[str, ColumnChoice]
) -> tuple[str, dict[str, AddedField]]:
    """The project file with one more source, and that source's fields by name.

    Each column joins the field that already has its name, if it fits there, and otherwise becomes a new field. Either
    way a personal column makes its field personal, unless the file says outright that the field is not.
    """
    if text and not text.endswith("\n"):
        text += "\n"
    document = tomlkit.parse(text)
    project, kind = parse(text), str(settings.get("kind") or MAIN)
    declared = project.fields_by_kind[kind]
    fields = fields_table(document, kind)
    heading_the_next = _take_last_comments(fields)
    spellings = {field.lower(): field for field in declared}
    references = {
        column: _reference_to(stored_kind(choice.refers, project), declared)
        for column, choice in columns.items()
        if choice.refers
    }
    in_project, in_source = set(spellings), {field.lower() for field in references.values() if field}
    mapping, added = tomlkit.table(), {}
    _add_at_its_end(fields)
    _add_at_its_end(mapping)
    for column, choice in columns.items():
        field = name_for(column, in_source, "column")
        field = references.get(column) or spellings.get(field, field)
        if field in declared and not is_unnamed(column) and _fits(choice, declared[field]):
            if choice.refers and not declared[field].refers:
                _set(fields, field, "refers", choice.refers)
            personal = declared[field].personal
            if choice.personal and not personal:
                personal = _mark_personal(fields, field)
            added[field] = AddedField(
                column, declared[field].type, joined=True, personal=personal, looks_personal=choice.personal
            )
        else:
            instead_of = field if field in declared else None
            field = name_for(column, in_project, "column")
            comment = None if isinstance(fields, InlineTable) else choice.comment
            if choice.personal:
                fields[field] = inline({"type": choice.type, "personal": True})
            elif choice.refers:
                fields[field] = inline({"type": choice.type, "refers": choice.refers})
            else:
                fields[field] = _commented(choice.type, comment)
            added[field] = AddedField(
                column,
                choice.type,
                joined=False,
                comment=choice.comment,
                doubtful=choice.doubtful,
                personal=choice.personal,
                looks_personal=choice.personal,
                instead_of=instead_of,
            )
        mapping[field] = _rule(column, choice)
        in_project.add(field.lower())
        in_source.add(field.lower())
    for line in heading_the_next:
        fields.add(line)
    source = {key: value for key, value in settings.items() if value is not None} | {"fields": mapping}
    # At the very end, it comes between no comment and what the comment is about.
    parts = tomlkit.dumps(document), tomlkit.dumps({"sources": {name: source}})
    return "\n\n".join(part.rstrip("\n") for part in parts) + "\n", added


def with_kind(text: str, kind: str) -> str:
    """The project file with a kind that it may not have yet. In a project without sources, that is its main kind."""
    project = parse(text)
    if kind in (MAIN, project.kind, *project.kinds):
        return text
    names_the_main_kind = project.kind == MAIN and not project.sources
    check_kind_name(kind, project, is_main=names_the_main_kind)
    if text and not text.endswith("\n"):
        text += "\n"
    document = tomlkit.parse(text)
    if names_the_main_kind and "kind" not in document:
        # At the very top, it comes between no comment and what the comment is about.
        return f'kind = "{kind}"\n\n{text}'.rstrip("\n") + "\n"
    if names_the_main_kind:
        document["kind"] = kind
        return tomlkit.dumps(document)
    if isinstance(document.get("kinds"), InlineTable):
        document["kinds"][kind] = inline({"fields": tomlkit.inline_table()})
        return tomlkit.dumps(document)
    return f"{text}\n[kinds.{kind}.fields]\n"


def with_reference(text: str, kind: str, field: str, refers: str) -> str:
    """The project file with `refers` on a field that it has."""
    document = tomlkit.parse(text)
    _set(fields_table(document, kind), field, "refers", refers)
    return tomlkit.dumps(document)


def fields_table(document: Any, kind: str) -> Any:
    """Where a document has the fields of one of its kinds, which is named as the store names it."""
    holder = document if kind == MAIN else document["kinds"][kind]
    if "fields" not in holder:
        holder["fields"] = tomlkit.inline_table() if isinstance(holder, InlineTable) else tomlkit.table()
    return holder["fields"]


def inline(settings: Mapping[str, object]) -> InlineTable:
    """Settings that are written on one line."""
    table = tomlkit.inline_table()
    table.update(settings)
    return table


def _reference_to(kind: str, declared: Mapping[str, FieldSettings]) -> str | None:
    """The one field for the ids of a kind that sources can state, whatever each calls its column."""
    found = [name for name, field in declared.items() if field.refers == kind and not field.derive]
    return found[0] if len(found) == 1 else None


def _add_at_its_end(table: object) -> None:
    """tomlkit searches a table to place each new key before any inner tables, unless it believes that it is parsing."""
    if isinstance(table, Table) and not any(isinstance(item, Table) for _, item in table.value.body):
        table.value.parsing(True)


def _take_last_comments(table: object) -> list[Item]:
    """Remove and return the comments after a table's last blank line. They are about what follows the table."""
    if not isinstance(table, Table):
        return []
    body = table.value.body
    start = len(body)
    while start and body[start - 1][0] is None:
        start -= 1
    while start < len(body) and not isinstance(body[start][1], Whitespace):
        start += 1
    taken = [item for _, item in body[start:]]
    del body[start:]
    return taken


def _fits(choice: ColumnChoice, field: FieldSettings) -> bool:
    # Joining a field that has a unit would be a guess at this file's unit.
    if field.derive or field.unit:
        return False
    if choice.refers:
        return field.type == "text"
    if choice.unexamined:
        return choice.type in ("text", field.type)
    if field.type == "text":
        return choice.type != "geometry"
    return field.type in _HELD_BY[choice.nearly or choice.type]


def _set(fields: Any, name: str, setting: str, value: object) -> None:
    written = fields[name]
    if isinstance(written, str):
        fields[name] = inline({"type": str(written), setting: value})
    else:
        written[setting] = value


def _mark_personal(fields: Any, name: str) -> bool:
    """Give a declared field `personal = true`. Returns False, and leaves it, if it has `personal = false`."""
    written = fields[name]
    if not isinstance(written, str) and "personal" in written:
        return False
    _set(fields, name, "personal", True)
    return True


def _commented(kind: str, comment: str | None) -> Item:
    item = tomlkit.string(kind)
    if comment:
        item.comment(comment)
    return item


def _rule(column: str, choice: ColumnChoice) -> object:
    if choice.sql:
        return inline({"sql": choice.sql})
    settings = {"null": list(choice.null), "crs": choice.crs}
    if not any(settings.values()):
        return column
    rule = tomlkit.inline_table()
    rule.update({"from": column} | {name: value for name, value in settings.items() if value})
    return rule


def saved_like(original: bytes, text: str) -> bytes:
    """New text for a file, with the line ends and the byte-order mark that its editor gave it."""
    if original.count(b"\r\n") * 2 > original.count(b"\n"):
        text = text.replace("\n", "\r\n")
    if original.startswith(BOM_UTF8):
        return text.encode("utf-8-sig")
    return text.encode()


def with_shared_release(text: str, name: str, given: Mapping[str, Any]) -> tuple[str, list[str]]:
    """As `with_release`, and also for the other sources whose newest file is that of this one. Returns their names.

    Raises InputError if one of them has dated releases, and the new file has no date.
    """
    sources = parse(text).sources
    text = with_release(text, name, given)
    shared, newest = _newest_file(sources[name]), _newest_file(parse(text).sources[name])
    advanced = []
    for other, source in sources.items():
        if other == name or _newest_file(source) != shared:
            continue
        if source.path:
            if newest == shared:  # an earlier release, or the same file again
                continue
            text = with_release(text, other, {"path": newest})
        elif "releases" in given:
            text = with_release(text, other, {"releases": given["releases"]})
        else:
            raise InputError(
                f"The source {other} shares the file of {name}, and its releases are dated.",
                f"To give both the new file, add it with --name {other} --published DATE.",
            )
        advanced.append(other)
    return text, advanced


def _newest_file(source: SourceSettings) -> str | None:
    if not source.files:
        return None
    _, path = max(source.files)
    return posixpath.normpath(path)


def with_release(text: str, name: str, given: Mapping[str, Any]) -> str:
    """The project file with one more release of a source.

    `given` are the settings that a new source would get. They name one file, and must not contradict this one's.
    """
    document, old = tomlkit.parse(text), parse(text).sources[name]
    source: Any = document["sources"][name]
    if old.origin:
        raise InputError(f"{FILE} already has a source {name}, which is fetched.", "Run `muniment build --refresh`.")
    for key, value in given.items():
        if key not in ("path", "releases") and value not in (None, source.get(key)):
            advice = f"A setting holds for all of its releases. Make the change in {FILE}, and leave that option out."
            which = "another" if key in source else "no"
            raise InputError(f"The source {name} has {which} `{key}`.", advice)
    if old.path and "path" not in given:
        advice = f"Leave out --published, or date its present file under `releases` in {FILE}."
        raise InputError(f"The releases of {name} are not dated.", advice)
    if not old.path and "path" in given:
        raise InputError(f"The releases of {name} are dated.", "Give --published DATE.")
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
