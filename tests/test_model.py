"""Random publications, stamps, repairs and decisions: both resolvers must agree with the model in model.py."""

import os
import random
from copy import deepcopy

import pytest
from model import FIELDS, MIN_OVERLAP, NEVER, Model, Release, Row
from samples import delimited
from shapely import box

from muniment import InputError, NotFoundError
from muniment.build import merging
from muniment.model import clock
from muniment.read import versions
from muniment.store import pages, transaction

LOTS, ZONES, RUNS = list("ABCD"), ["R1", "R2", "C1"], 12
PROJECT = """
[fields]
zone = {{ type = "text", required = true, prefer = ["map"] }}
district = {{ type = "text", required = true }}
area = {{ type = "integer", required = true, prefer = "newest" }}
double = {{ type = "integer", required = true, derive = "area * 2" }}
price = {{ type = "integer", required = true, prefer = "confidence" }}
sold = {{ type = "text", required = true, with = "price" }}
label = {{ type = "text", required = true, derive = "zone || area", across = true }}
shape = "geometry"

[sources.roll]
releases = {{ {roll} }}
jurisdiction = "j"
key = "key"
combine = {roll_combines}
guards = {{ vanished = 1, blank_rise = 2 }}
fields.zone = "zone"
fields.area = "area"
fields.district = {{ from = "zone", lookup = {{ table = "t.csv", match = "z", take = "d" }} }}
fields.shape = {{ from = "shape", crs = "EPSG:4326" }}

[sources.sales]
releases = {{ {sales} }}
jurisdiction = "j"
mode = "{mode}"
key = "key"
entity = "lot"
effective = "effective"
confidence = "confidence"
combine = {sales_combines}
guards = {{ vanished = 1, blank_rise = 2 }}
fields = {{ price = "price", sold = "sold", area = "area" }}

[sources.map]
releases = {{ {map} }}
jurisdiction = "j"
key = "key"
place = {{ from = "shape", crs = "EPSG:4326", min_overlap = {min_overlap} }}
guards = {{ vanished = 1, blank_rise = 2 }}
fields = {{ zone = "zone" }}
"""


def wkt(stretch):
    # A tenth of a degree is added, so that the text of shapes sorts as their starts do.
    return (
        box(0.11 + stretch.start / 1000 + 0.0001, 0, 0.11 + stretch.stop / 1000 + 0.0001, 0.001).wkt if stretch else ""
    )


class Driver:
    """Does each thing to the project and to the model. A step gives its run, and the causes that `diff` may name."""

    def __init__(self, town, seed, monkeypatch):
        self.town, self.rng, self.patch = town, random.Random(seed), monkeypatch
        self.sales_mode = ["updates", "snapshot"][seed % 2]
        past = [f"20{year}-0{month}-01" for year in range(10, 20) for month in (1, 3, 5, 7, 9)]
        self.dates = self.rng.sample(past, 5)
        self.unused = sorted([*past, *(f"209{year}-01-01" for year in range(4))])
        today = clock.day_of(clock.now())
        self.model = Model(today, [today, *self.dates])
        self.run, self.past = 0, {}

    def day(self):
        """Mostly later than the last; but some come from the archives, and some are still to come."""
        latest = max(day for day in (*self.model.days[6:], "") if day < self.model.today)
        following = [day for day in self.unused if day > latest][:2] or self.unused
        day = self.rng.choice(following if self.rng.random() < 0.8 else self.unused)
        self.unused.remove(day)
        self.model.days.append(day)
        return day

    def row(self, source, key):
        pick = self.rng.choice
        if source == "roll":
            start = 4 * LOTS.index(key) + pick([0, 0, 1, 3])
            shape = pick([range(start, start + 4)] * 5 + [range(0)])
            return Row(key, key, zone=pick([*ZONES, ""]), area=pick(["9", "10", ""]), shape=shape)
        if source == "map":
            start = self.rng.randrange(15)
            return Row(key, zone=pick(ZONES[:2]), shape=range(start, start + pick([1, 1, 2, 3, 6])))
        sale = Row(key, pick(LOTS[:3]), pick([*self.dates, ""]), price=pick(["5", "70", "8", ""]), sold=pick("xyz "))
        sale = sale._replace(sold=sale.sold.strip())
        if source == "worker":
            return sale._replace(effective=pick(self.dates), price=sale.price or "6")
        return sale._replace(confidence=pick([0.5, 1, 2]), area=pick(["9", "11", ""]))

    def rows(self, source, complete):
        rng, keys = self.rng, {"roll": LOTS, "map": "abcdefghi"}.get(source, "pqrs")
        kept = [row for last in self.model.series(source)[-1:] for row in last.rows if complete and rng.random() < 0.75]
        again = 0.15 if source in ("roll", "sales") else 0
        new = [key for key in keys if rng.random() < (again if key in (row.key for row in kept) else 0.75)]
        new += [key for key in new if rng.random() < again]
        rows = kept + [self.row(source, key) for key in new] or [self.row(source, keys[0])]
        rng.shuffle(rows)
        return rows

    def release(self, source, rows=None):
        day, complete = self.day(), source != "sales" or self.sales_mode == "snapshot"
        rows = rows or self.rows(source, complete)
        self.model.releases[source].append(Release(day, self.run + 1, rows, complete))
        cells = [(*row[:-1], wkt(row.shape), day) for row in rows]
        self.town.write(f"{day}.csv", delimited([(*Row._fields, "noise"), *cells]))

    def build(self):
        model = self.model
        self.town.write("t.csv", delimited([("z", "d"), *model.table.items()]))
        settings = {"mode": self.sales_mode, "min_overlap": MIN_OVERLAP}
        for name, releases in model.releases.items():
            settings[name] = ", ".join(f'{release.day} = "{release.day}.csv"' for release in releases)
            settings[f"{name}_combines"] = str(name in model.combine).lower()
        self.town.write("muniment.toml", PROJECT.format(**settings))
        built = self.town.build()
        assert not built.held
        return built.run

    def publish(self):
        """One to three releases in one build. The model does not know which came together."""
        for _ in range(self.rng.randint(1, 3)):
            self.release(self.rng.choice(["roll", "roll", "sales", "sales", "map"]))
        return self.build(), {"source", "match"}

    def there_and_back(self):
        """The roll says something else of every lot, and then what it said before, in one build."""
        for last in self.model.series("roll")[-1:]:
            self.release("roll", [row._replace(zone="C1", area="12") for row in last.rows])
            self.release("roll", last.rows)
        return self.build(), {"source", "match"}

    def reuse_keys(self):
        """The feed gives its keys to other lots: in observations of today, or in some that are older than any."""
        effective = self.rng.choice(["", "", min(self.dates)])
        self.release("sales", [self.row("sales", key)._replace(effective=effective, price="99") for key in "pqrs"])
        return self.build(), {"source", "match"}

    def stamp(self):
        day, complete = self.day(), self.rng.random() < 0.3
        rows = self.rows("worker", complete)
        try:
            with self.town.run() as run:
                fields, guards = {"price": "P", "sold": "S"}, {"vanished": 1, "blank_rise": 2}
                source = run.source("worker", jurisdiction="j", fields=fields, published=day, guards=guards)
                page = source.capture(repr((day, rows)).encode(), name="page.bin")
                for number, row in enumerate(rows, 1):
                    raw = {"P": row.price, "S": row.sold}
                    record = page.record(row.lot, raw, place=f"item {number}", key=row.key, effective=row.effective)
                    record.stamp("price", row.price)
                    record.stamp("sold", row.sold)
                if complete:
                    source.complete()
        except InputError as error:
            assert "was withdrawn" in error.problem
            return None, set()
        self.model.releases["worker"].append(Release(day, self.run + 1, rows, complete))
        return run.result.run, {"source"}

    def repair(self):
        self.model.table[self.rng.choice(ZONES)] = self.rng.choice(["low", "mid", "high"])
        return self.build(), {"rule", "match"}

    def combine(self):
        self.model.combine ^= {self.rng.choice(["roll", "sales"])}
        return self.build(), {"selection", "match"}

    def upgrade(self):
        self.model.reader += 1
        self.patch.setitem(versions.VERSIONS, "delimited", versions.VERSIONS["delimited"] + 1)
        return self.build(), {"reader", "match"}

    def correct(self):
        model, name = self.model, self.rng.choice(["zone", "district", "area", "price"])
        view, value = model.everything(), str(100 + self.run)
        records = model.by_entity(model.today, view)
        lot = self.rng.choice(sorted(records) or LOTS)
        if any(one[0] == "correct" and one[2] == name for one in model.decisions.values()):
            return None, set()  # the model leaves out corrections that are made afresh
        try:
            decided = self.town.correct(lot, name, value, reason="at random")
        except NotFoundError:
            return None, set()
        lot = model.attachment(model.today)[1](lot)
        keys = {(record.source, record.row.key) for record in records.get(lot, ())}
        model.decisions[self.run + 1] = "correct", lot, name, value, model.said_on(model.today, view, lot, name), keys
        return decided.run, {"decision"}

    def decide(self):
        rng, model = self.rng, self.model
        lot, other = rng.sample([*LOTS, "X"], 2)
        record = rng.choice([f"roll:{rng.choice(LOTS)}", *(f"sales:{key}" for key in "pq")])
        source = rng.choice([name for name in model.releases if model.releases[name]])
        kind, *given = rng.choice(
            [
                *[("match", record, lot)] * 2,
                ("unmatch", record, lot),
                ("unmatch", f"map:{rng.choice('abcdefghi')}", lot),
                ("merge", lot, other),
                ("split", lot, [other, rng.choice([lot, "X"])], rng.choice(self.dates)),
                ("withdraw", rng.choice([source, *(f"{source}@{one.day}" for one in model.releases[source] * 2)])),
                ("revert", rng.choice([0, *model.decisions])),
            ]
        )
        arguments, options = (given[:2], {"effective": given[2]}) if kind == "split" else (given, {})
        try:
            decided = getattr(self.town, kind)(*arguments, reason="at random", **options)
        except (InputError, NotFoundError):
            return None, set()
        since = [decided.decision.effective or ""] if kind == "match" else []
        model.decisions[self.run + 1] = kind, *given, *since
        return decided.run, {"match", "decision"}

    def recorded(self):
        self.run += 1
        self.model.review()
        self.past[self.run] = deepcopy(self.model)


def in_bulk(town, **when):
    """What the resolver of whole tables delivers."""
    rows = town.sql_rows("FROM entities", **when).rows
    return {row["entity"]: {name: (row[name], row[f"{name}_token"]) for name in FIELDS if row[name]} for row in rows}


def one_by_one(town, entities, **when):
    """What the resolver of single entities explains."""
    shown = {lot: town.show(lot, **when).fields for lot in entities}
    return {
        lot: {name: (own[name].value, own[name].token) for name in FIELDS if own[name].value}
        for lot, own in shown.items()
    }


def flat(answers, part):
    return {(lot, name): found[part] for lot, fields in answers.items() for name, found in fields.items()}


def check_diff(driver, before, after, possible):
    old, new, diff = flat(before, 1), flat(after, 1), driver.town.diff(driver.run)
    changed = {
        (f"j/{lot}", name, old.get((lot, name)), new.get((lot, name))) for (lot, name), _ in old.items() ^ new.items()
    }
    assert {(c.entity, c.field, c.before.token, c.after.token) for c in diff.changes if c.field != "shape"} == changed
    if any(decision[0].endswith("match") for decision in driver.model.decisions.values()):
        possible |= {"match", "decision"}  # a manual match may have lapsed
    assert all(change.causes and possible.issuperset(change.causes) for change in diff.changes), diff.by_cause


def live(driver):
    for source in ("roll", "sales", "map"):
        driver.release(source)
    driver.build()
    driver.recorded()
    before = in_bulk(driver.town)
    steps = [driver.publish] * 8 + [driver.decide] * 9 + [driver.correct] * 5 + [driver.stamp] * 3
    steps += [driver.reuse_keys, driver.repair, driver.upgrade, driver.combine]
    while driver.run < RUNS:
        last = driver.model.decisions.get(driver.run, [None])[0]
        tempt_a_lapse = {"correct": driver.there_and_back, "match": driver.reuse_keys}.get(last)
        step = tempt_a_lapse if tempt_a_lapse and driver.rng.random() < 0.6 else driver.rng.choice(steps)
        run, possible = step()
        if run:
            driver.recorded()
            check_diff(driver, before, before := in_bulk(driver.town), possible)


@pytest.mark.parametrize("seed", range(0, 3 * int(os.environ.get("MODEL_SEEDS", "2")), 3))
def test_the_store_agrees_with_the_model_at_every_run(town, seed, monkeypatch):
    if seed % 4:  # so that these few runs fill pages, and have merged copies with some tables left apart
        monkeypatch.setattr(pages, "SIZES", (4, 2))
        monkeypatch.setattr(merging, "SPANS", (4, 2) if seed % 2 else (6, 3))
        monkeypatch.setattr(merging, "SMALL", 6)
        monkeypatch.setattr(transaction, "PREFIXES_FILED", 2)
    live(driver := Driver(town, seed, monkeypatch))
    identities, issued = {}, {}
    for run, model in driver.past.items():
        for day in (model.today, driver.rng.choice([*model.days, "2099-01-01"])):
            if day != model.today and model.vague:
                continue
            found, expected = in_bulk(town, known_at=run, as_of=day), model.answers(day)
            assert (flat(found, 0), found.keys()) == (flat(expected, 0), expected.keys()), (run, day)
            assert one_by_one(town, found, known_at=run, as_of=day) == found, (run, day)
            for (lot, name), token in flat(found, 1).items():
                assert identities.setdefault(token, expected[lot][name][1]) == expected[lot][name][1]
                issued[token] = name, found[lot][name][0]
    last = driver.model
    lapsed = {run for run, (_, until) in last.periods.items() if until <= last.today and until != NEVER}
    assert {item.decision.run for item in town.review().lapsed} <= lapsed
    assert town.conflicts().count == sum(
        any(rival.disputes for rival in answer.competing)
        for lot in in_bulk(town)
        for answer in town.show(lot).fields.values()
    )
    if seed % 8 < 2:
        check_proofs(driver, issued)


def check_proofs(driver, issued):
    town = driver.town
    for token, (name, value) in issued.items():
        answer = town.why(token)
        assert (answer.token, answer.field, answer.value) == (token, name, value)
    logged = town.sql("SELECT token FROM audit_log")["token"].to_pylist()
    assert len(logged) == len(set(logged))
    assert {token for token, (name, _) in issued.items() if name != "label"} <= set(logged)
    town.export(town.folder / "then.csv", known_at=(run := driver.rng.randint(RUNS // 2, RUNS)))
    audit = town.audit(town.folder / "then.csv")
    assert audit.with_path == audit.sampled == len(flat(driver.past[run].answers(driver.model.today), 0)), (
        audit.failures
    )
    assert town.verify().ok
    assert not town.replay_all().failures
