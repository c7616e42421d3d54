"""Corrections, withdrawals and repairs reach joined values, deliveries, and the claims of workers that cite them."""

import os
import random
import re
from contextlib import suppress

import pytest
from lots import build_lots
from test_joins import DEEDS, PROJECT

from muniment import Field, InputError, NotFoundError
from muniment.explain import diff, history

KINDS = ("parcel", "sale", "district")
ROLL = "id,zone\n1,R1\n2,R1\n3,C1\n4,X9\n"
DISTRICTS = "code,feet\nR1,35\nC1,50\nAG,20\n"


@pytest.fixture
def lots(town):
    return build_lots(town, PROJECT, roll=ROLL, deeds=DEEDS, districts=DISTRICTS)


def release(town, file, day, content):
    """Add a release to the source whose first is `file`, and let it in."""
    town.write(f"{day}-{file}", content)
    town.edit(f'"{file}"', f'"{file}", {day} = "{day}-{file}"')
    build(town, file)


def build(town, file):
    town.build()
    name = {"roll.csv": "roll", "deeds.csv": "deeds", "districts.csv": "bylaw"}[file]
    with suppress(InputError, NotFoundError):  # unless a guard held it, there is nothing to accept
        town.accept(name, reason="it is right")


def causes(found):
    return {(one.entity_kind, one.entity[2:], one.field): one.causes for one in found.changes if one.kind == "value"}


def test_a_change_takes_the_causes_that_reached_it(lots):
    lots.correct("d4", "price", "200", reason="a slip")
    release(lots, "deeds.csv", "2025-02-01", DEEDS + "d7,3,100,2025-01-20\n")
    release(lots, "roll.csv", "2025-03-01", ROLL + "5,AG\n")
    found = lots.diff(1, lots.log().runs[0].position)
    why = causes(found)
    assert why["district", "R1", "median_price"] == why["parcel", "1", "usual"] == ["decision"]
    assert why["district", "C1", "median_price"] == why["parcel", "3", "against_usual"] == ["source"]
    assert why["parcel", "5", "sales"] == ["source"]
    assert found.by_field["district.median_price"].derived_from == ["sale.price", "sale.zone"]
    assert "district j/R1  median_price  175.175 → 150.05  (decision)" in lots.cli("diff", 2).stdout
    assert "`district j/R1`" in lots.cli("diff", 2, "--format", "markdown").stdout
    assert list(lots.json("diff", "--kind", "sale")["by_field"]) == [
        f"sale.{name}" for name in ("parcel", "zone", "price", "sold")
    ]
    lots.merge("3", "1", reason="combined", effective="2024-01-01")
    why = causes(lots.diff())
    assert why["parcel", "1", "sales"] == why["district", "C1", "median_price"] == ["match", "decision"]
    lots.edit('fields.max_height = "feet"', 'fields.max_height = { sql = "feet::INT * 2" }')
    assert causes(lots.build(plan=True).plan)["parcel", "2", "max_height"] == ["rule"]


def test_a_joined_field_is_not_worked_out_where_nothing_that_it_reads_differs(lots, monkeypatch):
    compared, real = [], diff.joined_changes
    monkeypatch.setattr(diff, "joined_changes", lambda *given: compared.extend(given[1]) or real(*given))
    release(lots, "districts.csv", "2025-02-01", DISTRICTS.replace("35", "40"))
    assert list(lots.diff().by_field) == ["max_height", "district.max_height"] and compared == ["max_height"]


def exported(town):
    cells = {}
    for kind in KINDS:
        for row in town.of_kind(kind).sql_rows("FROM entities").rows:
            for name in (name for name in row if row.get(f"{name}_token")):
                cells[kind, f"j/{row['entity']}", name] = row[name], row[f"{name}_token"]
    return cells


def random_step(town, dice, day):
    """Do something, and return the causes that it may give."""
    lot, other = dice.sample("12345", 2)
    zones, deed = ["R1", "C1", "AG", "X9"], f"d{dice.randint(1, 7)}"
    act = dice.choice(["deeds", "deeds", "roll", "districts", "correct", "correct", "merge", "split", "undo", "rule"])
    if act == "deeds":
        rows = [row for row in DEEDS.splitlines()[1:] if dice.random() < 0.8 and not row.startswith(deed)]
        rows.append(f"{deed},{lot},{dice.randint(1, 9)}00,2024-01-01")
        release(town, "deeds.csv", day, "\n".join(["deed,lot,price,day", *rows, ""]))
    elif act == "roll":
        release(
            town, "roll.csv", day, "id,zone\n" + "".join(f"{n},{dice.choice(zones)}\n" for n in "12345" if n != lot)
        )
    elif act == "districts":
        rows = [f"{zone},{dice.choice([35, 50])}\n" for zone in dice.sample(zones, 3)]
        release(town, "districts.csv", day, "code,feet\n" + "".join(rows))
    elif act == "rule":
        text = (town.folder / "muniment.toml").read_text()
        rule = f'price = {{ sql = "price::DECIMAL + {dice.randint(1, 99)}" }}, sold'
        town.write("muniment.toml", re.sub(r'price = ("price"|\{ sql.*\}), sold', rule, text))
        town.build()
        return {"rule"}
    elif act == "correct":
        cells = [(deed, "price", "77"), (deed, "parcel", lot), (lot, "zone", "AG"), ("R1", "median_price", "1")]
        town.correct(*dice.choice(cells), reason="r")
        return {"decision"}
    elif act == "merge":
        town.merge(*dice.choice([(lot, other), dice.sample(zones[:3], 2)]), reason="r", effective="2024-01-01")
    elif act == "split":
        parent = dice.choice([lot, "C1"])
        town.split(parent, [f"{parent}A", f"{parent}B"], reason="r", effective="2024-01-01")
    elif dice.random() < 0.5:
        town.withdraw(f"{dice.choice(['roll', 'deeds', 'bylaw'])}#{dice.randint(1, 2)}", reason="r")
    else:
        town.revert(town.log().runs[0].position, reason="r")
    return {"source"} if act in ("deeds", "roll", "districts") else {"match", "decision"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 1))))
def test_diff_is_the_difference_of_two_whole_exports(lots, seed):
    dice = random.Random(seed)
    states = [(1, exported(lots))]

    def check(earlier, later):
        (start, old), (end, new) = earlier, later
        found = lots.diff(start, end).changes
        expected = {cell: (old.get(cell, (None, None)), new.get(cell, (None, None))) for cell in old | new}
        assert {
            (c.entity_kind, c.entity, c.field): ((c.before.value, c.before.token), (c.after.value, c.after.token))
            for c in found
        } == {cell: sides for cell, sides in expected.items() if sides[0] != sides[1]}
        assert all(change.causes for change in found)
        return {cause for change in found for cause in change.causes}

    for month in range(2, 5):
        try:
            possible = random_step(lots, dice, f"2025-{month:02}-01")
        except (InputError, NotFoundError):  # such as a merge of a lot that has been split
            continue
        states.append((lots.log().runs[0].position, exported(lots)))
        assert check(*states[-2:]) <= possible
    check(states[-1], states[0])


def test_impact_counts_across_kinds(lots):
    found = lots.impact("sale.price")
    assert {name: one.preferred for name, one in found.by_field.items()} == {
        "sale.price": 6,
        "last_price": 3,
        "district.median_price": 2,
        "usual": 3,
        "against_usual": 3,
    }
    assert found.entities == 11
    assert [(one.entity, one.value) for one in lots.of_kind("parcel").impact("bylaw").values] == [
        ("j/1", "10.668"),
        ("j/2", "10.668"),
        ("j/3", "15.24"),
    ]
    assert "district j/C1" in lots.cli("impact", "deeds@2025-01-01", "--kind", "district").stdout


def test_a_delivered_median_is_repaired_by_a_correction_and_not_by_a_new_sale(lots):
    lots.export(lots.folder / "a.csv", fields=["usual"], recipient="bank")
    release(lots, "deeds.csv", "2025-02-01", DEEDS + "d7,3,100,2025-01-20\n")
    assert lots.deliveries().deliveries[0].repaired == 0
    lots.export(lots.folder / "b.csv", fields=["usual"], recipient="press")
    lots.correct("d4", "price", "200", reason="a slip")
    for one in lots.deliveries().deliveries:
        assert [(c.entity, c.was, c.now) for c in one.samples] == [(f"j/{n}", "175.175", "150.05") for n in "12"]
    assert len(lots.impact("deeds").deliveries) == 2 and not lots.impact("bylaw").deliveries
    lots.withdraw("deeds@2025-02-01", reason="a draft")
    assert [(one.recipient, one.repaired) for one in lots.deliveries().deliveries] == [("press", 3), ("bank", 2)]


def test_the_history_of_a_median_says_what_ended_each_value_and_where_it_stops(lots, monkeypatch):
    first = lots.why("R1", "median_price")
    lots.correct("d5", "price", "901", reason="elsewhere")
    release(lots, "deeds.csv", "2025-02-01", DEEDS + "d7,1,500,2020-06-01\n")
    second = lots.why("R1", "median_price")
    run = lots.correct("d4", "price", "200", reason="a slip").decision.run
    spans = {span.token: span for span in lots.history("R1", "median_price").history}
    for old, ending in ((first, ("replaced", 3)), (second, ("decision", run))):
        for ended in (spans[old.token].ended, lots.why(old.token).ended):
            assert (ended.reason, ended.run) == ending
    assert lots.why(lots.why("R1", "median_price", as_of="2021-06-01").token).ended.date == "2022-01-01"
    assert not lots.history("R1").cut_short
    monkeypatch.setattr(history, "MOST_STRETCHES", 2)
    assert "from before 2022-06-01" in lots.cli("history", "R1", "median_price", "--kind", "district").stdout


def test_a_followed_value_was_of_a_lot_until_the_merge_and_not_until_it_changed(lots):
    height = lots.why("3", "max_height")
    release(lots, "districts.csv", "2022-02-01", DISTRICTS.replace("50", "60"))
    lots.merge("3", "1", reason="combined", effective="2024-01-01")
    assert [(one.entity, one.until) for one in lots.why(height.token).formerly] == [("j/3", "2024-01-01")]


def test_a_correction_of_a_median_lapses_when_the_median_becomes_another(lots):
    districts = lots.of_kind("district")
    lots.correct("R1", "median_price", "180", reason="the assessor's own figure")
    lots.correct("d2", "price", "310", reason="it leaves the median as it is")
    assert lots.why("1", "usual").value == "180"
    slip = lots.correct("d4", "price", "200", reason="a slip").decision.run
    assert [one.why for one in districts.review().lapsed] == [
        'it corrected "175.175", and the entities that it rests on now give "150.05"'
    ]
    lots.revert(slip, reason="no slip")
    assert lots.why("1", "usual").value == "180"
    # One build brings a sale that is dated long ago, and takes it away again.
    lots.write("more.csv", DEEDS + "d7,1,500,2020-06-01\n")
    lots.edit('"deeds.csv"', '"deeds.csv", 2025-02-01 = "more.csv"')
    release(lots, "deeds.csv", "2025-03-01", DEEDS + "\n")
    assert lots.why("1", "usual").value == "175.175"
    assert districts.review().lapsed[0].why.endswith('the entities that it rests on gave "250.25"')
    lots.withdraw("deeds@2025-02-01", reason="a draft")
    assert lots.why("1", "usual").value == "180"


def cite(town, source, *inputs, value=1, rule="model"):
    with town.run() as run:
        page = run.source(source, jurisdiction="j", fields={source: Field(type="integer")}).capture({"of": source})
        return page.record("1", {}, place="$").stamp(source, value, rule, list(inputs))


def change_rule(town):
    town.edit('price = "price"', 'price = { sql = "price::DECIMAL * 2" }')
    town.build()


def reissue(town):
    town.write("deeds.csv", DEEDS.replace("250.25", "260"))
    build(town, "deeds.csv")


@pytest.mark.parametrize(
    ("repair", "reason"),
    [
        (lambda town: town.correct("d4", "price", "200", reason="a slip"), "corrected"),
        (lambda town: town.withdraw("deeds@2025-01-01", reason="a draft"), "withdrawn"),
        (change_rule, "repaired"),
        (reissue, "reissued"),
    ],
)
def test_a_claim_that_cites_what_was_repaired_is_marked(lots, repair, reason):
    price = lots.why("d4", "price").token
    direct = cite(lots, "direct", price)
    chained = cite(lots, "chained", direct)
    cite(lots, "joined", lots.why("R1", "median_price").token)
    cite(lots, "apart", lots.why("1", "zone").token)
    repair(lots)
    [stale] = lots.json("why", chained)["stale"]
    assert (stale["token"], stale["value"], stale["reason"], stale["through"]) == (price, "250.25", reason, [direct])
    assert f"it cites price = 250.25, since {reason}" in lots.cli("why", "1", "direct").stdout
    assert sorted(one.field for one in lots.review().stale) == ["chained", "direct", "joined"]
    assert lots.audit(fields=["direct", "chained", "joined", "apart"]).stale == 3


def test_a_newer_release_marks_nothing_but_a_worker_that_repairs_its_rule_does(lots):
    first = cite(lots, "first", lots.why("d4", "price").token, lots.why("R1", "median_price").token)
    cite(lots, "second", first)
    release(lots, "deeds.csv", "2025-02-01", DEEDS.replace("250.25", "260"))
    lots.correct("d5", "price", "901", reason="elsewhere")
    assert not lots.review().stale
    cite(lots, "first", lots.why("d4", "price").token, value=2, rule="better")
    assert (
        "STALE  parcel j/1 second = 1, from second\n  it cites first = 1, since repaired" in lots.cli("review").stdout
    )
