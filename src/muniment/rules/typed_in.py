"""Values that a person types. They pass a field's own type, places and check, as a source's would."""

from collections.abc import Sequence

from muniment.model.rules import ENGINE, RuleDefinition
from muniment.model.state import FieldDefinition, Mapping
from muniment.read.protocol import ColumnTraits
from muniment.rules.convention import AmbiguousError
from muniment.rules.evaluate import Evaluator
from muniment.store.blobs import Blobs
from muniment.support.columns import texts
from muniment.support.errors import InputError


def parse_typed(blobs: Blobs, field: FieldDefinition, written: Sequence[str]) -> tuple[list[str], list[str | None]]:
    """Each text's canonical value, and the reason if it has none. Raises InputError if one is ambiguous."""
    rule = RuleDefinition(
        engine=ENGINE,
        kind="from",
        field=field.name,
        type=field.type,
        attributes=((field.name,),),
        unit=field.unit,
        places=field.places,
        check=field.check,
        is_id=bool(field.refers),
    )
    evaluator, column = Evaluator(blobs, Mapping(rule, "")), texts(written)
    # A point that a person types is a decimal point, as it is in every answer.
    plain = not any("," in text for text in written)
    try:
        convention = evaluator.convention(
            lambda look: [look([column], len(column))], lambda _: ColumnTraits(plain, crs="EPSG:4326")
        )
    except AmbiguousError as error:
        raise InputError(f'"{error.example}" can be read two ways.', "Write it like 1234.5 or 2024-03-14.") from None
    values, reasons = evaluator.run([column], len(column), convention)
    return values.to_pylist(), reasons.to_pylist()
