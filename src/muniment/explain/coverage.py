"""What each source covers, and whether its field map still fits what it offers."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from muniment.acquire.file import acquire
from muniment.acquire.offer import Offer
from muniment.explain.standing import source_statuses
from muniment.infer.source import opened
from muniment.infer.table import offered_columns
from muniment.model.answers import Resting
from muniment.model.citations import is_added
from muniment.model.layout import ReadOptions
from muniment.model.names import BOX, LABEL, find_column
from muniment.model.reports import Coverage, Problem, Sources
from muniment.model.state import Source, SourceDefinition
from muniment.project.settings import ProjectSettings, SourceSettings, resolve
from muniment.proof.findings import Trust
from muniment.proof.replay_claims import replay_claims, sample_claims
from muniment.resolve.claims import Claim
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import as_shown
from muniment.rules.define import Definer
from muniment.store import Store
from muniment.store.blobs import Blobs
from muniment.support.errors import FetchError, MunimentError, suggest

_DRAWS = 20


def _columns_offered(blobs: Blobs, offer: Offer, options: ReadOptions, hints: Sequence[str]) -> list[str]:
    with opened(blobs, offer, options, hints) as (reading, _):
        return offered_columns(reading)


def coverage(store: Store, folder: Path, project: ProjectSettings, check: bool, trust: Trust) -> Sources:
    """What each source of a project covers and, with `check`, whether its field map still fits what it offers.

    Whatever a check fetches is looked at and thrown away, so the store should be an overlay.
    """
    view, built, statuses = None, {}, {}
    if store.ledger.size():
        view = StoreView.at(as_shown(store))
        built = {source.name: source for source in view.every_source(withdrawn=True)}
        statuses = {one.name: one for one in source_statuses(view)}
    definer = Definer(project, folder, store.blobs, ()) if check else None
    rows = []
    for name, given in project.sources.items():
        source = built.get(name)
        row = Coverage(
            source=name,
            jurisdiction=given.jurisdiction,
            link=_link(given),
            fields=list(given.fields),
            last_capture=source.capture_of(-1).date if source and source.tables else None,
            records=source.summary.records if source else 0,
            status=statuses.get(name),
            kind=project.name_of(given.kind) if project.kinds else None,
        )
        if definer:
            row = _compared(row, store, folder, given, definer.source(name))
            row = _traced(row, view, source, trust)
        rows.append(row)
    return Sources([_without_columns_of_other_kinds(row, rows, project) for row in rows])


def _without_columns_of_other_kinds(row: Coverage, rows: Sequence[Coverage], project: ProjectSettings) -> Coverage:
    """A column that a source of another kind reads from the same file or service is not unmapped."""
    if not (row.unmapped and project.kinds):
        return row
    own, unmapped = project.sources[row.source], row.unmapped
    for other in rows:
        given = project.sources[other.source]
        is_shared = (given.files[-1:], given.origin, given.options) == (own.files[-1:], own.origin, own.options)
        if is_shared and given.kind != own.kind:
            unmapped = [name for name in unmapped if name in other.unmapped]
    return replace(row, unmapped=unmapped)


def _link(given: SourceSettings) -> str:
    if given.link:
        return given.link
    if given.origin:
        return given.origin.urls[0]
    _, path = given.files[-1]
    return path


def _compared(
    row: Coverage, store: Store, folder: Path, given: SourceSettings, definition: SourceDefinition
) -> Coverage:
    wanted = [name for name in dict.fromkeys([*definition.match.attributes, *definition.attributes]) if name != (BOX,)]
    wanted = [name for name in wanted if not is_added(name[0])]
    if slots := definition.match.slots:
        wanted = list(dict.fromkeys(names for name in wanted for names in slots.in_each(name) if names))
    try:
        offered = _columns(store, folder, given, [spelling for name in wanted for spelling in name])
    except MunimentError as error:
        if isinstance(error, FetchError) or "no file" in error.problem:
            return replace(row, check="unchecked", problem=str(error))
        return replace(row, check="failed", problem=str(error))
    found = {name: find_column(name, offered) for name in wanted if not name[0].endswith(LABEL)}
    unmapped = [column for index, column in enumerate(offered) if index not in found.values()]
    missing = [Problem(name[0], suggest(name[0], unmapped)) for name, index in found.items() if index is None]
    return replace(row, missing=missing, unmapped=unmapped, check="failed" if missing else "passed")


def _columns(store: Store, folder: Path, given: SourceSettings, hints: Sequence[str]) -> list[str]:
    if not (origin := given.origin):
        published, path = given.files[-1]
        offer = acquire(store.blobs, resolve(folder, path), path, published)
        return _columns_offered(store.blobs, offer, given.options, hints)
    from muniment.acquire import network
    from muniment.acquire.plan import FetchPlan

    plan = FetchPlan(origin, store.objects)
    if origin.kind == "url":
        return _columns_offered(store.blobs, network.fetch(store, given, plan), given.options, hints)
    with network.client_for(store, given) as client:
        columns: list[str] = network.WAYS[origin.kind].describe(client, plan)
        return columns


def _one_claim(view: StoreView, source: Source) -> list[Claim]:
    """One that is not withheld, if a few draws find any."""
    drawn = sample_claims(view, _DRAWS if view.blobs.mask else 1, 0, [source])
    return [claim for claim in drawn if not view.is_withheld(claim.value)][:1]


def _traced(row: Coverage, view: StoreView | None, source: Source | None, trust: Trust) -> Coverage:
    """Replay one of the source's claims. A check that has failed already stays failed."""
    claims = _one_claim(view, source) if view and source else []
    unchecked = row if row.check == "failed" else replace(row, check="unchecked")
    if not (view and claims and claims[0].record):
        return replace(unchecked, problem=row.problem or "It has no value to trace yet.")
    claim, findings = claims[0], replay_claims(view.blobs.unmasked, claims, trust)
    traced = Resting(f"{row.source}:{claims[0].record.key}", claim.field, claim.value, claim.token)
    if findings.failures:
        return replace(row, traced=traced, check="failed", problem=view.scrubbed(findings.failures[0].problem))
    if findings.unchecked:
        return replace(unchecked, traced=traced, problem=findings.unchecked[0].problem)
    return replace(row, traced=traced)
