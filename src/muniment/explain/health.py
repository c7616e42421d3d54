"""The state of the whole store at a glance. It counts; `audit` is what proves."""

from collections import Counter

from muniment.explain.conflicts import conflicts
from muniment.explain.every_kind import kinds_asked
from muniment.explain.pending import pending
from muniment.explain.quarantine import quarantine
from muniment.model.overviews import FieldHealth, Health, KindHealth, SourceHealth
from muniment.model.state import Source
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView

_EXAMPLES = 8


def health(view: StoreView, *, alone: bool = False) -> Health:
    """Counts of entities and values, by field and by source, with examples of what waits for attention.

    It covers every kind or, with `alone`, the view's.
    """
    views = kinds_asked(view, alone=alone)
    kinds = list(map(_of_kind, views))
    return Health(
        entities=kinds[0].entities,
        fields=kinds[0].fields,
        sources=[_of_source(source) for own in views for source in own.sources()],
        pending=pending(view, _EXAMPLES, alone=alone),
        quarantine=quarantine(views, None, None, _EXAMPLES),
        conflicts=conflicts(views, None, None, _EXAMPLES),
        kinds=kinds,
    )


def _of_kind(view: StoreView) -> KindHealth:
    entities, populated = 0, Counter[str]()
    for batch in preferred_batches(view, list(view.fields), tokens=False):
        entities += len(batch)
        populated.update({name: len(batch) - batch[f"{name}.value"].null_count for name in view.fields})
    fields = [FieldHealth(name, field.required, populated[name]) for name, field in view.fields.items()]
    return KindHealth(view.kind_name, entities, fields)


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
