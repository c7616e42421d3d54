"""The shapes or addresses that a reference is matched against, each with the claim that gave it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.matching.targets import TargetHistory, Targets
from muniment.model.clock import END_OF_TIME, START_OF_TIME
from muniment.model.decisions.entities import SplitDecision
from muniment.model.rules import Via
from muniment.resolve.links import targets
from muniment.resolve.settle import Settled, stated_tokens
from muniment.resolve.view import StoreView
from muniment.support.columns import filled, texts, whole

_TEXTS = ("entity", "token", "date", "since", "until")
_CLAIMS = pa.schema([*((name, pa.string()) for name in _TEXTS), ("on_a_word", pa.bool_())])


class ClaimsMet:
    """A row for each claim and period. In `batches` a row's number stands for its entity, so links lead to claims."""

    def __init__(self, theirs: StoreView, jurisdiction: str, via: Via) -> None:
        """`theirs` is a view of the kind that is referred to."""
        self._via = via
        self._history = TargetHistory(targets(theirs, jurisdiction), jurisdiction, via.to, dated=True)
        self.first_day = self._history.first_day
        self._parts = [_CLAIMS.empty_table()]
        self._whole: pa.Table | None = None
        self._born: dict[str, str] = {}
        self._retired: dict[str, str] = {}
        decisions = theirs.on(END_OF_TIME).decisions
        for split in decisions.standing_of(SplitDecision):
            if split.jurisdiction == jurisdiction:
                self._born |= {entity: split.effective for _, entity in split.new_entities()}
                if decisions.split.get((jurisdiction, split.entity)) is split:
                    self._retired[split.entity] = split.effective

    @property
    def rows(self) -> pa.Table:
        """Those that `batches` has given, by number. `date` is null unless the source dates its records."""
        if self._whole is None:
            self._whole = pa.concat_tables(self._parts).combine_chunks()
        return self._whole

    def batches(self) -> Iterator[Targets]:
        """Yield the values, which are not kept. Go through them once."""
        count = 0
        for settled, since, until in self._history.settled():
            rows = self._claims(settled)
            of_entity = rows["index"]
            entities = settled.entities.take(of_entity)
            # A split's children are met from its day on, and its parent until then.
            since = pc.max_element_wise(
                since.take(of_entity), _days(self._born, entities, START_OF_TIME), skip_nulls=False
            )
            until = pc.min_element_wise(until.take(of_entity), _days(self._retired, entities, None))
            rows = rows.append_column("entity", entities).append_column("since", since).append_column("until", until)
            rows = rows.filter(pc.and_(since.is_valid(), pc.fill_null(pc.less(since, until), True)))
            self._parts.append(rows.select(_CLAIMS.names).cast(_CLAIMS))
            numbers = pa.arange(count, count + len(rows)).cast(pa.string())
            count += len(rows)
            yield Targets(numbers, *(whole(rows[name]) for name in ("value", "since", "until")))

    def _claims(self, settled: Settled) -> pa.Table:
        """Each entity's preferred claim, and any further parts of its shape. `index` is its place in the batch."""
        field = self._via.to
        index = pc.indices_nonzero(settled.values(field).is_valid()).cast(pa.int64())
        leading = settled.rows(field, index)
        found = [
            {
                "index": index,
                "value": settled.values(field).take(index),
                "token": settled.tokens(field, index),
                "date": _dates(settled, leading),
            }
        ]
        if self._via.by == "place" and not settled.winners.uncontested and leading.null_count < len(leading):
            found.append(self._further_parts(settled))
        rows = pa.concat_tables(map(pa.table, found))
        return rows.append_column("on_a_word", settled.rests_on_a_word(field, whole(rows["index"])))

    def _further_parts(self, settled: Settled) -> dict[str, pa.Array]:
        """A map may draw one district as many polygons, of which only one can be its preferred shape."""
        field, columns, entity_of_row = self._via.to, settled.columns, settled.winners.entity_of_row
        leading = settled.rows(field).take(entity_of_row)
        of_same_source = pc.equal(columns["s"], columns["s"].take(leading))
        is_other = pc.not_equal(pa.arange(0, len(leading)), leading)
        is_part = pc.and_(pc.and_(of_same_source, is_other), filled(columns[f"{field}.value"]))
        rows = pc.indices_nonzero(pc.fill_null(is_part, False)).cast(pa.int64())
        return {
            "index": entity_of_row.take(rows),
            "value": columns[f"{field}.value"].take(rows),
            "token": stated_tokens(settled.competitors, columns, [field], rows)[field],
            "date": _dates(settled, rows),
        }


def _dates(settled: Settled, rows: pa.Array) -> pa.Array:
    """Of these rows of a batch, where their source dates its records."""
    dated = pa.array([bool(source.definition.match.effective) for source in settled.competitors.sources], pa.bool_())
    if not dated.true_count:
        return pa.nulls(len(rows), pa.string())
    return pc.if_else(dated.take(settled.columns["s"].take(rows)), settled.columns["date"].take(rows), None)


def _days(by_entity: dict[str, str], entities: pa.Array, otherwise: str | None) -> pa.Array:
    found = texts(by_entity.values()).take(pc.index_in(entities, texts(by_entity)))
    return pc.fill_null(found, otherwise) if otherwise else found
