"""A suppression: what it covers, how long it lasts, and what it leaves as it was."""

import csv
import shutil

import pytest
from bundles import both_pass
from conftest import Town
from people import NAME, NEIGHBOUR, RESPELLED, names_the_person, roll, small_town, unpacked

from muniment import InputError, NotFoundError, SuppressedError

WITHHELD = "(withheld)"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    town = small_town(Town(tmp_path_factory.mktemp("small") / "town"))
    town.build()
    return town


@pytest.fixture
def people(built, tmp_path, machine):
    key = built.key_show().key
    machine("own")
    town = Town(shutil.copytree(built.folder, tmp_path / "town"))
    town.key_retire(key, reason="Each copy has its own history")
    return town


def cells(town, **asked):
    return {row["entity"]: row for row in town.table(**asked).to_pylist()}


def withheld(town, entity, **asked):
    """The entity's withheld fields, on which the two resolvers must agree."""
    row = cells(town, **asked)[entity]
    found = {name.removesuffix("_token") for name, text in row.items() if name.endswith("_token") and text == WITHHELD}
    shown = town.show(entity, **asked).fields
    assert found == {name for name, answer in shown.items() if answer.value == answer.token == WITHHELD}
    return found


def release(town, day, content):
    town.write(f"roll_{day}.csv", content)
    town.edit('"roll_2025.csv"', f'"roll_2025.csv", {day} = "roll_{day}.csv"')
    assert not town.build().held


def test_it_covers_what_is_derived_and_the_sales_and_nothing_else(people):
    sales = people.of_kind("sale")
    before, old = cells(people), people.why("1", "owner").token
    decided = people.suppress("1", reason="Request 114")
    assert withheld(people, "1", as_of="2024-12-31") == {"owner", "shouted", "label", "born", "last_buyer"}
    assert withheld(sales, "D1") == {"buyer", "owner_now"}
    after = cells(people)
    assert (after["1"]["owner"], after["1"]["born"]) == (WITHHELD, None)
    assert (after["2"], after["1"]["area_token"]) == (before["2"], before["1"]["area_token"])
    assert people.replay(after["1"]["total_token"]).ok and people.replay_all().ok and people.verify().ok
    said = people.cli("why", "1", "owner").stdout
    assert "owner is withheld" in said and "Request 114" in said
    # A forged token gets the same answer as the genuine one.
    for token in (old, old[:-8] + "0" * 8):
        with pytest.raises(SuppressedError, match="withheld"):
            people.why(token)
    people.revert(decided.position, reason="It was the wrong lot")
    assert cells(people) == before and people.why(old).value == RESPELLED


@pytest.mark.parametrize(
    ("entity", "field", "of_parcel", "of_sale"),
    [
        ("D1", "price", {"total"}, {"price"}),
        ("D1", "parcel", {"sales", "total", "last_buyer"}, {"parcel", "owner_now"}),
    ],
)
def test_a_named_field_of_any_type(people, entity, field, of_parcel, of_sale):
    people.suppress(entity, [field], reason="Asked")
    assert (withheld(people, "1"), withheld(people.of_kind("sale"), "D1")) == (of_parcel, of_sale)
    assert not withheld(people, "2") and not people.review().dangling
    assert any(span.value == WITHHELD for span in people.history(entity, field).history)
    assert people.export(people.folder / "out.gpkg").rows == 3


def test_a_bundle_does_not_open_a_withheld_cell_beside_the_one_that_it_proves(people):
    people.suppress("1", ["address"], reason="Asked")
    result, folder, _ = both_pass(people, "1")
    assert result["withheld"] == 1
    assert not [path for path in folder.rglob("*") if path.is_file() and b"1 Elm St" in path.read_bytes()]


def test_a_value_that_was_matched_by_a_withheld_address_is_shown_and_not_proved(town):
    town.roll("id,situs\n1,17 Secret Lane\n2,2 Elm Street\n", 'address = "text"\nprice = "text"', 'address = "situs"')
    town.write("offers.csv", "id,at,price\nA,17 SECRET LN,5\nB,2 Elm St,6\n")
    offers = 'path = "offers.csv", jurisdiction = "j", key = "id", address = "at", fields = { price = "price" }'
    town.edit("[sources.roll]", f"[sources]\noffers = {{ {offers} }}\n[sources.roll]")
    town.build()
    delivery = town.export(town.folder / "before.csv").delivery
    town.suppress("1", "address", reason="Asked")
    answer = town.why("1", "price")
    assert answer.value == "5" and "SECRET" not in str([answer, town.excerpts(answer)]).upper()
    result, _, _ = both_pass(town, "--delivery", delivery)
    assert (result["values"], result["withheld"]) == (2, 2)
    assert b"SECRET L" not in unpacked((town.folder / "b.zip").read_bytes()).upper()


def test_an_earlier_delivery_is_still_proved_and_audited_for_everyone_else(people):
    delivery = people.export(people.folder / "before.csv", fields=["owner", "born", "area"]).delivery
    people.suppress("1", reason="Asked")
    result, _, _ = both_pass(people, "--delivery", delivery)
    assert (result["values"], result["withheld"]) == (7, 1)
    assert not names_the_person((people.folder / "b.zip").read_bytes())
    people.export(people.folder / "after.csv")
    audits = [people.audit(people.folder / name, fields=["owner"]) for name in ("before.csv", "after.csv")]
    assert [(one.ok, one.with_path) for one in audits] == [(True, 3), (True, 2)]


def test_it_outlasts_a_respelling_and_review_tells_of_a_new_owner(people):
    people.suppress("1", reason="Asked")
    release(people, "2026-01-01", roll("QUILFEATHER, ZEBEDEE"))
    assert people.why("1", "owner").value == WITHHELD and not people.review().succeeded
    release(people, "2026-07-01", roll("NEWCOMBE ALICE"))
    said = people.cli("review").stdout
    assert "SUPPRESSED  parcel j/1" in said and "NEWCOMBE" not in said
    assert people.why("1", "owner").value == WITHHELD
    people.suppress("1", reason="The household is the same")
    assert not people.review().succeeded


def test_it_warns_of_another_lot_with_the_same_owner(people):
    release(people, "2026-01-01", roll(RESPELLED, other=NAME.title()))
    [warning] = people.suppress("1", reason="Asked").warnings
    assert "the owner of parcel j/2." in warning and not names_the_person(warning.encode())


def test_it_follows_merges_splits_and_matches(people):
    people.suppress("1", reason="Asked")
    people.split("1", ["1A", "1B"], reason="Subdivided", effective="2025-06-01")
    people.match("roll:1", "1A", reason="The house")
    people.merge("1A", "3", reason="Combined", effective="2025-07-01")
    assert people.column("owner") == {"1B": None, "2": NEIGHBOUR, "3": WITHHELD}
    assert not names_the_person(people.cli("history", "3").stdout_bytes)


def test_it_follows_a_new_key_a_renamed_field_and_a_later_mark(people):
    people.suppress("1", reason="Asked")
    people.edit('key = "id"', """key = { sql = "'lot-' || id" }""")
    people.edit('address = "text"', 'address = { type = "text", personal = true }')
    people.edit('born = { type = "date", personal = true }', 'birthday = { type = "date", personal = true }')
    people.edit('born = "born"', 'birthday = "born"')
    people.build()
    assert {"owner", "address", "birthday"} <= withheld(people, "lot-1", as_of="2024-12-31")
    assert "born" in withheld(people, "1", as_of="2024-12-31", known_at=1)
    assert people.column("owner")["lot-2"] == NEIGHBOUR


def test_a_whole_file_needs_an_option_that_is_recorded(people):
    people.suppress("1", reason="Asked")
    path = people.folder / "out.csv"
    assert "--include-withheld" in people.cli("evidence", "roll#1", "-o", path, status=1).output
    assert not path.exists()
    people.cli("evidence", "roll#1", "-o", path, "--include-withheld")
    assert path.read_bytes() == roll(NAME)
    both_pass(people, "2", "area", "--whole-files", "--include-withheld")
    assert [run.about for run in people.log(limit=2).runs] == [
        "b.zip, with withheld files",
        "out.csv, with withheld files",
    ]


def test_it_lists_only_what_carried_the_value(people):
    for name, fields in (("owners.csv", ["owner"]), ("areas.csv", ["area"])):
        people.export(people.folder / name, fields=fields, recipient="the bank")
    for name, entity, field in (("own.zip", "1", "owner"), ("area.zip", "1", "area"), ("other.zip", "2", "owner")):
        people.bundle(entity, field, file=people.folder / name)
    said = people.cli("suppress", "1", "--reason", "Asked").stdout
    assert [line.split()[3] for line in said.splitlines() if line.startswith("  run")] == ["owners.csv", "own.zip."]
    people.export(people.folder / "later.csv")
    assert len(people.suppress("1", reason="Asked again").carriers) == 2


def test_the_next_publish_removes_it_and_an_audit_sees_no_edit(people, db):
    def published():
        return str(db("SELECT t::text FROM lots t")).encode()

    fields = ["owner", "born", "area", "label"]
    people.publish(db.dsn, "lots", fields=fields)
    decided = people.suppress("1", reason="Asked")
    assert [one.kind for one in decided.carriers] == ["publish"] and names_the_person(published())
    assert people.audit_table(db.dsn, "lots").edited == 0
    assert people.publish(db.dsn, "lots").updated == 1 and not names_the_person(published())
    assert db("SELECT owner, owner_token FROM lots WHERE entity = '1'") == [(WITHHELD, WITHHELD)]
    people.revert(decided.position, reason="Withdrawn")
    assert people.audit_table(db.dsn, "lots").ok
    assert people.publish(db.dsn, "lots").updated == 1 and names_the_person(published())


def test_a_backfill_is_listed_and_neither_shows_nor_confirms_it(people, db):
    db("CREATE TABLE theirs (id text PRIMARY KEY, owner text)")
    db("INSERT INTO theirs VALUES ('1', %s), ('2', %s)", RESPELLED, NEIGHBOUR)
    plan = people.backfill_plan(db.dsn, "theirs", key="id").plan
    Town(people.folder, actor="second").backfill_approve(plan)
    people.backfill_apply(plan, db.dsn)
    assert [one.kind for one in people.suppress("1", reason="Asked").carriers] == ["backfill"]
    assert not names_the_person(people.cli("backfill", "show", plan, "--json").stdout_bytes)
    people.backfill_undo(plan, db.dsn)
    again = people.backfill_plan(db.dsn, "theirs", key="id")
    assert (again.by_column["owner"].withheld, again.by_column["owner"].reproduced) == (1, 1)


def test_a_list_is_all_or_nothing_and_is_not_stored(people):
    path = people.folder / "requests.csv"

    def write(*rows):
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([["Lot", "Field", "Who"], *rows])

    write(["1", "", "PERSON ONLY IN THE LIST"], ["9", "", ""])
    with pytest.raises(NotFoundError, match=r"requests\.csv, line 3"):
        people.suppress_table(path, reason="March", key="lot")
    assert people.why("1", "owner").value == RESPELLED
    write(["1", "", "PERSON ONLY IN THE LIST"], [" j/3 ", "address", ""])
    people.cli("suppress", "--table", path, "--key", "lot", "--reason", "March")
    assert (people.column("owner")["1"], withheld(people, "3")) == (WITHHELD, {"address", "label"})
    assert "PERSON ONLY" not in str(people.unpacked())


def test_what_cannot_be_withheld_is_refused(town):
    town.roll("id,zone\n1,R1\n2,(withheld)\n", 'zone = "text"\npin = "text"', 'zone = "zone"\npin = "id"').build()
    with pytest.raises(InputError, match="No field is marked personal"):
        town.suppress("1", reason="Asked")
    with pytest.raises(InputError, match='identifies or dates its records by "id"'):
        town.suppress("1", "pin", reason="Asked")
    assert town.why("2", "zone").token.startswith("lin:")  # a publisher may write the word too
