import pytest

from muniment import InputError, NotFoundError, StaleError

FIELDS = """
price = "integer"
area = { type = "decimal", check = "value > 0" }
rate = { type = "decimal", derive = "price / area", across = true }
"""
ROLL = "id,price,area\nA,100,\nB,,10\nC,300,30\nD,400,40\n"


@pytest.fixture
def lots(town):
    town.roll(ROLL, FIELDS, 'price = "price"\narea = "area"').build()
    return town


def publish(town, old, new):
    town.edit(old, new, "roll.csv")
    return town.build()


def test_a_correction_is_attested_and_shows_in_what_depends_on_it(lots):
    deed = lots.write("deed.txt", "600")
    decided = lots.json("correct", "C", "price", "$600", "--reason", "the deed", "--evidence", deed)
    answer = lots.why("C", "price")
    assert (answer.value, answer.basis, answer.token, answer.competing[0].value) == (
        "600",
        "attested",
        *decided["tokens"],
        "300",
    )
    derived = lots.why("C", "rate")
    assert (derived.value, derived.basis, derived.decisions[0].reason) == ("20", "attested", "the deed")
    assert lots.tokens("rate")["C"] == derived.token
    assert lots.json("replay", answer.token, status=3)["result"] == lots.replay(derived.token).result == "attested"
    assert lots.evidence(answer.token, lots.folder / "copy").size == 3
    assert lots.diff().by_cause == {"decision": 2}
    lots.cli("revert", decided["run"], "--reason", "wrong deed")
    assert (lots.column("price")["C"], lots.why(answer.token).ended.reason) == ("300", "reverted")
    lots.revert(3, reason="right after all")
    assert lots.why("C", "price").token == answer.token


def test_a_correction_survives_refreshes_and_repairs_until_the_source_changes(lots):
    lots.correct("C", "price", "600", reason="the deed")
    publish(lots, "C,300,30", "C,300,31")
    lots.edit('price = "price"', 'price = { sql = "price::INT + 1" }')
    lots.build()
    assert lots.column("price")["C"] == lots.why("C", "price").value == "600"
    assert "lapsed" in publish(lots, "C,300", "C,350").warnings[0]
    assert (lots.column("price")["C"], lots.diff().by_cause) == ("351", {"source": 2})
    assert 'the sources said "351"' in lots.cli("review").stdout
    publish(lots, "C,350", "C,300")
    assert lots.column("price")["C"] == "301"
    assert lots.why("C", "price", known_at=2).value == "600"
    lots.correct("C", "price", "650", reason="reviewed")
    assert lots.review().lapsed == []


def test_a_correction_is_checked_like_any_value(lots):
    with pytest.raises(InputError, match="fails the check"):
        lots.correct("C", "area", "-1", reason="x")
    with pytest.raises(StaleError, match='is "300", not "299"'):
        lots.correct("C", "price", "1", expect="299", reason="x")
    with pytest.raises(NotFoundError):
        lots.correct("Z", "price", "1", reason="x")
    with pytest.raises(InputError, match="needs a reason"):
        lots.correct("C", "price", "1", reason=" ")
    lots.cli("correct", "C", "price", "-5", "--reason", "negative")
    assert len(lots.log().runs) == 2


def test_corrections_in_bulk_are_all_or_nothing(lots):
    table = lots.write(
        "fix.csv", "lot,field,old_value,new_value\nA,area,,5\nC,price,300.0,301\nD,price,999,1\nZ,price,,1\n"
    )
    command = "correct", "--table", table, "--key", "lot", "--reason", "audit"
    assert 'fix.csv, line 4: price of j/D is "400", not "999"' in lots.cli(*command, status=1).stderr
    assert len(lots.log().runs) == 1
    assert len(lots.json(*command, "--skip-stale")["warnings"]) == 2
    assert (lots.column("rate")["A"], lots.column("price")["C"], lots.column("price")["D"]) == ("20", "301", "400")


def combine(town):
    town.edit('key = "id"', 'key = "id"\ncombine = true')
    town.build()


def test_a_merge_unites_evidence_and_a_split_returns_it(lots):
    combine(lots)
    tokens = lots.why("A", "price").token, lots.why("B", "area").token
    lots.cli("merge", "A", "B", "--reason", "one lot")
    shown = lots.show("A")
    assert (shown.entity, shown.retired.successors, shown.fields["rate"].value) == ("j/B", ["j/B"], "10")
    assert (shown.fields["price"].token, shown.fields["area"].token) == tokens
    assert (list(lots.column("rate")), shown.fields["price"].decisions[0].kind) == (["B", "C", "D"], "merge")
    assert lots.diff().by_cause.keys() == {"match", "decision"}
    with pytest.raises(InputError, match="was retired"):
        lots.merge("B", "A", reason="again")
    lots.split("B", ["A", "B"], reason="not the same")
    assert (lots.tokens("price")["A"], lots.tokens("area")["B"], lots.column("rate")["B"]) == (*tokens, None)
    assert lots.why(shown.fields["rate"].token).value == "10"


def test_a_split_copies_nothing_and_orphans_nothing(lots):
    lots.edit('path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv" }')
    lots.build()
    assert "roll:C" in lots.cli("split", "C", "C1", "C2", "--effective", "2024-06-01", "--reason", "plat").stdout
    assert lots.column("price") == {"A": "100", "B": None, "C1": None, "C2": None, "D": "400"}
    assert list(lots.column("price", as_of="2024-05-31")) == ["A", "B", "C", "D"]
    parent = lots.why("C", "price")
    assert (parent.value, parent.retired.successors) == ("300", ["j/C1", "j/C2"])
    assert (lots.why("C1", "price").reason, lots.why("C1", "price").decisions[0].kind) == ("never-stated", "split")
    assert [(record.key, record.entity) for record in lots.review().unassigned] == [("C", "j/C")]
    lots.cli("match", "roll:C", "C1", "--reason", "the house is on C1")
    assert (lots.why("C1", "price").token, lots.review().unassigned) == (parent.token, [])


def test_manual_matches_outlast_automatic_ones(lots):
    combine(lots)
    lots.match("roll:B", "A", reason="same lot")
    lots.cli("unmatch", "roll:D", "--reason", "a duplicate")
    publish(lots, "B,,10\nC,300,30\nD,400", "B,,20\nC,300,30\nD,450")
    assert lots.column("rate") == {"A": "5", "C": "10"}
    assert lots.why("A", "area").match.by == "a decision"
    answer = lots.why("D", "price")
    assert (answer.reason, answer.decisions[0].reason) == ("unmatched", "a duplicate")
    assert [(record.key, record.entity) for record in lots.review().unassigned] == [("D", None)]


def test_decisions_lapse_when_their_key_vanishes_and_returns(town):
    town.roll(ROLL + "E,1,1\nF,1,1\n", FIELDS, 'price = "price"\narea = "area"').build()
    town.match("roll:D", "C", reason="same lot")
    town.correct("B", "price", "5", reason="the deed")
    publish(town, "B,,10\nC,300,30\nD,400,40\n", "C,300,30\n")
    assert town.review().lapsed == []
    publish(town, "C,300,30\n", "B,,10\nC,300,30\nD,400,40\n")
    assert [item.decision.kind for item in town.review().lapsed] == ["match", "correct"]
    assert (town.column("price")["B"], town.column("price")["D"]) == (None, "400")


def test_after_a_withdrawal_the_next_claim_wins_and_derived_values_follow(example):
    before = example.show("01-014").fields
    run = example.json("withdraw", "listings", "--reason", "licence ended")["run"]
    after = example.show("01-014").fields
    assert [after[name].value for name in ("floor_area", "coverage", "price")] == ["202.5", "0.16", None]
    assert all(after[name].decisions[0].reason == "licence ended" for name in ("floor_area", "coverage", "price"))
    assert not after["zoning"].decisions
    assert (example.why(before["price"].token).ended.reason, example.replay(before["price"].token).ok) == (
        "withdrawn",
        True,
    )
    assert example.build().run is None
    example.revert(run, reason="renewed")
    assert example.show("01-014").fields == before


def test_only_decisions_are_reverted_and_only_once(lots):
    lots.withdraw("roll", reason="x")
    lots.revert(2, reason="x")
    for run, message in ((1, "not a decision"), (2, "already reverted")):
        with pytest.raises(InputError, match=message):
            lots.revert(run, reason="x")


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('area = { type = "decimal",', 'area = { type = "decimal", unit = "m^2",', "is now in m^2"),
        ('area = { type = "decimal",', 'area = { type = "integer",', "no longer fits"),
        ("value > 0", "value > 5", "no longer fits"),
        ('area = "area"', 'area = "price"', 'the rules now give "300"'),
    ],
)
def test_a_correction_lapses_with_our_own_edit_and_stands_again_without_it(lots, old, new, why):
    token = lots.correct("C", "area", "2.5", reason="surveyed").tokens[0]
    lots.edit(old, new)
    lots.build()
    assert lots.why("C", "area").token != token
    assert why in lots.cli("review").stdout
    lots.edit(new, old)
    lots.build()
    assert (lots.why("C", "area").token, lots.review().lapsed) == (token, [])


def test_a_correction_stands_again_if_the_publication_that_ended_it_is_withdrawn(lots):
    lots.correct("C", "price", "600", reason="the deed")
    publish(lots, "C,300", "C,350")
    assert lots.column("price")["C"] == "350"
    lots.withdraw("roll#2", reason="a test file")
    assert lots.column("price")["C"] == "600"


def test_a_record_reaches_a_child_only_from_the_split_which_then_cannot_be_reverted(town):
    town.roll("id,zone\nA,R1\n").edit('path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv" }')
    town.build()
    split = town.split("A", ["7.0", "8"], effective="2022-01-01", reason="plat")
    town.match("roll:A", "7", reason="the house")
    assert (town.column("zone", as_of="2021-01-01"), town.column("zone")) == ({"A": "R1"}, {"7": "R1", "8": None})
    with pytest.raises(InputError, match="3"):
        town.revert(split.run, reason="no plat")
