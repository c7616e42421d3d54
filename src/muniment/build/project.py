"""A build: from the project's settings and files to the next state of the store."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.offer import Offer
from muniment.acquire.replies import Permit
from muniment.build.captures import Intake, Missing, unlisted
from muniment.build.checkout import Checkout
from muniment.build.matching.step import linked
from muniment.build.reviews import reviewed
from muniment.build.series import Verdicts, advance
from muniment.build.spool import Opened
from muniment.build.workers import Workers
from muniment.model import clock
from muniment.model.captures import Capture
from muniment.model.rules import MATCHED, SELECTION
from muniment.model.state import FieldDefinition, Links, Source, SourceDefinition, State
from muniment.project.load import FILE, within
from muniment.project.settings import ProjectSettings
from muniment.resolve.view import StoreView
from muniment.rules.define import Definer
from muniment.store import Store
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError, suggest
from muniment.support.work import Progress


class NextState(NamedTuple):
    state: State
    missing: list[Missing]
    warnings: list[str]


class Definitions(NamedTuple):
    fields: tuple[FieldDefinition, ...]
    sources: list[SourceDefinition]


class _Advance(NamedTuple):
    definition: SourceDefinition
    captures: list[Capture]
    before: Source | None
    verdicts: Verdicts
    rates: dict[str, float]
    """Of the geocoders that it may ask."""
    opened: Opened | None


class _Link(NamedTuple):
    state: State
    position: int
    as_of: str
    source: Source
    done: Links | None


def _advance(store: Store, task: _Advance, progress: Progress) -> Source:
    permit = Permit(store.objects, task.rates) if task.rates else None
    return advance(store.blobs, *task[:4], progress, permit, task.opened)


def _link(store: Store, task: _Link, progress: Progress) -> Source:
    return linked(StoreView(store, *task[:3]), task.source, task.done, progress)


def define(run: Transaction, project: ProjectSettings, folder: Path, elsewhere: Collection[str]) -> Definitions:
    """`elsewhere` names the project's sources in the jurisdictions that this build passes over."""
    elsewhere = {*elsewhere, *(ref.name for ref in run.before.sources if ref.jurisdiction in run.passed)}
    for name, field in project.fields.items():
        for source in [] if isinstance(field.prefer, str) else field.prefer:
            only_in_store = source in run.sources and not run.sources[source].definition.traits.in_project_file
            if not (source in project.sources or source in elsewhere or only_in_store):
                with within(f"fields.{name}"):
                    raise InputError(
                        f'`prefer` names "{source}", which is not a source.', suggest(source, project.sources)
                    )
    known = run.sources.values() or [run.store.source(ref.address) for ref in run.before.sources[:1]]
    earlier = [mapping for source in known for mapping in source.definition.mappings]
    definer = Definer(project, folder, run.store.blobs, [*earlier, *(f.across for f in run.before.fields if f.across)])
    sources = [definer.source(name) for name in project.sources]
    return Definitions(definer.fields([] if run.passed else sources), sources)


def next_state(
    run: Transaction,
    project: ProjectSettings,
    definitions: Definitions,
    offers: dict[str, list[Offer]],
    workers: Workers,
    *,
    checkout: Checkout,
    geocode: bool,
    opened: Mapping[str, Opened],
) -> NextState:
    """`opened` has, by source, any capture that the caller has already opened."""
    standing = view_of(run, run.before).decisions.standing
    outcome, tasks = NextState(run.before, [], []), []
    for definition in definitions.sources:
        name, before = definition.name, run.sources.get(definition.name)
        if before and not before.definition.traits.in_project_file:
            raise InputError(f"{FILE}, sources.{name}: a worker stamps a source of that name.", "Rename this one.")
        intake = Intake(run, checkout, name, offers[name])
        captures = intake.captures
        outcome.warnings.extend(intake.warnings)
        missing = list(unlisted(name, captures, offers[name], Verdicts.of(name, standing)))
        verdicts = Verdicts.of(name, standing, tuple(str(item.published) for item in missing))
        rates = {
            rule.geocode.url: rule.geocode.requests_per_second for rule in project.sources[name].rules if rule.geocode
        }
        tasks.append(_Advance(definition, captures, before, verdicts, rates if geocode else {}, opened.get(name)))
        outcome.missing.extend(missing)
    # A geocoder's key and its rate limit are this machine's.
    advanced = Workers(workers.progress).map(_advance, run.store, [task for task in tasks if task.rates])
    advanced += workers.map(_advance, run.store, [task for task in tasks if not task.rates])
    sources = list(map({source.name: source for source in advanced}.__getitem__, project.sources))
    fields = list(definitions.fields)
    # Only a worker, or a jurisdiction that is passed over, states these.
    fields += [field for field in run.before.fields if run.passed and all(field.name != one.name for one in fields)]
    for index, source in enumerate(run.sources.values()):
        if source.name in project.sources:
            continue
        if source.definition.traits.in_project_file:
            sources.insert(index, source)
            if source.tables and not source.withdrawn:
                outcome.missing.append(Missing(source.name))
                fields += _fields_kept(source, run.before.fields, fields)
        else:
            # It follows those of the project file, unless `prefer` names it.
            sources.append(_with_todays_selection(source))
            if not source.withdrawn:
                fields += _fields_kept(source, run.before.fields, fields)
    if any(not item.published for item in outcome.missing):
        # The missing source may have been written out of a preference too, and nothing may change while it is held.
        held = {
            name
            for item in outcome.missing
            if not item.published
            for name in run.sources[item.source].definition.fields
        }
        earlier = {field.name: field.prefer for field in run.before.fields if field.name in held}
        fields = [replace(field, prefer=earlier.get(field.name, field.prefer)) for field in fields]
    fields = _without_lost_partners(fields)
    # Only a decision shortens the time for which evidence is kept.
    years = max(project.retain_years or 0, run.before.retain_years or 0) or project.retain_years
    state = replace(run.before, fields=tuple(fields), retain_years=years)
    return outcome._replace(state=settled(run, state, sources, workers))


def _with_todays_selection(source: Source) -> Source:
    """A worker's source has no entry in the project file that would bring it up to date."""
    return replace(source, definition=replace(source.definition, selection=SELECTION))


def _without_lost_partners(fields: list[FieldDefinition]) -> list[FieldDefinition]:
    """A field that the project file no longer declares may have gone with one that has left the store."""
    names = {None, *(field.name for field in fields)}
    return [field if field.partner in names else replace(field, goes_with=None, derived_with=None) for field in fields]


def settled(run: Transaction, state: State, sources: Sequence[Source], workers: Workers) -> State:
    """The state with these sources, their matches by place and address made, and its decisions checked."""

    def checked(state: State, sources: Iterable[Source]) -> State:
        state = replace(state, sources=run.refer(sources))
        return state if state == run.before else reviewed(view_of(run, state))

    if not any(source.definition.match.via for source in sources):
        return checked(state, sources)

    def matched(state: State, done: Mapping[str, Source]) -> dict[str, Source]:
        named, tasks = run.refer(s for s in sources if not s.definition.match.via), []
        for source in (source for source in sources if source.definition.match.via):
            own = replace(
                state, sources=tuple(ref for ref in named if ref.jurisdiction == source.definition.jurisdiction)
            )
            tasks.append(
                _Link(own, run.position, clock.day_of(run.started), source, done.get(source.name, source).links)
            )
        return {source.name: source for source in (*sources, *workers.map(_link, run.store, tasks))}

    first = matched(state, run.sources)
    once = checked(state, first.values())
    if once.reviews == state.reviews:
        return once
    # A corrected shape or address may just have lapsed, and with it what was corrected of a match by it.
    return checked(once, matched(once, first).values())


def view_of(run: Transaction, state: State) -> StoreView:
    return StoreView(run.store, state, run.position, clock.day_of(run.started))


def refuse_half_changed(run: Transaction, definitions: Definitions) -> None:
    """For a build of some jurisdictions only."""
    now = {field.name: field for field in definitions.fields}
    rebuilt = (run.sources[one.name] for one in definitions.sources if one.name in run.sources)
    earlier = [mapping.rule for source in rebuilt for mapping in source.definition.mappings]
    derived = {m.rule.field: m.rule.expression for d in definitions.sources for m in d.mappings if m.rule.derived}
    changed = [
        rule.field
        for rule in earlier
        if rule.field != MATCHED
        if rule.field not in now or (rule.derived and derived.get(rule.field, rule.expression) != rule.expression)
    ]
    for field in run.before.fields:
        new = now.get(field.name)
        # How a field is chosen is no part of any source's tables, so it can change everywhere at once.
        chosen = {name: getattr(field, name) for name in ("prefer", "goes_with", "derived_with", "required")}
        same = replace(new, **chosen) == field if new else not field.across
        changed += [] if same else [field.name]
    if changed:
        problem = f"fields.{changed[0]} has changed, and every jurisdiction shares it."
        raise InputError(problem, "Build once without naming a source.")


def _fields_kept(
    source: Source, earlier: Sequence[FieldDefinition], fields: Sequence[FieldDefinition]
) -> list[FieldDefinition]:
    now = {field.name: (field.type, field.unit, field.across) for field in fields}
    stated = [field for field in earlier if field.name in source.definition.fields]
    for field in stated:
        if now.get(field.name) not in (None, (field.type, field.unit, None)):
            why = f"is missing from {FILE}" if source.definition.traits.in_project_file else "is stamped by a worker"
            raise InputError(
                f"fields.{field.name} differs in type or unit from what {source.name} states, which {why}.",
                f"Make it a {field.type} again{f' in {field.unit}' * bool(field.unit)}, rename it, "
                f"or run `muniment withdraw {source.name}`.",
            )
    return [field for field in stated if field.name not in now]
