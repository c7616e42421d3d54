"""The pages for whoever keeps the project: what needs a person, and what is in quarantine or in conflict."""

from fastapi import APIRouter
from starlette.responses import Response

from muniment.explain.needs import advice_on_lapse, choices_in
from muniment.web import api
from muniment.web.pages import LISTED, Page
from muniment.web.render import render
from muniment.web.sharing import StewardShown, Viewing
from muniment.web.viewer import Kind

router = APIRouter(include_in_schema=False)


@router.get("/health")
def health(project: Viewing, steward: StewardShown) -> Response:
    """Whatever needs a person, and then completeness and the latest runs."""
    return render(
        "health",
        health=project.health(),
        needs=steward.needs(),
        choices_in=choices_in,
        advice_on_lapse=advice_on_lapse,
        runs=project.log(limit=6).runs,
        kinds=project.fields_by_kind(),
        shared=project.shared,
    )


@router.get("/health/conflicts")
def conflicts(project: Viewing, field: str | None = None, kind: Kind = None, page: Page = 1) -> Response:
    """The values on which sources disagree."""
    found = api.conflicts(project, {}, field, limit=page * LISTED, kind=kind)
    kinds = project.fields_by_kind()
    return render("conflicts", found=found, field=field, kind=kind, page=page, listed=LISTED, kinds=kinds)


@router.get("/health/quarantine")
def quarantine(
    project: Viewing,
    steward: StewardShown,
    source: str | None = None,
    field: str | None = None,
    reason: str | None = None,
    kind: Kind = None,
    page: Page = 1,
) -> Response:
    """The rows and cells that were set aside."""
    with project.heavy:
        found = steward.quarantine(kind, source, field, reason, limit=page * LISTED)
    return render(
        "quarantine", found=found, source=source, field=field, reason=reason, kind=kind, page=page, listed=LISTED
    )
