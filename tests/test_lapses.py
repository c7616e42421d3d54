"""Decisions through time: when they lapse, whatever the batching, and what a revert or a withdrawal leads to."""

from datetime import UTC, datetime, timedelta

import pytest
from test_records import released, row

from muniment import InputError
from muniment.model import clock


def add_release(town, day, content):
    town.write(f"{day}.csv", content)
    town.edit('.csv" }', f'.csv", {day} = "{day}.csv" }}')


def zoned(zone):
    return f"id,zone\n1,{zone}\n2,same\n3,same\n"


@pytest.mark.parametrize("order", ["B A", "B build A", "A build B"])
def test_a_correction_lapses_however_the_releases_were_batched(town, order):
    released(town, "", ("2020-01-01", zoned("A"))).correct("1", "zone", "X", reason="deed")
    for word in order.split():
        town.build() if word == "build" else add_release(
            town, {"B": "2021-01-01", "A": "2022-01-01"}[word], zoned(word)
        )
    town.build()
    assert [row(town, "1", "zone", as_of=f"{year}-06-01")[0] for year in (2020, 2021, 2022)] == ["X", "B", "A"]
    assert [item.why for item in town.review().lapsed] == ['it corrected "A", and on 2021-01-01 the sources said "B"']


def test_a_release_from_the_archives_ends_no_correction(town):
    released(town, "", ("2020-01-01", zoned("A")), ("2022-01-01", zoned("A"))).correct("1", "zone", "X", reason="deed")
    add_release(town, "2021-01-01", zoned("B"))
    add_release(town, "2010-01-01", zoned("C"))
    town.build()
    assert (row(town, "1", "zone"), town.review().lapsed) == (("X",), [])


def test_a_release_dated_ahead_ends_a_correction_on_its_day(town, monkeypatch):
    day = {ahead: datetime.now(UTC) + timedelta(ahead) for ahead in (29, 30, 90)}
    released(town, "", ("2020-01-01", zoned("A"))).correct("1", "zone", "X", reason="deed")
    add_release(town, day[30].date(), zoned("B"))
    assert f"the first on {day[30].date()}" in town.build().warnings[-1]
    assert (row(town, "1", "zone"), town.review().lapsed) == (("X",), [])
    monkeypatch.setattr(clock, "now", lambda: clock.stamp(day[90]))
    for _ in range(2):
        [lapsed] = town.review().lapsed
        assert lapsed.why == f'it corrected "A", and on {day[30].date()} the sources said "B"'
        assert [row(town, "1", "zone", as_of=day[ahead].date())[0] for ahead in (29, 30)] == ["X", "B"]
        assert town.build().run is None
    assert [span.ended.date for span in town.history("1", "zone").history if span.value == "X"] == [str(day[30].date())]


@pytest.fixture
def feed(town):
    return released(town, 'entity = "lot"', ("2020-01-01", "id,lot,zone\nA1,P1,first\nZ2,P2,\nZ9,P9,\n"))


def test_a_match_lapses_when_its_record_names_another_entity(feed):
    feed.match("roll:A1", "P2", reason="a slip")
    add_release(feed, "2021-01-01", "id,lot,zone\nA1,P2,mended\nZ2,P2,\nZ9,P9,\n")
    assert not feed.build().warnings[1:] and not feed.review().lapsed
    add_release(feed, "2022-01-01", "id,lot,zone\nA1,P9,reused\nZ2,P2,\nZ9,P9,\n")
    feed.build()
    assert (row(feed, "P2", "zone"), row(feed, "P9", "zone")) == ((None,), ("reused",))
    assert row(feed, "P2", "zone", as_of="2020-06-01") == ("first",)
    assert "names another entity" in feed.review().lapsed[0].why


def test_a_match_leaves_alone_what_its_key_named_before(feed):
    add_release(feed, "2022-01-01", "id,lot,zone\nA1,P8,reused\nZ2,P2,\nZ9,P9,\n")
    feed.build()
    feed.match("roll:A1", "P9", reason="a slip")
    assert (row(feed, "P9", "zone"), row(feed, "P1", "zone", as_of="2021-01-01")) == (("reused",), ("first",))


def test_a_token_says_whose_it_was_and_until_when(feed):
    token, today = feed.tokens("zone")["P1"], clock.day_of(clock.now())
    decided = feed.match("roll:A1", "P2", reason="a slip")
    answer = feed.why(token)
    assert (answer.entity, [(one.entity, one.until, one.run) for one in answer.formerly]) == (
        "j/P2",
        [("j/P1", today, 2)],
    )
    assert f"j/P1 until {today}" in feed.cli("why", token).stdout
    feed.revert(decided.run, reason="no slip")
    add_release(feed, "2021-01-01", "id,lot,zone\nA1,P9,first\nZ2,P2,\nZ9,P9,\n")
    feed.build()
    answer = feed.why(token)
    assert (answer.entity, [(one.entity, one.until) for one in answer.formerly]) == (
        "j/P9",
        [("j/P2", today), ("j/P1", "2021-01-01")],
    )


def test_a_match_follows_its_source_to_a_renamed_jurisdiction_and_a_merge_is_listed(feed):
    feed.match("roll:A1", "P2", reason="a slip")
    feed.merge("P9", "P2", reason="one lot")
    feed.edit('"j"', '"k"')
    feed.build()
    assert row(feed, "P2", "zone") == ("first",)
    assert [item.why for item in feed.review().lapsed] == ["there is no longer a jurisdiction j"]


def test_a_publication_held_for_missing_releases_stays_held_until_all_are_withdrawn(town):
    released(town, "", ("2020-01-01", zoned("A")), ("2021-01-01", zoned("B")))
    town.write("new.csv", zoned("C"))
    town.edit('2020-01-01 = "2020-01-01.csv", 2021-01-01 = "2021-01-01.csv"', '2022-01-01 = "new.csv"')
    town.cli("build", status=3)
    assert "new.csv is held" in town.withdraw("roll@2020-01-01", reason="old").warnings[0]
    assert row(town, "1", "zone") == ("B",)
    assert "was held, and now speaks" in town.withdraw("roll@2021-01-01", reason="old").warnings[0]
    assert row(town, "1", "zone") == ("C",)


def test_withdrawing_a_reissue_says_before_and_after_what_comes_back(town):
    released(town, "", ("2020-01-01", zoned("A"))).write("2020-01-01.csv", zoned("B"))
    town.build()
    assert "comes back if the reissue is ever withdrawn" in town.accept("roll", reason="mended").warnings[0]
    planned = town.json("withdraw", "roll#2", "--reason", "x", "--plan")
    assert planned["run"] is None and "brings back 2020-01-01.csv (roll#1" in planned["warnings"][0]
    assert row(town, "1", "zone") == ("B",)
    done = town.cli("withdraw", "roll#2", "--reason", "x")
    assert "brings back" in done.stderr and "now speaks again" in done.stdout
    assert "which brought back" in town.log(limit=1).runs[0].decisions[0].summary


def test_a_revert_is_judged_by_the_state_that_it_leads_to(feed):
    split = feed.split("P1", ["C1", "C2"], reason="plat")
    again = feed.revert(feed.revert(split.run, reason="no").run, reason="yes")
    matched = feed.match("roll:A1", "C1", reason="the house")
    with pytest.raises(InputError, match=f"Revert run {matched.position} first"):
        feed.revert(again.run, reason="no")
    unmatched = feed.revert(matched.run, reason="no")
    feed.revert(again.run, reason="no")
    with pytest.raises(InputError, match="rests on a child of the split"):
        feed.revert(unmatched.run, reason="yes")


def test_a_merge_cannot_be_restored_under_later_decisions_about_the_retired_id(feed):
    undone = feed.revert(feed.merge("P1", "P2", reason="one lot").run, reason="no")
    feed.merge("P1", "P9", reason="one lot")
    with pytest.raises(InputError, match="would have retired"):
        feed.revert(undone.run, reason="yes")


def test_no_chain_of_reverts_brings_back_what_was_purged(feed):
    again = feed.revert(feed.revert(feed.withdraw("roll", reason="x").run, reason="no").run, reason="yes")
    feed.purge("roll", reason="x", confirm=True)
    with pytest.raises(InputError, match="has been purged"):
        feed.revert(again.run, reason="no")


@pytest.mark.parametrize("words", ["--table f.csv --expect X", "P1 zone X --skip-stale", "P1 zone X --key id"])
def test_an_option_that_correct_would_ignore_is_refused(feed, words):
    assert "--table" in feed.cli("correct", *words.split(), "--reason", "x", status=2).stderr


@pytest.mark.parametrize("price", ["", "9"])
def test_a_correction_stays_with_the_sale_that_it_corrected(town, price):
    deeds = f"id,lot,price,sold\na,1,{price},2001-01-01\nb,1,{price},2017-01-01\n"
    fields, mapping = 'price = "integer"\nsold = "date"', 'price = "price"\nsold = "sold"'
    town.roll(deeds, fields, mapping, 'entity = "lot"\neffective = "sold"').build()
    town.correct("1", "price", "450000", reason="the deed of 2017")
    assert row(town, "1", "price", "sold") == ("450000", "2017-01-01")
    assert row(town, "1", "price", "sold", as_of="2005-01-01") == (price or None, "2001-01-01")
    assert town.column("price", as_of="1950-01-01") == {}
    town.write("roll.csv", f"{deeds}c,1,{price},2025-01-01\n")
    assert "The correction of price of j/1 to 450000, in run 2, would lapse." in town.build(plan=True).warnings
    town.build()
    assert row(town, "1", "price", "sold") == (price or None, "2025-01-01")
    assert row(town, "1", "price", "sold", as_of="2020-01-01") == ("450000", "2017-01-01")
    assert row(town, "1", "price", "sold", as_of="2025-06-01") == (price or None, "2025-01-01")
    assert "from 2025-01-01 another record leads" in town.review().lapsed[0].why
    town.correct("1", "price", "500000", reason="the deed of 2025")
    assert [row(town, "1", "price", as_of=day)[0] for day in ("2020-01-01", "2026-01-01")] == ["450000", "500000"]


def test_a_correction_does_not_reach_an_earlier_sale_that_is_loaded_later(town):
    deeds, fields = "id,lot,price,sold\nb,1,200,2020-01-01\n", 'price = "integer"\nsold = "date"'
    town.roll(deeds, fields, 'price = "price"\nsold = "sold"', 'entity = "lot"\neffective = "sold"').build()
    town.correct("1", "price", "250", reason="the deed")
    town.write("roll.csv", f"{deeds}z,1,200,2015-01-01\n")
    town.build()
    assert [row(town, "1", "price", as_of=day)[0] for day in ("2016-01-01", "2021-01-01")] == ["200", "250"]


@pytest.mark.parametrize(("sold", "price"), [('"date"', "250"), ('{ type = "date", with = "price" }', "200")])
def test_a_correction_of_a_roll_stays_with_the_fields_that_go_with_it(town, sold, price):
    town.roll(
        "id,price,sold\n1,200,2020-01-01\n", f'price = "integer"\nsold = {sold}', 'price = "price"\nsold = "sold"'
    ).build()
    town.correct("1", "price", "250", reason="the deed")
    town.edit("2020", "2025", "roll.csv")
    town.build()
    assert row(town, "1", "price") == (price,)


@pytest.mark.parametrize(("settings", "keys"), [('entity = "lot"', ("1:20", "1:21")), ('mode = "updates"', "11")])
def test_a_correction_outlasts_next_years_row_of_a_roll(town, settings, keys):
    fields, mapping = 'zone = "text"\nowner = "text"', 'zone = "zone"\nowner = "owner"'
    town.roll(
        f"id,lot,year,zone,owner\n{keys[0]},1,2020-01-01,R1,X\n", fields, mapping, f'{settings}\neffective = "year"'
    ).build()
    town.correct("1", "zone", "R2", reason="the map")
    town.edit("R1,X\n", f"R1,X\n{keys[1]},1,2021-01-01,R1,Y\n", "roll.csv")
    town.build()
    assert (row(town, "1", "zone", "owner"), town.review().lapsed) == (("R2", "Y"), [])


@pytest.mark.parametrize(
    ("later", "prices"),
    [("b,1,200,2020-05-01\nc,1,300,2024-06-01", ["250", "350"]), ("b,1,220,2020-05-01", ["350", "350"])],
)
def test_a_second_correction_holds_from_its_sale_and_not_from_its_file(town, later, prices):
    header = "id,lot,price,sold\n"
    fields, mapping = 'price = "integer"\nsold = "date"', 'price = "price"\nsold = "sold"'
    town.roll(f"{header}b,1,200,2020-05-01\n", fields, mapping, 'entity = "lot"\neffective = "sold"')
    town.edit('path = "roll.csv"', 'releases = { 2024-01-15 = "roll.csv" }')
    town.build()
    town.correct("1", "price", "250", reason="the deed")
    add_release(town, "2025-01-15", f"{header}{later}\n")
    town.build()
    town.correct("1", "price", "350", reason="the next deed")
    assert [town.column("price", as_of=day)["1"] for day in ("2021-01-01", "2024-08-01")] == prices
    assert "published dates" in town.correct("1", "sold", "2005-01-01", reason="a slip").warnings[0]
