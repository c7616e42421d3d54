"""`add`: look at a file or URL, write it into the project file as a source or a release, and build."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from muniment.build.offers import Offers
from muniment.build.spool import Opened
from muniment.build.workers import Workers
from muniment.deliver.files import path_from
from muniment.infer import events
from muniment.infer.example import example
from muniment.infer.relatives import Relatives
from muniment.infer.source import Inferred, infer, infer_related, opened, with_crs
from muniment.model import clock
from muniment.model.added import Added, Choices
from muniment.model.names import MAIN, fold, is_event
from muniment.model.reports import Built
from muniment.model.state import Source, State
from muniment.project import load, scaffold, urls
from muniment.project.entity_kinds import stored_kind
from muniment.project.settings import SourceSettings
from muniment.read.protocol import hits
from muniment.read.reading import Reading
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Day, StrPath, Workspace
from muniment.store import Store, objects_at
from muniment.support.errors import FetchError, InputError
from muniment.workflows import relating
from muniment.workflows.build_run import build_from
from muniment.workflows.project_file import project_text, rewriting

PLACEHOLDER = "local"
"""The jurisdiction of a source that names none, in a project that does not have exactly one."""
_SAYS_NOTHING = re.compile(r"\d*|query|(Feature|Map)Server")
"""The parts of a URL that are no name for a source."""


def add(
    workspace: Workspace,
    file: StrPath,
    *,
    key: str | Sequence[str],
    no_key: bool,
    jurisdiction: str | None,
    kind: str | None,
    text: bool,
    name: str | None,
    published: Day,
    limit: int | None,
    crs: str | None,
    options: Mapping[str, object],
) -> Built:
    """Add the next release of the source `name` if there is one, and otherwise a new source."""
    keys = [key] if isinstance(key, str) else list(key)
    if keys and no_key:
        raise InputError("--key and --no-key contradict each other.", "Leave out one.")
    kind = kind or workspace.kind
    if kind:
        kind = kind.lower()
    workspace = copy(workspace)
    workspace.kind = None  # The kind may not exist yet, and a build is of them all.
    where, label = _where(workspace.folder, file, published)
    entry = where | {"jurisdiction": jurisdiction, "key": None}  # None leaves the choice to `infer`
    if keys or no_key:
        entry["key"] = _key_setting(keys)
    entry |= {option: value for option, value in options.items() if value is not None}
    project = load.parse(project_text(workspace.folder))
    sources = project.sources
    if name in sources:
        own_kind = project.name_of(sources[name].kind)
        if kind not in (None, own_kind):
            raise InputError(f"The source {name} is of the kind {own_kind}.", "Leave out --kind, or give a new --name.")
        if crs:
            raise InputError(f"The source {name} already has its rules.", f"Leave out --crs, or set it in {load.FILE}.")
        return _add_release(workspace, name, entry)
    for other in sources:
        if name and fold(other) == fold(name):
            raise InputError(f'There is a source "{other}", and no "{name}".', "Write it so, or give another --name.")
    return _add_source(workspace, name, label, entry, kind=kind, text=text, crs=crs, limit=limit)


def _add_source(
    workspace: Workspace,
    name: str | None,
    label: str,
    given: dict[str, Any],
    *,
    kind: str | None,
    text: bool,
    crs: str | None,
    limit: int | None,
) -> Added:
    before = project_text(workspace.folder)
    if kind:
        before = scaffold.with_kind(before, kind)
    project = load.parse(before)
    stored = stored_kind(kind or MAIN, project)
    chosen = name or scaffold.source_name(label, project.sources)
    entry = given | {"jurisdiction": given["jurisdiction"] or _default_jurisdiction(project.sources)}
    if stored != MAIN:
        entry = {"kind": stored} | entry
    sources = project.of_kind(stored).sources  # One file may feed several kinds, and their ids never meet.
    # A project with the source but none of its fields is enough to fetch it.
    bare = load.parse(scaffold.with_source(before, chosen, entry | {"key": "key"}, {})[0])
    new = bare.sources[chosen]
    if name is None:
        _refuse_twin(label, new, sources)

    workspace.folder.mkdir(parents=True, exist_ok=True)
    store = Store(objects_at(workspace.given_store or load.location(workspace.folder, bare.store)), create=True)
    with Offers(store, bare, workspace.folder, workspace.progress) as offers:
        known = _stored_sources(store, offers)
        offer = offers.collect(known, first=True, limit=limit)[chosen][0]
        if failure := offers.failed.get(chosen):
            raise FetchError(f"{chosen}: {failure.reasons[0]}.", failure.advice)
        keys = None if given["key"] is None else _key_columns(given["key"])
        workspace.progress(f"{chosen}: {offer.name}, looking at its columns", 0, None)
        with opened(store.blobs, offer, new.options, keys or ()) as (reading, folder):
            if name is None and not offer.origin:
                _refuse_lookalike(reading, given["jurisdiction"], keys, known, sources)
            if stored == MAIN and not is_event(project.kind):
                found = infer(store.blobs, reading, folder, keys, _neighbours(new.jurisdiction, sources), text=text)
            else:
                relatives = Relatives(_latest(store), new.jurisdiction, stored)
                found = infer_related(store.blobs, reading, folder, keys, project.name_of(stored), relatives, text=text)
                found = relating.within(found, project, stored)
            entry = _with_inferred(entry, found)
            columns = with_crs(relating.columns_of(found, project), crs)
            after, fields = scaffold.with_source(before, chosen, entry, columns)
            for referrer in found.referrers:
                after = scaffold.with_reference(after, referrer.kind, referrer.field, stored)
            read = {chosen: Opened(str(offer.address), reading)}
            with rewriting(workspace.folder, after):
                workers = Workers(workspace.progress)
                built = build_from(workspace, load.parse(after), store, offers, workers, limit=limit, opened=read)

    choices = Choices(
        source=chosen,
        key=found.key,
        jurisdiction=new.jurisdiction,
        chosen=[setting for setting in ("key", "jurisdiction") if given[setting] is None],
        fields=fields,
        example=example(StoreView.at(store), chosen, fields, found.key),
        kind=kind,
        repeats=found.repeats,
        mode=entry.get("mode"),
        effective=entry.get("effective"),
        slots=events.slotted(found.columns),
    )
    if found.references or found.referrers:
        choices = relating.with_references(choices, StoreView.at(store), load.parse(after), found)
    return Added(**asdict(built), choices=choices)


def _with_inferred(entry: dict[str, Any], found: Inferred) -> dict[str, Any]:
    """The source's settings, with what was inferred for those that were not given."""
    key: object = _key_setting(found.key)
    if found.repeats:
        key = scaffold.inline({"columns": found.key, "repeats": True})
    inferred = {"mode": found.mode, "effective": found.effective}
    return entry | {"key": key} | {setting: entry.get(setting, value) for setting, value in inferred.items()}


def _latest(store: Store) -> StoreView:
    if not store.ledger.size():
        return StoreView(store, State(), 0, clock.END_OF_TIME)
    return StoreView.at(store)


def _stored_sources(store: Store, offers: Offers) -> dict[str, Source]:
    stored = _latest(store).whole.sources
    return {ref.name: store.source(ref.address) for ref in stored if ref.jurisdiction not in offers.scope.passed}


def _add_release(workspace: Workspace, name: str, entry: dict[str, Any]) -> Built:
    text, sharing = scaffold.with_shared_release(project_text(workspace.folder), name, entry)
    store = workspace.store_to_write()
    project = load.parse(text)
    with Offers(store, project, workspace.folder, workspace.progress) as offers, rewriting(workspace.folder, text):
        built = build_from(workspace, project, store, offers, Workers(workspace.progress))
    return replace(built, also_added_to=sharing)


def _where(folder: Path, file: StrPath, published: Day) -> tuple[dict[str, Any], str]:
    """The settings that say where a source is, and something to name it after."""
    if isinstance(file, str) and re.match(r"https?://", file, re.IGNORECASE):
        if published:
            raise InputError("A network source is dated by when it is fetched.", "Leave out --published.")
        words = [word for word in file.partition("?")[0].split("/") if not _SAYS_NOTHING.fullmatch(word)]
        return urls.recognise(file), words[-1]
    path = folder / file
    if not path.exists():
        raise InputError(f"There is no file {path}.", "Check the path.")
    written = path_from(folder, path)
    if published is None:
        return {"path": written}, written
    return {"releases": {clock.parse_day(published): written}}, written


def _key_setting(columns: list[str]) -> str | list[str]:
    return columns[0] if len(columns) == 1 else columns


def _key_columns(setting: object) -> list[str]:
    """The columns of a `key` that is not an expression."""
    if isinstance(setting, str):
        return [setting]
    if isinstance(setting, list):
        return setting
    return []


def _default_jurisdiction(sources: Mapping[str, SourceSettings]) -> str:
    used = {source.jurisdiction for source in sources.values()}
    if len(used) == 1:
        return used.pop()
    return PLACEHOLDER


def _neighbours(jurisdiction: str, sources: Mapping[str, SourceSettings]) -> list[str] | None:
    """The columns by which the jurisdiction's sources name its entities, or None if it has no source yet."""
    others = [source for source in sources.values() if source.jurisdiction == jurisdiction]
    if not others:
        return None
    return [column for source in others for column in _key_columns(source.entity or source.key)]


def _refuse_twin(path: str, new: SourceSettings, written: Mapping[str, SourceSettings]) -> None:
    for name, old in written.items():
        if path in dict(old.files).values() or (old.origin and old.origin == new.origin):
            raise InputError(f"{load.FILE} already has it, as sources.{name}.", "Build, or give a new --name.")


def _refuse_lookalike(
    reading: Reading,
    jurisdiction: str | None,
    key: list[str] | None,
    built: Mapping[str, Source],
    written: Mapping[str, SourceSettings],
) -> None:
    """As a source of its own, next month's roll would lose to this month's in every field."""
    for name, old in written.items():
        if not (old.files and jurisdiction in (None, old.jurisdiction) and name in built and built[name].tables):
            continue
        same_key = key is None or list(map(fold, key)) == list(map(fold, _key_columns(old.key)))
        header = built[name].tables[-1].header
        if same_key and 2 * hits(header, reading.columns) > max(len(header), len(reading.columns)):
            dated = " --published DATE" if old.releases else ""
            raise InputError(
                f"{reading.name} has most of the columns of the source {name}.",
                f"If it is the next release of that, add it with --name {name}{dated}. "
                "If not, give a new --name, or another --jurisdiction.",
            )
