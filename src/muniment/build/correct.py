"""Corrections: a person's value for a field, tied to what the sources said when it was made."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.acquire.file import acquire
from muniment.build.corrected_row import fields_of_twins, said_of
from muniment.build.sealing import CORRECTION_GROUPS, corrections_to_seal
from muniment.model.decisions.corrections import CorrectDecision, Correction, measure_act
from muniment.model.decisions.suppressions import standing_suppressions
from muniment.model.layout import MEMBER_SPAN, ReadOptions
from muniment.model.names import find_column
from muniment.model.runs import Named
from muniment.read.reading import open_reading
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.erased import standing_erasures
from muniment.resolve.find import candidates, kinds_with
from muniment.resolve.suppression import Place, Suppression
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import view_as_shown
from muniment.rules.typed_in import parse_typed
from muniment.store.blobs import Blobs
from muniment.store.seals import make_seal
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
_SALT = 16


class Request(NamedTuple):
    entity: str
    field: str
    value: str
    expected: str | None = None
    """The value to be replaced: blank for none, and None for whatever it is."""
    line: int | None = None
    kind: str = ""
    """As its table names it, if it does."""
    reason: str = ""
    """Its row's own."""


def store_evidence(blobs: Blobs, path: Path) -> Named:
    """Put one file in the store, to be filed with a correction."""
    offer = acquire(blobs, path, path.name, None) if path.is_file() else None
    if not offer or not offer.address or offer.listed:
        raise InputError(f"{path} is not a file.", "Name one file; put several in a zip archive.")
    return Named(offer.name, offer.address)


def read_requests(blobs: Blobs, table: Named, key: str | None) -> list[Request]:
    """The rows of a stored table of corrections. `key` names the column of entities, if it has an unusual name."""
    wanted = dict(_COLUMNS)
    if key:
        wanted["entity"] = (key,)
    requests = []
    with scratch() as folder:
        hints = [name for names in wanted.values() for name in names]
        reading = open_reading(blobs.copy(table.address, folder / "table"), table.name, ReadOptions(), hints, folder)
        needed, optional = _needed_columns(table, wanted.values(), reading.columns), _optional_columns(reading.columns)
        for batch in reading.batches([*needed, *optional.values()]):
            columns = [column.to_pylist() for column in (batch.positions, batch.faults, *map(trimmed, batch.cells))]
            for position, fault, entity, field, value, expected, *others in zip(*columns, strict=True):
                line = position % MEMBER_SPAN
                if fault:
                    raise InputError(f"{table.name}, line {line}: {fault}.", "Mend that row.")
                given = dict(zip(optional, others, strict=True))
                qualified = "/".join(filter(None, [given.get("jurisdiction"), entity]))
                kind, reason = given.get("kind", "").lower(), given.get("reason", "")
                requests.append(Request(qualified, field, value, expected, line=line, kind=kind, reason=reason))
    if not requests:
        raise InputError(f"{table.name} holds no corrections.", "Give it a row for each.")
    return requests


def _needed_columns(table: Named, wanted: Iterable[tuple[str, ...]], header: Sequence[str]) -> list[str]:
    """The table's own name for each wanted column."""
    chosen = []
    for names in wanted:
        index = find_column(names, header)
        if index is None:
            advice = "It needs entity (or name that column with --key), field, value and expected. "
            raise InputError(f'{table.name} has no column "{names[0]}".', advice + suggest(names[0], header))
        chosen.append(header[index])
    return chosen


def _optional_columns(header: Sequence[str]) -> dict[str, str]:
    found = {name: find_column((name,), header) for name in ("jurisdiction", "kind", "reason")}
    return {name: header[index] for name, index in found.items() if index is not None}


def kinds_in_table(view: StoreView, requests: Sequence[Request], table: str) -> list[str]:
    """The kinds that a table names. In a store without kinds, a column of that name means something else."""
    if not view.whole.kinds:
        return []
    first_lines = {request.kind: request.line for request in reversed(requests) if request.kind}
    for kind, line in first_lines.items():
        try:
            view.kind_named(kind)
        except InputError as error:
            raise error.at(f"{table}, line {line}") from None
    return sorted(first_lines)


def correct(
    view: StoreView, requests: Sequence[Request], reason: str, evidence: Sequence[Named], *, skip_stale: bool = False
) -> tuple[CorrectDecision, list[str]]:
    """The decision, and what was skipped. Unless stale rows may be skipped, all are made or none."""
    table = evidence[0].name if requests[0].line else ""
    requests = _canonical(view, requests, table)
    resolvers = _resolvers(view, requests)
    corrections: dict[tuple[Entity, str], Correction] = {}
    stale = []
    shown = _resolvers(view_as_shown(view), requests) if standing_suppressions(view.every_decision()) else {}
    erased = Suppression(view, standing_erasures(view))
    for request in requests:
        place = _place(table, request)
        known = [
            entity for entity in candidates(view, request.entity) if resolvers[entity.jurisdiction].knows(entity.id)
        ]
        if len(known) != 1:
            error: type[MunimentError]
            if known:
                error, problem = InputError, f'{place}several jurisdictions have the entity "{request.entity}"'
            else:
                error, problem = NotFoundError, f'{place}no record names the entity "{request.entity}"'
            if not table:
                raise error(f"{problem}.", "Write it as JURISDICTION/ID.")
            stale.append(problem)
            continue
        entity = known[0]._replace(id=view.decisions.survivor(*known[0]))
        if erased and erased.withholds(view.kind, *entity, request.field):
            raise InputError(
                f"{place}{request.field} of {entity} is erased, and a correction would store it again.",
                "Nothing was stored. If it is someone else's now, `muniment revert` the erasure's suppression first.",
            )
        resolver = resolvers[entity.jurisdiction]
        now = next((claim.value for claim in resolver.claims(entity.id, request.field)), "")
        if request.expected is not None and _is_withheld(shown, entity, request.field):
            stale.append(f"{place}{request.field} of {entity} is withheld, so it cannot be compared")
            continue
        if request.expected not in (None, now):
            stale.append(f'{place}{request.field} of {entity} is "{now}", not "{request.expected}"')
            continue
        new = Correction(
            jurisdiction=entity.jurisdiction,
            entity=entity.id,
            field=request.field,
            value=request.value,
            said=said_of(resolver, entity.id, request.field),
            line=request.line,
            unit=view.fields[request.field].unit,
            reason=request.reason or None,
        )
        earlier = corrections.setdefault((entity, request.field), new)
        if earlier.value != new.value:
            raise InputError(
                f"{place}line {earlier.line} gives {request.field} of {entity} another value.", "Keep one of them."
            )
    if stale and not (skip_stale and corrections):
        raise _stale_error(stale, len(requests), table)
    documents = evidence[1:] if table else evidence
    if documents and erased:
        _refuse_documents(view, erased, [entity for entity, _ in corrections])
    return _decision(view, reason, tuple(evidence), tuple(corrections.values())), stale


def _refuse_documents(view: StoreView, erased: Suppression, entities: Iterable[Entity]) -> None:
    """The erased text is gone, so nothing could tell whether a document has it."""
    for entity in entities:
        if entity.id in erased.entities.get(Place(view.kind, entity.jurisdiction), ()):
            raise InputError(
                f"{entity} has been erased, and a document about it could store the erased cells again.",
                "Nothing was stored. Leave out --evidence, and give the document's number in the reason.",
            )


def _resolvers(view: StoreView, requests: Sequence[Request]) -> dict[str, EntityResolver]:
    """One for each jurisdiction that a request may mean."""
    ids: dict[str, set[str]] = {}
    for request in requests:
        for entity in candidates(view, request.entity):
            ids.setdefault(entity.jurisdiction, set()).add(entity.id)
    fields = {request.field for request in requests}
    return {
        here: EntityResolver(view, here, names, fields | fields_of_twins(view, here)) for here, names in ids.items()
    }


def _is_withheld(shown: dict[str, EntityResolver], entity: Entity, field: str) -> bool:
    resolver = shown.get(entity.jurisdiction)
    return bool(resolver and any(resolver.view.is_withheld(one.value) for one in resolver.claims(entity.id, field)))


def _stale_error(stale: Sequence[str], total: int, table: str) -> StaleError:
    lines = [f"{len(stale):,} of {total:,} corrections do not find what they expect:"]
    lines += [f"  {problem}" for problem in stale[:_SHOWN]]
    if table:
        lines.append("Nothing was recorded. Mend those rows, or leave them out with --skip-stale.")
    return StaleError("\n".join(lines))


def _decision(
    view: StoreView, reason: str, evidence: tuple[Named, ...], corrections: tuple[Correction, ...]
) -> CorrectDecision:
    salt = secrets.token_hex(_SALT) if corrections[0].line else None
    act = measure_act(reason, evidence, corrections, salt)
    occurrence = sum(isinstance(earlier, CorrectDecision) and earlier.act == act for earlier in view.every_decision())
    made = CorrectDecision(
        reason=reason,
        corrections=corrections,
        evidence=evidence,
        act=act,
        occurrence=occurrence,
        entity_kind=view.kind,
        salt=salt,
    )
    return replace(made, seal=make_seal(view.blobs, corrections_to_seal(made), CORRECTION_GROUPS))


def _place(table: str, request: Request) -> str:
    return f"{table}, line {request.line}: " if table else ""


def _field_name(view: StoreView, given: str) -> str:
    [first, *_] = kinds_with(view, [given])
    if first.kind != view.kind and given.lower() not in map(str.lower, view.fields):
        problem = f"{given} is a field of {first.kind_name}, not of {view.kind_name}."
        raise InputError(problem, "One decision corrects one kind. Correct each apart.")
    return view.field(given).name


def _canonical(view: StoreView, requests: Sequence[Request], table: str) -> list[Request]:
    """The requests in their order, with fields and values spelled as the store spells them."""
    groups: dict[str, list[Request]] = {}
    for request in requests:
        try:
            groups.setdefault(_field_name(view, request.field), []).append(request)
        except MunimentError as error:
            if table:
                raise error.at(f"{table}, line {request.line}") from None
            raise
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
