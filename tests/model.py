"""A plain model of what a store should answer. It keeps every release whole, and works each answer out afresh.

Shapes are stretches of a line, and a lot is always four long, so that shares are exact.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

SOURCES = ("roll", "sales", "map", "worker")
STATED = {
    "roll": ("zone", "area", "district", "shape", "double"),
    "sales": ("price", "sold", "area", "double"),
    "map": ("zone",),
    "worker": ("price", "sold"),
}
FIELDS = ("zone", "district", "area", "double", "price", "sold", "label")
NUMBERS = ("area", "double", "price")
GOES_WITH = {"sold": "price", "double": "area"}
MIN_OVERLAP = 0.3
FIRST_DAY, NEVER = "0001-01-01", "9999-12-31"


class Row(NamedTuple):
    key: str
    lot: str = ""
    effective: str = ""
    confidence: float = 1
    zone: str = ""
    area: str = ""
    price: str = ""
    sold: str = ""
    shape: range = range(0)


class Release(NamedTuple):
    day: str
    run: int
    rows: list
    complete: bool


class Record(NamedTuple):
    source: str
    row: Row
    date: str
    confidence: float
    released: str
    attached: str = ""


class Said(NamedTuple):
    value: str | None = None
    source: str | None = None
    raw: str | None = None
    identity: tuple = ()
    """All that its token should depend on."""
    leads: dict = {}
    """The sales that a correction would stay with: a key and values for each source, and under "" for `sold`."""

    def same_value(self, other):
        return self.value == other.value or bool(self.value and self[1:3] == other[1:3])

    def same_sales(self, other):
        names = {*self.leads, *other.leads} & ({""} if self.value else {"", *SOURCES})
        pairs = [(self.leads.get(name), other.leads.get(name)) for name in names]
        return all(a and b and (a[1] == b[1] or (a[0] and a[0] == b[0])) for a, b in pairs)

    def same(self, other):
        return self.same_value(other) and self.same_sales(other)


@dataclass
class Model:
    today: str
    days: list
    """Every date that is used anywhere."""
    combine: set = field(default_factory=set)
    releases: dict = field(default_factory=lambda: {name: [] for name in SOURCES})
    table: dict = field(default_factory=lambda: {"R1": "low", "R2": "mid"})
    reader: int = 1
    decisions: dict = field(default_factory=dict)
    """By run: the kind, and then its arguments."""
    periods: dict = field(default_factory=dict)
    """By run, the days from and until which a match or a correction holds. `review` works them out."""
    rebased: dict = field(default_factory=dict)
    """By run, what a correction corrected, as today's rules read it."""
    vague: set = field(default_factory=set)
    """The corrections that have lapsed for another reason than news. Nothing says from which day."""

    def standing(self):
        undone = set()
        for run in sorted(self.decisions, reverse=True):
            if self.decisions[run][0] == "revert" and run not in undone:
                undone.add(self.decisions[run][1])
        return {run: decision for run, decision in self.decisions.items() if run not in undone}

    def series(self, source):
        withdrawn = [decision[1] for decision in self.standing().values() if decision[0] == "withdraw"]
        return sorted(one for one in self.releases[source] if f"{source}@{one.day}" not in withdrawn)

    def speaks(self, source):
        return ("withdraw", source) not in self.standing().values()

    # Which records stand

    def records(self, source, day, series):
        confirmed = max((one.day for one in series if one.complete and one.day <= day), default="")
        by_key = {}
        for index, release in enumerate(series):
            for key in {row.key for row in release.rows} | (by_key.keys() if release.complete else set()):
                rows = [row for row in release.rows if row.key == key]
                due = [(row, release.day) for row in rows if (row.effective or release.day) <= day]
                if not due and (rows or release.day > day):
                    continue
                new = [Record(source, r, r.effective or max(at, confirmed), r.confidence, at) for r, at in due]
                if new and not release.complete and by_key.get(key) and newest(by_key[key][0]) > newest(new):
                    continue
                by_key[key] = new, release, index
                if not rows:
                    del by_key[key]
        found = []
        for key, (records, release, _) in by_key.items():
            found += records
            if release.day > day and any(row.key == key and not row.effective for row in release.rows):
                published = [one for one in series if one.day <= day and (one.complete or has_key(one, key))]
                for last in published[-1:]:
                    undated = [row for row in last.rows if row.key == key and not row.effective]
                    found += [Record(source, r, max(last.day, confirmed), r.confidence, last.day) for r in undated]
        return found

    def values(self, row):
        shape = f"{row.shape.start}" if row.shape else ""
        double = row.area and str(2 * int(row.area))
        return row._asdict() | {"district": self.table.get(row.zone, ""), "double": double, "shape": shape}

    # Where they attach

    def attachment(self, day, timeless=False):
        """A function from a record to its entity; the entities that exist by decision; those retired; those unborn."""
        matched, barred, merged, retired, children, unborn = {}, {}, {}, set(), set(), set()

        def survivor(lot):
            return survivor(merged[lot]) if lot in merged else lot

        for run, (kind, first, *rest) in self.standing().items():
            since, until = self.periods.get(run, (FIRST_DAY, NEVER))
            if not since <= day < until or (timeless and (kind in ("merge", "split") or (kind == "match" and rest[1]))):
                continue
            if kind == "match" and rest[1] <= day:
                matched[first], barred[first] = rest[0], set()
            elif kind == "unmatch":
                barred.setdefault(first, set()).add(rest[0])
            elif kind == "merge" and survivor(first) != survivor(rest[0]):
                merged[first] = rest[0]
            elif kind == "split" and rest[1] > day:
                unborn |= set(rest[0]) - {first}
            elif kind == "split":
                children |= set(rest[0])
                for child in rest[0]:
                    if survivor(child) == first:
                        merged.pop(child, None)
                retired |= {first} - set(rest[0])

        def attach(source, key, lot):
            lot = survivor(matched.get(f"{source}:{key}", lot))
            if lot in map(survivor, barred.get(f"{source}:{key}", ())) or (source == "map" and lot in unborn):
                return None
            return lot

        return attach, survivor, set(map(survivor, children)), retired

    def by_entity(self, day, view, sources=SOURCES, timeless=False):
        attach, *_ = self.attachment(day, timeless)
        found = {}
        for source in filter(self.speaks, sources):
            records = self.records(source, day, view[source])
            for record in self.overlaid(records, day, attach) if source == "map" else records:
                if lot := attach(source, record.row.key, record.row.lot):
                    found.setdefault(lot, []).append(record._replace(attached=lot))
        return found

    def overlaid(self, polygons, day, attach):
        """Each polygon once for each lot of that day that it is linked to."""
        for lot, records in self.by_entity(day, self.everything(), ["roll"], timeless=True).items():
            if not (winner := self.winner(records, "shape")):
                continue
            parts = [(one, set(one.row.shape) & set(winner.row.shape)) for one in polygons]
            parts = [(one, part) for one, part in parts if part]
            for one, part in parts:
                pooled = [(p, q) for p, q in parts if len(q) < 4 and attach("map", p.row.key, lot)]
                group = [q for p, q in pooled if p.row.zone == one.row.zone] if (one, part) in pooled else [part]
                total, largest = len(set().union(*group)) / 4, max(map(len, group)) / 4
                if len(part) / 4 >= MIN_OVERLAP or largest < MIN_OVERLAP <= total:
                    yield one._replace(row=one.row._replace(lot=lot), confidence=total)

    # Who wins

    def content(self, record, names):
        values = self.values(record.row)
        return [(not values[name], values[name].zfill(9) if name in NUMBERS else values[name]) for name in names]

    def record_order(self, record):
        merged_in = record.source == "roll" and "roll" not in self.combine and record.row.key != record.attached
        key = merged_in, record.row.key
        return later(record.date), -record.confidence, key, self.content(record, STATED[record.source])

    def winner(self, records, name):
        if name in GOES_WITH:
            record = self.winner(records, GOES_WITH[name])
            return record if record and name in STATED[record.source] and self.values(record.row)[name] else None
        speaking = []
        for source in (source for source in SOURCES if name in STATED[source]):
            own = sorted((record for record in records if record.source == source), key=self.record_order)
            speaking += own if source in self.combine else own[:1]

        def order(record):
            first = {"area": 0, "price": -record.confidence}.get(name, SOURCES.index(record.source))
            first = record.source != "map" if name == "zone" else first
            return first, *self.record_order(record)[:2], record.row.key, self.content(record, [name]), record.source

        return min((record for record in speaking if self.values(record.row)[name]), key=order, default=None)

    def said(self, records, name, view):
        if not (record := self.winner(records, name)):
            return Said()
        column = {"district": "zone", "double": "area"}.get(name, name)
        raw = getattr(record.row, column)
        made = self.start(record, column, view[record.source]), self.reader, name == "district" and str(self.table)
        identity = name, record.source, record.row.key, raw, record.source != "worker" and made
        return Said(self.values(record.row)[name], record.source, raw, identity)

    def start(self, record, column, series):
        """The first release of the unbroken stretch in which the record's key has had this text."""
        start = None
        for release in reversed([one for one in series if one.day <= record.released]):
            rows = [row for row in release.rows if row.key == record.row.key]
            if any(getattr(row, column) == getattr(record.row, column) for row in rows):
                start = release.day
            elif rows or release.complete:
                break
        return start

    def everything(self):
        return {source: self.series(source) for source in SOURCES}

    def answers(self, day):
        """For each entity and field, the value and its identity."""
        view = self.everything()
        _, survivor, children, retired = self.attachment(day)
        entities = {lot: [] for lot in children} | self.by_entity(day, view)
        corrections = {}
        for run, (kind, *rest) in self.standing().items():
            if kind == "correct":
                corrections[survivor(rest[0]), rest[1]] = run, rest[2]
        for place, (run, _) in list(corrections.items()):
            since, until = self.periods[run]
            if not since <= day < until:
                del corrections[place]
        for (lot, _), (run, _) in corrections.items():
            if not self.rebased[run].value:
                entities.setdefault(lot, [])
        found = {}
        for lot in entities.keys() - retired:
            best = found[lot] = {}
            for name in FIELDS[:-1]:
                said = self.said(entities[lot], name, view)
                run, value = corrections.get((lot, name), (None, None))
                if run and self.rebased[run].value == said.value:
                    best[name] = value, run
                elif said.value:
                    best[name] = said.value, said.identity
            if "zone" in best and "area" in best:
                best["label"] = best["zone"][0] + best["area"][0], (best["zone"][1], best["area"][1])
        return found

    # What lapses

    def known(self, source, run):
        """The releases up to the last that a decision could have seen."""
        series = self.series(source)
        return series[: max((n + 1 for n, one in enumerate(series) if one.run < run), default=0)]

    def returns(self, source, key, run):
        """The days on which a key came back after a decision, having vanished."""
        known, seen, gone = self.known(source, run), False, False
        for release in self.series(source):
            if has_key(release, key):
                if gone and release not in known:
                    yield release.day
                seen, gone = True, False
            elif seen and release.complete:
                gone = True

    def said_on(self, day, view, lot, name):
        survivor = self.attachment(day)[1]
        records = self.by_entity(day, view).get(survivor(lot), [])
        said, leads = self.said(records, name, view), {}
        for record in sorted(records, key=self.record_order, reverse=True):
            source, values = record.source, self.values(record.row)
            if not said.value and name in STATED[source] and source in {"sales", "worker"} - self.combine:
                leads[source] = record.row.key, [values[name] for name in STATED[source]]
        if name == "price":
            leads[""] = said.identity[1:3], self.said(records, "sold", view).value
        return said._replace(leads=leads)

    def review(self):
        self.periods, self.vague = {}, set()
        standing = self.standing()
        for run, (kind, record, *rest) in standing.items():
            if kind in ("match", "unmatch"):
                source, key = record.split(":")
                since, until = FIRST_DAY, NEVER
                if kind == "match":
                    since, until = self.while_it_names_the_same(source, key, rest[0], run)
                self.periods[run] = since, min(until, *self.returns(source, key, run), NEVER)
        for run, (kind, *rest) in standing.items():
            if kind == "correct":
                lot, name, _, was, keys = rest
                returns = [day for source, key in keys if self.speaks(source) for day in self.returns(source, key, run)]
                until = self.lapse(run, lot, name, was)
                since, led_until = self.while_its_sale_leads(run, lot, name)
                until = min(until, led_until if until != NEVER else NEVER, *returns)
                self.periods[run] = since, until

    def while_it_names_the_same(self, source, key, target, run):
        versions, fresh_start = [], 0
        for index, release in enumerate(self.series(source)):
            fresh_start = index if release.complete else fresh_start
            if rows := [row._replace(effective=row.effective or release.day) for row in release.rows if row.key == key]:
                versions.append((fresh_start, max(row.effective for row in rows), release, rows))
        versions = [(release, rows) for *_, release, rows in sorted(versions)]
        known = [n for n, (release, _) in enumerate(versions) if release in self.known(source, run)]
        begun = [n for n in known if min(row.effective for row in versions[n][1]) <= self.today]
        if not versions:
            return FIRST_DAY, NEVER
        seen = begun[-1] if begun else known[0] if known else 0
        same = {target, *(row.lot for row in versions[seen][1])}
        others = [[row.effective for row in rows if row.lot not in same] for _, rows in versions]
        since = [min(row.effective for row in versions[n + 1][1]) for n in range(seen) if others[n]]
        until = [min(days) for days in others[seen + 1 :] if days]
        return since[-1] if since else FIRST_DAY, until[0] if until else NEVER

    def while_its_sale_leads(self, run, lot, name):
        corrected, days = self.rebased[run], sorted({FIRST_DAY, *(day for day in self.days if day <= self.today)})
        said = {day: self.said_on(day, self.everything(), lot, name) for day in days}
        own = max((day for day in days if corrected.same(said[day])), default="")
        others = [day for day in days if corrected.same_value(said[day]) and not corrected.same(said[day])]
        since = max((following for day, following in pairwise(days) if day in others and day < own), default=FIRST_DAY)
        return since, min((day for day in others if day > own), default=NEVER)

    def lapse(self, run, lot, name, was):
        """Each day's publications are let in as that day comes."""
        known = {source: self.known(source, run) for source in SOURCES}

        def heard(source, release):
            return min(release.day, self.today) if source in ("sales", "worker") else release.day

        corrected = self.rebased[run] = self.said_on(self.today, known, lot, name)
        if not corrected.same_value(was):
            self.vague.add(run)
            corrected = self.rebased[run] = self.said_on(self.today, self.everything(), lot, name)
            if not corrected.same_value(was):
                self.rebased[run] = was
                return FIRST_DAY
        days = [heard(corrected.source, release) for release in known.get(corrected.source, ())]
        floor = max((day for day in days if day <= self.today), default=FIRST_DAY)
        for day in sorted(day for day in self.days if day >= (self.today if run in self.vague else floor)):
            view = {s: [r for r in self.series(s) if r in known[s] or heard(s, r) <= day] for s in SOURCES}
            now = self.said_on(day, view, lot, name)
            if not (corrected.same(now) or (day <= self.today and now.same(self.said_on(day, known, lot, name)))):
                return day
        return NEVER


def has_key(release, key):
    return any(row.key == key for row in release.rows)


def newest(records):
    return max(record.date for record in records)


def later(day):
    """Sorts the latest first."""
    return -int(day.replace("-", ""))
