"""Random histories of parcels, sales and districts: both resolvers must agree with a plain model of the joins.

test_model.py holds each entity's own values to its model. This one starts from those, and works out the rest.
"""

import math
import os
import random
import statistics
from decimal import Decimal
from fractions import Fraction

import pytest
from samples import delimited

from muniment import InputError, NotFoundError

IDS = {"parcel": list("ABCD"), "sale": [f"s{n}" for n in range(9)], "district": ["R1", "R2", "C1"]}
OWN = {"parcel": ["zone"], "sale": ["parcel", "price", "sold"], "district": ["height"]}
DAYS, RUNS = [f"20{year}-06-01" for year in range(11, 20, 2)], 9
PROJECT = """
kind = "parcel"

[fields]
zone = {{ type = "text", refers = "district" }}
height = {{ type = "decimal", unit = "m", derive = "zone.height" }}
sales = {{ type = "integer", over = "sale.parcel", derive = "count(*)" }}
last_price = {{ type = "decimal", over = "sale.parcel", derive = "arg_max(price, sold) FILTER (sold > '2000-01-01')" }}
cheapest_day = {{ type = "date", over = "sale.parcel", derive = "arg_min(sold, price)" }}
paid_days = {{ type = "integer", over = "sale.parcel", derive = "count(sold) FILTER (price > 0)" }}
usual = {{ type = "decimal", derive = "zone.median" }}

[kinds.sale.fields]
parcel = {{ type = "text", refers = "parcel" }}
price = "decimal"
sold = "date"
zone = {{ type = "text", refers = "district", derive = "parcel.zone" }}

[kinds.district.fields]
height = {{ type = "decimal", unit = "ft" }}
median = {{ type = "decimal", over = "sale.zone", derive = "median(price) FILTER (price > 0)" }}
upper = {{ type = "decimal", over = "sale.zone", derive = "quantile_disc(price, 0.7)" }}
total = {{ type = "decimal", over = "sale.zone", derive = "sum(price)" }}
mean = {{ type = "decimal", places = 2, over = "sale.zone", derive = "avg(price)" }}
days = {{ type = "integer", over = "sale.zone", derive = "count(DISTINCT sold)" }}
busiest = {{ type = "integer", over = "parcel.zone", derive = "max(sales)" }}

[sources.parcel]
releases = {{ {parcel} }}
jurisdiction = "j"
key = "id"
guards = {{ vanished = 1, blank_rise = 2 }}
fields.zone = "zone"

[sources.sale]
kind = "sale"
releases = {{ {sale} }}
jurisdiction = "j"
key = "id"
effective = "effective"
guards = {{ vanished = 1, blank_rise = 2 }}
fields = {{ parcel = "parcel", price = {{ from = "price", format = "1,234.5" }}, sold = "sold" }}

[sources.district]
kind = "district"
releases = {{ {district} }}
jurisdiction = "j"
key = "id"
guards = {{ vanished = 1, blank_rise = 2 }}
fields.height = "height"
"""
CHOICES = {
    "zone": [*IDS["district"], "R1", "R1", "X9", ""],
    "parcel": [*IDS["parcel"], "A", "A", "nowhere", ""],
    "price": [
        "0",
        "9",
        "10",
        "10",
        "0.1",
        "-3.25",
        "12345678901234567890123456789.5",
        "12345678901234567890123456789.4",
        "",
    ],
    "sold": ["1999-01-01", "2020-01-01", "2020-01-01", "2021-05-05", ""],
    "height": ["35", "50.5", ""],
    "effective": [*DAYS, ""],
}


def plain(number):
    """Canonical text of a fraction that ends."""
    places = next(n for n in range(40) if (number * 10**n).denominator == 1)
    return f"{Decimal(f'{number * 10**places}e-{places}'):f}"


def joined(own, merged):
    """Every value with its identity, from each kind's own. A cell is a value, and all that its token may depend on."""
    found = {kind: {name: dict(cells) for name, cells in entities.items()} for kind, entities in own.items()}

    def survivor(kind, name):
        return survivor(kind, merged[kind, name]) if (kind, name) in merged else name

    def follow(kind, field, reference, target, theirs, convert=str):
        for cells in found[kind].values():
            other = found[target].get(survivor(target, cells[reference][0]), {}) if reference in cells else {}
            if theirs in other:
                cells[field] = convert(other[theirs][0]), (field, cells[reference], other[theirs])

    def aggregate(
        kind, field, over, reference, read, function, rested_on=lambda rows: [[True] * len(row) for row in rows]
    ):
        for name, cells in found[kind].items():
            members = [
                (member, one)
                for member, one in sorted(found[over].items())
                if reference in one and survivor(kind, one[reference][0]) == name
            ]
            rows = [[one[name][0] if name in one else None for name in read] for _, one in members]
            value = function(rows)
            if value is not None:
                chained = [
                    (
                        member,
                        one[reference],
                        *(one.get(name) if used else None for name, used in zip(read, flags, strict=True)),
                    )
                    for (member, one), flags in zip(members, rested_on(rows), strict=True)
                ]
                cells[field] = str(value), (field, name, *chained)

    def of_prices(function, keep=lambda price: True):
        def of_rows(rows):
            prices = sorted(filter(keep, (Fraction(price) for [price] in rows if price)))
            return function(prices) if prices else None

        return of_rows

    def last(rows):
        recent = [row for row in rows if row[1] and row[1] > "2000-01-01"]
        return max(recent, key=lambda row: row[1], default=[None])

    def cheapest(rows):
        return min((row for row in rows if row[0]), key=lambda row: Fraction(row[0]), default=[None, None])

    def mean(prices):
        return f"{Decimal(f'{round(statistics.mean(prices) * 100)}e-2'):f}"

    follow("parcel", "height", "zone", "district", "height", lambda feet: plain(Fraction(feet) * Fraction("0.3048")))
    follow("sale", "zone", "parcel", "parcel", "zone")
    aggregate("parcel", "sales", "sale", "parcel", [], len)
    aggregate(
        "parcel",
        "last_price",
        "sale",
        "parcel",
        ["price", "sold"],
        lambda rows: last(rows)[0],
        lambda rows: [[row is last(rows), True] for row in rows],
    )
    aggregate(
        "parcel",
        "cheapest_day",
        "sale",
        "parcel",
        ["price", "sold"],
        lambda rows: cheapest(rows)[1],
        lambda rows: [[True, row is cheapest(rows)] for row in rows],
    )
    aggregate(
        "parcel",
        "paid_days",
        "sale",
        "parcel",
        ["price", "sold"],
        lambda rows: sum(bool(sold and Fraction(price or 0) > 0) for price, sold in rows),
        lambda rows: [[True, Fraction(price or 0) > 0] for price, _ in rows],
    )
    for field, function in {
        "median": of_prices(lambda prices: plain(statistics.median(prices)), lambda price: price > 0),
        "upper": of_prices(lambda prices: plain(prices[math.ceil(Fraction(7, 10) * len(prices)) - 1])),
        "total": of_prices(lambda prices: plain(sum(prices))),
        "mean": of_prices(mean),
    }.items():
        aggregate("district", field, "sale", "zone", ["price"], function)
    aggregate("district", "days", "sale", "zone", ["sold"], lambda rows: len({day for [day] in rows if day}))
    aggregate(
        "district", "busiest", "parcel", "zone", ["sales"], lambda rows: max((int(n) for [n] in rows), default=None)
    )
    follow("parcel", "usual", "zone", "district", "median")
    return found


class History:
    def __init__(self, town, seed):
        self.town, self.rng = town, random.Random(seed)
        self.unused = [f"20{year}-0{month}-01" for year in range(10, 20) for month in (1, 9)]
        self.releases = {kind: [] for kind in IDS}
        self.rows = {kind: {} for kind in IDS}
        self.merges, self.reverted = {}, {}

    def release(self, kind):
        rng, rows = self.rng, self.rows[kind]
        day = self.unused.pop(rng.choice([0, 0, 1, 3]))
        columns = [*OWN[kind], "effective"]
        for name in IDS[kind]:
            if name not in rows or rng.random() < 0.25:
                rows[name] = [rng.choice(CHOICES[column]) for column in columns]
        kept = [[name, *row, day] for name, row in rows.items() if rng.random() < 0.9 or name == IDS[kind][0]]
        self.town.write(f"{day}.csv", delimited([["id", *columns, "noise"], *rng.sample(kept, len(kept))]))
        self.releases[kind].append(day)

    def build(self):
        listed = {kind: ", ".join(f'{day} = "{day}.csv"' for day in days) for kind, days in self.releases.items()}
        self.town.write("muniment.toml", PROJECT.format(**listed))
        return self.town.build().position

    def step(self):
        """Returns the run, or None if it was refused."""
        rng, kind = self.rng, self.rng.choice(["parcel", "parcel", "sale", "sale", "district"])
        own, (one, other), day = self.town.of_kind(kind), rng.sample(IDS[kind], 2), rng.choice(DAYS)
        action = rng.choice(["release"] * 3 + ["correct"] * 3 + ["merge", "merge", "split", "withdraw", "revert"])
        try:
            if action == "release":
                self.release(kind)
                return self.build()
            if action == "correct":
                field = rng.choice(OWN[kind])
                return own.correct(one, field, rng.choice(CHOICES[field]), reason="at random").position
            if action == "merge":
                run = own.merge(one, other, reason="at random", effective=day).position
                self.merges[run] = kind, one, other, day
                return run
            if action == "split":
                return own.split(one, [f"{one}1", f"{one}2"], reason="at random", effective=day).position
            if action == "withdraw":
                return own.withdraw(f"{kind}@{rng.choice(self.releases[kind])}", reason="at random").position
            undone = rng.choice([0, *self.merges])
            self.reverted[undone] = own.revert(undone, reason="at random").position
            return self.reverted[undone]
        except (InputError, NotFoundError):
            return None

    def merged(self, run, day):
        return {
            (kind, one): other
            for made, (kind, one, other, since) in self.merges.items()
            if made <= run < self.reverted.get(made, math.inf) and since <= day
        }


def in_bulk(town, kind, **when):
    rows = town.of_kind(kind).sql_rows("FROM entities", **when).rows
    fields = [name for name in (rows[0] if rows else ()) if f"{name}_token" in rows[0]]
    return {row["entity"]: {name: (row[name], row[f"{name}_token"]) for name in fields if row[name]} for row in rows}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "2"))))
def test_followed_and_aggregated_values_agree_with_the_model_at_every_run(town, seed):
    history = History(town, seed)
    for kind in IDS:
        history.release(kind)
    runs = [history.build()]
    while len(runs) < RUNS:
        runs += filter(None, [history.step()])

    identities, tokens, issued = {}, {}, {}
    for run in runs:
        day = history.rng.choice([*DAYS, "2030-01-01", "2030-01-01"])
        found = {kind: in_bulk(town, kind, known_at=run, as_of=day) for kind in IDS}
        own = {
            kind: {
                name: {field: cells[field] for field in OWN[kind] if field in cells} for name, cells in entities.items()
            }
            for kind, entities in found.items()
        }
        for kind, entities in joined(own, history.merged(run, day)).items():
            for name, expected in entities.items():
                cells, place = found[kind][name], (run, day, kind, name)
                assert {f: value for f, (value, _) in cells.items()} == {f: v for f, (v, _) in expected.items()}, place
                shown = town.of_kind(kind).show(name, known_at=run, as_of=day).fields
                assert {f: (one.value, one.token) for f, one in shown.items() if one.token} == cells, place
                for field, (value, token) in cells.items():
                    # A token changes when, and only when, something that it rests on does.
                    identity = repr(expected[field])
                    assert identities.setdefault(token, identity) == identity, place
                    assert tokens.setdefault(identity, token) == token, place
                    if field not in OWN[kind]:
                        issued[token] = field, value

    for token in history.rng.sample(sorted(issued), 12):
        answer = town.why(token)
        assert (answer.field, answer.value) == issued[token] and not town.replay(token).failures
