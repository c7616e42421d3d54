"""Corrections: a person's value for a field, tied to what the sources said when it was made."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.file import acquire
from muniment.build.corrected_row import said_of
from muniment.model.decisions import Correction, Decision
from muniment.model.layout import MEMBER_SPAN, ReadOptions
from muniment.model.names import find_column
from muniment.model.runs import Named
from muniment.read.reading import open_reading
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import candidates
from muniment.resolve.view import StoreView
from muniment.rules.typed_in import parse_typed
from muniment.store.blobs import Blobs
from muniment.support.columns import trimmed
from muniment.support.errors import InputError, MunimentError, NotFoundError, StaleError, suggest
from muniment.support.work import scratch

_COLUMNS = {
    "entity": ("entity", "id"),
    "field": ("field",),
    "value": ("value", "new_value", "new"),
    "expected": ("expected", "old_value", "old"),
}
_SHOWN = 10


class Request(NamedTuple):
    entity: str
    field: str
    value: str
    expected: str | None = None
    """The value to be replaced: blank for none, and None for whatever it is."""
    line: int | None = None


def store_evidence(blobs: Blobs, path: Path) -> Named:
    offer = acquire(blobs, path, path.name, None) if path.is_file() else None
    if not offer or not offer.address or offer.listed:
        raise InputError(f"{path} is not a file.", "Name one file; put several in a zip archive.")
    return Named(offer.name, offer.address)


def read_requests(blobs: Blobs, table: Named, key: str | None) -> list[Request]:
    wanted = _COLUMNS | ({"entity": (key,)} if key else {})
    requests = []
    with scratch() as folder:
        hints = [name for names in wanted.values() for name in names]
        reading = open_reading(blobs.copy(table.address, folder / "table"), table.name, ReadOptions(), hints, folder)
        found = [find_column(names, reading.columns) for names in (*wanted.values(), ("jurisdiction",))]
        for names, index in zip(wanted.values(), found, strict=False):
            if index is None:
                advice = "It needs entity (or name that column with --key), field, value and expected. "
                raise InputError(
                    f'{table.name} has no column "{names[0]}".', advice + suggest(names[0], reading.columns)
                )
        for batch in reading.batches([reading.columns[index] for index in found if index is not None]):
            columns = (batch.positions, batch.faults, *map(trimmed, batch.cells))
            for position, fault, entity, field, value, expected, *place in zip(
                *(c.to_pylist() for c in columns), strict=True
            ):
                if fault:
                    raise InputError(f"{table.name}, line {position % MEMBER_SPAN}: {fault}.", "Mend that row.")
                requests.append(
                    Request("/".join(filter(None, [*place, entity])), field, value, expected, position % MEMBER_SPAN)
                )
    if not requests:
        raise InputError(f"{table.name} holds no corrections.", "Give it a row for each.")
    return requests


def correct(
    view: StoreView, requests: Sequence[Request], reason: str, evidence: Sequence[Named], *, skip_stale: bool = False
) -> tuple[Decision, list[str]]:
    """The decision, and what was skipped. Unless stale rows may be skipped, all are made or none."""
    table = evidence[0].name if requests[0].line else ""
    requests = _canonical(view, requests, table)
    ids: dict[str, set[str]] = {}
    for entity in (entity for request in requests for entity in candidates(view, request.entity)):
        ids.setdefault(entity.jurisdiction, set()).add(entity.id)
    fields = {request.field for request in requests}
    resolvers = {here: EntityResolver(view, here, names, fields) for here, names in ids.items()}
    corrections: dict[tuple[Entity, str], Correction] = {}
    stale = []
    for request in requests:
        place = _place(table, request)
        known = [
            entity for entity in candidates(view, request.entity) if resolvers[entity.jurisdiction].knows(entity.id)
        ]
        if len(known) != 1:
            problem = (
                f'{place}{"several jurisdictions have" if known else "no record names"} the entity "{request.entity}"'
            )
            if not table:
                raise (InputError if known else NotFoundError)(f"{problem}.", "Write it as JURISDICTION/ID.")
            stale.append(problem)
            continue
        entity, resolver = known[0]._replace(id=view.decisions.survivor(*known[0])), resolvers[known[0].jurisdiction]
        now = next((claim.value for claim in resolver.claims(entity.id, request.field)), "")
        if request.expected not in (None, now):
            stale.append(f'{place}{request.field} of {entity} is "{now}", not "{request.expected}"')
            continue
        new = Correction(
            *entity,
            request.field,
            request.value,
            said_of(resolver, entity.id, request.field),
            request.line,
            view.fields[request.field].unit,
        )
        if (earlier := corrections.setdefault((entity, request.field), new)).value != new.value:
            raise InputError(
                f"{place}line {earlier.line} gives {request.field} of {entity} another value.", "Keep one of them."
            )
    if stale and not (skip_stale and corrections):
        listed = "".join(f"\n  {problem}" for problem in stale[:_SHOWN])
        advice = "\nNothing was recorded. Mend those rows, or leave them out with --skip-stale." if table else ""
        raise StaleError(
            f"{len(stale):,} of {len(requests):,} corrections do not find what they expect:{listed}{advice}"
        )
    decision = Decision("correct", reason, corrections=tuple(corrections.values()), evidence=tuple(evidence))
    act = decision.measure_act()
    return replace(decision, act=act, occurrence=sum(earlier.act == act for earlier in view.decisions.all)), stale


def _place(table: str, request: Request) -> str:
    return f"{table}, line {request.line}: " if table else ""


def _canonical(view: StoreView, requests: Sequence[Request], table: str) -> list[Request]:
    groups: dict[str, list[Request]] = {}
    for request in requests:
        try:
            groups.setdefault(view.field(request.field).name, []).append(request)
        except MunimentError as error:
            raise error.at(_place(table, request).rstrip(": ")) if table else error from None
    done = []
    for name, group in groups.items():
        written = [text for request in group for text in (request.value, request.expected or "")]
        values, reasons = parse_typed(view.blobs, view.fields[name], written)
        for request, value, reason, expected in zip(group, values[::2], reasons[::2], values[1::2], strict=True):
            if not value:
                problem = (
                    f'{_place(table, request)}"{request.value}" is no value for {name}: {reason or "it is blank"}.'
                )
                raise InputError(problem, "Give it in the field's own type and unit.")
            done.append(request._replace(field=name, value=value, expected=expected or request.expected))
    return sorted(done, key=lambda request: request.line or 0)
