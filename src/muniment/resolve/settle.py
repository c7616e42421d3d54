"""Settling a batch of entities: which row wins each field, then derivations across records, then corrections.

Hashing is most of the cost, so a token is made only for a winner, and only when it is asked for.
"""

from collections.abc import Sequence
from functools import cache, cached_property, partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.decisions.corrections import digest
from muniment.model.rules import Followed
from muniment.model.state import Mapping
from muniment.model.withheld import WITHHELD
from muniment.resolve.competitors import Competitors
from muniment.resolve.joined import Joins
from muniment.resolve.kinds import kind_of
from muniment.resolve.token_columns import RowTokens, tokens_across
from muniment.resolve.winners import Winners
from muniment.resolve.withheld_columns import are_withheld, without_withheld
from muniment.rules.evaluate import Evaluator
from muniment.store.tables import Shape
from muniment.support.columns import Cells, null_if_blank, texts, whole

DETAILS = {"value": pa.string(), "token": pa.string(), "source": pa.string(), "key": pa.string(), "origin": pa.int64()}
"""All are null where there is no value; the last three also for a correction or a value derived across records."""

WORDING = {"step": pa.string(), "quoted": pa.string()}
"""The rule that a claim names for itself, and its raw text. Null where its source's definition says it for all."""


class Settled:
    """The preferred value of each field, for each entity of one batch of rows."""

    def __init__(self, competitors: Competitors, batch: pa.Table) -> None:
        """The batch is in entity order, and its column `s` is each row's source."""
        self._competitors = competitors
        self.columns = {name: whole(batch[name]) for name in batch.column_names}
        self.winners = Winners(competitors, self.columns)
        self.entities = self.winners.entities
        self._values: dict[str, pa.Array] = {}
        self.uncorrected: dict[str, pa.Array] = {}
        """What the sources and rules make of each field."""
        self._corrected: dict[str, pa.Array] = {}
        self._all_tokens: dict[str, pa.Array] = {}
        self._joins = Joins(competitors, Settled)
        self._places: dict[str, pa.Array] = {}
        """By reference, where the entities that it names are among those of their kind."""
        self._links: dict[str, pa.Table] = {}
        """For each reference that is filled by place or address, each entity's link."""
        self.reasons: dict[str, pa.Array] = {}
        """For each field that is derived across records, why each value is in quarantine, or null."""
        for field in competitors.fields:
            values = pa.nulls(len(self.entities), pa.string())
            if field.across:
                values, self.reasons[field.name] = self._unless_withheld(field.across, self._derived(field.across))
            elif field.name in competitors.stating:
                values = self._won(field.name, f"{field.name}.value")
            self.uncorrected[field.name] = null_if_blank(values)
            self._values[field.name] = self._correct(field.name, self.uncorrected[field.name])

    def _derived(self, mapping: Mapping) -> Cells:
        if mapping.rule.over:
            return self._joins.aggregated(mapping, self.entities)
        inputs = [self._values[item.field] for item in mapping.rule.inputs]
        if mapping.rule.via:
            links = self._links[mapping.rule.field] = self._joins.matched(mapping.rule.field, inputs[0])
            return Cells(whole(links["entity"]), pa.nulls(len(links), pa.string()))
        inputs += [self._followed(item, "value", None) for item in mapping.rule.followed]
        blobs = self._competitors.view.blobs
        given = [without_withheld(blobs, pc.fill_null(column, "")) for column in inputs]
        return Evaluator(blobs, mapping).run(given, len(self.entities))

    def _unless_withheld(self, mapping: Mapping, cells: Cells) -> Cells:
        """A field that is derived across records is withheld where it is suppressed, or reads a value that is."""
        view, rule = self._competitors.view, mapping.rule
        if not view.blobs.mask:
            return cells
        named = view.blobs.mask.entities(view.kind, self._competitors.jurisdiction, rule.field)
        found = [pc.is_in(self.entities, texts(named))]
        if rule.over:
            found.append(self._joins.members_are_withheld(rule.over, self.entities))
        else:
            found += [are_withheld(self._values[item.field]) for item in rule.inputs]
            found += [are_withheld(self._followed(item, "value", None)) for item in rule.followed]
        withheld = reduce(pc.or_, found)
        return Cells(pc.if_else(withheld, WITHHELD, cells.values), pc.if_else(withheld, None, cells.reasons))

    def _followed(self, item: Followed, detail: str, at: pa.Array | None) -> pa.Array:
        if item.reference not in self._places:
            self._places[item.reference] = self._joins.places(item, self._values[item.reference])
        return self._joins.followed(item, detail, _take(self._places[item.reference], at))

    @property
    def competitors(self) -> Competitors:
        """Those whose rows it settles."""
        return self._competitors

    def values(self, field: str) -> pa.Array:
        """Each entity's preferred value, or null."""
        return self._values[field]

    def details(self, field: str, at: pa.Array | None = None, *, tokens: bool = True) -> pa.StructArray:
        """The columns of DETAILS for every entity, or for those at these indexes. A null index gives nulls."""
        value = _take(self._values[field], at)
        found = {name: pa.nulls(len(value), kind) for name, kind in DETAILS.items()} | {"value": value}
        if tokens:
            found["token"] = self.tokens(field, at)
        if field in self._competitors.stating:
            stated = self._stated(field, at)
            source = texts(source.name for source in self._competitors.sources).take(self._won(field, "s", at))
            of_record = {
                "source": source,
                "key": self._won(field, "key", at),
                "origin": self._won(field, f"{field}.origin", at),
            }
            for name, cells in of_record.items():
                found[name] = pc.if_else(stated, cells, None) if stated.false_count else cells
        return pa.StructArray.from_arrays(list(found.values()), list(found))

    def wording(self, field: str, at: pa.Array) -> dict[str, pa.Array]:
        """The columns of WORDING, for the entities at these indexes."""
        found = dict.fromkeys(WORDING, pa.nulls(len(at), pa.string()))
        rows = cache(partial(self.rows, field, at))  # most sources ask for no column

        def column(name: str) -> pa.Array:
            return self.columns[name].take(rows())

        for s in self._competitors.stating.get(field, ()):
            if wording := kind_of(self._competitors.sources[s]).wording(field, column):
                is_own = pc.fill_null(pc.equal(column("s"), s), False)
                for name, cells in wording._asdict().items():
                    found[name] = pc.if_else(is_own, cells, found[name])
        return found

    def rows(self, field: str, at: pa.Array | None = None) -> pa.Array:
        """The row of the batch that supplies each value; null if there is none, or no record does."""
        if field not in self._competitors.stating:
            return pa.nulls(len(self.entities if at is None else at), pa.int64())
        return pc.if_else(self._stated(field, at), self._winning(field, at), None)

    def rests_on_a_word(self, field: str, at: pa.Array) -> pa.Array:
        """Whether a worker or a correction, and no stored rule, gave each value or one of its inputs."""
        behind = {field}
        for one in reversed(self._competitors.fields):  # inputs come first
            if one.name in behind and one.across:
                behind.update(item.field for item in one.across.rule.inputs)
        return reduce(pc.or_, (self._itself_on_a_word(name, at) for name in behind))

    def _itself_on_a_word(self, field: str, at: pa.Array) -> pa.Array:
        """The same, leaving aside the entity's own fields that it is derived from across records."""
        competitors = self._competitors
        sources = self.columns["s"].take(self.rows(field, at))
        found = [pc.fill_null(competitors.declaring(sources), False)]
        if field in self._corrected:
            found.append(_take(self._corrected[field], at).is_valid())
        if field in competitors.across:
            rule = competitors.across[field].rule
            found += [pc.fill_null(self._followed(item, "word", at), False) for item in rule.followed]
            if rule.via:
                found.append(pc.fill_null(whole(self._links[field]["on_a_word"]).take(at), False))
            if rule.over:
                found.append(self._joins.members_rest_on_a_word(competitors.across[field], self.entities.take(at)))
        return reduce(pc.or_, found)

    def _stated(self, field: str, at: pa.Array | None) -> pa.Array:
        """Which entities have a value that no correction gave."""
        stated = _take(self._values[field], at).is_valid()
        if field not in self._corrected:
            return stated
        return pc.and_(stated, _take(self._corrected[field], at).is_null())

    def _winning(self, field: str, at: pa.Array | None) -> pa.Array:
        return _take(self.winners.rows.get(field, pa.arange(0, len(self.entities))), at)

    def _won(self, field: str, column: str, at: pa.Array | None = None) -> pa.Array:
        """A column of the rows that win a field."""
        if field not in self.winners.rows:  # each row wins for its entity
            return _take(self.columns[column], at)
        return self.columns[column].take(self._winning(field, at))

    def _correct(self, field: str, values: pa.Array) -> pa.Array:
        if field not in self._competitors.corrections:
            return values
        ids, *columns = map(texts, zip(*self._competitors.corrections[field], strict=True))
        correction_of_entity = pc.index_in(self.entities, ids)
        said, value, token = (column.take(correction_of_entity) for column in columns)
        # A correction applies while the sources still say what it corrected.
        has_one = said.is_valid()
        said_now = texts(digest(text) if text else "" for text in values.filter(has_one).to_pylist())
        applies = pc.replace_with_mask(has_one, has_one, pc.equal(said.drop_null(), said_now))
        if self._competitors.view.blobs.mask:  # what the sources say is withheld too, and cannot be compared
            applies = pc.or_(applies, are_withheld(value))
        self._corrected[field] = pc.if_else(applies, token, None)
        return pc.if_else(applies, value, values)

    def tokens(self, field: str, at: pa.Array | None) -> pa.Array:
        """The token of the preferred value of every entity, or of those at these indexes."""
        return self._tokens(field, at, self._all_tokens if at is None else {})

    def _tokens(self, field: str, at: pa.Array | None, made: dict[str, pa.Array]) -> pa.Array:
        """`made` has the fields that are done for these entities, since many may be derived from one."""
        if field in made:
            return made[field]
        competitors, value = self._competitors, _take(self._values[field], at)
        found = pa.nulls(len(value), pa.string())
        if across := competitors.across.get(field):
            found = self._across(across, value, at, made)
            if competitors.view.blobs.mask:
                found = pc.if_else(are_withheld(value), WITHHELD, found)
        elif field in competitors.stating:
            found = self._stated_tokens(field, at)
        if field in self._corrected:
            found = pc.coalesce(_take(self._corrected[field], at), found)
        made[field] = found
        return found

    def _stated_tokens(self, field: str, at: pa.Array | None) -> pa.Array:
        if at is None and field not in self.winners.rows:
            return self._of_every_row.of(field)
        return stated_tokens(self._competitors, self.columns, [field], self._winning(field, at))[field]

    @cached_property
    def _of_every_row(self) -> RowTokens:
        return RowTokens(self._competitors, self.columns)

    def _across(self, mapping: Mapping, value: pa.Array, at: pa.Array | None, made: dict[str, pa.Array]) -> pa.Array:
        if mapping.rule.over:
            return self._joins.aggregate_tokens(mapping, _take(self.entities, at), value)
        inputs = [self._tokens(item.field, at, made) for item in mapping.rule.inputs]
        inputs += [self._followed(item, "token", at) for item in mapping.rule.followed]
        if mapping.rule.via:
            inputs.append(_take(whole(self._links[mapping.rule.field]["token"]), at))
        return tokens_across(mapping, value, inputs)


def stated_tokens(
    competitors: Competitors, rows: dict[str, pa.Array], fields: Sequence[str], at: pa.Array | None
) -> dict[str, pa.Array]:
    """By field, the token of the claim of each row, or of those at these indexes. Null where a row has no value."""
    needed = {"s"}
    for field in fields:
        for s in competitors.stating[field]:
            needed.update(Shape.of(competitors.sources[s].definition, field).schema.names)
    tokens = RowTokens(competitors, {name: _take(rows[name], at) for name in needed & rows.keys()})
    return {field: tokens.of(field) for field in fields}


def _take(column: pa.Array, at: pa.Array | None) -> pa.Array:
    return column if at is None else column.take(at)
