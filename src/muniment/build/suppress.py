"""From the entities that a person names, or lists in a table, to the decision that suppresses them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muniment.build.amended import subject_of
from muniment.model.decisions.suppressions import SuppressDecision, Suppressed
from muniment.model.layout import MEMBER_SPAN, ReadOptions
from muniment.model.names import MAIN, find_column, is_event
from muniment.model.state import Source, SourceDefinition, State
from muniment.read.reading import open_reading
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import candidates, find_entity
from muniment.resolve.marks import names_of
from muniment.resolve.privacy import privacy_of
from muniment.resolve.suppressed_words import Words, withheld_texts
from muniment.resolve.suppression import Suppression, suppression_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape
from muniment.support.columns import trimmed
from muniment.support.errors import InputError, MunimentError, suggest
from muniment.support.work import scratch

_OPTIONAL = ("jurisdiction", "kind", "field")


class SuppressRequest(NamedTuple):
    """One entity to suppress, as it was typed."""

    entity: str
    fields: tuple[str, ...] = ()
    place: str = ""
    """Its table and line, if it comes from one."""
    kind: str = ""


def read_requests(path: Path, key: str | None) -> list[SuppressRequest]:
    """The rows of a list of entities. It may name the people too, so it is never stored, and no cell is quoted."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Name a table with a column `entity`.")
    names = (key,) if key else ("entity", "id")
    requests = []
    with scratch() as folder:
        reading = open_reading(path, path.name, ReadOptions(), [*names, *_OPTIONAL], folder)
        found = {"entity": find_column(names, reading.columns)}
        if found["entity"] is None:
            advice = f"Name its column of ids with --key. {suggest(names[0], reading.columns)}"
            raise InputError(f'{path.name} has no column "{names[0]}".', advice)
        found |= {name: find_column((name,), reading.columns) for name in _OPTIONAL}
        columns = {name: reading.columns[index] for name, index in found.items() if index is not None}
        for batch in reading.batches(list(columns.values())):
            cells = [column.to_pylist() for column in (batch.positions, batch.faults, *map(trimmed, batch.cells))]
            for position, fault, *row in zip(*cells, strict=True):
                place = f"{path.name}, line {position % MEMBER_SPAN}"
                if fault:
                    raise InputError(f"{place}: {fault}.", "Mend that row.")
                requests.append(_request(dict(zip(columns, row, strict=True)), place))
    if not requests:
        raise InputError(f"{path.name} names no entity.", "Give it a row for each.")
    return requests


def _request(row: dict[str, str], place: str) -> SuppressRequest:
    entity = row["entity"]
    if not entity:
        raise InputError(f"{place}: it has no id.", "Fill it in, or remove the row.")
    if row.get("jurisdiction"):
        entity = f"{row['jurisdiction']}/{entity}"
    fields = tuple(row.get("field", "").replace(",", " ").split())
    return SuppressRequest(entity, fields, place=place, kind=row.get("kind", "").lower())


def suppress(view: StoreView, requests: Sequence[SuppressRequest], reason: str) -> SuppressDecision:
    """The decision for all of the requests. Raises InputError or NotFoundError if any one of them is wrong."""
    ids: dict[str, set[str]] = defaultdict(set)
    for request in requests:
        for entity in candidates(view, request.entity):
            ids[entity.jurisdiction].add(entity.id)
    resolvers = {here: EntityResolver(view.about(), here, names, []) for here, names in ids.items()}
    items = []
    for request in requests:
        try:
            entity = _entity(view, request.entity, resolvers)
            items.append(Suppressed(entity.jurisdiction, entity.id, _fields(view, request.fields)))
        except MunimentError as error:
            if request.place:
                error.at(request.place).advice += " Nothing was recorded."
            raise
    decision = SuppressDecision(reason=reason, suppressed=tuple(dict.fromkeys(items)), entity_kind=view.kind)
    suppression = Suppression(view, [decision])
    _refuse_what_ids_show(suppression)
    for source in view.sources():
        named = {item.entity for item in items if item.jurisdiction == source.definition.jurisdiction}
        if _loses_its_records(source.definition) and any(map(len, suppression.rows(source, named, Shape()))):
            raise _without_a_key(source, "Nothing was recorded.")
    return replace(decision, reason_is_personal=Words(withheld_texts(suppression)).are_in(reason))


def refuse_lost_keys(before: State, view: StoreView) -> None:
    """Raise InputError if a build would leave the record of a suppressed entity in a source without a key."""
    changed = (view.store.source(ref.address) for ref in view.whole.sources if ref not in before.sources)
    keyless = [source for source in changed if _loses_its_records(source.definition) and not source.withdrawn]
    if not keyless:
        return
    suppression = suppression_of(view)
    if not suppression:
        return
    named_kinds = {decision.entity_kind for decision in suppression.decisions}
    for source in keyless:
        had_a_key = any(one.name == source.name and one.definition.match.key for one in suppression.sources)
        if not had_a_key or source.definition.kind not in named_kinds:
            continue
        if any(map(len, suppression.rows(source, suppression.keys_of(source.name), Shape()))):
            raise _without_a_key(source, "Nothing was built.")


def _loses_its_records(definition: SourceDefinition) -> bool:
    """Whether a row in which a cell changes is a new entity, and nothing says which earlier one it may be."""
    match = definition.match
    return match.by_row and not match.repeats and (definition.kind == MAIN or not subject_of(definition))


def _without_a_key(source: Source, outcome: str) -> InputError:
    remedy = 'a `key`, or key = { columns = ["…"], repeats = true } with columns that never change'
    if is_event(source.definition.kind) and source.definition.mode != "updates":
        remedy = 'a `key`, or mode = "updates"'
    return InputError(
        f"{source.name} has no key, so a row in which any cell changes is a new entity, and a withheld or erased "
        "value would come back with it.",
        f"{outcome} Give the source {remedy}, and build. Then name the entity by the id that it has.",
    )


def _refuse_what_ids_show(suppression: Suppression) -> None:
    """A record's key, entity and date are in every answer about it, and the hash of its cells would test a guess."""
    for source in suppression.latest.about().every_source():
        definition, match = source.definition, source.definition.match
        terms = (match.key, match.entity, match.effective)
        shown = names_of(definition, [*(name for term in terms if term for name in term.attributes), *match.content])
        for cells in set(suppression.of_source(source).values()):
            both = shown & cells.columns
            if both and cells.fields:
                raise InputError(
                    f'{source.name} identifies or dates its records by "{min(both)}", so that cannot be withheld.',
                    "Leave out that field. Or mark it personal, identify the records by other columns, and build.",
                )


def _entity(view: StoreView, given: str, resolvers: dict[str, EntityResolver]) -> Entity:
    known = [entity for entity in candidates(view, given) if resolvers[entity.jurisdiction].knows(entity.id)]
    if len(known) == 1:
        return known[0]
    entity, _ = find_entity(view.about(), given, [])  # which looks further back, or says what is wrong
    return entity


def _fields(view: StoreView, given: Sequence[str]) -> tuple[str, ...]:
    if not given and not privacy_of(view).has_marks:
        advice = "Name the fields, or mark them with `personal = true` and run `muniment build`."
        raise InputError("No field is marked personal, so this would withhold nothing.", advice)
    return tuple(sorted({view.field(name).name for name in given}))
