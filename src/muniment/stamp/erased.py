"""Which fields of which records a worker is not handed back, because they have been erased."""

from collections.abc import Mapping

from muniment.model.names import fold
from muniment.model.state import FieldDefinition, Source
from muniment.resolve.erased import standing_erasures
from muniment.resolve.suppression import PERSONAL, Asked, Place, Suppression
from muniment.resolve.view import StoreView
from muniment.stamp.register import Registered
from muniment.store import Store


def erased_fields(
    store: Store, source: Registered, before: Source | None, fields: Mapping[str, FieldDefinition]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The erased fields of a worker's source, by the id of an entity and by the key of a record."""
    view = StoreView.at(store)
    suppression = Suppression(view, standing_erasures(view))
    entities = suppression.entities.get(Place(source.kind, source.jurisdiction), {})
    keys = suppression.keys_of(source.name)
    reads = {name: set(map(fold, line.attribute)) for name, line in source.fields.items()}

    def reached(asked: Asked) -> set[str]:
        found = {field for kind, field in suppression.spread(source.kind, asked).fields if kind == source.kind}
        if before:
            found |= suppression.cells(before.definition, asked).fields
        if PERSONAL in asked:  # this run may be the first to have the field
            found.update(name for name in reads if fields[name].personal)
        named = [name for name in found & reads.keys() if name in asked or fields[name].personal]
        cells = {cell for name in named for cell in reads[name]}
        return {name for name in reads if name in found or reads[name] & cells}

    by_asked = {asked: reached(asked) for asked in {*entities.values(), *keys.values()}}
    return (
        {entity: by_asked[asked] for entity, asked in entities.items()},
        {key: by_asked[asked] for key, asked in keys.items()},
    )
