"""When a correction of a joined field lapses: as soon as the joined value becomes another.

That can happen on a later day, or with a later release of any source that the value rests on. A release may bring sales
that are dated long ago, so days alone would miss a value that changed and then changed back.
"""

from typing import NamedTuple

from msgspec.structs import replace

from muniment.build.lapse_of_correction import CorrectionCheck
from muniment.build.news import News, day_heard
from muniment.model.clock import START_OF_TIME
from muniment.model.decisions.corrections import digest
from muniment.model.decisions.reviews import NOW, WAS, Review
from muniment.resolve.decisions import Corrected
from muniment.resolve.entities import EntityResolver


class _Release(NamedTuple):
    """A table that came after the correction, and that speaks of an entity which the value could rest on."""

    heard: str
    source: str
    t: int


class JoinedCheck(CorrectionCheck):
    """Finds whether one correction of a joined field still holds. Start at `review`."""

    def __init__(self, news: News, entity: str, found: Corrected) -> None:
        item = found.correction
        resolver = EntityResolver(news.view, item.jurisdiction, [entity], [item.field])
        super().__init__(news, resolver, found, by_record=False)

    def _against_values(self) -> Review:
        view = self._resolver.view
        holds_today = self._holds(self._resolver)  # which also reads all the entities that the value rests on
        releases, start = self._releases(), self._made
        if not self._holds(self._without(releases, start)):
            # A rule or a decision makes something else of what was known then.
            if not holds_today:
                why = f"it corrected {WAS}, and the entities that it rests on now give {NOW}"
                return replace(self._review, lapsed=why, date=START_OF_TIME)
            releases, start = [], max(view.as_of, start)

        days = sorted(day for day in self._resolver.days() if day > start)
        changed_on = next((day for day in days if not self._holds(self._resolver.on(day))), None)
        # A release is not to blame for a day on which the value was going to change anyway.
        foreseen = changed_on and not self._holds(self._without(releases, changed_on))
        for index in range(0 if changed_on else self._already_checked(releases), len(releases)):
            day = max(releases[index].heard, start)
            if changed_on and day >= changed_on:
                if foreseen:
                    break
                day = changed_on
            if not self._holds(self._without(releases[index + 1 :], day)):
                return self._lapsed_on(day, releases[index])
        if changed_on:
            return self._lapsed_on(changed_on, None if foreseen else releases[-1])
        return self._review

    def _holds(self, resolver: EntityResolver) -> bool:
        entity = resolver.view.decisions.survivor(self._item.jurisdiction, self._item.entity)
        stated = resolver.stated(entity, self._item.field)
        return (digest(stated[0].value) if stated else None) == self._item.said.value

    def _releases(self) -> list[_Release]:
        """In the order in which they are let in."""
        view, here, found = self._resolver.view, self._item.jurisdiction, []
        for kind, ids in self._resolver.related.entities_read().items():
            for name, key_history in EntityResolver(view.of_kind(kind), here, ids, []).key_histories.items():
                source = key_history.source
                known = self._news.known_tables(source, self._decision)
                tables = {t for versions in key_history.versions.values() for t in versions if t >= known}
                if not source.withdrawn:
                    found += [_Release(day_heard(source, t), name, t) for t in tables]
        return sorted(found)

    def _without(self, releases: list[_Release], day: str) -> EntityResolver:
        """On a day, before these releases came."""
        view = self._resolver.view
        if not releases and day == view.as_of:
            return self._resolver
        counts: dict[str, int] = {}
        for release in releases:
            counts[release.source] = min(release.t, counts.get(release.source, release.t))
        earlier = view.with_first_tables(counts).on(day)
        return EntityResolver(earlier, self._item.jurisdiction, self._resolver.ids, [self._item.field])

    def _already_checked(self, releases: list[_Release]) -> int:
        """How many of the first releases the last run let in, and found harmless. Or each night would cost more."""
        view = self._resolver.view
        last = view.earlier(view.position - 1)
        if (self._review.decision, self._review.number) in last.decisions.reviews:
            return 0
        if view.whole.revises(last.whole, view.store.source) and not self._resolver.would_say_the_same(last):
            return 0
        had = {source.name: len(source.tables) for source in last.every_source()}
        return next((n for n, one in enumerate(releases) if one.t >= had.get(one.source, 0)), len(releases))

    def _lapsed_on(self, day: str, cause: _Release | None) -> Review:
        capture = None
        if cause:
            capture = cause.source, self._resolver.view.source(cause.source).tables[cause.t].capture
        why = f"it corrected {WAS}, and on {day} the entities that it rests on gave {NOW}"
        return replace(self._review, lapsed=why, date=day, capture=capture)
