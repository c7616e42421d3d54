"""Reading muniment.toml, and refusing what cannot be meant before anything runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import tomli
from msgspec.structs import replace

from muniment.model.attempts import interval_of
from muniment.model.names import MAIN
from muniment.model.rules import NUMERIC, Type
from muniment.project import settings as s
from muniment.project.documents import DocumentSettings, as_source, check_citations
from muniment.project.entity_kinds import check_kind_name, stored_kind, with_stored_kinds
from muniment.project.matched_references import WAYS, Filling, refuse_match_meant_for_reference, with_filling
from muniment.project.rule_kinds import KINDS, kind_named
from muniment.project.urls import check_origin
from muniment.support.errors import InputError, MunimentError, suggest

FILE = "muniment.toml"
NAME = re.compile(r"[^\W\d]\w{0,127}")
SOURCE_NAME = re.compile(r"\w[\w-]{0,127}")
RESERVED = ("entity", "jurisdiction")
_NESTED: dict[str, type[s.Settings]] = {
    "key": s.KeySettings,
    "entity": s.TermSettings,
    "confidence": s.TermSettings,
    "effective": s.DateSettings,
    "guards": s.GuardSettings,
    "unit": s.UnitSettings,
}
_CHOICES = {"type": get_args(Type), "mode": ("snapshot", "updates"), "short_rows": ("pad",)}
S = TypeVar("S", bound=s.Settings)
R = TypeVar("R", bound=s.MappingSettings)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Errors raised inside name this place in the project file."""
    try:
        yield
    except MunimentError as error:
        raise error.at(f"{FILE}, {place}") from None


def read_text(folder: Path) -> str:
    """The text of a folder's project file. Raises InputError if there is none, or it is not UTF-8."""
    path = folder / FILE
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        advice = "Go to the project's folder, name it with -C, or start one with `muniment add FILE`."
        raise InputError(f"There is no {FILE} in {folder}.", advice) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8.", "Save it again as UTF-8.") from None


def _document(text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        advice = "Texts need straight quotes; write a path with / or in 'single quotes'."
        raise InputError(f"{FILE} is not valid TOML: {error}.", advice) from None


def store_location(folder: Path) -> str:
    """Where the store is. Questions are answered from the store alone, so nothing else in the file need be right."""
    default = s.ProjectSettings().store
    if not (folder / FILE).exists() and (folder / "store.json").is_file():
        return str(folder)
    if line := _store_line(folder):
        return location(folder, _table(_document(line), s.ProjectSettings, "top level").store)
    named = (folder / FILE).exists() and re.search(r"^\W*store\W*=", read_text(folder), re.MULTILINE)
    if not named and (folder / default).is_dir():
        return str(folder / default)
    top = _top_level(read_text(folder))
    written = {"store": _document(top).get("store", default)}
    return location(folder, _table(written, s.ProjectSettings, "top level").store)


def _top_level(text: str) -> str:
    """What comes before a file's first table."""
    return re.split(r"^\s*\[", text, maxsplit=1, flags=re.MULTILINE)[0]


def _store_line(folder: Path) -> str | None:
    """The one line that plainly names the store, so that a job can record there that the rest is broken."""
    with suppress(OSError):
        text = (folder / FILE).read_text(encoding="utf-8-sig", errors="replace")
        top = _top_level(text)
        lines = set(re.findall(r"""^store *= *(?:"[^"\n\ufffd]+"|'[^'\n\ufffd]+')""", top, re.MULTILINE))
        if len(lines) == 1:
            return str(lines.pop())
    return None


def location(folder: Path, written: str) -> str:
    """A store's folder or bucket, from what a setting or an option says."""
    if written.startswith("s3://"):
        return written
    if "://" in written:
        raise InputError("A store is a folder, or s3://BUCKET/PREFIX.", "Correct its address.")
    return str(s.resolve(folder, written))


def load(folder: Path) -> s.ProjectSettings:
    """A folder's settings. See `parse`."""
    return parse(read_text(folder))


def parse(text: str) -> s.ProjectSettings:
    """Settings from a project file's text. Raises InputError, which names the place, for what cannot be meant."""
    document = _document(text)
    fields = _fields(document, "fields")
    kinds = {name: _kind(name, given) for name, given in _entries(document, "kinds", "kinds")}
    fillings = _take_fillings(document)
    sources = {name: _source(name, given) for name, given in _entries(document, "sources", "sources")}
    sources |= {name: _cited(name, given, sources) for name, given in _entries(document, "documents", "documents")}
    document["documents"] = {}
    project = _table(document | {"fields": fields, "kinds": kinds, "sources": sources}, s.ProjectSettings, "top level")
    project = _with_stored_kinds(project)
    for filling in fillings:
        with within(filling.place):
            project = with_filling(project, filling, fillings)
    by_kind = {kind: project.of_kind(kind) for kind in project.fields_by_kind}
    for kind, own in by_kind.items():
        for name, field in own.fields.items():
            with within(s.place_of_field(kind, name)):
                check_field(name, field, own)
    spellings: dict[str, str] = {}
    for name, source in project.sources.items():
        with within(f"{'documents' if source.document else 'sources'}.{name}"):
            _check_source(name, source)
            check_citations(source, project)
            refuse_match_meant_for_reference(project, source)
            usual = spellings.setdefault(source.jurisdiction.casefold(), source.jurisdiction)
            if usual != source.jurisdiction:
                raise InputError(
                    f'the jurisdiction "{source.jurisdiction}" is elsewhere "{usual}".', "Write it one way."
                )
        for field_name, mapping in source.fields.items():
            # `within` would cost more than the check, and a large project has tens of thousands of these.
            try:
                _check_mapping(field_name, mapping, by_kind[source.kind], source.kind)
            except MunimentError as error:
                error.advice = _advice_on_kind(project, source) or error.advice
                raise error.at(f"{FILE}, sources.{name}.fields.{field_name}") from None
    return project


def _entries(table: dict[str, Any], key: str, place: str) -> list[tuple[str, Any]]:
    entries = table.get(key, {})
    if not isinstance(entries, dict):
        raise InputError(f"{FILE}, {place}: this must be a table.", f"Start it with [{place}], in single brackets.")
    return list(entries.items())


def _fields(table: dict[str, Any], place: str) -> dict[str, s.FieldSettings]:
    fields = {}
    for name, given in _entries(table, "fields", place):
        settings = {"type": given} if isinstance(given, str) else given
        fields[name] = _table(settings, s.FieldSettings, f"{place}.{name}")
    return fields


def _kind(name: str, given: Any) -> s.KindSettings:
    if isinstance(given, dict):
        given = given | {"fields": _fields(given, f"kinds.{name}.fields")}
    return _table(given, s.KindSettings, f"kinds.{name}")


def _with_stored_kinds(project: s.ProjectSettings) -> s.ProjectSettings:
    """The project, with each setting that names a kind naming it as the store does."""
    with within("kind"):
        check_kind_name(project.kind, project, is_main=True)
    fields: dict[str, dict[str, s.FieldSettings]] = {}
    for name in project.kinds:
        with within(f"kinds.{name}"):
            check_kind_name(name, project, is_main=False)
    for kind, own in project.fields_by_kind.items():
        fields[kind] = {}
        for name, field in own.items():
            with within(s.place_of_field(kind, name)):
                fields[kind][name] = with_stored_kinds(field, project)
    sources = dict(project.sources)
    for name, source in project.sources.items():
        if source.kind != MAIN:
            with within(f"sources.{name}"):
                sources[name] = replace(source, kind=stored_kind(source.kind, project))
    kinds = {name: s.KindSettings(fields=fields[name]) for name in project.kinds}
    return replace(project, fields=fields[MAIN], kinds=kinds, sources=sources)


def _source(name: str, given: Any) -> s.SourceSettings:
    place = f"sources.{name}"
    if not isinstance(given, dict):
        return _table(given, s.SourceSettings, place)
    if "document" in given:
        advice = 'Write it in a field, as cite = { document = "NAME", quote = "COLUMN" }.'
        raise InputError(f'{FILE}, {place}: unknown key "document".', advice)
    fields = {}
    for field, item in _entries(given, "fields", f"{place}.fields"):
        if isinstance(item, (str, list)):
            fields[field] = _converted({"from": item}, s.MappingSettings, f"{place}.fields.{field}")
        else:
            fields[field] = _rule(item, s.MappingSettings, f"{place}.fields.{field}")
    rules: dict[str, Any] = {"fields": fields}
    for key in ("place", "address"):
        item = given.get(key)
        if isinstance(item, str):
            item = {"from": item}
        if isinstance(item, dict):
            rules[key] = _rule(item, s.ViaSettings, f"{place}.{key}")
    return _table(given | rules, s.SourceSettings, place)


def _cited(name: str, given: Any, sources: dict[str, s.SourceSettings]) -> s.SourceSettings:
    document = _table(given, DocumentSettings, f"documents.{name}")
    with within(f"documents.{name}"):
        if name in sources:
            raise InputError("a source has the same name.", "Rename one of them.")
        return as_source(document)


def _take_fillings(document: dict[str, Any]) -> list[Filling]:
    """Take out of the field maps each line that fills a reference by place or address."""
    fillings = []
    for name, source in _entries(document, "sources", "sources"):
        if not isinstance(source, dict):
            continue
        for field, item in _entries(source, "fields", f"sources.{name}.fields"):
            if isinstance(item, dict) and not item.keys().isdisjoint(WAYS):
                fillings.append(_filling(name, field, source["fields"].pop(field)))
    return fillings


def _filling(source: str, field: str, item: dict[str, Any]) -> Filling:
    """Its rule may be just a column, and the keys of the match may stand beside that."""
    place = f"sources.{source}.fields.{field}"
    by, *others = (way for way in WAYS if way in item)
    rule = item.pop(by)
    if not isinstance(rule, dict):
        rule = {"from": rule}
    if others or not rule.keys().isdisjoint(item):
        advice = f'Write it like `{field} = {{ {by} = "COLUMN" }}`.'
        raise InputError(f"{FILE}, {place}: it must say in one way how the reference is filled.", advice)
    return Filling(source, field, by, _rule(rule | item, s.ViaSettings, f"{place}.{by}"))


def _rule(given: Any, shape: type[R], place: str) -> R:
    """A rule's table, in which the key of each kind is read as that kind says."""
    if not isinstance(given, dict):
        return _converted(given, shape, place)
    _check_keys(given, _keys_of_rule(shape), place)
    if given.keys().isdisjoint(KINDS):
        return _converted(given, shape, place)
    common, kinds = dict(given), {}
    for key in KINDS:
        if key in common:
            setting = _setting_of_kind(key, common.pop(key), place)
            if setting is not False:
                kinds[key] = setting
    return _converted(common | {"kinds": kinds}, shape, place)


@cache
def _keys_of_rule(shape: type[s.MappingSettings]) -> tuple[str, ...]:
    common = [key for key in shape.__struct_encode_fields__ if key not in ("from", "kinds")]
    return ("from", *KINDS, *common)


def _setting_of_kind(key: str, given: Any, place: str) -> Any:
    shape = kind_named(key).setting
    if isinstance(given, dict) and isinstance(shape, type) and issubclass(shape, s.Settings):
        return _table(given, shape, f"{place}.{key}")
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise _invalid(f"{error} - at `{key}`", place) from None


def _table(given: Any, shape: type[S], place: str) -> S:
    if isinstance(given, dict):
        _check_keys(given, shape.__struct_encode_fields__, place)
    return _converted(given, shape, place)


def _check_keys(given: dict[str, Any], known: tuple[str, ...], place: str) -> None:
    """msgspec would refuse the same things, but without saying what may have been meant."""
    for key, value in given.items():
        if key not in known:
            raise InputError(f'{FILE}, {place}: unknown key "{key}".', suggest(key, known))
        if key in _NESTED and isinstance(value, dict):
            _table(value, _NESTED[key], f"{place}.{key}")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise InputError(f'{FILE}, {place}: unknown {key} "{value}".', suggest(str(value), _CHOICES[key]))


def _converted(given: Any, shape: type[S], place: str) -> S:
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise _invalid(str(error), place) from None


def _invalid(complaint: str, place: str) -> InputError:
    """msgspec's complaint, in the words of a TOML file."""
    problem = complaint.replace("Object missing required field", "it needs").replace("`$.", "`").replace(" | null", "")
    advice = "Correct that setting."
    if "`releases" in problem:
        advice = 'Write `releases = { 2024-03-14 = "file.csv" }`.'
    return InputError(f"{FILE}, {place}: {problem}.", advice)


def check_field(name: str, field: s.FieldSettings, project: s.ProjectSettings) -> None:
    """Raise InputError if a field's name or settings cannot be meant in this project."""
    if not NAME.fullmatch(name):
        raise InputError("a field's name is letters, digits and _, and starts with a letter.", "Rename it.")
    others = [other.lower() for other in project.fields if other != name]
    if name.lower() in (*RESERVED, *others, *(f"{other}_token" for other in others)):
        raise InputError("an export would have two columns of this name.", "Rename the field.")
    if field.type not in NUMERIC and (field.unit or field.places is not None):
        raise InputError(f"a {field.type} has no `unit` or `places`.", 'Use `type = "decimal"`, or remove them.')
    if field.type == "geometry" and (field.check or field.derive):
        raise InputError("a geometry has no `check` or `derive`.", 'For its area, map a field with `measure = "area"`.')
    if field.across and not field.derive:
        raise InputError("`across` needs `derive`.", "Give the expression, or remove `across`.")
    if isinstance(field.prefer, str) and field.prefer not in ("newest", "confidence"):
        raise InputError(f'unknown preference "{field.prefer}".', 'Write "newest", "confidence" or a list of sources.')
    if field.goes_with:
        _check_partner(field, field.goes_with, project)


def _check_partner(field: s.FieldSettings, partner: str, project: s.ProjectSettings) -> None:
    if partner not in project.fields:
        raise InputError(f'`with` names "{partner}", which is no field.', suggest(partner, project.fields))
    if field.prefer:
        raise InputError("`with` already says which record gives it.", f"Move `prefer` to {partner}, or remove `with`.")
    if field.across or project.fields[partner].across:
        raise InputError(
            "`with` joins two fields of one record, and a field derived `across` has no record.", "Remove `with`."
        )


def check_jurisdiction(name: str) -> None:
    """Raise InputError if this cannot be the name of a jurisdiction."""
    if "/" in name or name != name.strip():
        raise InputError("a jurisdiction has no / in it and no space around it.", 'Write it like "us-nc-wake".')


def _check_source(name: str, source: s.SourceSettings) -> None:
    if not SOURCE_NAME.fullmatch(name):
        raise InputError("a source's name is letters, digits, _ and -.", "Rename it.")
    check_jurisdiction(source.jurisdiction)
    if sum(map(bool, (source.path, source.releases, source.url, source.arcgis, source.socrata))) != 1:
        raise InputError("it needs `path`, `releases`, `url`, `arcgis` or `socrata`.", "Give exactly one of them.")
    if (source.filter or source.query) and not (source.arcgis or source.socrata):
        raise InputError("`filter` and `query` are sent to an ArcGIS or Socrata service.", "For a file, use `where`.")
    matches = sum(map(bool, (source.entity, source.place, source.address)))
    if (source.key is None and not matches) or matches > 1:
        advice = "Give `key`, or one of `entity`, `place` and `address`, or both. For no key, write `key = []`."
        raise InputError("it must say in one way which entity a record is about.", advice)
    if source.place and source.place.unit_matches_building:
        raise InputError("`unit_matches_building` is for `address`, not `place`.", "Remove it.")
    if origin := source.origin:
        check_origin(origin, source.token_env)
    if source.expect:
        interval_of(source.expect)
    if source.pattern:
        s.check_pattern(source.pattern)
    if source.columns and (source.layout or source.pattern):
        raise InputError("`layout` or `pattern` already names the columns.", "Remove `columns`.")
    for column, (first, last) in source.layout.items():
        if last < first:
            raise InputError(f"`layout.{column}` ends before it starts.", "Give its first and last character, from 1.")
    for rule in source.rules:
        _check_rule(rule)
    terms = [source.entity, source.effective, source.confidence]
    if isinstance(source.key, s.KeySettings) and (source.key.columns or source.key.repeats):
        _check_repeating_key(source.key)
    else:
        terms.append(source.key)
    for term in terms:
        if isinstance(term, s.TermSettings) and bool(term.column) == bool(term.sql):
            raise InputError(
                "a table for a key, entity, date or confidence needs `from` or `sql`.", "Give exactly one."
            )
    quote = '"' if source.quote is None else source.quote
    if source.separator == quote:
        raise InputError("`separator` and `quote` are the same character.", "Change one of them.")
    for encoding in source.encodings:
        s.check_encoding(encoding)


def _check_repeating_key(key: s.KeySettings) -> None:
    if not (key.columns and key.repeats) or key.column or key.sql:
        raise InputError(
            "in `key`, `columns` and `repeats = true` go together, without `from` or `sql`.",
            'Write key = { columns = ["LOT", "DATE", "PRICE"], repeats = true }, or a plain list if they never repeat.',
        )


def _check_rule(rule: s.MappingSettings) -> None:
    ways = 1 if rule.column else 0
    for key in rule.kinds:
        if kind_named(key).replaces_from:
            ways += 1
    if ways != 1:
        *others, last = ["`from`", *(f"`{key}`" for key in KINDS if kind_named(key).replaces_from)]
        raise InputError(f"each rule needs one of {', '.join(others)} and {last}.", "Give exactly one.")
    for key, setting in rule.kinds.items():
        kind_named(key).check(setting, rule)


def _advice_on_kind(project: s.ProjectSettings, source: s.SourceSettings) -> str | None:
    """For a source whose fields are all those of another kind than its own."""
    kinds = [kind for kind, fields in project.fields_by_kind.items() if fields.keys() >= source.fields.keys()]
    if not kinds or source.kind in kinds:
        return None
    return f'Those are fields of another kind. Give the source `kind = "{project.name_of(kinds[0])}"`.'


def _check_mapping(name: str, mapping: s.MappingSettings, project: s.ProjectSettings, kind: str) -> None:
    table = "fields" if kind == MAIN else f"kinds.{kind}.fields"
    if name not in project.fields:
        raise InputError(f'"{name}" is not declared under [{table}].', suggest(name, project.fields))
    if project.fields[name].across or project.fields[name].over:
        raise InputError("this field is derived across records, so no source states it.", "Map another field.")
    if mapping.unit and not project.fields[name].unit:
        raise InputError("it has a `unit`, but the field has none to convert to.", f"Give {table}.{name} a `unit`.")
