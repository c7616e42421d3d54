"""Erasing one person: nothing of them stays in the store, and everyone else's proofs stand."""

import json
import os
from contextlib import closing
from pathlib import Path

import buckets
import people
import pyarrow.parquet as pq
import pytest
import samples
import shapely
from conftest import HOME, Town
from people import NAME, NEIGHBOUR, RESPELLED, SURNAME
from standin import Layer, Server

from muniment import ErasedError, Field, InputError, StoreError
from muniment.model.captures import ERASED
from muniment.model.decisions.corrections import digest
from muniment.store import sweep
from muniment.store.checkpoints import Key, check_note


def is_named_in(store):
    return SURNAME.encode() in buckets.Directory(store).unpacked().upper()


def is_in_the_store(town):
    return is_named_in(town.folder / ".muniment")


def stands(town):
    replayed = town.replay_all()
    assert (replayed.failures, town.verify().problems) == ([], [])


def claims(town):
    rows = town.sql_rows("SELECT DISTINCT kind, entity, field, token FROM claims").rows
    return {row["token"]: (row["entity"], row["field"]) for row in rows}


def erase(town, entity="1", *fields, reason="Request 7", **options):
    return town.erase(entity, fields, reason=reason, confirm=True, **options)


def roll(town, *releases, settings='key = "id"', header="id,owner,area,notes", personal=True):
    """Each release is the lines of its rows."""
    for year, rows in enumerate(releases, 2020):
        town.write(f"{year}.csv", "\n".join([header, *rows, ""]))
    listed = ", ".join(f'{year}-01-01 = "{year}.csv"' for year in range(2020, 2020 + len(releases)))
    fields = f'owner = {{ type = "text", personal = {json.dumps(personal)} }}\narea = "integer"'
    source = f'releases = {{ {listed} }}\njurisdiction = "j"\n{settings}\nfields = {{ owner = "owner", area = "area" }}'
    town.write("muniment.toml", f"[fields]\n{fields}\n[sources.roll]\n{source}\n")
    return town.build()


OTHERS = [f"{number},OWNER {number},{number}0,kept {number}" for number in range(2, 7)]
FIRST = [f"1,{NAME},10,ask {SURNAME}", *OTHERS]


def in_more_formats(town):
    ids, owners = ["1", "2"], [NAME, NEIGHBOUR]
    squares = [shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1)]
    town.write("owners.csv", samples.delimited([["id", "owner"], *zip(ids, owners, strict=True)], encoding="utf-16"))
    town.write("owners.txt", f"1 {NAME}\n2 {NEIGHBOUR}\n")
    for path in ("owners.gpkg", "shape/owners.shp"):
        samples.layer(town.folder / path, squares, "EPSG:4326", id=ids, owner=owners)
    data = '<Data name="id"><value>{}</value></Data><Data name="owner"><value>{}</value></Data>'
    marks = (
        f"<Placemark><ExtendedData>{data.format(*row)}</ExtendedData></Placemark>"
        for row in zip(ids, owners, strict=True)
    )
    town.write("owners.kml", f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{"".join(marks)}</Document></kml>')
    for number, owner in zip(ids, owners, strict=True):
        offer = {"@type": "Offer", "sku": number, "price": "5", "seller": {"@type": "Person", "name": owner}}
        town.write(f"pages/{number}.html", samples.listing(offer))
    text = (town.folder / "muniment.toml").read_text()
    for name in ("owners.csv", "owners.txt", "owners.gpkg", "shape/owners.shp", "owners.kml", "pages"):
        settings = f'releases = {{ 2023-01-01 = "{name}" }}'
        if name == "owners.txt":
            settings += "\nlayout = { id = [1, 1], owner = [3, 40] }"
        source = people.OWNERS.format(name.replace(".", "_").replace("/", "_"), settings)
        if name == "pages":
            source = source.replace('"id"', '"identifier"').replace('= "owner"', '= "contact_name"')
        text += source
    town.write("muniment.toml", text)
    town.build()


@pytest.fixture(scope="module")
def erased(tmp_path_factory):
    """The name is in every kind of source. The town comes with what was known, exported and copied before."""
    folder = tmp_path_factory.mktemp("erased")
    with closing(Server()) as server:
        town = people.whole_town(Town(folder / "town", actor="tester"), server)
        in_more_formats(town)
        town.claims_before = claims(town)
        town.checkpoint(folder / "before.checkpoint")
        town.export(folder / "sent.csv", recipient="the bank")
        town.store_copy(folder / "copy")
        assert is_in_the_store(town)
        town.plan = town.erase("1", reason=f"Mr {SURNAME.title()} asked")
        assert is_in_the_store(town)
        town.erased = erase(town, reason=f"Mr {SURNAME.title()} asked")
        town.server = server
        yield town


def test_the_name_is_in_no_file_of_the_store_its_copy_or_the_caches(erased):
    assert not is_in_the_store(erased)
    assert is_named_in(erased.folder.parent / "copy")
    assert erased.store_copy(erased.folder.parent / "copy").verified.ok
    assert not is_named_in(erased.folder.parent / "copy")
    assert not is_named_in(Path(HOME.name))
    assert NEIGHBOUR.encode() in erased.unpacked()
    for text in (NAME, f"{NAME} JR", RESPELLED):
        assert digest(text).encode() not in erased.unpacked()


def test_the_plan_changes_nothing_and_says_what_the_erasure_does(erased):
    plan, done = erased.plan, erased.erased
    assert (plan.run, plan.suppression, plan.receipt) == (None, None, None)
    assert (plan.destroyed, [one.address for one in plan.captures]) == (
        done.destroyed,
        [one.address for one in done.captures],
    )
    assert {one.source for one in done.captures} == {one.name for one in erased.status().sources}
    assert "the bank" in done.deliveries[0]
    assert "roll_2024.csv" in done.originals
    assert not people.names_the_person(repr((plan, done)).encode())


def test_every_other_token_resolves_and_replays_and_an_erased_one_says_so(erased):
    stands(erased)
    gone = {"owner", "shouted", "born", "buyer", "label", "last_buyer", "owner_now"}
    assert claims(erased).items() >= {token: of for token, of in erased.claims_before.items() if of[0] in "23"}.items()
    for (entity, field), token in {of: token for token, of in erased.claims_before.items()}.items():
        if entity in ("1", "D1") and field in gone:
            with pytest.raises(ErasedError, match=r"erased by tester on 20\d\d-"):
                erased.replay(token)
        else:
            assert erased.replay(token).failures == [], (entity, field)


@pytest.mark.parametrize(("entity", "field"), [("2", "owner"), ("1", "area")])
def test_a_bundle_verifies_against_a_checkpoint_from_before(erased, tmp_path, entity, field):
    erased.bundle(entity, field, file=tmp_path / "proof.zip")
    checked = erased.verify_bundle(tmp_path / "proof.zip", checkpoints=[erased.folder.parent / "before.checkpoint"])
    assert (checked.ok, len(checked.compared)) == (True, 1)
    assert not people.names_the_person((tmp_path / "proof.zip").read_bytes())


def test_an_erased_field_says_so(erased):
    assert {erased.why("1", field).reason for field in ("owner", "born", "shouted")} == {"erased"}
    assert erased.history("1").erased.actor == "tester"


def test_a_published_table_is_not_taken_for_edited(town, db):
    roll(town, FIRST)
    town.publish(db.dsn, "parcels")
    town.suppress("1", reason="Request 7")
    town.publish(db.dsn, "parcels")
    erase(town)
    audited = town.audit_table(db.dsn, "parcels")
    assert (audited.failures, "erased by tester" in audited.unchecked[0].problem) == ([], True)
    assert town.publish(db.dsn, "parcels").updated == 1
    assert town.audit_table(db.dsn, "parcels").ok


def test_a_correction_of_another_field_stands_without_its_reason(erased, tmp_path):
    answer = erased.why("1", "address")
    assert (answer.value, answer.decisions[0].reason) == ("1A Elm St", ERASED)
    erased.bundle("1", ["address", "born"], file=tmp_path / "proof.zip")
    assert erased.verify_bundle(tmp_path / "proof.zip").problems == []


def test_what_replaces_a_file_is_called_a_redacted_copy(erased, tmp_path):
    token = erased.tokens("address")["2"]
    original = erased.why(token).capture.address
    assert "redacted copy" in erased.cli("why", token).output
    output = erased.cli("evidence", token, "-o", tmp_path / "copy.parquet").output
    assert "redacted copy" in output
    assert original.removeprefix("sha256:")[:12] in output
    assert pq.read_table(tmp_path / "copy.parquet")["owner"].to_pylist()[:2] == [ERASED, NEIGHBOUR]
    plan = erased.bundle(token, whole_files=True, file=tmp_path / "whole.zip")
    assert "redacted copy" in repr(plan)
    assert erased.verify_bundle(tmp_path / "whole.zip").problems == []


def test_the_receipt_is_signed(erased):
    receipt = Path(erased.erased.receipt_file).read_text()
    key = Key.parse(erased.verify().signers[0].key)
    assert check_note(receipt, key)
    assert not check_note(receipt.replace("j/1", "j/2"), key)
    assert erased.verify(against=erased.erased.receipt_file).ok
    assert f"Reason: Mr {ERASED} asked" in receipt
    assert "export sent.csv for the bank" in receipt


def test_later_releases_never_bring_the_name_back(erased, monkeypatch):
    town, before = erased, erased.tokens("area")
    published, link = [], os.link
    monkeypatch.setattr(os, "link", lambda old, new: (link(old, new), published.append(new)))
    town.write("roll_2026.csv", people.roll(f"{SURNAME}, Z.", area=110))
    town.edit('2025-01-01 = "roll_2025.csv"', '2025-01-01 = "roll_2025.csv", 2026-01-01 = "roll_2026.csv"')
    deeds = [["D1", "1", NAME, "500", "2020-01-01"], ["D2", "2", NEIGHBOUR, "700", "2021-01-01"]]
    deeds.append(["D3", "1", RESPELLED, "900", "2025-01-01"])
    town.write("deeds_2.xlsx", samples.xlsx(deeds=[["deed", "parcel", "buyer", "price", "sold"], *deeds]))
    town.edit('"deeds.xlsx"', '"deeds.xlsx", 2025-06-01 = "deeds_2.xlsx"')
    town.server.routes["/MapServer/0"] = Layer(
        [{"id": "1", "owner": RESPELLED}, {"id": "2", "owner": NEIGHBOUR}], cap=1
    )
    assert town.build(refresh=True).held == []
    with town.run() as run:
        worker = run.source("worker", fields={"owner": "owner", "area": Field("area", "decimal")})
        raw = {"id": "1", "owner": RESPELLED, "area": "90"}
        record = worker.capture(json.dumps([raw]).encode()).record("1", raw, place="the first result")
        record.stamp("owner", raw["owner"])
        record.stamp("area", raw["area"])

    assert not is_in_the_store(town)
    assert all(Path(path).exists() for path in published if ".muniment" in Path(path).parts)  # none came and went
    assert town.tokens("area") == before
    assert float(town.column("total")["1"]) == 1400
    stands(town)
    assert town.build().run is None


def test_the_audit_of_an_earlier_export_calls_one_value_erased(town, tmp_path):
    rows = [f"{number},PERSON NUMBER{number}X,{number},x" for number in range(2, 1001)]
    roll(town, [f"1,{NAME},10,x", *rows], [f"1,{RESPELLED},10,x", *rows])
    delivery = town.export(tmp_path / "sent.csv").delivery
    erase(town)
    audited = town.audit(tmp_path / "sent.csv", fields=["owner", "area"])
    assert (audited.with_path, len(audited.erased), audited.failures, audited.ok) == (1999, 1, [], True)
    assert town.bundle(None, "owner", delivery=delivery, file=tmp_path / "all.zip").withheld == 1
    assert "j/1 owner" in town.cli("audit", tmp_path / "sent.csv", "--field", "owner").output
    stands(town)


def test_a_repair_reads_the_redacted_copy_once_the_files_are_deleted(town):
    roll(town, FIRST, [*FIRST, "7,NEW,70,kept 7"])
    erase(town)
    for year in (2020, 2021):
        (town.folder / f"{year}.csv").unlink()
    town.edit('area = "integer"', 'area = "integer"\nnotes = "text"')
    town.edit('area = "area"', """area = "area", notes = { sql = "'note: ' || notes" }""")
    assert town.build().warnings == []
    assert (town.column("notes")["1"], town.column("notes")["7"]) == (None, "note: kept 7")
    stands(town)


def test_a_second_erasure_in_the_same_block_and_a_purge(town, tmp_path):
    roll(town, [*FIRST, f"9,{NEIGHBOUR},90,"], [*FIRST, f"9,{NEIGHBOUR},91,"])
    town.checkpoint(tmp_path / "before.checkpoint")
    theirs = town.tokens("owner")["9"]
    erase(town)
    erase(town, "9", reason="Request 8")
    assert NEIGHBOUR.encode() not in town.unpacked()
    assert (town.why(theirs).reason, town.why(theirs).decisions[0].reason) == ("erased", "Request 8")
    assert "erased" in town.cli("why", theirs, status=1).output
    assert town.why("9", "owner").reason == "erased"
    town.bundle("3", "owner", file=tmp_path / "proof.zip")
    assert town.verify_bundle(tmp_path / "proof.zip", checkpoints=[tmp_path / "before.checkpoint"]).ok
    stands(town)
    town.withdraw("roll", reason="Ended")
    town.purge("roll", reason="Ended", confirm=True)
    assert b"kept 3" not in town.unpacked()
    assert town.verify().ok


def test_deltas_and_merged_copies_lose_it_too(town):
    many = [f"{number},OWNER {number * 7919},{number},kept" for number in range(2, 400)]
    roll(town, *([f"1,{NAME} {year},10,", *many] for year in range(9)))
    assert any(path.suffix == ".patch" for path in town.files())
    erase(town)
    assert not is_in_the_store(town)
    assert any(path.suffix == ".patch" for path in town.files())
    stands(town)


def test_rows_in_quarantine_filtered_out_or_held_lose_it_too(town):
    settings = """key = "id"\nwhere = "area <> '0' AND owner LIKE '%E%'\""""
    roll(town, FIRST, [f"1,{SURNAME}, Z,10,x", *OTHERS], [f"1,{NAME},0,x", f",{NAME},5,x", *OTHERS], settings=settings)
    erase(town)
    assert not is_in_the_store(town)
    stands(town)
    town.write("2025.csv", f"pin,owner,area,notes\n1,{NAME},10,x\n" + "\n".join(OTHERS).replace("OWNER 2", NEIGHBOUR))
    town.edit('"2022.csv"', '"2022.csv", 2025-01-01 = "2025.csv"')
    assert town.build().held
    assert not is_in_the_store(town)
    town.edit('key = "id"', 'key = { from = ["pin", "id"] }')
    assert not town.build().held
    assert (town.column("area")["1"], town.column("owner")["2"]) == ("10", NEIGHBOUR)
    assert not is_in_the_store(town)
    stands(town)


def test_keys_from_before_a_mark_are_no_longer_hashes_of_the_name(town):
    releases = FIRST, [f"1,{RESPELLED},10,x", *OTHERS]
    roll(town, *releases, settings='entity = "id"', personal=False)
    keys = {row["key"] for row in town.sql_rows("SELECT key FROM claims WHERE entity = '1'").rows}
    town.correct("1", "area", "11", reason="Surveyed")
    roll(town, *releases, settings='entity = "id"')
    others = {token for token, (entity, _) in claims(town).items() if entity != "1"}
    erase(town)
    assert keys
    assert not any(text.encode() in town.unpacked() for key in keys for text in (key, digest(key)))
    assert not is_in_the_store(town)
    assert others <= claims(town).keys()
    assert town.column("area")["1"] == "11"
    stands(town)


def test_one_sale_of_a_row_with_several(town):
    town.write("roll.csv", f"id,buyer_1,price_1,buyer_2,price_2\n1,{NAME},5,{NEIGHBOUR},6\n2,A B,7,,\n")
    town.write(
        "muniment.toml",
        """
        [fields]
        [kinds.sale.fields]
        buyer = { type = "text", personal = true }
        price = "integer"
        lot = "text"
        [sources.sales]
        kind = "sale"
        path = "roll.csv"
        jurisdiction = "j"
        mode = "updates"
        key = []
        slots = [1, 2]
        fields = { lot = "id", buyer = "buyer_{slot}", price = "price_{slot}" }
        """,
    )
    town.build()
    sales = {row["buyer"]: row for row in town.sql_rows("SELECT * FROM sale").rows}
    erase(town, sales[NAME]["entity"])
    assert not is_in_the_store(town)
    assert town.why(sales[NEIGHBOUR]["buyer_token"]).value == NEIGHBOUR
    assert town.why(sales[NAME]["price_token"]).value == "5"
    stands(town)


def test_twins_that_only_a_name_told_apart_still_replay(town):
    settings = 'entity = "id"\nkey = { columns = ["id", "area"], repeats = true }'
    wife = f"1,MRS {SURNAME},10,x"
    roll(town, [f"1,{NAME},10,x", wife, *OTHERS], [*OTHERS, f"1,{RESPELLED},10,x", wife], settings=settings)
    own = [token for token, of in claims(town).items() if of == ("1", "area")]
    erase(town)
    assert not is_in_the_store(town)
    assert [town.replay(token).result for token in own] == ["reproduced"] * 2
    stands(town)


def test_twins_keep_their_ids_when_one_is_erased(town):
    rows = [f"1,{buyer},10,x" for buyer in (NAME, RESPELLED, NEIGHBOUR)]
    settings = 'key = { columns = ["id", "area"], repeats = true }'
    roll(town, [*rows, *OTHERS], settings=settings)
    theirs = [entity for entity, owner in town.column("owner").items() if SURNAME in owner.upper()]
    for entity in theirs:
        erase(town, entity)
    before = town.tokens("area"), town.column("owner")
    roll(town, [*rows, *OTHERS], [*OTHERS, *reversed(rows)], settings=settings)
    assert not is_in_the_store(town)
    stands(town)
    town.edit('area = "integer"', 'area = "integer"\nnotes = "text"')
    town.edit('area = "area"', 'area = "area", notes = "notes"')
    town.build()
    assert (town.tokens("area"), town.column("owner")) == before
    assert NEIGHBOUR in before[1].values()


def test_the_plan_lists_where_else_the_text_appears(town):
    roll(town, [*FIRST, f"8,{NAME.title()},80,", f"9,BANK,90,c/o {NAME}"])
    output = town.cli("erase", "1", "--reason", "Request 7", status=3).output
    assert [(one.where, one.column) for one in town.erase("1", reason="Request 7").elsewhere] == [
        ("j/8", "owner"),
        ("2020.csv line 9 (9)", "notes"),
    ]
    assert "add --yes" in output
    assert SURNAME not in output.upper()
    assert town.column("owner")["1"] == NAME


def test_other_rows_of_a_table_of_corrections_keep_their_proofs(town, tmp_path):
    roll(town, FIRST)
    town.write("fixes.csv", f"entity,field,value,expected\n1,owner,{NAME} JR,{NAME}\n2,area,21,20\n")
    town.correct_table(town.folder / "fixes.csv", reason="Survey")
    town.hold("2", reason="Suit")
    town.correct("1", "area", "11", reason="The judge rang")
    town.correct("3", "area", "31", reason="Typo")  # four decisions fill a page, which has a copy of them
    town.checkpoint(tmp_path / "before.checkpoint")
    token = town.tokens("area")["2"]
    assert erase(town, all_text=True).destroyed.corrections == 1
    assert not is_in_the_store(town)
    assert b"The judge rang" not in town.unpacked()
    town.bundle(token, file=tmp_path / "proof.zip")
    assert town.verify_bundle(tmp_path / "proof.zip", checkpoints=[tmp_path / "before.checkpoint"]).ok
    stands(town)


def test_a_hold_protects_only_what_it_names(town):
    roll(town, [*FIRST, f"9,{NEIGHBOUR},90,"])
    hold = town.hold("9", reason="Suit")
    requests = town.write("requests.csv", "entity\n1\n9\n")
    assert "OWED  j/9" in town.cli("erase", "--table", requests, "--reason", "March", "--yes", status=3).output
    assert not is_in_the_store(town)
    assert NEIGHBOUR.encode() in town.unpacked()
    assert town.column("owner")["9"] != NEIGHBOUR
    assert "j/9" in town.cli("status", status=3).output
    town.revert(hold.position, reason="Settled")
    town.cli("erase", "--table", requests, "--reason", "March", "--yes")
    assert NEIGHBOUR.encode() not in town.unpacked()
    assert town.status().ok


@pytest.mark.parametrize("obstacle", ["hold", "retain_years"])
def test_a_hold_on_the_source_or_retention_leaves_it_suppressed_and_owed(town, obstacle):
    roll(town, FIRST)
    if obstacle == "hold":
        town.hold("roll", reason="Audit")
    else:
        town.edit("[fields]", "retain_years = 7\n[fields]")
        town.build()
    assert obstacle in town.cli("erase", "1", "--reason", "Request 7", "--yes", status=3).output
    assert is_in_the_store(town)
    assert town.column("owner")["1"] != NAME
    assert "OWED" in town.cli("status", status=3).output


def test_object_lock_leaves_it_owed(town, s3):
    town.write("2020.csv", "\n".join(["id,owner", f"1,{NAME}", "2,B", ""]))
    town.roll(
        town.folder.joinpath("2020.csv").read_text(), 'owner = { type = "text", personal = true }', 'owner = "owner"'
    )
    town.at(buckets.Prefix(s3, versioned=True, days=1)).build()
    assert "could not be removed" in town.cli("erase", "1", "--reason", "Request 7", "--yes", status=3).output
    assert town.column("owner")["1"] != NAME
    assert "OWED" in town.cli("status", status=3).output
    assert "NOT YET DESTROYED" in next(town.folder.glob("erasure-*.txt")).read_text()


def test_it_can_be_stopped_and_run_again(town, monkeypatch):
    roll(town, FIRST)
    with monkeypatch.context() as patched:
        patched.setattr(sweep, "dependants", lambda *_: signal_a_kill())
        with pytest.raises(KeyboardInterrupt):
            erase(town)
    assert not town.verify().ok
    assert not town.status().ok
    with pytest.raises(StoreError, match="run that erasure again"):
        town.correct("2", "area", "1", reason="Typo")
    done = erase(town)
    assert (done.destroyed.cells, len(done.captures)) == (2, 1)
    assert not is_in_the_store(town)
    runs = town.verify().runs
    assert erase(town).run == done.run
    assert town.verify().runs == runs


def signal_a_kill():
    raise KeyboardInterrupt


def test_after_a_revert_later_releases_are_kept_again(town):
    roll(town, FIRST)
    town.revert(erase(town).suppression, reason="It was sold")
    assert town.build().run is None
    assert (town.column("owner")["1"], is_in_the_store(town)) == (None, False)
    roll(town, FIRST, [f"1,{NEIGHBOUR},10,x", *OTHERS])
    assert town.column("owner")["1"] == NEIGHBOUR
    stands(town)


def test_a_field_that_is_not_personal_can_be_erased_by_name(town, tmp_path):
    roll(town, FIRST, personal=False)
    town.checkpoint(tmp_path / "before.checkpoint")
    erase(town, "1", "owner")
    assert not is_in_the_store(town)
    for entity, checkpoints in (("1", []), ("2", [tmp_path / "before.checkpoint"])):
        town.bundle(entity, "area", file=tmp_path / "proof.zip")
        assert town.verify_bundle(tmp_path / "proof.zip", checkpoints=checkpoints).ok


def test_an_id_that_is_a_hash_of_the_name_is_refused(town):
    roll(town, FIRST, settings="key = []", personal=False)
    [entity] = [entity for entity, owner in town.column("owner").items() if owner == NAME]
    with pytest.raises(InputError, match="roll has no key"):
        erase(town, entity, "owner")
    assert town.column("owner")[entity] == NAME
