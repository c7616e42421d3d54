"""What a suppression or an erasure must not change, and the ways by which a name must not come back."""

import contextlib

import pytest
from people import NAME, NEIGHBOUR, RESPELLED, SURNAME, names_the_person, small_town
from test_erasure import FIRST, OTHERS, erase, is_in_the_store, roll, stands

from muniment import InputError, SuppressedError
from muniment.model.captures import ERASED
from muniment.resolve.telling_words import TellingWords
from muniment.workflows import erasing

WITHHELD = "(withheld)"
SALES = """
[fields]
zone = "text"
[kinds.sale.fields]
lot = "text"
sold = "date"
price = "integer"
buyer = { type = "text", personal = true }
[sources.sales]
kind = "sale"
jurisdiction = "j"
releases = { %s }
mode = "%s"
key = { columns = ["lot", "sold", "price"], repeats = true }
fields = { lot = "lot", sold = "sold", price = "price", buyer = "buyer" }
"""


def suppress(town, entity="1"):
    return town.suppress(entity, reason="Request 7")


either = pytest.mark.parametrize("forget", [suppress, erase])


def sales(town, *releases, mode="updates"):
    """Returns the id of each sale, by its buyer."""
    for year, rows in enumerate(releases, 2020):
        town.write(f"{year}.csv", "\n".join(["lot,sold,price,buyer", *rows, ""]))
    listed = ", ".join(f'{year}-01-01 = "{year}.csv"' for year in range(2020, 2020 + len(releases)))
    town.write("muniment.toml", SALES % (listed, mode))
    town.build()
    return buyers(town)


def buyers(town):
    return {row["buyer"]: row["entity"] for row in town.sql_rows("SELECT entity, buyer FROM sale").rows}


@either
def test_the_same_row_of_a_key_leads(town, forget):
    def area(**when):
        [row] = town.sql_rows("SELECT area, area_token FROM entities WHERE entity = '1'", **when).rows
        assert town.why("1", "area", **when).token == row["area_token"]
        return int(row["area"])

    first = ["1,ZIMMER,100,", "1,ADAMS,900,", *OTHERS]
    roll(town, first)
    town.correct("1", "area", "950", reason="Appeal")
    forget(town)
    assert (area(), area(known_at=1)) == (950, 900)
    assert town.sql_rows("SELECT DISTINCT field FROM claims WHERE value = '950'").rows == [{"field": "area"}]
    town.bundle("1", "area", file=town.folder / "proof.zip", known_at=1)
    assert town.verify_bundle(town.folder / "proof.zip").ok
    roll(town, first, ["1,ZIMMER,100,", "1,ZZ,50,", "1,BAKER,800,", *OTHERS])
    assert area() == 800
    stands(town)


@either
def test_a_field_that_goes_with_theirs_stays(town, forget):
    roll(town, ["1,ZIMMER,100,", "1,ADAMS,900,", *OTHERS])
    town.edit('area = "integer"', 'area = { type = "integer", with = "owner" }')
    town.build()
    before = town.why("1", "area").token
    forget(town)
    assert town.why("1", "area").token == town.column("area_token")["1"] == before
    town.bundle("1", "area", file=town.folder / "proof.zip")
    assert town.verify_bundle(town.folder / "proof.zip").ok


@either
def test_a_record_that_the_next_release_would_lose_is_refused(town, forget):
    roll(town, FIRST, settings="key = []")
    [entity] = [entity for entity, owner in town.column("owner").items() if owner == NAME]
    with pytest.raises(InputError, match="roll has no key"):
        forget(town, entity)
    roll(town, FIRST)
    forget(town)
    with pytest.raises(InputError, match="roll has no key"):
        roll(town, FIRST, settings="key = []")


@either
def test_a_sale_in_doubt_with_theirs_goes_with_it(town, forget):
    first = [f"A,2019-05-02,500,{NAME}", f"B,2019-06-02,700,{NEIGHBOUR}"]
    forget(town, sales(town, first)[NAME])
    assert set(sales(town, first, [f"A,2019-05-02,510,{NAME}"])) - {WITHHELD, None} == {NEIGHBOUR}
    if forget is erase:
        assert not is_in_the_store(town)
        stands(town)
        return
    [doubt] = town.review().doubts
    town.match(f"sales:{doubt.key}", doubt.entity, reason="They are two")
    assert set(buyers(town)) == {NAME, WITHHELD, NEIGHBOUR}


def test_a_twin_that_vanished_when_the_name_was_respelled_is_erased(town):
    twin = f"A,2019-05-02,500,{NEIGHBOUR}"
    ids = sales(town, [f"A,2019-05-02,500,{NAME}", twin], [f"A,2019-05-02,500,{RESPELLED}", twin], mode="snapshot")
    erase(town, ids[RESPELLED])
    assert not is_in_the_store(town)
    assert buyers(town)[NEIGHBOUR] == ids[NEIGHBOUR]
    stands(town)


@either
def test_a_reason_about_a_neighbour_does_not_name_them(town, forget):
    roll(town, [f"1,{NAME} FAMILY TRUST LLC,10,", *OTHERS])
    town.correct("2", "area", "21", reason=f"Neighbour {SURNAME.title()} complained")
    town.correct("3", "area", "31", reason="The LLC's family trust sent a survey")
    town.correct_table(town.write("fix.csv", f"id,field,value,old,reason\n4,area,41,40,{SURNAME}\n"), reason="Batch")
    forget(town)
    answers = [town.why(entity, "area") for entity in "234"]
    assert [answer.value for answer in answers] == ["21", "31", "41"]
    said = repr([answers, town.log()])
    assert SURNAME not in said.upper()
    assert "The LLC's family trust" in said
    if forget is erase:
        assert ERASED in said
        assert not is_in_the_store(town)
        stands(town)
    town.bundle("3", "area", file=town.folder / "proof.zip")


def test_a_neighbours_proof_does_not_name_them(town):
    roll(town, FIRST)
    town.merge("3", "2", reason=f"{SURNAME} saw the fence go")
    town.correct("4", "area", "41", reason="Survey", evidence=town.write(f"{SURNAME}.txt", "41"))
    table = town.write("fix.csv", f"id,field,value,old,reason\n5,area,51,50,{SURNAME}\n6,area,61,60,Survey\n")
    town.correct_table(table, reason="Batch")
    suppress(town)
    for entity in "2456":
        file = town.folder / f"{entity}.zip"
        with contextlib.suppress(SuppressedError):
            town.bundle(entity, "area", file=file)
            assert town.verify_bundle(file).ok and not names_the_person(file.read_bytes())
    assert (town.folder / "6.zip").exists()
    with pytest.raises(SuppressedError):
        town.evidence(town.why("6", "area").token, town.folder / "table.csv")


def test_only_some_words_tell():
    words = TellingWords(["14 MILL STREET", "Quill Holdings LLC", "555-867-5309", "1961", ERASED])
    assert all(map(words.are_in, ["quill's deed", "Seen from 14 Mill St", "Rang 555-867-5309"]))
    assert not any(map(words.are_in, ["16 Mill Street", "14 Oak Street", "Oak Holdings LLC", "In 1961", "erased"]))


def test_the_name_cannot_be_typed_in_again(town):
    roll(town, FIRST)
    erase(town)
    table = town.write("fix.csv", f"id,field,value,old\n2,area,21,20\n1,owner,{NAME},\n")
    with pytest.raises(InputError, match="owner of j/1 is erased"):
        town.correct("1", "owner", NAME, reason="Typo")
    with pytest.raises(InputError, match="line 3: owner of j/1 is erased"):
        town.correct_table(table, reason="Typos", skip_stale=True)
    with pytest.raises(InputError, match="a document about it"):
        town.correct("1", "area", "11", reason="Deed", evidence=table)
    town.correct("1", "area", "11", reason="Deed 7")
    assert not is_in_the_store(town)


def test_a_redacted_copy_is_mended_from_a_copy_of_the_store(town, tmp_path):
    roll(town, FIRST)
    digits = erase(town).captures[0].copies[0].removeprefix("sha256:")
    town.store_copy(tmp_path / "copy")
    [blob] = (town.folder / ".muniment").glob(f"blobs/*/{digits}*")
    blob.unlink()
    blob.write_text("junk")
    [problem] = town.verify().problems
    assert problem.what.startswith("the redacted copy of")
    assert town.mend([town.folder / "2020.csv"]).remaining == [problem]
    assert town.mend([tmp_path / "copy"]).mended == [problem]
    assert not is_in_the_store(town)
    stands(town)


def test_erased_cells_are_not_counted_as_claims(town):
    roll(town, FIRST)
    erase(town)
    built = roll(town, FIRST, [*FIRST, "7,OWNER 7,70,"])
    assert built.sources["roll"].claims == 13


def test_tiles_that_were_drawn_again_are_not_listed(town):
    small_town(town).build()
    town.tiles_build("lots", town.folder / "lots.mbtiles", fields=["owner"], zoom=(14, 14))
    assert [one.kind for one in suppress(town).carriers] == ["tiles"]
    town.tiles_build("lots", town.folder / "lots.mbtiles", fields=["owner"], zoom=(14, 14))
    assert town.erase("1", reason="Request 7").deliveries == []


def test_an_erasure_that_stops_after_its_suppression_is_owed(town, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    roll(town, FIRST)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(erasing, "survey", killed)
        erase(town)
    [owed] = town.status().owed
    assert "stopped after the suppression" in owed
    erase(town)
    assert town.status().owed == []
