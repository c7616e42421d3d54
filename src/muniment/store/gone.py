"""What evidence is gone from a store, by whose run, and what is left without it.

Earlier states cannot be rewritten, so they still name the blobs that a purge removed. This is the only module that
reads the record of purges and erasures. Most code never has to ask it, because it is handed what is left:

| Question | Ask |
|---|---|
| What is left of a source, or of a table's rows? | Nothing: `Store.source` and `tables.read_part` give just that |
| Are a capture's bytes gone? | `Capture.is_gone` |
| Have cells of it been erased? | `Capture.redacted` |
| Can a table, or a source, still be read whole? | `Table.is_intact`, `Source.rests_on_purged` |
| Who removed a capture, or a run's subject, and why? | `Store.gone`, which is a `Gone` |
| Which fields can no longer be told at a run? | `StoreView.unknown_fields` |
| May a token rest on something that is gone? | `resolve.find.gone_behind` |

Invariant: what is left names no blob that a purge removes. So a blob that the ledger names through it must be present,
and any other is what a purge has to remove.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from muniment.model.captures import Capture
from muniment.model.decisions import ANY_KIND
from muniment.model.decisions.suppressions import SuppressDecision
from muniment.model.erasure import OWED, Erasure, Owed
from muniment.model.layout import TABLE_SPAN
from muniment.model.retention import ERASURE_BEGUN, PURGE, PURGE_BEGUN, REMOVAL_DONE, Purge, Swept
from muniment.model.runs import Run
from muniment.model.state import Source, SourceDefinition, Table
from muniment.store.blobs import Blobs
from muniment.store.ledger import Ledger
from muniment.store.replacing import with_replacements
from muniment.support.errors import DamageError

if TYPE_CHECKING:
    import pyarrow as pa


class Removal(NamedTuple):
    """A run that removed evidence: why it did, and which captures it took, each by its source and number."""

    run: Run
    reason: str
    captures: tuple[tuple[str, int], ...]

    @property
    def sources(self) -> list[str]:
        """The names of the sources that it took captures from."""
        return list(dict.fromkeys(name for name, _ in self.captures))

    @property
    def clause(self) -> str:
        """The end of a sentence about what it removed: `which ana purged on 2024-03-14: "court order".`"""
        return f'which {self.run.actor} purged on {self.run.time[:10]}: "{self.reason}".'


class RecordedErasure(NamedTuple):
    """An erasure, with the run that began it."""

    run: Run
    erasure: Erasure

    @property
    def clause(self) -> str:
        """The end of a sentence about what it destroyed: `erased by ana on 2024-03-14, in run 9: "request 12".`"""
        run = self.run
        return f'erased by {run.actor} on {run.time[:10]}, in run {run.position}: "{self.erasure.reason}".'


class Gone:
    """All the evidence that is gone from a store. It is false unless a whole capture is."""

    def __init__(
        self,
        recorded: Sequence[tuple[Run, Purge]] = (),
        erasures: Sequence[RecordedErasure] = (),
        supposed: Purge | Erasure | None = None,
    ) -> None:
        self._recorded = recorded
        self._purges = [purge for _, purge in recorded]
        self.erasures = erasures
        """Oldest first."""
        self._erasures = [one.erasure for one in erasures]
        if isinstance(supposed, Purge):
            self._purges.insert(0, supposed)
        elif supposed:
            self._erasures.append(supposed)
        self.replaced: dict[str, str] = {}
        """For each blob that erasures have replaced wherever it is named, what is left of it now."""
        for erasure in self._erasures:
            self.replaced = {old: erasure.replaced.get(new, new) for old, new in self.replaced.items()}
            self.replaced |= erasure.replaced
        self.removals = [Removal(run, purge.reason, purge.captures) for run, purge in recorded]
        """Newest first."""
        self._subjects = {address for purge in self._purges for address in purge.subjects}
        self._subjects.update(address for erasure in self._erasures for address in erasure.subjects)

    @classmethod
    def read(cls, ledger: Ledger, blobs: Blobs, position: int) -> "Gone":
        """What the runs up to a position removed. If a purge cannot be read, its blobs count as missing instead."""
        recorded, erasures = [], list[RecordedErasure]()
        with suppress(DamageError):
            for run in ledger.about(PURGE, position):
                if run.kind == PURGE_BEGUN:
                    recorded.append((run, blobs.get_json(str(run.subject), Purge)))
                elif run.kind == ERASURE_BEGUN:
                    erasures.insert(0, RecordedErasure(run, blobs.get_json(str(run.subject), Erasure)))
        return cls(recorded, erasures)

    def __bool__(self) -> bool:
        return bool(self._purges)

    def supposing(self, planned: Purge | Erasure) -> "Gone":
        """What would be gone after what is only planned. No run made it, so it is not in `removals` or `erasures`."""
        return Gone(self._recorded, self.erasures, planned)

    @property
    def sources(self) -> set[str]:
        """The names of the sources that have lost a capture."""
        return {name for purge in self._purges for name, _ in purge.captures}

    def has_subject(self, run: Run) -> bool:
        """Whether what a run recorded is gone, because it quoted evidence that is."""
        return run.subject in self._subjects

    def removal_of_subject(self, address_start: str) -> Removal | None:
        """The latest removal of a run's subject whose address starts like this."""
        for removal, (_, purge) in zip(self.removals, self._recorded, strict=True):
            if any(address.startswith(address_start) for address in purge.subjects):
                return removal
        return None

    def left_of(self, source: Source) -> Source:
        """A stored source without the captures that are gone, and without all that was made from them."""
        for erasure in self._erasures:
            source = with_replacements(source, erasure.captures, erasure.replaced)
        gone = {self.replaced.get(address, address) for purge in self._purges for address in purge.links}
        if source.links and source.links.address in gone:
            source = replace(source, links=None)
        if source.references:
            left = {field: links for field, links in source.references.items() if links.address not in gone}
            source = replace(source, references=left)
        numbers = {number for purge in self._purges for name, number in purge.captures if name == source.name}
        # A state from before a capture lacks it, and one from after its purge has it marked already.
        newly_gone = {one.number for one in source.captures if one.number in numbers and not one.is_gone}
        if not newly_gone:
            return source
        lost = [t for t, table in enumerate(source.tables) if table.capture in numbers]
        return replace(
            source,
            captures=tuple(_left_of_capture(one) if one.number in newly_gone else one for one in source.captures),
            tables=tuple(_left_of_table(table, t, lost) for t, table in enumerate(source.tables)),
            links=None if lost else source.links,
            references={} if lost else source.references,
            replies=dict(self._replies_left(source.name)),
        )

    def _replies_left(self, source: str) -> Mapping[str, str]:
        """The geocoders' replies that the latest purge of a source kept."""
        for purge in self._purges:
            if any(name == source for name, _ in purge.captures):
                return {url: self.replaced.get(index, index) for url, index in purge.replies.get(source, {}).items()}
        return {}


def _left_of_capture(capture: Capture) -> Capture:
    stamps = capture.stamps and replace(capture.stamps, parts=())
    return replace(capture, status="purged", hold=None, envelope=None, stamps=stamps, redacted=None)


def _left_of_table(table: Table, t: int, lost: list[int]) -> Table:
    lost_so_far = tuple(index for index in lost if index <= t)
    if lost_so_far:  # a merged copy may hold a lost table's rows
        table = replace(table, merged=None)
    if t in lost:
        columns = {field: replace(column, values=(), origins=()) for field, column in table.columns.items()}
        table = replace(table, parts=(), rejects=None, columns=columns, seal=None)
    if lost_so_far:
        # The keys that vanish with a table, or are in doubt, are those that an earlier one stated.
        return replace(table, vanished=None, doubts=None, lost=lost_so_far)
    return table


def left_of_rows(rows: "pa.Table", definition: SourceDefinition, table: Table) -> "pa.Table":
    """A table's rows, with "" for each value that a lost table first stated, or that is derived from such a one."""
    if table.is_intact:
        return rows
    import pyarrow as pa
    import pyarrow.compute as pc

    names = rows.column_names
    for field, mapping in definition.fields.items():
        if f"{field}.origin" not in names:
            continue
        gone = pc.is_in(pc.divide(rows[f"{field}.origin"], TABLE_SPAN), pa.array(table.lost))
        for item in mapping.rule.inputs:
            if f"{item.field}.value" in names:
                gone = pc.or_(gone, pc.fill_null(pc.equal(rows[f"{item.field}.value"], ""), False))
        value = f"{field}.value"
        rows = rows.set_column(names.index(value), value, pc.if_else(gone, "", rows[value]))
    return rows


def last_removal(run: Run) -> int:
    """The position of the latest run, up to this one, that began or ended a removal. It is 0 if none did."""
    return run.latest.get(PURGE, 0)


def owed_erasures(ledger: Ledger, blobs: Blobs, gone: Gone, standing: Collection[int]) -> list[tuple[Run, Owed]]:
    """The erasures that could not be made, and have not been since, newest first. `standing` are runs of decisions."""
    settled = {(one.erasure.suppression, item) for one in gone.erasures for item in one.erasure.suppressed}
    found = []
    for run in ledger.about(OWED):
        owed = blobs.get_json(str(run.subject), Owed)
        left = tuple(item for item in owed.suppressed if (owed.suppression, item) not in settled)
        settled.update((owed.suppression, item) for item in left)
        if left and owed.suppression in standing:
            found.append((run, replace(owed, suppressed=left)))
    for run in (ledger.entry(position).run for position in sorted(standing, reverse=True)):
        decision = blobs.get_json(run.decisions[0], ANY_KIND)
        if not (isinstance(decision, SuppressDecision) and decision.to_erase):
            continue
        if left := tuple(item for item in decision.suppressed if (run.position, item) not in settled):
            why = "It stopped after the suppression. Run the same `muniment erase` again."
            found.append((run, Owed(suppression=run.position, suppressed=left, why=why)))
    return found


def unfinished_removal(ledger: Ledger, blobs: Blobs) -> Run | None:
    """The latest run of a removal, if it was cut short or could not remove every blob."""
    last = next(iter(ledger.about(PURGE)), None)
    if last and (last.kind not in REMOVAL_DONE or blobs.get_json(str(last.subject), Swept).remaining):
        return last
    return None
