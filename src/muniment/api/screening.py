"""Every answer of `Project` passes through `explain.screen`, so that a new method cannot forget to."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from muniment.explain.screen import without_stand_ins

C = TypeVar("C", bound=type)


def screening(project: C) -> C:
    """Screen the answers of each public method of a class that has a `_workspace`."""
    for name, member in list(vars(project).items()):
        if isfunction(member) and not name.startswith("_"):
            setattr(project, name, _screened(member))
    return project


def _screened(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, *arguments: Any, **named: Any) -> Any:
        answer = method(self, *arguments, **named)
        if self._workspace.is_masking:
            return without_stand_ins(answer)
        return answer

    return call
