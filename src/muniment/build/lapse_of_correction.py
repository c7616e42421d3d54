"""When a correction lapses: at the first publication after it with which the sources say something else.

The publications since the correction are let in one step at a time, by date, and the entity is resolved at each step.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muniment.build.corrected_row import SaidOnDay, leaves, other_cells, row_of, same_value
from muniment.build.lapse_of_match import matching_rule
from muniment.build.news import RECYCLED, News, day_heard
from muniment.model.clock import START_OF_TIME, day_of
from muniment.model.decisions.corrections import digest
from muniment.model.decisions.reviews import NOW, WAS, Review
from muniment.model.periods import Period
from muniment.resolve.claims import Claim
from muniment.resolve.decisions import Corrected
from muniment.resolve.entities import EntityResolver
from muniment.resolve.records import KeyHistory

_LAST = 10**9
_RENUMBERED = "its id now names a record with other cells than the one that it corrected, which may be a twin"


class _Step(NamedTuple):
    """A day, and how many of each source's new tables of that day have been let in."""

    day: str
    turn: int = _LAST


class CorrectionCheck:
    """Finds whether one correction still holds, and if not, when and why it lapsed. Start at `review`."""

    def __init__(self, news: News, resolver: EntityResolver, found: Corrected, by_record: bool) -> None:
        """The resolver is about the corrected entity alone. `by_record` says whether it may stay with a record."""
        self._by_record = by_record
        self._news = news
        self._resolver = resolver
        self._decision = found.decision
        self._item = found.correction
        self._review = Review(found.decision.run, found.number, resolver.view.position)
        self._made = day_of(found.decision.time)
        self._fields = resolver.view.closure(self._item.field)
        self._key_histories = {
            name: key_history
            for name, key_history in resolver.key_histories.items()
            if key_history.versions and not key_history.source.withdrawn
        }
        self._known = {
            name: news.known_tables(key_history.source, found.decision)
            for name, key_history in self._key_histories.items()
        }

    def review(self) -> Review:
        """When the correction holds. It ends when the sources change or a key is reused, whichever is first."""
        if self._names_another_twin():
            return replace(self._review, lapsed=_RENUMBERED, date=START_OF_TIME)
        review = self._against_values()
        returned = self._key_returned()
        if returned is None:
            return review
        if review.capture and str(review.date) < str(returned.date):
            return review
        return replace(returned, said=review.said, since=review.since)

    def stated_since(self, day: str) -> str:
        """The first day of the unbroken stretch, up to this day, in which the sources say what was corrected."""
        since = day
        for earlier in sorted((earlier for earlier in self._resolver.days() if earlier < day), reverse=True):
            if not same_value(self._row(earlier, {}).said, self._item.said):
                break
            since = earlier
        return since

    def _names_another_twin(self) -> bool:
        """Twins are numbered by the first release that lists them, so a change to the past can number them anew."""
        was = dict(self._item.said.cells)
        if not was:
            return False
        entity = self._item.entity
        now = other_cells(self._resolver_at(self._made, self._known), entity) or other_cells(self._resolver, entity)
        return any(was[name] != now[name] for name in was.keys() & now.keys())

    def _key_returned(self) -> Review | None:
        """The lapse at the first capture in which a corrected key came back after vanishing, if there is one."""
        found = []
        for name, key_history in self._key_histories.items():
            for key in key_history.versions:
                if (name, digest(key)) not in self._item.said.keys:
                    continue
                capture = self._news.returned(key_history, key, self._decision)
                if capture:
                    found.append((capture.date, name, capture.number))
        if not found:
            return None
        date, name, number = min(found)
        return replace(self._review, lapsed=RECYCLED, date=date, capture=(name, number))

    def _against_values(self) -> Review:
        """The review by what the sources say: it lapses at the first step at which they say something else."""
        was = self._item.said
        start = self._made
        corrected = self._row(start, self._known)
        floor = self._last_heard(corrected.stated)
        if not same_value(corrected.said, was):
            # Today's rules, or a release from the archives, make something else of what was known then.
            floor = start = max(self._resolver.view.as_of, start)
            corrected = self._row(start, {})
            if not same_value(corrected.said, was):
                return self._lapsed_with_the_past()

        review = self._review
        if corrected.said.value != was.value:  # a repaired rule reads the same raw text in another way
            review = replace(review, said=corrected.said)
        led = self._while_its_record_leads(corrected) if self._by_record else Period()
        if led.since != START_OF_TIME:
            review = replace(review, since=led.since)
        for step in self._steps(floor):
            now = self._row(step.day, self._tables_at(step))
            if corrected.same_as(now):
                continue
            if step.day <= start and now.same_as(self._row(step.day, self._known)):
                continue  # the person knew of that
            day = min(step.day, led.until or step.day)  # a sale is dated before the file that brings it
            lapsed = self._lapsed(review, day, self._cause(step))
            rule = matching_rule(self._resolver.view, self._item.field)
            if rule and same_value(now.said, corrected.said):
                return replace(lapsed, lapsed=f"from {day} its {rule.inputs[0].field} means another place than it did")
            if day < step.day or same_value(now.said, corrected.said):
                return replace(lapsed, lapsed=f"from {day} another record leads than the one that it corrected")
            return lapsed
        return review

    def _while_its_record_leads(self, corrected: SaidOnDay) -> Period:
        """From after the last other record with the same value that led before it, up to the first that leads after."""
        days = sorted({START_OF_TIME, *(day for day in self._resolver.days() if day <= self._made)})
        rows = [self._row(day, {}) for day in days]
        own = max((n for n, row in enumerate(rows) if corrected.same_as(row)), default=-1)
        others = [
            n for n, row in enumerate(rows) if same_value(row.said, corrected.said) and not corrected.same_as(row)
        ]
        since = max((days[n + 1] for n in others if n < own), default=START_OF_TIME)
        return Period(since, min((days[n] for n in others if n > own), default=None))

    def _row(self, day: str, tables: dict[str, int]) -> SaidOnDay:
        """What the sources say on a day, if those in `tables` had only so many of their first tables."""
        resolver = self._resolver_at(day, tables)
        entity = resolver.view.decisions.survivor(self._item.jurisdiction, self._item.entity)
        return row_of(resolver, entity, self._item.field)

    def _resolver_at(self, day: str, tables: dict[str, int]) -> EntityResolver:
        shorter = {
            name: count for name, count in tables.items() if count < len(self._key_histories[name].source.tables)
        }
        if shorter or day != self._resolver.view.as_of:
            return self._resolver.on(day, shorter)
        return self._resolver

    def _last_heard(self, stated: list[Claim]) -> str:
        """The last day on which a publication that was known at the time said what was corrected."""
        if not stated:
            return START_OF_TIME
        sources = [leaf.source for leaf in leaves(stated[0]) if leaf.source]
        days = (day_heard(source, t) for source in sources for t in range(len(source.tables)))
        return max((day for day in days if day <= self._made), default=START_OF_TIME)

    def _steps(self, floor: str) -> list[_Step]:
        """Whatever is dated before the floor is let in at once, since the corrected value was stated after it."""
        news = set()
        for name, key_history in self._bearing():
            tables = {t for versions in key_history.versions.values() for t in versions}
            if self._confirmations_matter(key_history):
                tables = set(range(len(key_history.source.tables)))
            news |= {self._step_of(name, t) for t in tables if t >= self._known[name]}
        # Until the first news, the person knew all that happened up to the day of the correction.
        first = min([self._made, *(step.day for step in news)])
        steps = set(news)
        for day in self._resolver.days():
            if day > self._made or (news and day >= first):
                steps.add(_Step(day))
        from_floor = {step for step in steps if step.day >= floor}
        if from_floor != steps:
            from_floor.add(_Step(floor, -1))
        return sorted(from_floor)

    def _bearing(self) -> Iterator[tuple[str, KeyHistory]]:
        """The sources that state the corrected field, or a field that it is derived from."""
        for name, key_history in self._key_histories.items():
            if any(field in key_history.source.definition.fields for field in self._fields):
                yield name, key_history

    def _confirmations_matter(self, key_history: KeyHistory) -> bool:
        """A confirmation renews the date of an undated row, which may then overtake another."""
        fields = self._resolver.view.fields
        if key_history.source.definition.match.effective:
            return not all(record.effective for record in key_history.records())
        chosen_by_date = any(isinstance(fields[name].prefer, str) for name in self._fields)
        return chosen_by_date and len(list(self._bearing())) > 1

    def _step_of(self, name: str, t: int) -> _Step:
        """The step at which a source's table is let in."""
        source = self._key_histories[name].source
        day, first = day_heard(source, t), t
        while first > self._known[name] and day_heard(source, first - 1) == day:
            first -= 1
        return _Step(day, t - first)

    def _tables_at(self, step: _Step) -> dict[str, int]:
        """How many of each source's tables have been let in by a step."""
        counts = {}
        for name, key_history in self._key_histories.items():
            counts[name] = len(key_history.source.tables)
            while counts[name] > self._known[name] and self._step_of(name, counts[name] - 1) > step:
                counts[name] -= 1
        return counts

    def _cause(self, step: _Step) -> tuple[str, int] | None:
        """The source and table that spoke of the entity last by then. A source of the field goes before any other."""
        counts = self._tables_at(step)
        bearing = dict(self._bearing())
        found = []
        for name, key_history in self._key_histories.items():
            for key, versions in key_history.versions.items():
                for t in versions:
                    if t >= counts[name]:
                        continue
                    day = max(day_heard(key_history.source, t), key_history.start(key, t))
                    if day == step.day or (day < step.day and t >= self._known[name]):
                        found.append((day, name in bearing, name, t))
        if not found:
            return None
        _, _, name, t = max(found)
        return name, t

    def _lapsed_with_the_past(self) -> Review:
        """By a publication that the person had not seen, if one now gives the value; or else by our own doing."""
        stated = self._row(self._made, self._known).stated
        winning_leaves = leaves(stated[0]) if stated else []
        for leaf in winning_leaves:
            if leaf.source and leaf.record:
                name, t = leaf.source.name, leaf.first_stated[0]
                capture = leaf.source.capture_of(t)
                if capture.number not in self._news.seen_by(self._decision.run, name):
                    return self._lapsed(self._review, capture.date, (name, t))
        # Links know only days, so they cannot show the entity as it was before it was redrawn later that same day.
        linked = any(key_history.source.links for _, key_history in self._bearing())
        cause = self._cause(_Step(self._made)) if linked else None
        if cause:
            name, t = cause
            if t >= self._known[name]:
                return self._lapsed(self._review, self._made, cause)
        return replace(self._review, lapsed=f"it corrected {WAS}, and the rules now give {NOW}", date=START_OF_TIME)

    def _lapsed(self, review: Review, day: str, cause: tuple[str, int] | None) -> Review:
        capture = None
        if cause:
            name, t = cause
            capture = (name, self._key_histories[name].source.tables[t].capture)
        why = f"it corrected {WAS}, and on {day} the sources said {NOW}"
        return replace(review, lapsed=why, date=day, capture=capture)
