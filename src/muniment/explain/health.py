"""The state of the whole store at a glance. It counts; `audit` is what proves."""

from collections import Counter

from muniment.explain.conflicts import conflicts
from muniment.explain.pending import pending
from muniment.explain.quarantine import quarantine
from muniment.model.overviews import FieldHealth, Health, SourceHealth
from muniment.model.state import Source
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView

_EXAMPLES = 8


def health(view: StoreView) -> Health:
    """Counts of entities and values, by field and by source, with examples of what waits for attention."""
    entities, populated = 0, Counter[str]()
    for batch in preferred_batches(view, list(view.fields), tokens=False):
        entities += len(batch)
        populated.update({name: len(batch) - batch[f"{name}.value"].null_count for name in view.fields})
    return Health(
        entities=entities,
        fields=[FieldHealth(name, field.required, populated[name]) for name, field in view.fields.items()],
        sources=list(map(_of_source, view.sources())),
        pending=pending(view, _EXAMPLES),
        quarantine=quarantine(view, None, None, _EXAMPLES),
        conflicts=conflicts(view, None, None, _EXAMPLES),
    )


def _of_source(source: Source) -> SourceHealth:
    counted = {name: source.populated([name]) for name in source.definition.stated}
    return SourceHealth(
        source=source.name,
        jurisdiction=source.definition.jurisdiction,
        records=source.summary.records,
        captures=len(source.tables),
        latest=source.capture_of(-1).date if source.tables else None,
        completeness={name: populated / cells if cells else None for name, (cells, populated) in counted.items()},
    )
