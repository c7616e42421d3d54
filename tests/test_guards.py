import pytest

from muniment import InputError


def roll(count=100, header="id,zone", cell=lambda number: "R1"):
    return header + "\n" + "".join(f"{number},{cell(number)}\n" for number in range(count))


@pytest.fixture
def built(town):
    town.write("other.csv", "id,note\n1,old\n")
    town.roll(roll(), 'zone = "text"\nnote = "text"')
    town.edit(
        "[sources.roll]",
        '[sources.other]\npath = "other.csv"\njurisdiction = "j"\nkey = "id"\nfields.note = "note"\n[sources.roll]',
    )
    town.build()
    return town


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (roll(89), "11 of 100 keys vanish (11.0%, limit 10%)"),
        (roll(89).replace("\n5,", "\n,R1\n5,"), "limit 10%), with 1 row in quarantine"),
        (
            roll(cell=lambda n: "" if n < 20 else "R1"),
            "zone is blank or quarantined in 20 of 100 records (20.0%, up from 0.0%)",
        ),
        (roll(header="id,ZONE_CODE"), 'write from = ["ZONE_CODE", "zone"]'),
        (roll(header="pin,zone"), 'has no column "id"'),
        (roll(0), "it holds no records"),
        ("", "it is empty"),
        ("<html><body>503</body></html>", "it is a web page"),
    ],
    ids=range(8),
)
def test_a_suspect_publication_is_kept_and_held_while_others_go_on(built, content, message):
    before = built.tokens("zone")
    built.write("roll.csv", content)
    built.write("other.csv", "id,note\n1,new\n")
    [held] = built.json("build", status=3)["held"]
    assert message in held["reasons"][0]
    assert (built.tokens("zone"), built.why("1", "note").value) == (before, "new")
    built.evidence(held["capture"], built.folder / "kept")
    assert (built.folder / "kept").read_text() == content
    assert built.json("build", status=3)["run"] is None
    assert message in built.cli("review").stdout
    built.write("roll.csv", roll())
    assert (built.json("build")["held"], built.tokens("zone"), built.review().held) == ([], before, [])


@pytest.mark.parametrize(
    ("first", "second", "settings", "held"),
    [
        (roll(), roll(90), "", False),
        (roll(), roll(cell=lambda n: "" if n < 19 else "R1"), "", False),
        (roll(20), roll(11), "", False),
        (roll(5), roll(2), "", True),
        (roll(), roll(60), "guards = { vanished = 0.5 }", False),
        (roll(20), roll(17), "guards = { min_records = 3 }", True),
    ],
    ids=range(6),
)
def test_thresholds(town, first, second, settings, held):
    town.roll(first, settings=settings).build()
    town.write("roll.csv", second)
    assert bool(town.build().held) == held


@pytest.mark.parametrize(("flags", "entities"), [([], 50), (["--partial"], 100)])
def test_accept_lets_it_in_and_can_be_reverted(built, flags, entities):
    built.write("roll.csv", roll(50, cell=lambda n: "C2"))
    built.cli("build", status=3)
    run = built.json("accept", "roll", "--reason", "one borough", *flags)["run"]
    assert (len(built.column("zone")), built.why("1", "zone").decisions[0].reason) == (entities, "one borough")
    assert built.diff().by_cause.keys() == {"source"}
    assert built.json("build")["run"] is None
    built.revert(run, reason="too soon")
    assert (built.why("1", "zone").value, len(built.review().held)) == ("R1", 1)
    assert built.diff().by_cause.keys() == {"decision"}
    assert built.replay_all().ok


def test_an_error_page_cannot_be_accepted(built):
    built.write("roll.csv", "<html></html>")
    built.build()
    assert "cannot be accepted" in built.cli("accept", "roll", "--reason", "x", status=2).stderr


def test_naming_both_columns_lets_a_renamed_one_in(built):
    built.write("roll.csv", roll(header="id,code", cell=lambda n: "C2" if n else "R1"))
    built.build()
    built.edit('zone = "zone"', 'zone = "code"')
    with pytest.raises(InputError, match=r'write from = \["code", "zone"\]'):
        built.build()
    built.edit('zone = "code"', 'zone = { from = ["code", "zone"] }')
    assert not built.build().held
    assert (built.why("0", "zone").raw, built.why("1", "zone").raw) == ({"zone": "R1"}, {"code": "C2"})


@pytest.fixture
def dated(town):
    town.write("new.csv", "id,zone\n1,R2\n")
    town.roll("id,zone\n1,R1\n").edit(
        'path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv", 2021-01-01 = "new.csv" }'
    )
    town.build()
    return town


def test_a_reissue_is_held_and_then_takes_its_dates_place(dated):
    token = dated.why("1", "zone", as_of="2020-06-01").token
    dated.write("roll.csv", "id,zone\n1,C1\n")
    assert "reissue" in dated.build().held[0].reasons[0]
    dated.accept("roll", reason="the county's erratum")
    assert (dated.why("1", "zone", as_of="2020-06-01").value, dated.why("1", "zone").value) == ("C1", "R2")
    assert dated.why(token).value == "R1"
    assert dated.build().run is None


def test_a_release_that_goes_missing_is_held_until_it_is_withdrawn(dated):
    dated.edit(', 2021-01-01 = "new.csv"', "")
    assert "withdraw roll@2021-01-01" in dated.cli("build", status=3).stdout
    assert dated.column("zone") == {"1": "R2"}
    dated.cli("withdraw", "roll@2021-01-01", "--reason", "loaded by mistake")
    assert (dated.build().held, dated.column("zone")) == ([], {"1": "R1"})
    assert dated.why("1", "zone").decisions[0].kind == "withdraw"


def test_a_source_that_goes_missing_is_held_until_it_is_withdrawn(dated):
    dated.write("muniment.toml", "")
    assert dated.json("build", status=3)["run"] is None
    assert dated.column("zone") == {"1": "R2"}
    dated.withdraw("roll", reason="gone")
    assert (dated.build().held, dated.sql("FROM entities").num_rows) == ([], 0)


def test_a_refresh_that_can_be_read_two_ways_is_held(town):
    town.roll("id,sold\n1,03/14/2024\n", 'sold = "date"', 'sold = "sold"').build()
    town.write("roll.csv", "id,sold\n1,01/02/2024\n")
    assert "format" in town.cli("build", status=3).stdout
    assert town.column("sold") == {"1": "2024-03-14"}


def test_a_stray_byte_does_not_garble_the_rest(town):
    town.roll("id,zone\n1,Peña\n2,Muñoz\n").build()
    town.write("roll.csv", "id,zone\n1,Peña\n2,Muñoz\n".encode() + b"3,Pe\xf1a\n")
    assert "line 4 is not valid utf-8" in town.build().held[0].reasons[0]
    assert town.column("zone") == {"1": "Peña", "2": "Muñoz"}


def test_a_match_rule_that_leaves_no_record_is_an_error(town):
    town.roll("id,zone\n1,R1\n").build()
    town.edit('key = "id"', 'key = "id"\nwhere = "zone = \'none\'"')
    assert "where" in town.cli("build", status=2).stderr
    assert town.column("zone") == {"1": "R1"}
