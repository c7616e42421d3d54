"""A source's series: which of its captures are accepted, in what order, and a table for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import astuple, replace

from muniment.acquire.replies import Permit, Replies
from muniment.build import claims, guards, renames
from muniment.build.cut import cut_short
from muniment.build.merging import is_due, merged_copy
from muniment.build.reused_keys import reused_keys
from muniment.build.sealing import seal_rule_tables
from muniment.build.spool import Opened
from muniment.build.tabulate import Tabulator
from muniment.model.canonical import version_of
from muniment.model.captures import Capture, Hold, occurrences
from muniment.model.clock import END_OF_TIME
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import AcceptDecision, WithdrawDecision
from muniment.model.rules import MATCHED
from muniment.model.state import Source, SourceDefinition, Summary, Table, Tally
from muniment.project.load import FILE
from muniment.read import versions
from muniment.resolve.live import latest_rows, tables_in_play
from muniment.rules.convention import AmbiguousError
from muniment.store.blobs import Blobs
from muniment.store.stretches import stretches
from muniment.store.tables import Filter, Shape, among, get_table
from muniment.support.columns import whole
from muniment.support.engine import Database
from muniment.support.errors import DamageError, FetchError, InputError, MunimentError, UnreadableError, suggest
from muniment.support.work import Progress, scratch

_RELEASE_MISSING = f"an earlier release is missing from {FILE}"
_ENDS_HELD = "its own values stand, and the keys that it lacks have not ended"


@dataclass(frozen=True)
class Verdicts:
    """What people have decided about a source, with its captures by number."""

    accepted: Mapping[int, bool] = field(default_factory=dict)
    """True where it was accepted as partial."""
    withdrawn: frozenset[int] = frozenset()
    source_withdrawn: bool = False
    missing: tuple[str, ...] | None = None
    """The dates of the releases that the project file has dropped. None where that file was not read."""

    @classmethod
    def of(cls, source: str, standing: Iterable[Decision], missing: tuple[str, ...] | None = None) -> "Verdicts":
        """The verdicts on one source, from all the decisions that stand."""
        own = [decision for decision in standing if decision.source_named() == source]
        acceptances = [decision for decision in own if isinstance(decision, AcceptDecision)]
        withdrawals = [decision for decision in own if isinstance(decision, WithdrawDecision)]
        accepted = {number: decision.partial for decision in acceptances for number in decision.captures}
        withdrawn = frozenset(number for decision in withdrawals for number in decision.captures)
        return cls(accepted, withdrawn, any(not decision.captures for decision in withdrawals), missing)


def advance(
    blobs: Blobs,
    definition: SourceDefinition,
    captures: Sequence[Capture],
    before: Source | None,
    verdicts: Verdicts,
    progress: Progress,
    permit: Permit | None = None,
    opened: Opened | None = None,
) -> Source:
    """Bring a source up to date with its definition, its captures and the decisions about them."""
    captures = _in_their_places(captures, verdicts)
    replies = Replies(blobs, before.replies if before else {}, permit)
    with scratch() as folder:
        tabulator = Tabulator(
            blobs, definition, replies, folder, progress, opened, seals=before.seals if before else ()
        )
        try:
            series = _Series(tabulator, captures, before, verdicts, _still_good(blobs, definition, before))
            series.take_all()
        except DamageError:  # it may be in an old table, which can be made again
            series = _Series(tabulator, captures, before, verdicts)
            series.take_all()
    source = replace(
        _without_outdated_holds(series.source), withdrawn=verdicts.source_withdrawn, replies=replies.save()
    )
    if not source.tables and series.errors and not (before and before.tables):
        raise series.errors[0]
    _require_columns(source, before)
    if before:
        _require_records(source, before)
    source = replace(source, rule_seals=seal_rule_tables(blobs, definition, before.rule_seals if before else {}))
    if before and before.tables == source.tables:
        return replace(source, summary=before.summary)
    return replace(source, summary=summary_of(blobs, source))


def _in_their_places(captures: Sequence[Capture], verdicts: Verdicts) -> list[Capture]:
    """The captures, each with its occurrence in the series and whether it counts as complete."""
    counts, placed = occurrences(captures), []
    for capture in captures:
        occurrence = counts[capture.number]
        complete = capture.is_whole(bool(verdicts.accepted.get(capture.number)))
        if (capture.occurrence, capture.complete) != (occurrence, complete):
            capture = replace(capture, occurrence=occurrence, complete=complete)
        placed.append(capture)
    return placed


def _still_good(blobs: Blobs, definition: SourceDefinition, before: Source | None) -> Sequence[Table]:
    """The first tables of a source, as far as nothing in its definition, the software or the store calls for others.

    Only the blobs that today's rows are read from are checked for damage. The rest are left to `verify` and `mend`.
    """
    if not before or before.definition != definition:
        return ()
    current = {reader for reader in {table.reader for table in before.tables} if reader == versions.current(reader)}
    count = 0
    for table in before.tables:
        if table.reader not in current or not table.is_intact or (table.parts and not table.seal):
            break
        count += 1
    good = before.first(count)
    for stretch in stretches(good, tables_in_play(good, END_OF_TIME)):
        addresses = stretch.merged.blobs if stretch.merged else good.tables[stretch.tables[0]].blobs()
        if not _are_sound(blobs, addresses):
            return ()
    return good.tables


def _are_sound(blobs: Blobs, addresses: Iterable[str]) -> bool:
    return not any(map(blobs.problem, set(addresses)))


def append(blobs: Blobs, before: Source, definition: SourceDefinition, capture: Capture, progress: Progress) -> Source:
    """What `advance` gives for a worker's capture that comes last, without going over the earlier ones."""
    earlier = replace(before, definition=definition, captures=(*before.captures, capture))
    with scratch() as folder:
        tabulator = Tabulator(blobs, definition, Replies(blobs, {}), folder, progress)
        series = _Series(tabulator, earlier.captures, None, Verdicts())
        series.carry_on_from(earlier)
        series.take(capture)
    source = _without_outdated_holds(series.source)
    if source.tables == before.tables:
        return source
    table = source.tables[-1]
    if table.complete or len(table.parts) != 1:
        return replace(source, summary=summary_of(blobs, source))
    # Only the keys of the new table can have changed, so only they are counted again.
    own = among("key", whole(get_table(blobs, table.parts[0].records, ["key"])["key"]))
    were, are = _standing(blobs, earlier, own), _standing(blobs, source, own)
    counts = zip(astuple(before.summary), astuple(were), astuple(are), strict=True)
    return replace(source, summary=Summary(*(total - old + new for total, old, new in counts)))


def _without_outdated_holds(source: Source) -> Source:
    """Once a worker has given all of its source anew, the keys that an earlier run lacked no longer need a person."""
    whole = [one for one in source.captures if one.stamps and one.stamps.whole and one.status in ("accepted", "held")]
    if not whole:
        return source
    latest, captures = max(whole, key=lambda capture: capture.order), list(source.captures)
    for capture in source.captures:
        if capture.ends_held and capture.order < latest.order:
            captures[capture.number] = replace(capture, ends_held=False)
    return replace(source, captures=tuple(captures))


class _Series:
    """Takes a source's captures in order. `source` is what those taken so far add up to."""

    def __init__(
        self,
        tabulator: Tabulator,
        captures: Sequence[Capture],
        before: Source | None,
        verdicts: Verdicts,
        still_good: Sequence[Table] = (),
    ) -> None:
        """The tables that are `still_good` are kept unread, for as long as the same captures come in the same order."""
        self._tabulator, self._verdicts, self._still_good = tabulator, verdicts, still_good
        self._start = Source(tabulator.definition)
        self._captures, self._tables = list(captures), list[Table]()
        self.errors: list[InputError] = []
        self._captures_before = before.captures if before else ()
        self._stored = {table.capture: table for table in before.tables} if before else {}
        self._published: dict[str, list[int]] = {}
        """The numbers of the captures of each date. Where repairs come as captures, each adds to those before."""
        if not tabulator.definition.traits.repairs_by_capture:
            for capture in captures:
                if capture.published:
                    self._published.setdefault(capture.published, []).append(capture.number)

    @property
    def source(self) -> Source:
        return replace(self._start, captures=tuple(self._captures), tables=tuple(self._tables))

    def carry_on_from(self, source: Source) -> None:
        self._start, self._tables = source, list(source.tables)

    def take_all(self) -> None:
        for capture in sorted(self._captures, key=lambda capture: capture.order):
            self.take(capture)

    def take(self, capture: Capture) -> None:
        rivals = []
        if capture.published in self._published:  # a file takes the place of another of its date
            of_its_date = (self._captures[number] for number in self._published[capture.published])
            rivals = [other for other in of_its_date if self._admitted(other)]
        if capture.is_gone:
            return
        if capture.number in self._verdicts.withdrawn:
            self._mark(replace(capture, status="withdrawn"))
        elif capture.status == "dropped":
            return
        elif not self._admitted(capture):
            self._judge(capture, is_reissue=bool(rivals))
        elif rivals and rivals[-1].number != capture.number:
            self._mark(replace(capture, status="replaced"))
        elif kept := self._kept(capture):
            self._add(kept)
        else:
            self._accept(capture, self._tabulator.table(self.source, capture, self._sound(capture)))

    def _kept(self, capture: Capture) -> Table | None:
        """Its stored table, if neither it nor anything before it has changed."""
        t = len(self._tables)
        if t >= len(self._still_good) or self._still_good[t].capture != capture.number or capture.ends_held:
            return None
        was = self._captures_before[capture.number]
        return self._still_good[t] if capture is was or capture == was else None

    def _sound(self, capture: Capture) -> Table | None:
        """Its stored table, whose steps may be reused. A damaged one is made again."""
        if capture.number not in self._stored:
            return None
        table = replace(self._stored[capture.number], merged=None)
        return table if _are_sound(self._tabulator.blobs, table.blobs()) else None

    def _admitted(self, capture: Capture) -> bool:
        if capture.is_gone or capture.status == "dropped" or capture.number in self._verdicts.withdrawn:
            return False
        return capture.passed or capture.number in self._verdicts.accepted

    def _missing(self, capture: Capture) -> tuple[str, ...]:
        """A decision does not read the project file, so it goes by what the last build found, less any withdrawal."""
        if self._verdicts.missing is not None:
            return self._verdicts.missing
        if not capture.hold:
            return ()
        speaking = {other.date for other in self.source.captures if self._admitted(other)}
        if capture.hold.missing:
            return tuple(date for date in capture.hold.missing if date in speaking)
        # Format 1 kept the reason, but not the dates.
        reasons = self._tabulator.blobs.get_json(capture.hold.reasons, list[str])
        return tuple(sorted(speaking)) if _RELEASE_MISSING in reasons else ()

    def _judge(self, capture: Capture, *, is_reissue: bool) -> None:
        """Accept a new capture, or hold it with every reason against it."""
        source, missing = self.source, self._missing(capture)
        last = source.tables[-1] if source.tables else None
        obstacles = []
        if capture.undoes:
            obstacles.append(f"it is an earlier file, or an edit of one, and would undo run {capture.undoes}")
        if is_reissue:
            obstacles.append(f"it is a reissue: other bytes were accepted under the date {capture.published}")
        if missing:
            obstacles.append(_RELEASE_MISSING)
        # It is not read again while all that the verdict was based on stays the same.
        basis = version_of(repr(source.definition), last.step if last else None, obstacles, missing, versions.VERSIONS)
        if capture.hold and capture.hold.basis == basis:
            if capture.stamps and capture.status == "accepted":
                return self._hold_ends(capture)
            return self._mark(replace(capture, status="held"))
        try:
            table, doubts = self._tabulator.on_trial(source, capture)
        except FetchError as error:  # a geocoder's; without a basis, the next build tries again
            return self._hold(capture, [_reason(capture, error), *obstacles], "", readable=False)
        except (UnreadableError, AmbiguousError) as error:
            self.errors.append(error)
            return self._hold(capture, [_reason(capture, error), *obstacles], basis, readable=False)
        before, blobs = _comparable(source), self._tabulator.blobs
        if last and capture.stamps and not before:
            # A worker's earlier runs were all parts. Together they had the keys that stay and those that vanish.
            before = replace(table, counts=replace(table.counts, keys=table.counts.keys + table.counts.vanished))
        cut, renamed = None, {}
        if before:
            cut = cut_short(blobs, source, before, table)
            renamed = renames.new_names(blobs, source, capture, table, before, self._tabulator.scratch)
        reasons = list(obstacles)
        if cut:
            reasons.append(cut)
        reasons += [_reason(capture, doubt) for doubt in doubts.values()]
        reasons += guards.objections(source.definition, table, before, renamed, unread=doubts)
        if not (doubts or capture.stamps):
            reasons += reused_keys(blobs, source, table)
        if reasons and before and capture.stamps:
            # Values that a worker has been told to use are not taken back.
            only_ends = reasons == list(guards.vanishing(source.definition.guards, table, before))
            if only_ends or capture.status == "accepted":
                hold = Hold(blobs.put_json([*reasons, _ENDS_HELD]), basis)
                return self._hold_ends(replace(capture, hold=hold))
        if reasons:
            self.errors.append(InputError(f"{capture.name}: {reasons[0]}.", "Export or download it again."))
            return self._hold(capture, reasons, basis, readable=not doubts, cut=bool(cut))
        return self._accept(replace(capture, passed=True, hold=None), table)

    def _hold(self, capture: Capture, reasons: list[str], basis: str, *, readable: bool, cut: bool = False) -> None:
        hold = Hold(self._tabulator.blobs.put_json(reasons), basis, readable, self._missing(capture), cut=cut)
        self._mark(replace(capture, status="held", hold=hold))

    def _hold_ends(self, capture: Capture) -> None:
        partial = replace(capture, complete=False)
        table = self._tabulator.table(self.source, partial, self._sound(capture))
        self._accept(partial, table, ends_held=True)

    def _accept(self, capture: Capture, table: Table, *, ends_held: bool = False) -> None:
        self._mark(replace(capture, status="accepted", ends_held=ends_held))
        self._add(table)

    def _add(self, table: Table) -> None:
        t = len(self._tables)
        self._tables.append(table)
        if not table.merged and is_due(self._tables):
            self._merge(table)
        if t < len(self._still_good) and table is not self._still_good[t] and self._tables[t] != self._still_good[t]:
            self._still_good = ()

    def _merge(self, last: Table) -> None:
        blobs, stored = self._tabulator.blobs, self._stored.get(last.capture)
        done = stored.merged if stored else None
        if done and not _are_sound(blobs, done.blobs):
            done = None
        if merged := merged_copy(blobs, self.source, done):
            self._tables[-1] = replace(last, merged=merged)

    def _mark(self, capture: Capture) -> None:
        self._captures[capture.number] = capture


def _reason(capture: Capture, error: MunimentError) -> str:
    return str(error).removeprefix(f"{capture.name}: ").rstrip(".")


def _records(source: Source) -> int:
    return sum(source.tables[t].counts.records for t in source.standing)


def _comparable(source: Source) -> Table | None:
    """What the guards compare a new capture with. A trial, or any other part of a snapshot, is no measure."""
    sound = (table for table in reversed(source.tables) if table.complete or source.definition.mode == "updates")
    return next(sound, None)


def _require_records(source: Source, before: Source) -> None:
    """An edit to the match rule must not quietly empty a source."""
    if before.withdrawn or before.definition.match == source.definition.match:
        return
    if _records(before) and not _records(source):
        advice = "Look for a slip in `where`, `key` or `entity`. To stop using the source, withdraw it."
        raise InputError(f"sources.{source.name}: its new match rule leaves it without a single record.", advice)


def _require_columns(source: Source, before: Source | None) -> None:
    """An edit to the field map must not quietly blank a field. A column that only some releases have may be mapped."""
    definition = source.definition
    for slot, attribute in enumerate(definition.attributes):
        if before and attribute in before.definition.attributes:
            continue
        lacking = [t for t, table in enumerate(source.tables) if table.found[slot] is None]
        fields = [name for name, mapping in definition.fields.items() if attribute in mapping.rule.attributes]
        setting = f"fields.{fields[0]}" if fields else "link"
        column = attribute[0]
        for t in reversed(lacking):
            capture = source.capture_of(t)
            problem = f'sources.{source.name}.{setting}: {capture.name} ({capture.date}) has no column "{column}".'
            if len(lacking) == len(source.tables):
                raise InputError(problem, suggest(column, source.tables[t].header))
            if before and (old := _column_once_read(before, capture.number, fields, definition)):
                raise InputError(problem, f'To read old and new releases both, write from = ["{column}", "{old}"].')


def _column_once_read(before: Source, capture: int, fields: list[str], now: SourceDefinition) -> str | None:
    """A column of that capture which these fields used to read, and no longer do."""
    table = next((table for table in before.tables if table.capture == capture), None)
    if table is None:
        return None
    still_read = {now.attributes[slot] for slot in now.slots(*fields)}
    for slot in before.definition.slots(*fields):
        if table.found[slot] and before.definition.attributes[slot] not in still_read:
            return table.found[slot]
    return None


def summary_of(blobs: Blobs, source: Source) -> Summary:
    """The counts of what stands. A row that was rejected whole counts as a record, and as one in quarantine."""
    if not source.tables:
        return Summary()
    tables = [source.tables[t] for t in source.standing]
    # A lone table's own counts serve, so no row need be read, unless cells have been erased since they were made.
    if len(tables) == 1 and not any(capture.redacted for capture in source.captures):
        last = source.tables[-1]
        tally = sum((last.columns[name].tally for name in source.definition.stated), Tally())
        found = Summary(last.counts.records, tally.claims, tally.quarantined, last.counts.repeated)
    else:
        found = _standing(blobs, source)
    rejected = sum(table.counts.rejected for table in tables)
    unplaced = 0
    if source.definition.match.via:
        unplaced = sum(table.columns[MATCHED].tally.quarantined for table in tables)
    return replace(found, records=found.records + rejected, quarantined=found.quarantined + rejected + unplaced)


def _standing(blobs: Blobs, source: Source, where: Filter | None = None) -> Summary:
    fields = source.definition.stated
    with Database() as db:
        keys = f"SELECT count(*) AS times FROM {latest_rows(db, blobs, source, Shape(), where=where)} GROUP BY key"
        [(records, repeated)] = db.rows(f"SELECT coalesce(sum(times), 0), count(*) FILTER (times > 1) FROM ({keys})")
        rows = latest_rows(db, blobs, source, Shape(fields, origins=bool(repeated)), where=where)
        tally = sum(claims.tally(db, rows, fields, repeats=bool(repeated)).values(), Tally())
    return Summary(records, tally.claims, tally.quarantined, repeated)
