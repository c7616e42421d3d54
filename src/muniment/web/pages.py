"""The pages that need no JavaScript."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.responses import RedirectResponse, Response

from muniment.explain.search import address_field
from muniment.explain.secrecy import WITHHELD
from muniment.model.answers import Span, Why
from muniment.support.errors import MunimentError, NotFoundError
from muniment.web import api
from muniment.web.graph import lineage
from muniment.web.outline import outline
from muniment.web.render import entity_url, is_shape, render
from muniment.web.sharing import Viewing
from muniment.web.viewer import Viewer, When


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # an id may hold a line break


register_url_convertor("text", _AnyText())
router = APIRouter(include_in_schema=False)
Page = Annotated[int, Query(ge=1, le=200)]
LISTED = 50


@router.get("/")
def search(project: Viewing, q: str = "", page: Page = 1) -> Response:
    """The front page. A search with one sure answer goes straight to it."""
    try:
        found = project.search(q, limit=page * LISTED if q.strip() else 6)
    except MunimentError as error:
        return render("search", 404 if isinstance(error, NotFoundError) else 400, q=q, found=None, error=error)
    if found.token:
        return RedirectResponse(f"/t/{found.token}", 303)
    if q.strip() and (found.exact or found.count == 1):
        return RedirectResponse(entity_url(found.hits[0].entity), 303)
    return render("search", q=q.strip(), found=found, page=page, listed=LISTED, error=None)


@router.get("/e/{entity:text}")
def entity(project: Viewing, entity: str, when: When) -> Response:
    """Every field of an entity, with its outline."""
    shown = project.show(entity, **when)
    fields = project.fields_at(when.get("known_at"))
    shape = drawn = None
    for name, answer in shown.fields.items():
        if fields[name].type == "geometry" and answer.value and answer.value != WITHHELD:
            shape, drawn = answer, outline(answer.value)
            break
    address = shown.fields.get(address_field(fields) or "")
    return render(
        "entity",
        shown=shown,
        when=when,
        runs=project.log(limit=20).runs,
        shape=shape,
        outline=drawn,
        address=address and address.value != WITHHELD and address.value,
        shared=project.shared,
        has_bundle=any(map(project.offers_bundle, shown.fields.values())),
    )


@router.get("/v/{field}/{entity:text}")
def value(project: Viewing, field: str, entity: str, when: When, replay: bool = False) -> Response:
    """Why an entity's field has its value."""
    answer = project.why(entity, field, **when)
    return _value(project, answer, when, replay, subject={"subject": answer.entity, "field": answer.field})


@router.get("/t/{token}")
def token(project: Viewing, token: str, when: When, replay: bool = False) -> Response:
    """The same page as `value`, for the claim that a token names."""
    if ":" not in token:
        token = f"lin:{token}"
    answer = project.why(token, **when)
    if answer.reason == "purged":
        return render("purged", 410, answer=answer)
    return _value(project, answer, when, replay, subject={"subject": answer.token})


@router.get("/bundle")
def bundle(project: Viewing, subject: str, when: When, field: str | None = None) -> Response:
    """What a bundle would hold, before it is downloaded."""
    with project.heavy:
        plan = project.bundle(subject, field, plan=True, as_of=when.get("as_of"), known_at=when.get("known_at"))
    return render("bundle", plan=plan, subject=subject, field=field, when=when, shared=project.shared)


def _value(project: Viewer, answer: Why, when: When, replay: bool, subject: dict[str, str | None]) -> Response:
    known_at = when.get("known_at")
    field = project.fields_at(known_at).get(answer.field)
    events, incomplete = [], False
    if field and answer.entity:
        past = project.history(answer.entity, answer.field, known_at=known_at)
        events, incomplete = _events(past.history), bool(past.purged)
    drawn = None
    if field and field.type == "geometry" and answer.value and is_shape(answer.value):
        drawn = outline(answer.value)
    replayed = None
    if replay and answer.token and answer.token != WITHHELD:
        replayed = api.replay(project, answer.token)
    return render(
        "value",
        answer=answer,
        when=when,
        graph=lineage(answer) if answer.token else None,
        evidence=[(claim, project.excerpts_of(claim), project.offers_file(claim)) for claim in _quoted(answer)],
        outline=drawn,
        events=events,
        incomplete=incomplete,
        replayed=replayed,
        subject=subject,
        shared=project.shared,
        has_bundle=project.offers_bundle(answer),
    )


def _quoted(answer: Why) -> Iterator[Why]:
    """The claims under it that quote a record, or that a person made."""
    is_known = answer.token and answer.reason != "purged"
    has_own_evidence = not answer.inputs or (answer.basis == "declared" and answer.raw)
    if is_known and has_own_evidence:
        yield answer
    for item in answer.inputs:
        yield from _quoted(item)


class Event(NamedTuple):
    date: str
    ends: bool
    span: Span


def _events(spans: list[Span]) -> list[Event]:
    """Newest first. On one day, what ended comes before what took its place."""
    events = [Event(span.effective, False, span) for span in spans]
    events += [Event(span.ended.date or span.last_confirmed, True, span) for span in spans if span.ended]
    return sorted(events, key=lambda one: (one.date, one.span.effective, one.ends), reverse=True)


@router.get("/health")
def health(project: Viewing) -> Response:
    """Completeness, the latest runs, and whatever needs a person."""
    return render("health", health=project.health(), runs=project.log(limit=6).runs, fields=project.fields)


@router.get("/health/conflicts")
def conflicts(project: Viewing, field: str | None = None, page: Page = 1) -> Response:
    """The values on which sources disagree."""
    found = api.conflicts(project, {}, field, limit=page * LISTED)
    return render("conflicts", found=found, field=field, page=page, listed=LISTED, fields=project.fields)


@router.get("/health/quarantine")
def quarantine(project: Viewing, source: str | None = None, field: str | None = None, page: Page = 1) -> Response:
    """The rows and cells that were set aside."""
    found = api.quarantine(project, source, field, page * LISTED)
    return render("quarantine", found=found, source=source, field=field, page=page, listed=LISTED)


@router.get("/runs")
def runs(project: Viewing, known_at: str | None = None) -> Response:
    """The ledger's runs, newest first."""
    return render("runs", runs=project.log(limit=LISTED, known_at=known_at).runs)


@router.get("/runs/{run}")
def run(project: Viewing, run: str, page: Page = 1) -> Response:
    """One run, with the values that it changed or the tiles that it made."""
    [found] = project.log(limit=1, known_at=run).runs
    made = diff = error = None
    if found.kind.startswith("tiles"):
        made = project.tiles_of_run(found.position)
    if not found.about:
        try:
            diff = api.diff(project, str(found.position), None, page * LISTED)
        except NotFoundError as purged:
            error = purged
    return render("run", run=found, made=made, diff=diff, error=error, page=page, listed=LISTED)


@router.get("/api")
def reference(request: Request) -> Response:
    """The routes of the JSON API."""
    return render("reference", paths=request.app.openapi()["paths"])
