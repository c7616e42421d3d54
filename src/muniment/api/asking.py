"""Questions. `as_of` asks about the world on a date; `known_at` asks what was said at a time or run."""

import re
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from muniment.api.base import Base, Day, StrPath, When
from muniment.model import clock
from muniment.model.answers import Conflicts, Diff, History, Impact, Quarantine, Shown, Why
from muniment.model.comparisons import ReleaseDiff
from muniment.model.overviews import Excerpts, Health, Hits
from muniment.model.reports import Log, Pending, Rows, RunInfo, Status, Written
from muniment.model.runs import STATE
from muniment.model.state import State
from muniment.model.tokens import meant_as_token
from muniment.resolve.view import StoreView, find_run
from muniment.support.errors import InputError, NotFoundError
from muniment.support.work import scratch

if TYPE_CHECKING:
    import pyarrow as pa

_RUN_ID = re.compile("[0-9a-f]+")


class Asking(Base):
    def why(self, subject: str, field: str | None = None, *, as_of: Day = None, known_at: When = None) -> Why:
        """Explain an entity's field, or a token."""
        from muniment.explain.why import why, why_token

        view = self._view(as_of, known_at)
        if field is not None:
            return why(view, subject, field)
        if not meant_as_token(subject):
            raise InputError(
                f'"{subject}" is not a token.', "Name a field too, or use `muniment show` to see them all."
            )
        return why_token(view, subject)

    def show(self, entity: str, *, as_of: Day = None, known_at: When = None) -> Shown:
        from muniment.explain.why import show

        return show(self._view(as_of, known_at), entity)

    def history(self, entity: str, field: str | None = None, *, known_at: When = None) -> History:
        from muniment.explain.history import history

        return history(self._view(None, known_at), entity, field)

    def search(self, text: str, *, limit: int | None = None) -> Hits:
        """Entities, by the start of an id, by the words of an address, or by a token."""
        from muniment.explain.search import search

        return search(self._view(), text, limit)

    def excerpts(self, answer: Why) -> Excerpts:
        """The record behind an answer as it was published, and the row of a lookup table that its rule took."""
        from muniment.explain.excerpt import excerpt_of, misquoted, row_looked_up

        view = self._view()
        return Excerpts(excerpt_of(view, answer), row_looked_up(view, answer), misquoted(view, answer))

    def health(self) -> Health:
        """Completeness by field and source, and all that is held, in quarantine or in conflict."""
        from muniment.explain.health import health
        from muniment.explain.standing import ailing

        view = self._view()
        counted = view.recent("health", lambda: health(view))
        return replace(counted, pending=replace(counted.pending, ailing=ailing(view)))

    def status(self) -> Status:
        """How each source stands, worst first, and whatever else needs a person."""
        from muniment.explain.status import status

        return status(self._view())

    def quarantine(
        self, source: str | None = None, field: str | None = None, *, limit: int | None = None
    ) -> Quarantine:
        from muniment.explain.quarantine import quarantine

        return quarantine(self._view(), source, field, limit)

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
        return conflicts(self._view(as_of, known_at), field, margin, limit, other_records=other_records)

    def diff(
        self, before: When = None, after: When = None, *, limit: int | None = None, trust: bool = False
    ) -> Diff | ReleaseDiff:
        """`diff_runs` or `diff_releases`, by what is named. A name that could be either is taken for a run's."""
        named = [side for side in (before, after) if side is not None]
        releases = [str(side) for side in named if self._names_a_release(side)]
        if not releases:
            return self.diff_runs(before, after, limit=limit)
        if len(releases) < len(named):
            run = after if releases[0] == before else before
            raise InputError(
                f'"{releases[0]}" is a release and "{run}" is a run or a time, so they cannot be compared.',
                "Name two runs, or two releases of one source, such as SOURCE@DATE.",
            )
        return self.diff_releases(*releases, limit=limit, trust=trust)

    def _names_a_release(self, given: When) -> bool:
        """False for a run or a time. It raises if it is neither."""
        if not isinstance(given, str) or clock.parse_moment(given):
            return False
        view = self._view()
        # To find that no run has such an id would take reading the whole ledger.
        if not _RUN_ID.fullmatch(given) and _is_release(view, given):
            return True
        try:
            find_run(view.store, given)
        except NotFoundError as error:
            if _is_release(view, given):
                return True
            error.advice += " For a release, give SOURCE@DATE, SOURCE#NUMBER, its address or its file's name."
            raise
        return False

    def diff_releases(
        self, before: str, after: str | None = None, *, limit: int | None = None, trust: bool = False
    ) -> ReleaseDiff:
        """Between two captures of a source; with one, between the one before it and it. Nothing is written.

        Both are read by the rules of the last build. One that is held, withdrawn or replaced is read from its bytes,
        and `trust` lets that run stored Python which differs from the project's files.
        """
        from muniment.explain import releases
        from muniment.explain.release_diff import diff_releases

        view = self._view()
        source, earlier, later = releases.find_pair(view, before, after)
        trusts = partial(self._trusts, trust)
        with scratch() as first, scratch() as second:
            old = releases.load(view, source, earlier, first, trusts, self._progress)
            new = releases.load(view, source, later, second, trusts, self._progress)
            return diff_releases(view.blobs, source, old, new, limit)

    def diff_runs(self, before: When = None, after: When = None, *, limit: int | None = None) -> Diff:
        """Between two runs; with one, what that run changed; with none, the last run that changed a value or token."""
        from muniment.explain.diff import diff

        if before is not None and after is not None:
            return diff(self._view(None, before), self._view(None, after), limit)
        later = self._view(None, before if after is None else after)
        store, position = later.store, later.position
        while True:
            run = store.ledger.entry(position).run
            if (before, after) == (None, None) and run.topic != STATE and STATE in run.previous:
                position = run.previous[STATE]
                continue
            later = StoreView.at(store, None, str(position))
            first = StoreView(store, State(), 0, later.as_of)
            found = diff(StoreView.at(store, None, str(position - 1)) if position > 1 else first, later, limit)
            if found.by_field or position == 1 or (before, after) != (None, None):
                return found
            position -= 1

    def impact(self, target: str, *, limit: int | None = None) -> Impact:
        """Everything that rests on a rule, a table, a capture or a source."""
        from muniment.explain.impact import impact

        return impact(self._view(), target, limit)

    def review(self, *, limit: int | None = None) -> Pending:
        """What waits for a person, and the records that meet no entity. `limit` bounds the list of the last."""
        from muniment.explain.pending import pending
        from muniment.explain.standing import ailing

        view = self._view()
        return replace(pending(view, limit), ailing=ailing(view))

    def log(self, *, limit: int | None = None, known_at: When = None) -> Log:
        """Newest first."""
        from muniment.explain.describe_runs import describe_decision, describe_subject
        from muniment.explain.standing import ailing

        view = self._view(None, known_at)
        store, runs = view.store, []
        for entry in map(store.ledger.entry, islice(range(view.position, 0, -1), limit)):
            run = entry.run
            decisions = [describe_decision(view, store.decision(address)) for address in run.decisions]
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
                    describe_subject(view, run),
                )
            )
        return Log(runs, ailing(view) if known_at is None else [])

    def sql(self, query: str, *, as_of: Day = None, known_at: When = None) -> "pa.Table":
        """One read-only query over entities, claims, captures, field_map, audit_log and unmatched."""
        from muniment.deliver import views

        return views.query(self._view(as_of, known_at), query)

    def sql_rows(self, query: str, *, as_of: Day = None, known_at: When = None) -> Rows:
        """The same as plain rows, in which a column named after a field holds canonical text."""
        from muniment.deliver import views

        view = self._view(as_of, known_at)
        return views.as_rows(view, views.query(view, query))

    def sql_export(self, query: str, file: StrPath, *, as_of: Day = None, known_at: When = None) -> Written:
        """The same in a file, in the format that its name ends with. It is not recorded as a delivery."""
        from muniment.deliver import results

        view, path = self._view(as_of, known_at), self._output(file)
        rows, address = results.save(view, query, path)
        return Written(str(path), address, path.stat().st_size, rows)


def _is_release(view: StoreView, given: str) -> bool:
    from muniment.explain.releases import find_release

    return find_release(view, given) is not None
