"""What a build suggests to someone who has just written a source."""

from collections.abc import Mapping, Sequence

from muniment.model.names import MAIN
from muniment.model.reports import SourceReport
from muniment.model.state import Source, SourceDefinition
from muniment.store.transaction import Transaction

_MANY = 10
"""Fewer entities with several records are more likely to be slips in a roll."""
_ONE_IN = 50


def suggest_kind(run: Transaction, sources: Sequence[Source], reports: Mapping[str, SourceReport]) -> list[str]:
    """Suggestions for the new or rewritten sources that have many records for one entity. A release brings none."""
    earlier = {ref.name: ref.address for ref in run.before.sources}

    def is_rewritten(source: Source) -> bool:
        return source.name not in earlier or run.store.source(earlier[source.name]).definition != source.definition

    suggestions, crowded = [], []
    for source in sources:
        report = reports[source.name]
        several = report.several_records or 0
        if report.chosen_by in ("share", "field"):  # polygons over a lot, or rows that are meant to be combined
            continue
        if source.definition.kind == MAIN:
            if several >= _MANY and several * _ONE_IN >= report.records and is_rewritten(source):
                crowded.append(source.name)
        elif _key_may_be_no_id(source.definition, several) and is_rewritten(source):
            suggestions.append(_suggest_repeats(source.definition))
    if crowded:
        suggestions.append(
            f"If the records of {', '.join(crowded)} are things of their own, such as sales, a kind keeps them all: "
            "`muniment add FILE --kind sale`."
        )
    return suggestions


def _key_may_be_no_id(definition: SourceDefinition, several: int) -> bool:
    """Sales keyed by their lot hide each other: within a file, or once an update brings the lot's next sale."""
    key = definition.match.key
    if not (key and definition.match.by_key and definition.traits.runs_rules):
        return False
    references = [set(mapping.rule.attributes) for mapping in definition.mappings if mapping.rule.is_id]
    return bool(several) or (definition.mode == "updates" and set(key.attributes) in references)


def _suggest_repeats(definition: SourceDefinition) -> str:
    key = definition.match.key
    assert key
    columns = ", ".join(f'"{attribute[0]}"' for attribute in key.attributes)
    return (
        f"If each record of {definition.name} is a {definition.kind} of its own, add the columns that tell them apart, "
        f"such as a date and a price: key = {{ columns = [{columns}, …], repeats = true }}."
    )
