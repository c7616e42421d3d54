"""An erased person is known only by an id. So a source cannot come to name its records by cells that are gone."""

import pyarrow.compute as pc

from muniment.model.captures import ERASED
from muniment.model.names import Attribute, find_column
from muniment.model.rules import MatchRule
from muniment.model.state import Source, State
from muniment.read.redacted import reading_of
from muniment.resolve.erased import standing_erasures
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.work import scratch


def refuse_erased_keys(before: State, view: StoreView) -> None:
    """Raise InputError if a build would name records by a column that an erased record has lost."""
    if not view.store.gone.erasures:
        return
    kinds = {decision.entity_kind for decision in standing_erasures(view)}
    earlier = {ref.name: ref.address for ref in before.sources}
    for ref in view.whole.sources:
        if earlier.get(ref.name, ref.address) == ref.address:
            continue
        source, was = view.store.source(ref.address), view.store.source(earlier[ref.name])
        added = [name for name in _naming(source.definition.match) if name not in _naming(was.definition.match)]
        if not added or source.withdrawn or was.definition.kind not in kinds:
            continue
        if column := _erased_column(view, was, source.definition.match.published_names(added)):
            raise InputError(
                f'{source.name} cannot identify its records by "{column}", which was erased with someone\'s record. '
                "The next release would bring that person back under a new id.",
                "Nothing was built. Keep the key, or choose columns that were mapped before the erasure.",
            )


def _naming(rule: MatchRule) -> tuple[Attribute, ...]:
    """The attributes by which the project says whose a record is."""
    if term := rule.entity or rule.key:
        return term.attributes
    if rule.repeats:
        return rule.content
    return ()


def _erased_column(view: StoreView, source: Source, names: list[str]) -> str | None:
    """The first of these columns that has lost a cell in any of a source's redacted copies."""
    for t, table in enumerate(source.tables):
        capture = source.capture_of(t)
        if not (capture.redacted and capture.redacted.copies):
            continue
        with scratch() as folder, reading_of(view.blobs.unmasked, capture, table, names, folder) as reading:
            indexes = {find_column((name,), reading.columns) for name in names}
            columns = [column for index, column in enumerate(reading.columns) if index in indexes]
            for batch in reading.batches(columns):
                for column, cells in zip(columns, batch.cells, strict=True):
                    if pc.any(pc.equal(cells, ERASED)).as_py():
                        return column
    return None
