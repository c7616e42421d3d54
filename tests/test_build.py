import pytest

from muniment import InputError, NotFoundError
from muniment.build import spool
from muniment.support import columns


def test_the_summary_and_a_build_with_nothing_to_do(town):
    rows = "id,year,extra\n1,1900,x\n1,1900,y\n2,soon,x\n,1901,x\n3\nid,year,extra\nTotal,5701,\n4,,x\n"
    built = town.roll(rows, 'year = "integer"', 'year = "year"').json("build")
    wanted = {"records": 8, "claims": 1, "quarantined": 5, "repeated_keys": 1, "unmapped_columns": ["extra"]}
    assert built["run"]
    assert wanted.items() <= built["sources"]["roll"].items()
    assert [(item.locator["line"], item.field) for item in town.quarantine().items] == [
        *((line, None) for line in (5, 6, 7, 8)),
        (4, "year"),
    ]
    files = town.files()
    again = town.json("build")
    assert (again["run"], town.files()) == (None, files)
    assert wanted.items() <= again["sources"]["roll"].items()


def test_rows_that_share_a_key_agree_or_compete(town):
    town.roll("id,zone,note\n1,R2,a\n1,R1,b\n1,R1,c\n").build()
    answer = town.why("1", "zone")
    assert (answer.value, answer.locators) == ("R1", [{"line": 3}, {"line": 4}])
    assert (answer.selection.criterion, [claim.value for claim in answer.competing]) == ("tie", ["R2"])
    assert town.sql("FROM claims").num_rows == town.sql("FROM audit_log").num_rows == 2


@pytest.mark.parametrize(
    ("key", "entities"),
    [
        ('"id"', ["1000010010", "12.5"]),
        ('["id", "lot"]', ["1000010010:", "12.5:a%3Ab", ":7"]),
        ("""{ sql = "nullif(regexp_replace(id, '[^0-9]', '', 'g'), '')" }""", ["100001001000", "125"]),
    ],
)
def test_keys(town, key, entities):
    town.roll("id,lot,zone\n1000010010.00,,R1\n 12.5,a:b,R2\n,7,R3\n,,R4\n").edit('key = "id"', f"key = {key}")
    town.build()
    assert list(town.column("zone")) == entities


def test_why_tells_the_kinds_of_silence_apart(town):
    town.roll("id,year\n1,1900\n2,1900\n3,1900\n4,1900\n", 'year = "integer"\nzone = "text"', 'year = "year"').build()
    town.write("roll.csv", "id,year\n1,\n2,soon\n4,1900,extra\n5,1900\n6,1900\n7,1900\n")
    town.build()
    reasons = [town.json("why", entity, "year", status=1)["reason"] for entity in "1234"]
    assert reasons == ["blank", "quarantined", "vanished", "quarantined"]
    assert town.why("5", "zone").reason == "never-stated"
    town.withdraw("roll", reason="licence")
    assert (town.why("5", "year").reason, town.why("5", "year").decisions[0].reason) == ("withdrawn", "licence")
    with pytest.raises(NotFoundError):
        town.why("8", "year")


def test_updates_accumulate_and_absence_means_nothing(town):
    town.roll("id,zone\n1,R1\n2,R2\n", settings='mode = "updates"').build()
    town.write("roll.csv", "id,zone\n2,C2\n3,R3\n")
    assert town.build().sources["roll"].records == 3
    assert town.column("zone") == {"1": "R1", "2": "C2", "3": "R3"}


def test_a_keyless_record_is_the_same_record_however_it_is_saved(town):
    town.roll("id,zone,note\n1,R1,a\n", settings='mode = "updates"').edit('key = "id"', 'entity = "id"')
    town.build()
    token = town.why("1", "zone").token
    town.write("roll.csv", "NOTE;Zone;ID;new\na;R1;1;\nb;R1;1;\n")
    town.build()
    answer = town.why("1", "zone")
    assert (token in (answer.token, answer.competing[0].token), len(answer.competing)) == (True, 1)


def test_identical_rows_without_a_key_are_each_an_entity_whatever_their_order(town, monkeypatch):
    monkeypatch.setattr("muniment.support.columns.PART_ROWS", 2)
    town.roll("id,zone\n1,R1\n2,R2\n").edit('key = "id"', "key = []")
    town.build()
    alone = town.tokens("zone")
    [key] = [key for key, zone in town.column("zone").items() if zone == "R1"]

    def publish(*rows):
        town.write("roll.csv", "\n".join(["id,zone", *rows, ""]))
        assert not town.build().held
        return town.tokens("zone")

    three = publish("1,R1 ", "2,R2", "1,R1", "3,R3", "1,R1")
    assert sorted(town.column("zone").values()) == ["R1", "R1", "R1", "R2", "R3"]
    assert alone.items() < three.items() and town.why(f"{key}-3", "zone").value == "R1"
    assert publish("1,R1", "1,R1", "3,R3", "1,R1 ", "2,R2") == three
    del three[f"{key}-3"]
    assert publish("1,R1", "3,R3", "1,R1", "2,R2") == three
    assert town.replay_all().ok


def test_a_future_date_waits(town):
    town.roll("id,zone,day\n1,R1,2020-01-01\n", settings='effective = "day"').build()
    town.write("roll.csv", "id,zone,day\n1,C2,2999-01-01\n2,R2,2999-01-01\n")
    town.build()
    assert (town.column("zone"), town.why("2", "zone").reason) == ({"1": "R1"}, "not-yet-effective")
    assert town.column("zone", as_of="2999-01-01") == {"1": "C2", "2": "R2"}
    assert town.why(town.why("1", "zone", as_of="2999-01-01").token).status == "not-yet-effective"


def test_two_jurisdictions_may_share_an_id_and_links_are_encoded(town):
    town.roll("id,zone\na/b c,R&1\n", settings='link = "https://x.example/{key}?z={ZONE}"')
    town.edit("[sources.roll]", '[sources.next]\npath = "roll.csv"\njurisdiction = "k"\nkey = "id"\n[sources.roll]')
    town.build()
    with pytest.raises(InputError, match="j/a/b c, k/a/b c"):
        town.why("a/b c", "zone")
    assert town.why("j/a/b c", "zone").link == "https://x.example/a%2Fb%20c?z=R%261"
    assert town.why("k/a/b c", "zone").reason == "never-stated"


def test_a_missing_file_is_a_warning_and_rules_still_apply_to_its_capture(town):
    town.roll("id,zone,note\n1,R1,x\n", 'zone = "text"\nnote = "text"').build()
    (town.folder / "roll.csv").unlink()
    town.edit('zone = "zone"', 'zone = "zone"\nnote = "note"')
    assert "roll.csv is missing" in town.build().warnings[0]
    assert town.column("note") == {"1": "x"}


def test_equal_text_under_another_convention_is_another_claim(town):
    town.roll("id,day\n1,01/02/2024\n2,1/31/2024\n3,2024-05-05\n", 'day = "date"', 'day = "day"').build()
    before = town.tokens("day")
    town.write("roll.csv", "id,day\n1,01/02/2024\n2,31/1/2024\n3,2024-05-05\n")
    town.build()
    assert town.column("day")["1"] == "2024-02-01"
    assert [town.tokens("day")[entity] == before[entity] for entity in "123"] == [False, False, True]


def test_parts_and_spilling_change_no_token(town, tmp_path, monkeypatch):
    def tokens(town):
        rows = [f"{number * 7 % 90},R{number % 4}\n" for number in range(100)]
        town.roll("id,zone\n" + "".join(rows)).build()
        town.write("roll.csv", "id,zone\n" + "".join(reversed(rows[3:])).replace("1,R3", "1,C3"))
        town.build()
        assert town.replay_all().ok
        return town.tokens("zone"), town.why("21", "zone").token, town.diff().changes

    whole = tokens(town)
    monkeypatch.setattr(columns, "PART_ROWS", 7)
    monkeypatch.setattr(spool, "_IN_MEMORY", 0)
    monkeypatch.setattr("muniment.support.engine._BATCH_ROWS", 5)
    monkeypatch.setattr("muniment.resolve.contenders.BATCH_ROWS", 5)
    assert tokens(type(town)(tmp_path / "parts")) == whole


def test_a_source_with_nothing_but_quarantined_rows_is_reported(town):
    town.add(town.write("a.csv", "PIN,x\n1,a\n"), key="PIN", jurisdiction="j")
    assert town.add(town.write("b.csv", "PIN,y\nTotal,b\n"), key="PIN", jurisdiction="j").sources["b"].quarantined == 1
