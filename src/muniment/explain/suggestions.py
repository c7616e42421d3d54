"""What a build suggests to someone who has just written a source."""

from collections.abc import Mapping, Sequence

from muniment.model.names import MAIN
from muniment.model.reports import SourceReport
from muniment.model.state import Source
from muniment.store.transaction import Transaction

_MANY = 10
"""Fewer entities with several records are more likely to be slips in a roll."""
_ONE_IN = 50


def suggest_kind(run: Transaction, sources: Sequence[Source], reports: Mapping[str, SourceReport]) -> list[str]:
    """One suggestion for the new or rewritten sources that have many records for one entity. A release brings none."""
    earlier = {ref.name: ref.address for ref in run.before.sources}
    crowded = []
    for source in sources:
        report = reports[source.name]
        several = report.several_records or 0
        if several < _MANY or several * _ONE_IN < report.records or source.definition.kind != MAIN:
            continue
        if report.chosen_by in ("share", "field"):  # polygons over a lot, or rows that are meant to be combined
            continue
        if source.name not in earlier or run.store.source(earlier[source.name]).definition != source.definition:
            crowded.append(source.name)
    if not crowded:
        return []
    return [
        f"If the records of {', '.join(crowded)} are things of their own, such as sales, a kind keeps them all: "
        "`muniment add FILE --kind sale`."
    ]
