"""Pages that answer for a day and a run. If those are not understood, the visitor is asked again in place."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from muniment.model.typed_dates import days_meant
from muniment.support.errors import InputError, NotFoundError, PurgedError, SuppressedError
from muniment.web.render import render


def asks_again(page: Callable[..., Response]) -> Callable[..., Response]:
    """For a route that takes `request`, `project` and `when`. Its errors about the past come with the form."""

    @wraps(page)
    def asked(**given: Any) -> Response:
        request, project, when = given["request"], given["project"], given["when"]
        try:
            return page(**given)
        except (InputError, NotFoundError) as error:
            if not when or isinstance(error, PurgedError | SuppressedError):
                raise
            readings = [(name, day) for name, text in when.items() if text for day in _either(text)]
            return render(
                "asked_again",
                400 if isinstance(error, InputError) else 404,
                error=error,
                path=quote(request.scope["path"]),
                kept={name: text for name, text in request.query_params.items() if name in ("kind", "entity")},
                when=when,
                readings=readings,
                runs=project.recent_runs(),
            )

    return asked


def _either(text: str) -> list[str]:
    """The two days that a date could be, or none if it is in no doubt."""
    days = days_meant(text)
    if len(days) > 1:
        return days
    return []
