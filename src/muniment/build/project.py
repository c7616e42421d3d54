"""A build: from the project's settings and files to the next state of the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.file import ACQUIRER, Offer
from muniment.build.reviews import reviewed
from muniment.build.series import Verdicts, advance
from muniment.errors import InputError
from muniment.model import clock
from muniment.model.state import Capture, Definition, Field, Source, State
from muniment.project.load import FILE
from muniment.project.settings import ProjectSettings
from muniment.resolve.moment import Moment
from muniment.rules.define import Definer
from muniment.store.transaction import Transaction
from muniment.work import Progress


class Missing(NamedTuple):
    """A source or release that the store relies on and the project file no longer lists."""

    source: str
    published: str | None = None


class Outcome(NamedTuple):
    state: State
    missing: list[Missing]
    warnings: list[str]


class Definitions(NamedTuple):
    fields: tuple[Field, ...]
    sources: list[Definition]


def define(run: Transaction, project: ProjectSettings, folder: Path) -> Definitions:
    earlier = [mapping for source in run.sources.values() for mapping in source.definition.mappings]
    definer = Definer(project, folder, run.store.blobs, [*earlier, *(f.across for f in run.before.fields if f.across)])
    sources = [definer.source(name) for name in project.sources]
    return Definitions(definer.fields(sources), sources)


def next_state(
    run: Transaction,
    project: ProjectSettings,
    definitions: Definitions,
    offers: dict[str, list[Offer]],
    progress: Progress,
) -> Outcome:
    standing = moment_of(run, run.before).decisions.standing
    outcome, sources = Outcome(run.before, [], []), []
    for definition in definitions.sources:
        name, before = definition.name, run.sources.get(definition.name)
        captures = _captures(run, name, before.captures if before else (), offers[name], outcome.warnings)
        missing = list(_unlisted(name, captures, offers[name], Verdicts.of(name, standing)))
        obstacle = f"an earlier release is missing from {FILE}" if missing else None
        sources.append(
            advance(run.store.blobs, definition, captures, before, Verdicts.of(name, standing, obstacle), progress)
        )
        outcome.missing.extend(missing)
    fields = list(definitions.fields)
    for index, source in enumerate(run.sources.values()):
        if source.name not in project.sources:
            sources.insert(index, source)
            if source.tables and not source.withdrawn:
                outcome.missing.append(Missing(source.name))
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
    # Only a decision shortens the time for which evidence is kept.
    years = max(project.retain_years or 0, run.before.retain_years or 0) or project.retain_years
    state = replace(run.before, fields=tuple(fields), sources=run.refer(sources), retain_years=years)
    return outcome._replace(state=reviewed(moment_of(run, state)))


def moment_of(run: Transaction, state: State) -> Moment:
    return Moment(run.store, state, run.position, clock.day_of(run.started))


def _captures(
    run: Transaction, source: str, earlier: Sequence[Capture], offers: Sequence[Offer], warnings: list[str]
) -> list[Capture]:
    """The source's captures with any new ones. Bytes that it already has in that place are a retry."""
    captures, offered = list(earlier), set()
    for offer in offers:
        own = [capture for capture in captures if capture.published == offer.published and capture.status != "dropped"]
        if offer.address is None:
            if not own:
                raise InputError(
                    f"sources.{source}: there is no file {offer.name}.", f"Paths start at the folder of {FILE}."
                )
            warnings.append(f"{source}: {offer.name} is missing, so its stored capture is used.")
            offered.add(own[-1].number)
            continue
        known = [*own[-1:], *(capture for capture in own if offer.published and capture.status == "accepted")]
        retried = next((capture for capture in known if capture.address == offer.address), None)
        offered.add(retried.number if retried else len(captures))
        if not retried:
            captures.append(
                Capture(
                    len(captures),
                    offer.address,
                    offer.name,
                    offer.size,
                    run.started,
                    ACQUIRER,
                    run.position,
                    offer.published,
                )
            )
    dated = {offer.address for offer in offers if offer.published}
    return [
        replace(capture, status="dropped")
        if (capture.status == "held" and capture.number not in offered)
        or (not capture.published and capture.address in dated)
        else capture
        for capture in captures
    ]


def _unlisted(
    source: str, captures: Sequence[Capture], offers: Sequence[Offer], verdicts: Verdicts
) -> Iterator[Missing]:
    listed = {offer.published for offer in offers}
    if None not in listed and not verdicts.source_withdrawn:
        accepted = (capture for capture in captures if capture.status == "accepted" and capture.published not in listed)
        yield from dict.fromkeys(Missing(source, capture.date) for capture in accepted)


def _fields_kept(source: Source, earlier: Sequence[Field], fields: Sequence[Field]) -> list[Field]:
    now = {field.name: (field.type, field.unit, field.across) for field in fields}
    stated = [field for field in earlier if field.name in source.definition.fields]
    for field in stated:
        if now.get(field.name) not in (None, (field.type, field.unit, None)):
            raise InputError(
                f"fields.{field.name} has changed, but {source.name}, which states it, is missing from {FILE}.",
                f"Put the source back, or run `muniment withdraw {source.name}`.",
            )
    return [field for field in stated if field.name not in now]
