"""The settings of muniment.toml. docs/project.md describes each."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from muniment.model.captures import Guards, Origin
from muniment.model.layout import MAX_SLOTS, ReadOptions
from muniment.model.names import MAIN
from muniment.model.rules import Type
from muniment.project.rule_kinds import kind_named
from muniment.support.errors import InputError

Text = Annotated[str, Meta(min_length=1)]
Columns = Text | Annotated[list[Text], Meta(min_length=1)]
Quote = Annotated[str, Meta(pattern=r"^[!-~]?$")]
PivotYear = Annotated[int, Meta(ge=1000, le=9000)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the project file."""


class FieldSettings(Settings, frozen=True, kw_only=True, rename={"goes_with": "with"}):
    type: Type
    unit: Text | None = None
    places: Annotated[int, Meta(ge=0, le=30)] | None = None
    check: Text | None = None
    required: bool = False
    derive: Text | None = None
    across: bool = False
    prefer: str | list[str] = []
    goes_with: Text | None = None
    personal: bool = False
    refers: Text | None = None
    over: Text | None = None


class UnitSettings(Settings, frozen=True, kw_only=True, rename={"column": "from"}):
    column: Columns


class MappingSettings(Settings, frozen=True, kw_only=True, rename={"column": "from"}):
    """A rule: the keys that any rule may have, and those of its kinds."""

    column: Columns | None = None
    null: str | int | list[str | int] = []
    unit: Text | UnitSettings | None = None
    format: Text | None = None
    pivot_year: PivotYear | None = None
    crs: Text | None = None
    notes: str | None = None
    kinds: dict[str, Any] = {}
    """No key of the file. The setting of each kind that it uses, by its key, in the order of `rule_kinds.KINDS`."""

    @property
    def files(self) -> list[str]:
        """The project's files that it names."""
        return [name for key, setting in self.kinds.items() for name in kind_named(key).files(setting)]

    @property
    def python(self) -> str | None:
        """Its `file.py:function`. A build watches the modules that this imports."""
        return self.kinds.get("python")

    @property
    def geocode(self) -> Any:
        """Its geocoder's settings, or None. Only a build that may fetch calls one."""
        return self.kinds.get("geocode")


class ViaSettings(MappingSettings, frozen=True, kw_only=True):
    """`place` or `address`: a rule, and how its result is matched with entities."""

    to: Text | None = None
    min_overlap: Annotated[float, Meta(ge=0, le=1)] = 0.05
    unit_matches_building: bool = False


class TermSettings(Settings, frozen=True, kw_only=True, rename={"column": "from"}):
    """A key, entity or confidence that is written as a table."""

    column: Columns | None = None
    sql: Text | None = None


class KeySettings(TermSettings, frozen=True, kw_only=True):
    columns: list[Columns] = []
    repeats: bool = False


class DateSettings(TermSettings, frozen=True, kw_only=True):
    format: Text | None = None
    pivot_year: PivotYear | None = None


class GuardSettings(Settings, frozen=True, kw_only=True):
    vanished: Annotated[float, Meta(ge=0, le=1)] = Guards().vanished
    blank_rise: Annotated[float, Meta(gt=0)] = Guards().blank_rise
    min_records: Annotated[int, Meta(ge=1, le=10**12)] = Guards().min_records


class SourceSettings(Settings, frozen=True, kw_only=True):
    jurisdiction: Text
    kind: Text = MAIN
    path: Text | None = None
    url: Columns | None = None
    arcgis: Text | None = None
    socrata: Text | None = None
    filter: Text | None = None
    query: dict[str, str | int] = {}
    token_env: Text | None = None
    page_size: Annotated[int, Meta(ge=1, le=10**6)] | None = None
    requests_per_second: Annotated[float, Meta(gt=0)] = 5
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 60
    place: ViaSettings | None = None
    address: ViaSettings | None = None
    pattern: Text | None = None
    layout: dict[str, tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(le=10**6)]]] = {}
    skip_lines: Annotated[int, Meta(ge=0, le=10**6)] | None = None
    releases: dict[date, Text] = {}
    key: Text | list[Text] | KeySettings | None = None
    """An empty list says that there is none, where None may be an oversight."""
    entity: Columns | TermSettings | None = None
    slots: Annotated[list[int | str | dict[str, int | str]], Meta(min_length=1, max_length=MAX_SLOTS)] | None = None
    mode: Literal["snapshot", "updates"] = "snapshot"
    combine: bool = False
    effective: Text | DateSettings | None = None
    confidence: Text | TermSettings | None = None
    where: Text | None = None
    link: Text | None = None
    licence: str | None = None
    public: bool = False
    expect: Text | None = None
    encoding: Columns | None = None
    separator: Annotated[str, Meta(pattern=r"^[\t -~]$")] | None = None
    quote: Quote | None = None
    columns: tuple[Text, ...] = ()
    short_rows: Literal["pad"] | None = None
    sheet: Text | None = None
    layer: Text | None = None
    member: Text | None = None
    guards: GuardSettings = GuardSettings()
    read_by: Text | UnitSettings | None = None
    document: bool = False
    """No key of the file. It was declared under `documents`."""
    fields: dict[str, MappingSettings] = {}

    @property
    def origin(self) -> Origin | None:
        """Where it is fetched from. None for files of the project's."""
        query = tuple(sorted((name, str(value)) for name, value in self.query.items()))
        if self.url and isinstance(self.url, str):
            return Origin("url", (self.url,))
        if self.url:
            return Origin("url", tuple(self.url))
        if self.arcgis:
            return Origin("arcgis", (self.arcgis.rstrip("/"),), self.filter, query)
        if self.socrata:
            return Origin("socrata", (self.socrata,), self.filter, query)
        return None

    @property
    def options(self) -> ReadOptions:
        """The settings that its reader is given."""
        spans = tuple((name, *span) for name, span in self.layout.items())
        alike = (name for name in ReadOptions.__struct_fields__ if name not in ("spans", "encoding", "newer_encodings"))
        return ReadOptions(
            **{name: getattr(self, name) for name in alike},
            spans=spans,
            encoding=self.encodings[-1] if self.encodings else None,
            newer_encodings=tuple(self.encodings[:-1]),
        )

    @property
    def encodings(self) -> list[str]:
        """Those that it has been published in, the newest first."""
        if isinstance(self.encoding, str):
            return [self.encoding]
        return self.encoding or []

    @property
    def rules(self) -> list[MappingSettings]:
        """Those of its fields, and the one that gives its place or address."""
        return [*self.fields.values(), *filter(None, (self.place, self.address))]

    @property
    def files(self) -> list[tuple[str | None, str]]:
        """Each publication date, or None, with its path; oldest first."""
        if self.path:
            return [(None, self.path)]
        return [(day.isoformat(), self.releases[day]) for day in sorted(self.releases)]


class KindSettings(Settings, frozen=True, kw_only=True):
    fields: dict[str, FieldSettings] = {}


class ProjectSettings(Settings, frozen=True, kw_only=True):
    """Once it is loaded, a source's `kind` and a field's `refers` and `over` call the main kind MAIN."""

    store: Text = ".muniment"
    retain_years: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    approvers: list[Text] = []
    fields: dict[str, FieldSettings] = {}
    sources: dict[str, SourceSettings] = {}
    documents: dict[str, Any] = {}
    """Once it is loaded, they are among the `sources`."""
    kind: Text = MAIN
    kinds: dict[str, KindSettings] = {}

    @property
    def fields_by_kind(self) -> dict[str, dict[str, FieldSettings]]:
        """The main kind comes first."""
        return {MAIN: self.fields} | {name: kind.fields for name, kind in self.kinds.items()}

    def of_kind(self, kind: str) -> "ProjectSettings":
        """The project as if one kind's fields and sources were its only ones."""
        if kind == MAIN and not self.kinds:
            return self
        sources = {name: source for name, source in self.sources.items() if source.kind == kind}
        return replace(self, fields=self.fields_by_kind.get(kind, {}), sources=sources, kinds={})

    def name_of(self, kind: str) -> str:
        """What the project file calls a kind."""
        return self.kind if kind == MAIN else kind


def place_of_field(kind: str, name: str) -> str:
    """Where the project file declares a field of a kind."""
    return f"fields.{name}" if kind == MAIN else f"kinds.{kind}.fields.{name}"


def check_encoding(encoding: str) -> None:
    """Raise InputError unless this names an encoding of text."""
    try:
        " ".encode(encoding)
    except LookupError:
        raise InputError(f'unknown encoding "{encoding}".', 'Name one such as "utf-8" or "cp1252".') from None


def check_pattern(pattern: str) -> None:
    """Raise InputError unless this is a regular expression with a named group."""
    try:
        if not re.compile(pattern).groupindex:
            raise re.error("it has no named group")
    except (re.error, RecursionError) as error:
        raise InputError(f"`pattern` cannot be used: {error}.", "Write each column as (?P<name>…).") from None


def resolve(folder: Path, written: str) -> Path:
    """A path from the project file, which may have been written on Windows."""
    return folder / Path(written.replace("\\", "/")).expanduser()
