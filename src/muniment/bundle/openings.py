"""Which seal proves each record, row and correction of a bundle. docs/seals.md says how one is chosen."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from muniment.build import sealing
from muniment.bundle.contents import Contents, SourceNeeds
from muniment.bundle.runs import run_that_added
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.names import fold
from muniment.model.runs import Run
from muniment.model.seals import ENTITY, KEY, SEAL, Groups, OpenedRow, Seal, SealHeader, Sealing, SealPath
from muniment.model.state import Source, Table
from muniment.resolve.privacy import Privacy
from muniment.resolve.view import StoreView
from muniment.rules.kinds.base import RuleKind
from muniment.store.blobs import Blobs
from muniment.store.seals import POSITION, Sealable, StoredSeal, make_seal
from muniment.store.transaction import Transaction


@dataclass
class Opening:
    """A seal, and which of its rows a bundle discloses. Until it has a `seal`, one is still to be made."""

    sealable: Sealable
    groups: Groups
    seal: Seal | None = None
    run: int | None = None
    capture: tuple[str, int] | None = None
    """For records, their source and their capture's number."""
    positions: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By group."""

    @property
    def address(self) -> str:
        """Of its seal."""
        assert self.seal
        return self.seal.address

    def disclose(self, column: str, positions: Collection[int]) -> None:
        """Disclose these rows' cells in a column, and so in the rest of its group."""
        group = next(number for number, columns in enumerate(self.groups) if column in columns)
        self.positions[group].update(positions)

    def lines(self, blobs: Blobs) -> Iterator[OpenedRow | SealPath]:
        """The rows with their salts, and each group's path."""
        assert self.seal
        stored = StoredSeal(blobs, self.seal, self.sealable)
        for group in sorted(self.positions):
            yield from stored.open(group, self.positions[group])


class Openings:
    """The openings that some contents need. Finding them writes nothing."""

    def __init__(self, view: StoreView, contents: Contents) -> None:
        self._view = view
        self._latest = StoreView.at(view.store)
        self.all: dict[str, Opening] = {}
        """By step. Claims from several states of a source may share one."""
        self.of_records: dict[tuple[str, int], Opening] = {}
        """By the address of a source, and the index of its table."""
        self.of_rows: dict[tuple[str, str, type[RuleKind]], Opening] = {}
        """By the address of a source, the version of its rule, and the kind that consults the table."""
        self.of_corrections: dict[str, Opening] = {}
        """By the address of a decision."""
        for address, needs in contents.sources.items():
            for t in needs.tables:
                self.of_records[address, t] = self._records(needs, t)
            for version, kind in needs.rows:
                self.of_rows[address, version, kind] = self._rows(needs, version, kind)
        for address, numbers in contents.corrections.items():
            decision = view.store.unmasked.decision(address)  # its seal is of every row, though few are disclosed
            assert isinstance(decision, CorrectDecision)
            self.of_corrections[address] = self._corrections(decision, numbers)

    def seal_the_rest(self, blobs: Blobs) -> list[Opening]:
        """Make, in these blobs, the seals that the store lacks. Returns their openings."""
        unsealed = [opening for opening in self.all.values() if not opening.seal]
        for opening in unsealed:
            opening.seal = make_seal(blobs, opening.sealable, opening.groups)
        return unsealed

    def _records(self, needs: SourceNeeds, t: int) -> Opening:
        source, table, wanted = needs.source, needs.source.tables[t], needs.tables[t]
        definition = source.definition
        quoted = {name: sealing.column_names(table, definition.slots(name)) for name in wanted.by_field}
        columns = list(dict.fromkeys([KEY, ENTITY, *(column for own in quoted.values() for column in own)]))
        opening = self._shared(self._choose_records(needs, t, columns))
        opening.disclose(KEY, wanted.positions)
        for name, own in quoted.items():
            for column in own:
                opening.disclose(column, wanted.by_field[name])
        return opening

    def _choose_records(self, needs: SourceNeeds, t: int, columns: list[str]) -> Opening:
        """The earliest seal that will do, or else none."""
        view, source, wanted = needs.view, needs.source, needs.tables[t]
        capture = source.capture_of(t)
        records = sealing.records_to_seal(view.blobs, source.definition, capture, source.tables[t])
        asked, latest = view, self._latest
        if not _any_is_suppressed(view, source, records, wanted.positions):  # so theirs do not need a later seal
            asked, latest = view.unmasked(), latest.unmasked()
        allowed = [self._allowed_groups(asked, source, source.tables[t], wanted.of_members)]
        today = _source_in(self._latest, source.name)
        if today and not wanted.of_members and (todays_table := _table_of(today, capture.number)):
            # A later seal may have a column that was mapped since, which today's bundles show too.
            allowed.append(self._allowed_groups(latest, today, todays_table, set()))

        def suitable(seal: Seal) -> Groups | None:
            groups = view.blobs.get_json(seal.address, SealHeader).columns
            return groups if any(_fits(groups, widest, columns) for widest in allowed) else None

        def sealed_in(then: Source) -> Opening | None:
            """The seal that the source had for this capture at some run, if it will do."""
            table = _table_of(then, capture.number)
            if not (table and table.seal and (groups := suitable(table.seal))):
                return None
            theirs = sealing.records_to_seal(view.blobs, then.definition, then.captures[capture.number], table)
            if capture.redacted and not _can_open(StoredSeal(view.blobs, table.seal, theirs), needs, t):
                return None
            return Opening(theirs, groups, table.seal) if _agree(theirs, records, columns, wanted.positions) else None

        if first := sealed_in(view.earlier(capture.run).source(source.name)):
            return replace(first, run=capture.run)
        found: list[Opening] = []
        # A question about the past may be served by a seal that a later run made.
        for then, own in ((view, source), (self._latest, today)):
            if own and not found and sealed_in(own):
                run = run_that_added(then, source.name, lambda earlier: bool(sealed_in(earlier)))
                opening = sealed_in(then.earlier(run).source(source.name))
                assert opening
                found.append(replace(opening, run=self._run_that_lists(opening, source.name, run)))
        for seal, run in self._sealed_late.values():
            if (groups := suitable(seal)) and seal.step == records.step(groups):
                found.append(Opening(records, groups, seal, run))
        unsealed = Opening(records, allowed[0], capture=(source.name, capture.number))
        return min(found, key=lambda opening: opening.run or 0, default=unsealed)

    def _run_that_lists(self, opening: Opening, source: str, position: int) -> int:
        """For a seal that a source has at this run."""
        if opening.address in self._latest.run(position).seals:
            return position
        return run_that_added(self._latest.earlier(position), source, lambda earlier: opening.seal in earlier.seals)

    def _allowed_groups(self, view: StoreView, source: Source, table: Table, of_members: set[str]) -> Groups:
        """The widest groups that may be disclosed. Of an aggregate's members, only what aggregates rest on may be."""
        aggregated: Collection[str] = ()
        if of_members:  # a worker may have cited, for a member, a field that no aggregate reads
            aggregated = of_members.union(source.definition.aggregated)
        return sealing.record_groups(source.definition, table, self._slots_apart(view, source), aggregated)

    def _slots_apart(self, view: StoreView, source: Source) -> set[int]:
        """The attributes that must not be disclosed unasked: those that are personal, withheld or no longer mapped."""
        privacy = Privacy(view.of_kind(source.definition.kind))
        today = privacy.definition_today(source)
        mapped = {fold(name) for slot in today.slots(*today.fields) for name in today.attributes[slot]}
        attributes = enumerate(source.definition.attributes)
        apart = {*privacy.slots(source), *(slot for slot, names in attributes if mapped.isdisjoint(map(fold, names)))}
        if view.blobs.mask:
            apart |= view.blobs.mask.slots(source.definition)
        return apart

    def _rows(self, needs: SourceNeeds, version: str, kind: type[RuleKind]) -> Opening:
        mapping, source = needs.rules[version], needs.source
        table, rows = kind.table(mapping.rule), kind.rows(needs.view.blobs, mapping)
        assert table
        opening = Opening(sealing.rows_to_seal(table, rows), sealing.row_groups(rows))
        name = sealing.version_of_rows(table)
        for then in (needs.view, self._latest):
            own = _source_in(then, source.name)
            if own and name in own.rule_seals and not opening.seal:
                opening.seal = own.rule_seals[name]
                opening.run = self._run_that_lists(opening, source.name, then.position)
        opening = self._shared(opening)
        opening.positions[0].update(rows.positions[index] for index in needs.rows[version, kind])
        return opening

    def _corrections(self, decision: CorrectDecision, numbers: Collection[int]) -> Opening:
        opening = Opening(sealing.corrections_to_seal(decision), sealing.CORRECTION_GROUPS)
        if decision.seal and not self._has_lost_salts(decision, numbers):
            opening.seal, opening.run = decision.seal, decision.run
        opening = self._shared(opening)
        opening.positions[0].update(numbers)
        return opening

    def _has_lost_salts(self, decision: CorrectDecision, numbers: Collection[int]) -> bool:
        """Whether an erasure took the reason of one of these corrections, which must then be sealed afresh."""
        if not (decision.seal and decision.redacted):
            return False
        return not StoredSeal(self._view.blobs, decision.seal, sealing.corrections_to_seal(decision)).can_open(
            "value", numbers
        )

    def _shared(self, opening: Opening) -> Opening:
        """The one opening of these rows in these groups. An earlier bundle may have had to seal them."""
        step = opening.sealable.step(opening.groups)
        if not opening.seal and step in self._sealed_late:
            opening.seal, opening.run = self._sealed_late[step]
        return self.all.setdefault(step, opening)

    @cached_property
    def _sealed_late(self) -> dict[str, tuple[Seal, int]]:
        """By step, the first seal that a bundle needed, with its run."""
        store, found = self._view.store, {}
        for run in store.ledger.about(SEAL):
            if not store.gone.has_subject(run):
                for seal in store.blobs.get_json(str(run.subject), Sealing).seals:
                    found[seal.step] = seal, run.position
        return found


def record_seals(run: Transaction, openings: Collection[Opening], made_in: Blobs) -> Run:
    """Bring the seals that `seal_the_rest` made into the store, as a run."""
    seals = tuple(opening.seal for opening in openings if opening.seal)
    blobs = tuple(run.store.blobs.put(made_in.get(address)) for seal in seals for address in seal.blobs)
    captures = tuple(opening.capture for opening in openings if opening.capture)
    return run.note(SEAL, SEAL, Sealing(seals, captures, blobs=blobs), tuple(seal.address for seal in seals))


def rows_at(sealable: Sealable, columns: list[str], positions: Collection[int]) -> pa.Table:
    """Some columns of the rows at these positions, after a column of the positions."""
    wanted = pa.array(sorted(positions), pa.int64())
    found = []
    for part in range(len(sealable.sizes)):
        if pc.any(pc.is_in(sealable.read(part, [POSITION])[POSITION], wanted)).as_py():
            rows = sealable.read(part, [POSITION, *columns])
            found.append(rows.filter(pc.is_in(rows[POSITION], wanted)))
    return pa.concat_tables(found) if found else pa.table({})


def _any_is_suppressed(view: StoreView, source: Source, records: Sealable, positions: Collection[int]) -> bool:
    mask = view.blobs.mask
    if not (mask and positions):
        return False
    return any(mask.has_record(source.name, key) for key in rows_at(records, [KEY], positions)[KEY].to_pylist())


def _can_open(seal: StoredSeal, needs: SourceNeeds, t: int) -> bool:
    """Whether no erasure has taken the salt of a cell that is needed."""
    source, wanted = needs.source, needs.tables[t]
    for name, positions in wanted.by_field.items():
        columns = sealing.column_names(source.tables[t], source.definition.slots(name))
        if not all(seal.can_open(column, positions) for column in columns):
            return False
    return seal.can_open(KEY, wanted.positions)


def _agree(one: Sealable, other: Sealable, columns: list[str], positions: Collection[int]) -> bool:
    """Whether a seal of one shows these cells of the other. It may be from before its capture was given a date."""
    if one.subject not in (other.subject, structs.replace(other.subject, published=None)):
        return False
    if one.version == other.version:
        return True
    return bool(rows_at(one, columns, positions).equals(rows_at(other, columns, positions)))


def _source_in(view: StoreView, name: str) -> Source | None:
    return next((view.store.source(ref.address) for ref in view.whole.sources if ref.name == name), None)


def _table_of(source: Source, capture: int) -> Table | None:
    return next((table for table in source.tables if table.capture == capture), None)


def _fits(groups: Groups, widest: Groups, columns: list[str]) -> bool:
    """Whether a seal's groups have these columns, and none with more beside it than the widest groups have."""
    for column in columns:
        sealed = _group_with(column, groups)
        if not sealed or not sealed <= _group_with(column, widest):
            return False
    return True


def _group_with(column: str, groups: Groups) -> set[str]:
    return next((set(group) for group in groups if column in group), set())
