"""The last step before an answer leaves a masked store."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from muniment.model.reports import Problem
from muniment.model.withheld import WITHHELD
from muniment.store.masks import Mask

T = TypeVar("T")


def without_stand_ins(answer: T) -> T:
    """An answer that says WITHHELD for the token of each withheld value. The stand-in would resolve nowhere else."""

    def screened(part: Any) -> Any:
        if getattr(part, "token", None) and WITHHELD in (getattr(part, "value", None), getattr(part, "was", None)):
            return replace(part, token=WITHHELD)
        return part

    return cast(T, _each_part(answer, screened, {}))


def without_quotations(report: T, mask: Mask | None) -> T:
    """The report of a check, which reads what is stored, without any withheld value that its problems quote."""
    if not mask:
        return report

    def screened(part: Any) -> Any:
        if isinstance(part, Problem):
            return replace(part, problem=mask.scrubbed(part.problem))
        return part

    return cast(T, _each_part(report, screened, {}))


def _each_part(answer: Any, change: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """Apply a change to every struct in an answer. One that several share stays shared."""
    if type(answer) is list:
        return [_each_part(item, change, done) for item in answer]
    if type(answer) is dict:
        return {name: _each_part(item, change, done) for name, item in answer.items()}
    if not isinstance(answer, Struct):
        return answer
    if id(answer) not in done:
        members = {name: _each_part(getattr(answer, name), change, done) for name in answer.__struct_fields__}
        done[id(answer)] = change(replace(answer, **members))
    return done[id(answer)]
