"""Questions. `as_of` asks about the world on a date; `known_at` asks what was said at a time or run."""

from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from muniment.api.base import Base, Day, When
from muniment.errors import InputError
from muniment.model.answers import Conflicts, Diff, History, Impact, Quarantine, Shown, Why
from muniment.model.overviews import Excerpts, Health, Hits
from muniment.model.reports import Log, Pending, Rows, RunInfo, Status
from muniment.model.runs import STATE
from muniment.model.state import State
from muniment.model.tokens import meant_as_token
from muniment.resolve.moment import Moment

if TYPE_CHECKING:
    import pyarrow as pa


class Asking(Base):
    def why(self, subject: str, field: str | None = None, *, as_of: Day = None, known_at: When = None) -> Why:
        """Explain an entity's field, or a token."""
        from muniment.explain.why import why, why_token

        moment = self._moment(as_of, known_at)
        if field is not None:
            return why(moment, subject, field)
        if not meant_as_token(subject):
            raise InputError(
                f'"{subject}" is not a token.', "Name a field too, or use `muniment show` to see them all."
            )
        return why_token(moment, subject)

    def show(self, entity: str, *, as_of: Day = None, known_at: When = None) -> Shown:
        from muniment.explain.why import show

        return show(self._moment(as_of, known_at), entity)

    def history(self, entity: str, field: str | None = None, *, known_at: When = None) -> History:
        from muniment.explain.history import history

        return history(self._moment(None, known_at), entity, field)

    def search(self, text: str, *, limit: int | None = None) -> Hits:
        """Entities, by the start of an id, by the words of an address, or by a token."""
        from muniment.explain.search import search

        return search(self._moment(), text, limit)

    def excerpts(self, answer: Why) -> Excerpts:
        """The record behind an answer as it was published, and the row of a lookup table that its rule took."""
        from muniment.explain.excerpt import excerpt_of, misquoted, row_looked_up

        moment = self._moment()
        return Excerpts(excerpt_of(moment, answer), row_looked_up(moment, answer), misquoted(moment, answer))

    def health(self) -> Health:
        """Completeness by field and source, and all that is held, in quarantine or in conflict."""
        from muniment.explain.health import health
        from muniment.explain.standing import ailing

        moment = self._moment()
        counted = moment.recent("health", lambda: health(moment))
        return replace(counted, pending=replace(counted.pending, ailing=ailing(moment)))

    def status(self) -> Status:
        """How each source stands, worst first, and whatever else needs a person."""
        from muniment.explain.status import status

        return status(self._moment())

    def quarantine(
        self, source: str | None = None, field: str | None = None, *, limit: int | None = None
    ) -> Quarantine:
        from muniment.explain.quarantine import quarantine

        return quarantine(self._moment(), source, field, limit)

    def conflicts(
        self,
        field: str | None = None,
        *,
        tolerance: str | float | None = None,
        other_records: bool = False,
        limit: int | None = None,
        as_of: Day = None,
        known_at: When = None,
    ) -> Conflicts:
        """`tolerance` is an amount in the field's unit, or a share such as "2%".

        With `other_records`, a source's earlier records are listed too, such as an older offer that is still live.
        """
        from muniment.explain.conflicts import conflicts

        margin = None if tolerance is None else str(tolerance)
        return conflicts(self._moment(as_of, known_at), field, margin, limit, other_records=other_records)

    def diff(self, before: When = None, after: When = None, *, limit: int | None = None) -> Diff:
        """Between two runs; with one, what that run changed; with none, the last run that changed a value or token."""
        from muniment.explain.diff import diff

        if before is not None and after is not None:
            return diff(self._moment(None, before), self._moment(None, after), limit)
        later = self._moment(None, before if after is None else after)
        store, position = later.store, later.position
        while True:
            run = store.ledger.entry(position).run
            if (before, after) == (None, None) and run.topic != STATE and STATE in run.previous:
                position = run.previous[STATE]
                continue
            later = Moment.at(store, None, str(position))
            first = Moment(store, State(), 0, later.as_of)
            found = diff(Moment.at(store, None, str(position - 1)) if position > 1 else first, later, limit)
            if found.by_field or position == 1 or (before, after) != (None, None):
                return found
            position -= 1

    def impact(self, target: str, *, limit: int | None = None) -> Impact:
        """Everything that rests on a rule, a table, a capture or a source."""
        from muniment.explain.impact import impact

        return impact(self._moment(), target, limit)

    def review(self, *, limit: int | None = None) -> Pending:
        """What waits for a person, and the records that meet no entity. `limit` bounds the list of the last."""
        from muniment.explain.pending import pending
        from muniment.explain.standing import ailing

        moment = self._moment()
        return replace(pending(moment, limit), ailing=ailing(moment))

    def log(self, *, limit: int | None = None, known_at: When = None) -> Log:
        """Newest first."""
        from muniment.explain.describe_runs import describe_decision, describe_subject
        from muniment.explain.standing import ailing

        moment = self._moment(None, known_at)
        store, runs = moment.store, []
        for entry in map(store.ledger.entry, islice(range(moment.position, 0, -1), limit)):
            run = entry.run
            decisions = [describe_decision(moment, store.decision(address)) for address in run.decisions]
            runs.append(
                RunInfo(
                    run.position,
                    run.id,
                    run.kind,
                    run.actor,
                    run.time,
                    list(run.sources),
                    list(run.captures),
                    list(run.rules),
                    decisions,
                    run.software,
                    entry.root,
                    describe_subject(moment, run),
                )
            )
        return Log(runs, ailing(moment) if known_at is None else [])

    def sql(self, query: str, *, as_of: Day = None, known_at: When = None) -> "pa.Table":
        """One read-only query over entities, claims, captures, field_map, audit_log and unmatched."""
        from muniment.deliver import views

        return views.query(self._moment(as_of, known_at), query)

    def sql_rows(self, query: str, *, as_of: Day = None, known_at: When = None) -> Rows:
        """The same as plain rows, in which a column named after a field holds canonical text."""
        from muniment.deliver import views

        moment = self._moment(as_of, known_at)
        return views.as_rows(moment, views.query(moment, query))
