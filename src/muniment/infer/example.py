"""Things to try once a new source is built: a `why`, an aggregate, a followed field."""

from collections.abc import Mapping, Sequence, Set

from muniment.infer import events
from muniment.model.added import AddedField, ColumnChoice
from muniment.model.rules import NUMERIC
from muniment.project.scaffold import name_for
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, read_part
from muniment.support.columns import filled, whole


def followed_field(reference: str, fields: Mapping[str, AddedField], key: Sequence[str], taken: Set[str]) -> list[str]:
    """A line for the project file, which reads one of the new source's fields through a reference to its entities."""
    usable = [name for name, one in fields.items() if not (one.personal or one.type == "geometry" or one.column in key)]
    if not usable:
        return []
    field = min(usable, key=lambda name: fields[name].type not in NUMERIC)
    name = name_for(f"{reference} {field}", taken, "its")
    return [f'{name} = {{ type = "{fields[field].type}", derive = "{reference}.{field}" }}']


def aggregates(kind: str, reference: str, fields: Mapping[str, AddedField], taken: Set[str]) -> list[str]:
    """Lines for the project file, which count the new source's entities, and give the last price if they have one."""
    over = f'over = "{kind}.{reference}"'
    lines = [f'{name_for(f"{kind} count", taken, "its")} = {{ type = "integer", {over}, derive = "count(*)" }}']
    typed = {name: ColumnChoice(field.type) for name, field in fields.items() if not field.personal}
    day, amount = events.day_column(typed), events.amount_column(typed)
    if day and amount and fields[day].type != "text":
        name, call = name_for(f"last {amount}", taken, "its"), f"arg_max({amount}, {day}) FILTER ({amount} > 0)"
        lines.append(f'{name} = {{ type = "{fields[amount].type}", {over}, derive = "{call}" }}')
    return lines


def example(view: StoreView, name: str, fields: Mapping[str, AddedField], key: Sequence[str]) -> tuple[str, str] | None:
    """An entity and a field for which the new source states a value. A number makes the best example."""
    source = view.source(name)
    if not source.tables:
        return None
    t, table = len(source.tables) - 1, source.tables[-1]
    stated = [field for field in fields if table.columns[field].tally.claims]
    if not stated:
        return None

    def dullness(field: str) -> tuple[bool, ...]:
        added = fields[field]
        return added.personal, added.type == "geometry", added.column in key, added.type not in NUMERIC

    field = min(stated, key=dullness)
    for part in range(len(table.parts)):
        rows = read_part(view.blobs, source.definition, table, t, part, Shape.of(source.definition, field))
        for entity in rows["entity"].filter(filled(whole(rows[f"{field}.value"])))[:1].to_pylist():
            return f"{source.definition.jurisdiction}/{entity}", field
    return None
