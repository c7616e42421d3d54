"""Random publications, repairs and decisions, against a plain model that keeps everything and recomputes it all."""

import os
import random
from copy import deepcopy
from dataclasses import dataclass, field

import pytest
from samples import delimited

from muniment import InputError, NotFoundError
from muniment.read import versions

LOTS, ZONES, TODAY = list("ABCDE"), ["R1", "R2", "C1"], "2099-01-01"
FIELDS = ("zone", "district", "area", "double", "label")
PROJECT = """
[fields]
zone = {{ type = "text", required = true }}
district = {{ type = "text", required = true }}
area = {{ type = "integer", required = true, prefer = "newest" }}
double = {{ type = "integer", required = true, derive = "area * 2", prefer = "newest" }}
label = {{ type = "text", required = true, derive = "zone || area", across = true }}

[sources.roll]
releases = {{ {roll} }}
jurisdiction = "j"
key = "key"
guards = {{ vanished = 1, blank_rise = 2 }}
fields.zone = "zone"
fields.area = "area"
fields.district = {{ from = "zone", lookup = {{ table = "t.csv", match = "z", take = "d" }} }}

[sources.sales]
releases = {{ {sales} }}
jurisdiction = "j"
mode = "updates"
key = "key"
entity = "lot"
guards = {{ blank_rise = 2 }}
fields = {{ area = "area" }}
"""


@dataclass
class Model:
    captures: dict = field(default_factory=lambda: {"roll": {}, "sales": {}})
    """Source to date to the run that loaded it and its rows: key, entity, zone, area."""
    table: dict = field(default_factory=lambda: {"R1": "low", "R2": "mid"})
    reader: int = 1
    decisions: dict = field(default_factory=dict)
    lapsed: dict = field(default_factory=dict)
    """A manual match's run to the run in which it lapsed, and the date from which."""

    def undone(self):
        undone = set()
        for run in sorted(self.decisions, reverse=True):
            if self.decisions[run][0] == "revert" and run not in undone:
                undone.add(self.decisions[run][1])
        return undone

    def standing(self):
        return {run: decision for run, decision in self.decisions.items() if run not in self.undone()}

    def series(self, source):
        withdrawn = [decision[1] for decision in self.standing().values() if decision[0] == "withdraw"]
        return [
            (day, *self.captures[source][day])
            for day in sorted(self.captures[source])
            if f"{source}@{day}" not in withdrawn
        ]

    def lapse_date(self, run):
        cause, day = self.lapsed.get(run, (None, None))
        return None if cause in self.undone() or ("withdraw", f"roll@{day}") in self.standing().values() else day

    def review(self, now):
        for run, (kind, record, *_) in self.standing().items():
            if kind in ("match", "unmatch") and record.startswith("roll:") and not self.lapse_date(run):
                series = self.series("roll")
                present = [any(f"roll:{row[0]}" == record for row in rows) for *_, rows in series]
                known = max((n for n, (_, loaded, _) in enumerate(series) if loaded < run), default=-1)
                returns = [
                    n
                    for n in range(max(known + 1, 1), len(series))
                    if present[n] and not present[n - 1] and any(present[:n])
                ]
                if returns:
                    self.lapsed[run] = now, series[returns[0]][0]

    def claims(self, source, as_of):
        """For each standing row: its key, entity and date, and each field's value with what makes its token."""
        rows = {}
        for day, _, published in self.series(source):
            if day <= as_of:
                new = {}
                for key, lot, zone, area in published:
                    values = {
                        "zone": zone,
                        "district": self.table.get(zone),
                        "area": area,
                        "double": area and str(2 * int(area)),
                    }
                    earlier = [made for *_, made in rows.get(key, [])]
                    made = {}
                    for name, value in values.items():
                        raw = zone if name in ("zone", "district") else area
                        start = next((old[name][2] for old in earlier if name in old and old[name][1] == raw), day)
                        if value:
                            made[name] = value, raw, start
                    new.setdefault(key, []).append((lot, day, made))
                rows = new if source == "roll" else rows | new
        return [(key, *row) for key, group in rows.items() for row in group]

    def answers(self, as_of):
        matched, barred, merged, retired, children = {}, {}, {}, set(), set()

        def survivor(lot):
            return survivor(merged[lot]) if lot in merged else lot

        standing = self.standing()
        for run, (kind, first, *rest) in standing.items():
            if (self.lapse_date(run) or "9999") <= as_of:
                continue
            if kind == "match" and rest[1] <= as_of:
                matched[first], barred[first] = rest[0], set()
            elif kind == "unmatch":
                barred.setdefault(first, set()).add(rest[0])
            elif kind == "merge" and survivor(first) != survivor(rest[0]):
                merged[first] = rest[0]
            elif kind == "split" and rest[1] <= as_of:
                children |= set(rest[0])
                for child in rest[0]:
                    if survivor(child) == first:
                        merged.pop(child, None)
                retired |= {first} - set(rest[0])
        contenders = {survivor(child): [] for child in children}
        for source in self.captures:
            for key, lot, day, made in (
                self.claims(source, as_of) if ("withdraw", source) not in standing.values() else ()
            ):
                lot = survivor(matched.get(f"{source}:{key}", lot))
                if lot not in map(survivor, barred.get(f"{source}:{key}", ())):
                    contenders.setdefault(lot, []).append((source, key, day, made))
        found = {}
        for lot in contenders.keys() - retired:
            best = found[lot] = {}
            for name in FIELDS[:4]:
                stating = [(source, key, day, made[name]) for source, key, day, made in contenders[lot] if name in made]
                stating.sort(
                    key=lambda claim: (
                        claim[1],
                        claim[3][0].zfill(9) if name in ("area", "double") else claim[3][0],
                        claim[3][1],
                    )
                )
                for source, key, _, (value, raw, start) in sorted(stating, key=lambda claim: claim[2], reverse=True)[
                    :1
                ]:
                    best[name] = (
                        value,
                        (name, source, key, raw, start, self.reader, name == "district" and str(self.table)),
                    )
            if "zone" in best and "area" in best:
                best["label"] = best["zone"][0] + best["area"][0], (best["zone"][1], best["area"][1])
        return found


class Driver:
    def __init__(self, town, seed, monkeypatch):
        self.town, self.rng, self.patch, self.model = town, random.Random(seed), monkeypatch, Model()
        self.days = self.rng.sample([f"20{year}-0{month}-01" for year in range(10, 20) for month in range(1, 10)], 90)
        self.run, self.past = 0, {}

    def build(self):
        model = self.model
        self.town.write("t.csv", delimited([("z", "d"), *model.table.items()]))
        releases = {name: ", ".join(f'{day} = "{day}.csv"' for day in days) for name, days in model.captures.items()}
        self.town.write("muniment.toml", PROJECT.format(**releases))
        built = self.town.build()
        assert not built.held
        return built.run

    def release(self, source):
        rng, day = self.rng, self.days.pop()
        if source == "roll":
            last = [row for _, _, rows in self.model.series(source)[-1:] for row in rows if rng.random() < 0.8]
            lots = [lot for lot in LOTS if rng.random() < (0.15 if lot in (row[0] for row in last) else 0.7)] or LOTS[
                :1
            ]
            rows = last + [(lot, lot, rng.choice([*ZONES, ""]), rng.choice(["9", "10", ""])) for lot in lots]
        else:
            rows = [(rng.choice("pqr"), rng.choice(LOTS), "", rng.choice(["9", "11", ""])) for _ in range(2)]
        rng.shuffle(rows)
        self.model.captures[source][day] = self.run + 1, rows
        self.town.write(
            f"{day}.csv", delimited([("key", "lot", "zone", "area", "noise"), *((*row, day) for row in rows)])
        )

    def publish(self):
        self.release(self.rng.choice(["roll", "roll", "sales"]))
        return self.build(), {"source", "match", "decision"} if any(
            d[0].endswith("match") for d in self.model.decisions.values()
        ) else {"source"}

    def repair(self):
        self.model.table[self.rng.choice(ZONES)] = self.rng.choice(["low", "mid", "high"])
        return self.build(), {"rule"}

    def upgrade(self):
        self.model.reader += 1
        self.patch.setitem(versions.VERSIONS, "delimited", self.model.reader)
        return self.build(), {"reader"}

    def decide(self):
        rng, model, town = self.rng, self.model, self.town
        lot, other = rng.sample([*LOTS, "X", "Y"], 2)
        record = rng.choice([f"roll:{rng.choice(LOTS)}", f"sales:{rng.choice('pqr')}"])
        source = rng.choice(list(model.captures))
        kind, *given = rng.choice(
            [
                ("match", record, lot),
                ("unmatch", record, lot),
                ("unmatch", f"roll:{lot}", lot),
                ("merge", lot, other),
                ("split", lot, [other, rng.choice([lot, "X"])], rng.choice(self.days)),
                ("withdraw", rng.choice([source, *(f"{source}@{day}" for day in model.captures[source])])),
                *[("revert", rng.choice([0, *model.decisions]))] * 2,
            ]
        )
        arguments, options = (given[:2], {"effective": given[2]}) if kind == "split" else (given, {})
        try:
            decided = getattr(town, kind)(*arguments, reason="at random", **options)
        except (InputError, NotFoundError):
            return None, set()
        model.decisions[self.run + 1] = (
            (kind, *given, decided.decision.effective or "") if kind == "match" else (kind, *given)
        )
        return decided.run, {"match", "decision"}

    def recorded(self):
        self.run += 1
        self.model.review(self.run)
        self.past[self.run] = deepcopy(self.model)


def delivered(town, **when):
    rows = town.sql_rows("FROM entities", **when).rows
    return {row["entity"]: {name: (row[name], row[f"{name}_token"]) for name in FIELDS if row[name]} for row in rows}


def flat(answers, part):
    return {(lot, name): found[part] for lot, fields in answers.items() for name, found in fields.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "2"))))
def test_the_store_agrees_with_the_model_at_every_run(town, seed, monkeypatch):
    driver = Driver(town, seed, monkeypatch)
    driver.release("roll")
    driver.release("sales")
    driver.build()
    driver.recorded()
    before = delivered(town)
    while driver.run < 14:
        step = driver.rng.choice([driver.publish] * 5 + [driver.decide] * 12 + [driver.repair, driver.upgrade])
        run, possible = step()
        if run:
            driver.recorded()
            after, diff = delivered(town), town.diff(driver.run)
            old, new = flat(before, 1), flat(after, 1)
            changed = {
                (f"j/{lot}", name, old.get((lot, name)), new.get((lot, name)))
                for (lot, name), _ in old.items() ^ new.items()
            }
            assert {(c.entity, c.field, c.before.token, c.after.token) for c in diff.changes} == changed
            assert all(change.causes and possible.issuperset(change.causes) for change in diff.changes), diff.by_cause
            before = after
    identities, issued = {}, {}
    for run, model in driver.past.items():
        for as_of in (TODAY, driver.rng.choice(driver.days)):
            found, expected = delivered(town, known_at=run, as_of=as_of), model.answers(as_of)
            assert (found.keys(), flat(found, 0)) == (expected.keys(), flat(expected, 0)), (run, as_of, model)
            for (lot, name), token in flat(found, 1).items():
                assert identities.setdefault(token, expected[lot][name][1]) == expected[lot][name][1]
                issued[token] = name, found[lot][name][0]
            for lot in driver.rng.sample(sorted(found), min(2, len(found))):
                shown = town.show(lot, known_at=run, as_of=as_of).fields
                assert {name: (a.value, a.token) for name, a in shown.items() if a.value} == found[lot]
    for token, (name, value) in issued.items():
        answer = town.why(token)
        assert (answer.token, answer.field, answer.value) == (token, name, value)
    logged = town.sql("SELECT token FROM audit_log")["token"].to_pylist()
    assert len(logged) == len(set(logged))
    assert {token for token, (name, _) in issued.items() if name != "label"} <= set(logged)
    for run in (driver.run // 2, driver.run):
        town.export(town.folder / "then.csv", known_at=run)
        audit = town.audit(town.folder / "then.csv")
        assert audit.with_path == audit.sampled == len(flat(driver.past[run].answers(TODAY), 0)), audit.failures
    assert town.verify().ok
    assert town.replay_all().ok
