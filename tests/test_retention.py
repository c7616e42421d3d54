"""Holds and purges."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from buckets import Directory, Prefix
from conftest import Town
from standin import Reply

from muniment import ProtectedError, PurgedError, StoreError

RELEASES = {
    "a.csv": "id,zone,owner\n1,R1,Ann\n2,R2,Bo\n3,R3,Cy\n4,R4,Di\n5,R5,Ed\n",
    "b.csv": "id,zone,owner\n1,SECRET-ZONE,SECRET-OWNER\n2,C2,Bo\n3,R3,Cy\n4,R4,Di\n5,R5,Ed\nSECRET-KEY,R9,Fay\nSECRET-RAGGED\n",
    "c.csv": "id,zone,owner\n1,R1,Ann\n2,C2,Bea\n3,R3,Cy\n4,R4,Di\n5,R5,Ed\n",
}


def series(town):
    for name, content in RELEASES.items():
        town.write(name, content)
    town.roll("", 'zone = "text"\nowner = "text"', 'zone = "zone"\nowner = "owner"')
    town.edit('path = "roll.csv"', 'releases = { 2021-01-01 = "a.csv", 2022-01-01 = "b.csv", 2023-01-01 = "c.csv" }')
    return town


def purge(town, target, status=0):
    return town.json("purge", target, "--reason", "Order 44", "--yes", status=status)


def test_a_purge_leaves_nothing_that_only_its_capture_stated(town, place, machine):
    machine("here")
    series(town).at(place).build()
    spans = [span for entity in "123" for span in town.history(entity).history]
    town.correct("3", "zone", "R4", reason="deed")
    town.edit('owner = "owner"', 'owner = { sql = "upper(owner)" }')
    town.build()
    town.export(town.folder / "out.csv", recipient="First Bank")
    assert "withdraw roll#2" in town.cli("purge", "roll@2022-01-01", "--reason", "x", "--yes", status=3).stderr
    withdrawal = town.withdraw("roll@2022-01-01", reason="Order 44")
    values, plan = town.table(), town.json("purge", "b.csv", "--reason", "Order 44", status=3)
    assert (plan["run"], plan["deliveries"]) == (None, ["run 4: export out.csv for First Bank"])
    assert b"SECRET" in place.unpacked()
    assert purge(town, "b.csv")["blobs"] == plan["blobs"]
    assert b"SECRET" not in place.unpacked() + Directory(Path(os.environ["MUNIMENT_HOME"])).unpacked()
    assert (town.table(), town.verify().ok, town.replay_all().ok) == (values, True, True)
    for span in spans:
        answer = town.json("why", span.token, status=span.first_stated == "2022-01-01")
        if span.first_stated == "2022-01-01":
            [decision] = answer["decisions"]
            assert (answer["reason"], decision["reason"], decision["time"][:2]) == ("purged", "Order 44", "20")
        else:
            assert (answer["value"], town.replay(span.token).ok) == (span.value, True)
    with pytest.raises(PurgedError):
        town.why("1", "zone", known_at=1)
    for command in (
        ["history", "1"],
        ["log"],
        ["deliveries"],
        ["impact", "roll"],
        ["review"],
        ["audit", "--field", "zone"],
    ):
        assert "SECRET" not in town.cli(*command).stdout
    assert "has been purged" in town.cli("revert", withdrawal.position, "--reason", "x", status=2).stderr
    assert "Delete the file" in town.build().warnings[0]
    assert b"SECRET" not in place.unpacked()


def test_a_whole_source_goes_with_its_held_files_corrections_plans_and_orphans(town, db):
    town.write("other.csv", "id,zone\n1,R1\n2,R2\n")
    town.roll(
        "id,zone,day\n1,SECRET-A,2020-01-01\n2,SECRET-B,\n", 'zone = "text"\nday = "date"', 'zone = "zone"\nday = "day"'
    )
    town.edit("[sources.roll]", '[sources.roll]\nlicence = "ends"')
    town.write(
        "muniment.toml",
        (town.folder / "muniment.toml").read_text()
        + '[sources.other]\npath = "other.csv"\njurisdiction = "j"\nkey = "id"\nfields.zone = "zone"\n',
    )
    town.build()
    town.correct("1", "zone", "C1", reason="deed")
    db("CREATE TABLE lot AS SELECT '2' AS id, 'R9' AS zone")
    town.backfill_plan(db.dsn, "lot", key="id")
    for content in (
        "id,zone,day\n1,SECRET-C,2020-01-01\n2,R2,\n",
        "id,zone,day\n1,SECRET-D,03/04/1777\n",
        "id,zone,day\n1,SECRET-E,\n2,,\n",
    ):
        town.write("roll.csv", content)
        town.build()
    with pytest.raises(KeyError), town.run() as run:
        run.source("aborted", jurisdiction="j", fields={"zone": "z"}).capture(b"SECRET-ORPHAN")
        raise KeyError
    town.withdraw("roll", reason="The licence ended")
    purge(town, "roll")
    purge(town, "aborted")
    assert not [word for word in (b"SECRET", b"03/04/1777") if word in town.unpacked()]
    assert (town.column("zone"), town.why("1", "day").reason, town.verify().ok) == (
        {"1": "R1", "2": "R2"},
        "purged",
        True,
    )
    assert "it corrected a value that a purge has left unknown" in town.cli("review").stdout
    town.build()
    assert b"SECRET" not in town.unpacked() and town.verify().ok


def test_geocoded_addresses_and_matches_go_too(town, server):
    server.routes["/find"] = lambda request: Reply({"x": 0.5, "y": 0.5, "asked": request.query["q"]})
    town.write("lots.csv", 'id,shape\nSECRET-LOT,"POLYGON((0 0,0 1,1 1,1 0,0 0))"\n')
    town.write("a.csv", "id,at,price\n1,1 SECRET Street,5\n")
    town.write("b.csv", "id,at,price\n2,2 Open Street,6\n")
    town.write(
        "muniment.toml",
        f"""
        fields = {{ shape = "geometry", price = "integer" }}
        [sources.lots]
        path = "lots.csv"
        jurisdiction = "j"
        key = "id"
        fields.shape = {{ from = "shape", crs = "EPSG:4326" }}
        [sources.ads]
        releases = {{ 2021-01-01 = "a.csv", 2022-01-01 = "b.csv" }}
        mode = "updates"
        jurisdiction = "j"
        key = "id"
        place = {{ from = "at", geocode = {{ url = "{server.url}/find?q={{query}}", x = "x", y = "y", requests_per_second = 99 }} }}
        fields.price = "price"
        """,
    )
    town.build()
    for target in ("a.csv", "lots"):
        town.withdraw(target, reason="order")
    town.purge(["a.csv", "lots"], reason="order", confirm=True)
    assert b"SECRET" not in town.unpacked() and b"2 Open Street" in town.unpacked()
    assert town.verify().ok and town.replay_all().ok


def test_a_hold_protects_all_that_an_entity_rests_on_until_it_is_reverted(town):
    series(town).build()
    town.split("3", ["3A", "3B"], reason="plat")
    with town.run() as run:
        record = run.source("model", jurisdiction="j", fields={"score": ()}).capture(b"m").record("9", {}, line=1)
        record.stamp("score", "high", inputs=[town.why("4", "zone").token])
    town.withdraw("b.csv", reason="order")
    # b.csv only confirms what is said of 3 and of 4.
    for target in ("3A", "9", "model", "roll"):
        held = town.hold(target, reason="Case 7")
        assert "Case 7" in town.cli("purge", "b.csv", "--reason", "x", "--yes", status=3).stderr
        town.revert(held.position, reason="settled")
    purge(town, "b.csv")


def test_evidence_is_kept_for_retain_years_and_while_another_source_has_the_same_bytes(town):
    town.roll("id,zone\n1,R1\n").edit("[fields]", "retain_years = 7\n[fields]")
    town.write(
        "muniment.toml",
        (town.folder / "muniment.toml").read_text()
        + '[sources.twin]\npath = "roll.csv"\njurisdiction = "j"\nkey = "id"\n',
    )
    town.build()
    town.withdraw("roll", reason="order")
    with pytest.raises(ProtectedError, match="retain_years = 7"):
        town.purge("roll", reason="order", confirm=True)
    town.edit("retain_years = 7", "")
    town.retain(reason="counsel agrees")
    with pytest.raises(ProtectedError, match="a capture of twin"):
        town.purge("roll", reason="order", confirm=True)
    assert b"R1" in town.unpacked()


def test_on_s3_every_version_goes_or_it_exits_3(tmp_path, s3):
    for name, place, status in (("versioned", Prefix(s3, versioned=True), 0), ("locked", Prefix(s3, days=1), 3)):
        town = Town(tmp_path / name).roll("id,zone\n1,SECRET\n").at(place)
        town.build()
        for key in [key for key in place.keys() if key.startswith("blobs") and not status]:  # noqa: SIM118
            place.put(key, place.get(key))
        town.withdraw("roll", reason="order")
        assert bool(purge(town, "roll", status)["remaining"]) == (b"SECRET" in place.unpacked()) == bool(status)
        town.cli("verify", status=status)


def test_a_copy_is_purged_when_it_is_brought_up_to_date(town, place):
    series(town).build()
    town.store_copy(place.url)
    town.withdraw("b.csv", reason="order")
    purge(town, "b.csv")
    result = town.store_copy(place.url)
    assert result.verified.ok and result.removed and b"SECRET" not in place.unpacked()


def test_no_writer_commits_across_a_purge_and_one_that_was_cut_short_is_finished(town, monkeypatch):
    series(town).build()
    town.withdraw("b.csv", reason="order")
    with pytest.raises(StoreError, match="ran meanwhile"), town.run() as run:
        run.source("worker", jurisdiction="j", fields={"zone": "z"}).capture(b"z").record("1", {"z": "x"}, line=1)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("muniment.retain.purging.remove_all_but", lambda *_: 1 / 0)
            town.purge("b.csv", reason="order", confirm=True)
        assert "cut short" in town.cli("hold", "1", "--reason", "x", status=2).stderr
        town.cli("verify", status=3)
        purge(town, "b.csv")
    assert b"SECRET" not in town.unpacked() and town.verify().ok


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 3), (b"purge\n", 0)])
def test_at_a_terminal_it_asks(town, typed, status):
    town.roll("id,zone\n1,SECRET\n").build()
    town.withdraw("roll", reason="order")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [sys.executable, "-m", "muniment", "-C", town.folder, "purge", "roll", "--reason", "order"]
    assert (
        subprocess.run(command, stdin=terminal, stderr=terminal, stdout=subprocess.DEVNULL, check=False).returncode
        == status
    )
    assert (b"SECRET" in town.unpacked()) == bool(status)


def test_a_purge_stops_questions_about_the_past_only_for_the_fields_that_rested_on_it(demo):
    delivery = demo.export(demo.folder / "bank.csv", fields=["zoning", "district"]).delivery
    said, corrected = demo.why("02-002", "zoning", known_at=1), demo.diff(2)
    demo.withdraw("listings", reason="x")
    assert purge(demo, "listings")["unanswered"] == ["coverage", "floor_area", "price", "price_per_m2", "year_built"]
    assert demo.why("02-002", "zoning", known_at=1) == said
    assert demo.why(said.token, known_at=1).value == demo.history("02-002", "zoning", known_at=1).history[0].value
    assert (demo.diff(2), demo.deliveries().deliveries[0].repaired) == (corrected, 0)
    assert demo.verify_bundle(demo.bundle(file=demo.folder / "all.zip", delivery=delivery).path).ok
    assert demo.verify_bundle(demo.bundle("02-002", "zoning", file=demo.folder / "one.zip", known_at=1).path).ok
    for question in (
        "why 02-002 year_built --known-at 1",
        "why 02-002 coverage --known-at 1",
        "show 02-002 --known-at 1",
        "diff 1",
    ):
        assert "since been purged" in demo.cli(*question.split(), status=1).stderr


def test_a_purge_keeps_the_old_matches_that_were_not_made_against_it(demo):
    said = demo.why("01-014", "zoning", known_at=1)
    demo.edit('place = "geometry"', 'place = "geometry"\nwhere = "DISTRICT <> \'R1\'"')
    demo.build()
    demo.withdraw("survey", reason="x")
    purge(demo, "survey")
    assert "zoning_map" in [claim.source for claim in (said, *said.competing)]
    assert demo.why("01-014", "zoning", known_at=1) == said
    demo.withdraw("lots", reason="x")
    purge(demo, "lots")
    with pytest.raises(PurgedError):
        demo.why("01-014", "zoning", known_at=1)


def test_a_lapse_keeps_the_values_that_a_purge_did_not_touch(town):
    town.roll("id,zone\n1,R1\n").write("other.csv", "id,zone\n9,C9\n")
    town.add("other.csv", key="id", jurisdiction="j")
    town.correct("1", "zone", "R2", reason="deed")
    town.write("roll.csv", "id,zone\n1,R3\n")
    town.build()
    town.withdraw("other", reason="x")
    purge(town, "other")
    assert re.fullmatch('it corrected "R1", and on .* the sources said "R3"', town.review().lapsed[0].why)


def test_a_withdrawal_is_told_of_the_capture_that_was_withdrawn(town):
    series(town).build()
    town.withdraw("roll@2022-01-01", reason="x")
    ended = {span.value: span.ended and span.ended.reason for span in town.history("1", "zone").history}
    assert ended["SECRET-ZONE"] == "withdrawn"
    town.write("d.csv", RELEASES["c.csv"].replace("R1", "R7"))
    assert "says nothing until then" in town.add("d.csv", name="roll", published="2962-01-01").warnings[0]
    town.edit("2962", "2024")
    town.build()
    town.withdraw("roll@2962-01-01", reason="typo")
    answer = town.why("1", "zone")
    assert (answer.value, [info.reason for info in answer.decisions if info.reason == "typo"]) == ("R7", [])


def test_after_a_purge_nothing_that_was_said_is_denied(demo):
    claims = demo.sql_rows("SELECT token FROM audit_log WHERE field IN ('coverage', 'price_per_m2')").rows
    for target in ("assessor@2024-01-15", "listings"):
        withdrawal = demo.withdraw(target, reason="x")
        purge(demo, target)
        assert "has been purged" in demo.cli("revert", withdrawal.position, "--reason", "x", status=2).stderr
        assert {demo.why(row["token"]).reason for row in claims[::8]} - {None} == {"purged"}
    assert "missing from: price." in demo.cli("history", "01-014", "price").stdout
    assert demo.history("01-014", "shape").purged == []


def test_a_token_derived_from_a_purged_claim_is_not_called_forged(town):
    series(town).edit("[sources.roll]", 'both = { type = "text", derive = "zone || owner" }\n[sources.roll]')
    town.build()
    token = town.why("2", "both").token
    town.withdraw("roll@2022-01-01", reason="x")
    purge(town, "b.csv")
    assert (town.why(token).reason, town.why("2", "both").value) == ("purged", "C2Bea")
