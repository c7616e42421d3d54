"""The pages that need no JavaScript."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.responses import RedirectResponse, Response

from muniment.explain.search import address_field, reads_as_address
from muniment.explain.sketches import sketches_of
from muniment.explain.timeline import timeline
from muniment.model.answers import History, MemberInfo, Why
from muniment.model.rules import MATCHED
from muniment.model.tokens import meant_as_token
from muniment.model.withheld import WITHHELD
from muniment.support.errors import InputError, MunimentError, NotFoundError, UncheckedError
from muniment.web import api
from muniment.web.chart import chart
from muniment.web.graph import lineage
from muniment.web.looking_back import asks_again
from muniment.web.outline import figures, outline
from muniment.web.render import entity_url, is_aggregate, kind_in_link, render, url
from muniment.web.sharing import Viewing
from muniment.web.value_links import bundle_link, entity_to_name, permanent_link
from muniment.web.viewer import Kind, Viewer, When


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # an id may hold a line break


register_url_convertor("text", _AnyText())
router = APIRouter(include_in_schema=False)
Page = Annotated[int, Query(ge=1, le=200)]
Members = Annotated[int | None, Query(ge=1)]
LISTED, A_FEW = 50, 8


@router.get("/")
def search(project: Viewing, when: When, q: str = "", page: Page = 1, kind: Kind = None) -> Response:
    """The front page, or with a `kind` the list of its entities. A search with one exact answer goes straight to it."""
    kinds = list(project.fields_by_kind())
    is_list = bool(q.strip() or kind)
    try:
        found = project.within(kind).search(q, limit=page * LISTED if is_list else 6)
    except MunimentError as error:
        status = 404 if isinstance(error, NotFoundError) else 400
        return render("search", status, q=q, kind=None, kinds=kinds, found=None, error=error, when=when)
    if found.token:
        pasted = dict(parse_qsl(q.strip().partition("?")[2].partition("#")[0]))
        question: dict[str, str] = {name: pasted[name] for name in ("as_of", "known_at", "entity") if name in pasted}
        return RedirectResponse(url(f"/t/{found.token}", question or when), 303)
    if found.exact:
        return RedirectResponse(entity_url(found.hits[0].entity, found.hits[0].kind, when), 303)
    return render(
        "search", q=q.strip(), kind=kind, kinds=kinds, found=found, page=page, listed=LISTED, error=None, when=when
    )


@router.get("/e/{entity:text}")
@asks_again
def entity(request: Request, project: Viewing, entity: str, when: When, kind: Kind = None) -> Response:
    """Every field of an entity, with its outline, the entities that it names, and those that refer to it."""
    own = project.about(entity, None, kind, **when)
    shown = own.show(entity, **when)
    kinds = project.fields_by_kind(when.get("known_at"))
    fields = kinds[shown.kind]
    shape = drawn = None
    for name, answer in shown.fields.items():
        if fields[name].type == "geometry" and answer.value and answer.value != WITHHELD:
            shape, drawn = answer, outline(answer.value)
            break
    address = shown.fields.get(address_field(fields) or "")
    references = {(one.kind, one.entity): one for answer in shown.fields.values() if (one := answer.refers)}
    named = [own.named(one, **when) for one in references.values() if one.entity]
    provable = [one for one in shown.fields.values() if one.token or one.competing or one.decisions or one.retired]
    referring = own.referrers(shown.entity, None, slice(A_FEW), **when)
    return render(
        "entity",
        shown=shown,
        kinds=kinds,
        when=when,
        runs=project.recent_runs(),
        shape=shape,
        outline=drawn,
        address=address and address.value != WITHHELD and reads_as_address(address.value or "") and address.value,
        named=[one for one in named if one.values],
        referrers=[(found, chart(found)) for found in referring],
        shared=project.shared,
        has_bundle=any(map(project.offers_bundle, provable)),
        is_empty=not provable,
    )


@router.get("/referrers/{by}/{entity:text}")
def referrers(project: Viewing, by: str, entity: str, when: When, kind: Kind = None, page: Page = 1) -> Response:
    """All the entities whose reference `by`, such as sale.parcel, leads to one."""
    found = api.referrers(project, entity, when, kind, by, offset=(page - 1) * LISTED, limit=LISTED)
    if not found:
        raise NotFoundError(f'There is no reference "{by}" to that entity, or it is withheld.', "Check the link.")
    return render("referrers", found=found[0], entity=entity, kind=kind, when=when, page=page, listed=LISTED)


@router.get("/v/{field}/{entity:text}")
@asks_again
def value(
    request: Request,
    project: Viewing,
    field: str,
    entity: str,
    when: When,
    kind: Kind = None,
    replay: bool = False,
    page: Members = None,
) -> Response:
    """Why an entity's field has its value. An aggregate shows a few members or, with `page`, that page of all."""
    answer = api.why(project, entity, when, field, kind)
    return _value(project, answer, when, replay, page, by_token=False)


@router.get("/t/{token}")
@asks_again
def token(
    request: Request,
    project: Viewing,
    token: str,
    when: When,
    entity: str | None = None,
    replay: bool = False,
    page: Members = None,
) -> Response:
    """The same page as `value`, for the claim that a token names. If many share it, `entity` says which is meant."""
    if ":" not in token:
        token = f"lin:{token}"
    answer = project.why(token, entity=entity, **when)
    if answer.reason in ("purged", "erased"):
        return render("purged", 410, answer=answer)
    if answer.shared_by:
        return render("sharers", answer=answer, entity=entity, when=when)
    return _value(project, answer, when, replay, page, by_token=True)


@router.get("/bundle")
def bundle(
    project: Viewing, subject: str, when: When, field: str | None = None, kind: Kind = None, entity: str | None = None
) -> Response:
    """What a bundle would hold, before it is downloaded."""
    if not meant_as_token(subject):
        project = project.about(subject, field, kind, **when)
    with project.heavy:
        plan = project.bundle(
            subject, field, plan=True, entity=entity, as_of=when.get("as_of"), known_at=when.get("known_at")
        )
    return render(
        "bundle", plan=plan, subject=subject, entity=entity, field=field, kind=kind, when=when, shared=project.shared
    )


def _value(project: Viewer, answer: Why, when: When, replay: bool, page: int | None, *, by_token: bool) -> Response:
    known_at = when.get("known_at")
    kinds = project.fields_by_kind(known_at)
    field = kinds.get(answer.kind, {}).get(answer.field)
    past = History(answer.entity, [])
    if field and answer.entity:
        past = project.within(answer.kind).history(answer.entity, answer.field, known_at=known_at)
    replayed = None
    if replay and answer.token and answer.token != WITHHELD:
        replayed = api.replay(project, answer.token)
    path, kept = f"/t/{answer.token}", {"entity": entity_to_name(answer)}
    if not by_token:
        path, kept = entity_url(answer.entity, None, field=answer.field), {"kind": kind_in_link(answer.kind)}
    own_sketches, rival_sketches = sketches_of(answer, past.history)
    in_use = next((one.token for one in (answer, *answer.competing) if one.status == "preferred"), None)
    return render(
        "value",
        path=path,
        kept=kept,
        permanent=permanent_link(project, answer, when),
        bundle=bundle_link(answer, when, by_token=by_token),
        runs=project.recent_runs(),
        in_use=in_use,
        answer=answer,
        when=when,
        graph=lineage(answer, when) if answer.token and answer.reason != "withheld" else None,
        evidence=[(claim, project.excerpts_of(claim), project.offers_file(claim)) for claim in _quoted(answer)],
        figures=figures(own_sketches),
        rival_figures=figures(rival_sketches),
        kinds=kinds,
        members=_members(answer, page),
        page=page,
        listed=LISTED,
        events=timeline(past.history),
        incomplete=bool(past.purged),
        cut_short=past.cut_short.get(answer.field),
        replayed=replayed,
        shared=project.shared,
        has_bundle=project.offers_bundle(answer),
        is_match=answer.field == MATCHED,
    )


def _members(answer: Why, page: int | None) -> list[MemberInfo]:
    """One page of an aggregate's members, or else a few. Those that it took come first, and those left out last."""
    if not answer.over:
        return []
    members = sorted(answer.over.members, key=lambda member: (not member.picked, not member.counted))
    if page:
        return members[(page - 1) * LISTED : page * LISTED]
    return members[:A_FEW]


def _quoted(answer: Why) -> Iterator[Why]:
    """The claims under it that quote a record, or that a person made. An aggregate's are on its members' pages."""
    is_known = answer.token and answer.reason not in ("purged", "erased", "withheld")
    has_own_evidence = not answer.inputs or (answer.basis == "declared" and answer.raw)
    if is_known and has_own_evidence and not is_aggregate(answer):
        yield answer
    for item in answer.inputs:
        yield from _quoted(item)


@router.get("/runs")
def runs(project: Viewing, known_at: str | None = None) -> Response:
    """The ledger's runs, newest first."""
    log = project.log(limit=LISTED, known_at=known_at)
    ailing = {source.name for source in log.ailing}
    suspect = [run.position for run in log.runs if any(named.name in ailing for named in run.captures)]
    held = [position for position in suspect if any(one.status == "held" for one in project.arrivals(position))]
    return render("runs", runs=log.runs, held=held, shared=project.shared)


@router.get("/runs/{run}")
def run(project: Viewing, run: str, page: Page = 1, field: str | None = None, cause: str | None = None) -> Response:
    """One run: the releases that it brought or held, and the values that it changed or the tiles that it made."""
    [found] = project.log(limit=1, known_at=run).runs
    made = diff = error = None
    if found.kind.startswith("tiles"):
        made = project.tiles_of_run(found.position)
    if not found.about:
        try:
            with project.heavy:
                diff = project.diff_runs(str(found.position), None, limit=page * LISTED, field=field, cause=cause)
        except NotFoundError as purged:
            error = purged
    return render(
        "run",
        run=found,
        arrivals=project.arrivals(found.position),
        made=made,
        diff=diff,
        only={"field": field or "", "cause": cause or ""},
        error=error,
        page=page,
        listed=LISTED,
    )


@router.get("/releases")
def releases(project: Viewing, source: str | None = None, before: str = "", after: str = "") -> Response:
    """Two releases of a source compared: by default its newest, and the one before that."""
    if not source:
        return render("releases", source=None, sources=project.release_counts(), found=None)
    choices = []
    for one in project.releases(source):
        status = "" if one.status == "accepted" else f" ({one.status})"
        choices.append((f"{source}#{one.number + 1}", f"{one.date}, {one.name}{status}"))
    named = [before, after or source] if before else [after or source]
    found = error = None
    try:
        with project.heavy:
            found = project.diff_releases(*named, limit=2 * LISTED)
    except (InputError, NotFoundError, UncheckedError) as problem:
        error = problem
    given = {"source": source, "before": before, "after": after, "choices": choices, "most": 2 * LISTED}
    return render("releases", found=found, error=error, units=project.units_of(source), **given)
