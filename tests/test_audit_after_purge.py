"""An audit, or a grade, of values whose evidence has been purged."""

import re

import pytest
from conftest import Town

PURGE = r'tester purged on \d{4}-\d\d-\d\d: "Order 44"'
ONLY = ("--field", "zone", "--field", "area", "--field", "twice")


@pytest.fixture
def lots(town):
    """The second release changes parcel 1, and is to be purged."""
    town.write("a.csv", "id,zone,area\n1,R1,10\n2,R2,20\n")
    town.write("b.csv", "id,zone,area\n1,C1,11\n2,R2,20\n")
    fields = 'zone = "text"\narea = "integer"\ntwice = { type = "integer", derive = "area * 2", across = true }'
    town.roll("", fields, 'zone = "zone"\narea = "area"')
    town.edit('path = "roll.csv"', 'releases = { 2021-01-01 = "a.csv", 2022-01-01 = "b.csv" }')
    town.build()
    return town


def purge(town):
    town.withdraw("b.csv", reason="Order 44")
    town.purge("b.csv", reason="Order 44", confirm=True)


def test_a_purged_token_is_called_so_and_is_neither_a_pass_nor_a_forgery(lots):
    lots.export(file := lots.folder / "out.csv")
    sound = lots.why("2", "zone").token
    purge(lots)
    result = lots.json("audit", file, *ONLY, status=3)
    assert (result["ok"], result["purged"], result["with_path"], result["failures"]) == (False, 3, 3, [])
    said = lots.cli("audit", file, *ONLY, status=3).stdout
    assert re.search(f"j/1 area and 2 more: .* b.csv of roll, which {PURGE}", said) and "no claim" not in said

    file.write_text(file.read_text().replace(sound, sound[:-8] + "0" * 8))
    result = lots.json("audit", file, *ONLY, status=1)
    assert (result["purged"], [one["what"] for one in result["failures"]]) == (3, ["j/2 zone"])


def test_a_published_table_is_audited_as_far_as_it_can_be(lots, db):
    lots.publish(db.dsn, "parcel")
    purge(lots)
    result = lots.json("audit", db.dsn, "--table", "parcel", status=3)
    assert (result["purged"], result["with_path"], result["edited"]) == (3, 3, None)
    assert [bool(re.search(PURGE, one["problem"])) for one in result["unchecked"]] == [True, True]
    lots.publish(db.dsn, "parcel")
    assert lots.audit_table(db.dsn, "parcel").ok


def test_attest_and_backfill_name_the_purge(lots, db):
    db("CREATE TABLE old AS SELECT '1' AS id, 'C1' AS zone")
    plan = lots.backfill_plan(db.dsn, "old", key="id").plan
    Town(lots.folder, actor="other").backfill_approve(plan)
    lots.backfill_apply(plan, db.dsn)
    db("CREATE TABLE older AS SELECT id, zone FROM old")
    purge(lots)
    assert re.search(PURGE, lots.cli("attest", lots.folder / "b.csv", "--key", "id", status=1).stdout)
    assert not lots.attest(lots.folder / "a.csv", key="id").warnings
    assert re.search(PURGE, lots.cli("backfill", "show", plan, status=1).stderr)
    assert re.search(PURGE, lots.cli("backfill", "plan", db.dsn, "--table", "older", "--key", "id").stdout)
    assert re.search(PURGE, lots.cli("audit", db.dsn, "--table", "old", "--key", "id", status=3).stdout)
