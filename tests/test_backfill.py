"""Giving an existing table provenance, behind the gate."""

import subprocess
import sys
from contextlib import closing

import pytest
from conftest import Town
from postgres import Database

from muniment import InputError, UnapprovedError

KILLED = """
import os, signal, sys
from muniment import Project

def progress(task, done, total):
    if task.endswith("filling") and done >= 20:
        os.kill(os.getpid(), signal.SIGKILL)
Project(sys.argv[1], progress=progress).backfill_apply(*sys.argv[2:], batch=10)
"""


@pytest.fixture
def legacy(example, db):
    db(
        """CREATE TABLE lot (pin text, zoning text, built int, "Assessed Value" numeric(12, 2),
            note text, saved timestamptz);
        INSERT INTO lot VALUES ('none', 'R1', 1900, 1, 'unknown', now()), (NULL, NULL, NULL, NULL, 'empty', now())"""
    )
    for row in example.table().to_pylist():
        db(
            "INSERT INTO lot VALUES (%s, %s, %s, %s, '', now())",
            row["entity"],
            row["zoning"],
            row["year_built"],
            row["assessed_value"],
        )
    return db


def planned(town, db, table="lot", **options):
    return town.backfill_plan(db.dsn, table, key="pin", **options)


def approved(town, plan):
    Town(town.folder, actor="reviewer").backfill_approve(plan.plan)
    return plan.plan


def contents(db):
    return sorted(db("SELECT t::text, xmin::text FROM lot t"))


def test_a_plan_only_reads_and_an_unapproved_one_is_not_applied(example, legacy, monkeypatch):
    before = contents(legacy)
    legacy("CREATE ROLE reader_of_lots LOGIN PASSWORD 'r'; GRANT SELECT ON lot TO reader_of_lots")
    reader = "postgresql://reader_of_lots:r@" + legacy.dsn.partition("@")[2]
    monkeypatch.setenv("MUNIMENT_ACTOR", "Ann")
    plan = example.json("backfill", "plan", reader, "--table", "lot", "--key", "pin", "--column", "built=year_built")
    assert plan["columns"] == {"zoning": "zoning", "built": "year_built", "Assessed Value": "assessed_value"}
    assert (plan["counts"]["unsupported"], plan["by_column"]["zoning"]["declared"]) == (2, 1)
    assert 'ADD COLUMN IF NOT EXISTS "built_token" text' in plan["ddl"][0]
    assert "not approved" in example.cli("backfill", "apply", plan["plan"], legacy.dsn, status=3).stderr
    monkeypatch.setenv("MUNIMENT_ACTOR", " ann")
    assert "someone else" in example.cli("backfill", "approve", plan["plan"], status=3).stderr
    monkeypatch.setenv("MUNIMENT_ACTOR", "Bo")
    approval = example.json("backfill", "approve", plan["plan"])
    assert "Approved by Bo" in example.cli("backfill", "show", plan["plan"]).stdout
    example.revert(approval["position"], reason="second thoughts")
    example.cli("backfill", "apply", plan["plan"], legacy.dsn, status=3)
    assert contents(legacy) == before
    assert example.verify().ok


def test_an_approval_is_of_one_plan_and_one_table(example, legacy, cluster):
    first, second = approved(example, planned(example, legacy)), planned(example, legacy)
    with pytest.raises(UnapprovedError):
        example.backfill_apply(second.plan, legacy.dsn)
    with closing(cluster.database()) as other:
        other("CREATE TABLE lot (pin text, zoning text)")
        assert "was approved for" in example.cli("backfill", "apply", first, other.dsn, status=3).stderr
    legacy("ALTER TABLE lot RENAME TO old; CREATE TABLE lot AS TABLE old")
    assert "another table of that name" in example.cli("backfill", "apply", first, legacy.dsn, status=3).stderr


def test_an_apply_only_adds_and_labels_what_it_adds(example, legacy):
    legacy(
        """UPDATE lot SET built = 1900, saved = '2020-01-01' WHERE pin = '01-014';
        UPDATE lot SET zoning = 'XX' WHERE pin = '02-001'"""
    )
    ended = next(span for span in example.history("01-015", "zoning").history if span.ended)
    legacy("UPDATE lot SET zoning = %s WHERE pin = '01-015'", ended.value)
    plan = planned(example, legacy, columns={"built": "year_built"}, written="saved")
    legacy("UPDATE lot SET note = 'edited since' WHERE pin = '02-002'")
    old = 'SELECT pin, zoning, built, "Assessed Value", note, saved FROM lot ORDER BY 1'
    before, result = legacy(old), example.backfill_apply(approved(example, plan), legacy.dsn)
    assert (legacy(old), result.filled, result.skipped) == (before, plan.counts.supported - 1, 1)
    rows = {
        pin: rest
        for pin, *rest in legacy("SELECT pin, zoning_token, built_token, source_key, provenance_basis FROM lot")
    }
    assert rows["none"] == rows[None] == rows["02-002"] == [None] * 4
    losing = next(rival for rival in example.why("01-014", "year_built").competing if rival.value == "1900")
    assert rows["01-014"] == [example.why("01-014", "zoning").token, losing.token, "assessor", "corroboration"]
    assert (rows["01-015"][0], rows["01-015"][3]) == (ended.token, "origin")
    assert (rows["02-001"][0], rows["02-001"][2]) == (None, None)
    assert example.backfill_apply(plan.plan, legacy.dsn).already == result.filled

    # The view answers for every token: of the main record, of another source, and in a row that is partly contradicted.
    viewed = legacy("SELECT entity, our_field, token, source_key, source_attr, raw_value FROM lot_provenance")
    tokens = legacy.one('SELECT count(zoning_token) + count(built_token) + count("Assessed Value_token") FROM lot')
    assert (result.warnings, len({row[:2] for row in viewed}), all(row[3] for row in viewed)) == ([], tokens, True)
    surveyed = next(row[0] for row in viewed if row[3] != "assessor")
    some = [row[2:] for row in viewed if row[0] in (surveyed, "02-001")]
    for token, source, attribute, text in some:
        answer = example.why(token)
        assert (source, text) == (answer.source, answer.raw[attribute])
    assert len({source for _, source, _, _ in some}) > 1
    audit = example.audit_table(legacy.dsn, "lot", fields=["zoning"])
    assert sorted(problem.what for problem in audit.failures) == [
        f"alder-creek/{pin} zoning" for pin in ("02-001", "02-002", "none")
    ]


@pytest.fixture
def many(town, db):
    town.roll("id,zone\n" + "".join(f"{n},R{n % 7}\n" for n in range(100))).build()
    db(
        """CREATE TABLE lot (pin int, zone text, touched int DEFAULT 0) PARTITION BY RANGE (pin);
        CREATE TABLE low PARTITION OF lot FOR VALUES FROM (0) TO (50); CREATE TABLE high PARTITION OF lot DEFAULT;
        INSERT INTO lot SELECT n, 'R' || mod(n, 7) FROM generate_series(0, 99) n"""
    )
    return approved(town, planned(town, db))


def test_an_apply_that_is_killed_halfway_finishes_on_the_next_try(town, db, many):
    assert subprocess.run([sys.executable, "-c", KILLED, town.folder, many, db.dsn], check=False).returncode == -9
    assert db.one("SELECT count(zone_token) FROM lot") == 20
    result = town.json("backfill", "apply", many, db.dsn)
    assert (result["already"], result["filled"], result["skipped"]) == (20, 80, 0)
    assert dict(db("SELECT pin::text, zone_token FROM lot")) == town.tokens("zone")
    assert [run.kind for run in town.log().runs[:3]] == ["backfill done", "backfill begun", "backfill begun"]


def test_it_does_not_queue_behind_a_lock(town, db, many):
    with closing(Database(db.dsn)) as holder, holder.connection.transaction():
        holder("SELECT FROM lot")
        assert "again" in town.cli("backfill", "apply", many, db.dsn, "--lock-timeout", 0.01, status=3).stderr
    assert town.backfill_apply(many, db.dsn).filled == 100


def test_a_row_that_is_edited_during_the_apply_is_skipped(town, db, many):
    def progress(task, done, total):
        if task.endswith("filling") and done == 10:
            db("UPDATE lot SET zone = 'new' WHERE pin = 99")

    result = Town(town.folder, progress=progress).backfill_apply(many, db.dsn, batch=10)
    assert (result.skipped, db.one("SELECT zone_token FROM lot WHERE pin = 99")) == (1, None)


def test_a_trigger_that_would_change_a_value_stops_it(town, db, many):
    db(
        """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.touched = 1; RETURN NEW; END';
        CREATE TRIGGER touch BEFORE UPDATE ON high FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    assert "touch" in planned(town, db).warnings[0]
    assert "(touch) changes rows" in town.cli("backfill", "apply", many, db.dsn, status=2).stderr
    assert db.one("SELECT sum(touched) FROM lot") == 0
    db(
        """CREATE OR REPLACE TRIGGER touch BEFORE UPDATE ON high FOR EACH ROW
        WHEN (OLD.provenance_basis IS NOT DISTINCT FROM NEW.provenance_basis) EXECUTE FUNCTION touch()"""
    )
    assert town.backfill_apply(many, db.dsn).filled == 100


def test_odd_names_shapes_and_several_jurisdictions(town, db):
    town.roll(
        "id,shape\n1,POINT (1 2)\n", 'shape = "geometry"', 'shape = { from = "shape", crs = "EPSG:4326" }'
    ).build()
    db.connection.execute(
        b"""CREATE EXTENSION postgis; CREATE TABLE "a""; %s" (pin text, county text, "g'; --%" geometry);
        INSERT INTO "a""; %s" VALUES ('1', 'j', 'SRID=4326;POINT(1 2)'), ('1', 'elsewhere', 'SRID=4326;POINT(1 2)')"""
    )
    plan = planned(town, db, 'a"; %s', columns={"g'; --%": "shape"}, jurisdiction_column="county")
    town.backfill_apply(approved(town, plan), db.dsn)
    rows = db.connection.execute(b"""SELECT "g'; --%_token" FROM "a""; %s" ORDER BY county""").fetchall()
    assert rows == [(None,), (town.why("1", "shape").token,)]


def test_only_the_signature_of_a_named_approver_counts(town, db, machine):
    db("CREATE TABLE lot AS SELECT '1' AS pin, 'R1' AS zone")
    machine("planner")
    town.roll("id,zone\n1,R1\n").build()
    own = town.key_show().key
    machine("approver")
    approvers = f"approvers = {[town.key_show().key, own]}\n"
    machine("planner")
    town.edit("[fields]", approvers + "[fields]")
    with pytest.raises(UnapprovedError, match="has not been built"):
        planned(town, db)
    town.build()
    plan = planned(town, db)
    with pytest.raises(UnapprovedError, match="Your key cannot approve"):
        approved(town, plan)

    machine("stranger")
    town.edit(approvers, f"approvers = {[town.key_show().key]}\n")
    assert [held.source for held in town.build().held] == ["approvers"]
    with pytest.raises(UnapprovedError, match="Your key cannot approve"):
        approved(town, plan)

    machine("approver")
    taken_back = town.revert(town.backfill_approve(plan.plan).position, reason="Not yet")
    machine("planner")
    town.revert(taken_back.position, reason="Yes, now")
    with pytest.raises(UnapprovedError, match="One of the `approvers`"):
        town.backfill_apply(plan.plan, db.dsn)
    machine("approver")
    town.backfill_approve(plan.plan)
    assert town.backfill_apply(plan.plan, db.dsn).filled == 1


def test_an_undo_clears_its_own_rows_and_the_last_one_clears_all(town, db):
    db("CREATE TABLE lot (pin text, zone text, note text); INSERT INTO lot VALUES ('1', 'R1', ''), ('2', 'R2', '')")
    town.roll("id,zone\n1,R1\n2,R2\n3,R3\n").build()
    first = approved(town, planned(town, db))
    with pytest.raises(InputError, match="is not applied"):
        town.backfill_undo(first, db.dsn)
    town.backfill_apply(first, db.dsn)
    db("INSERT INTO lot VALUES ('3', 'R3', ''); UPDATE lot SET note = 'edited' WHERE pin = '2'")
    second = approved(town, planned(town, db))
    town.backfill_apply(second, db.dsn)

    filled = "SELECT pin FROM lot WHERE num_nonnulls(zone_token, source_key, raw_source, provenance_basis) > 0"
    assert "Cleared 1 row" in town.cli("backfill", "undo", first, db.dsn, "--batch", 1).stdout
    assert sorted(db(filled)) == [("2",), ("3",)]
    assert (town.backfill_undo(second, db.dsn).cleared, db(filled)) == (2, [])
    assert db("SELECT pin, zone, note FROM lot ORDER BY 1") == [("1", "R1", ""), ("2", "R2", "edited"), ("3", "R3", "")]
    assert town.backfill_apply(second, db.dsn).filled == 1


def test_a_purge_names_a_backfilled_table_and_it_can_still_be_undone(town, db):
    db("CREATE TABLE lot AS SELECT '1' AS pin, 'R1' AS district")
    db("CREATE TABLE source_field_map (source_key text, our_field text, source_attr text, notes text)")
    town.roll("id,zone\n1,R1\n").build()
    plan = approved(town, planned(town, db, columns={"district": "zone"}))
    town.backfill_apply(plan, db.dsn)
    joined = "SELECT our_field, raw_source ->> source_attr FROM lot JOIN source_field_map USING (source_key)"
    assert db(joined) == [("district", "R1")]

    town.withdraw("roll#1", reason="Not ours to keep")
    [copy] = town.purge("roll#1", reason="Ordered", confirm=True).deliveries
    assert "public.lot" in copy and f"backfill undo {plan}" in copy
    assert town.backfill_undo(plan, db.dsn).cleared == 1
    assert db("SELECT raw_source FROM lot") == [(None,)] and town.verify().ok
    assert db("TABLE source_field_map") == []


def test_an_undo_leaves_what_the_team_wrote_since_and_minds_their_triggers(town, db):
    db(
        """CREATE TABLE lot (pin text, zone text, saved int, source_key text, fetched_at timestamptz);
        INSERT INTO lot VALUES ('1', 'R1', 0), ('2', 'R2', 0)"""
    )
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    plan = approved(town, planned(town, db))
    town.backfill_apply(plan, db.dsn)
    db(
        """UPDATE lot SET fetched_at = now() WHERE pin = '2';
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.saved = 1; RETURN NEW; END';
        CREATE TRIGGER touch BEFORE UPDATE ON lot FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    with pytest.raises(InputError, match="changes rows"):
        town.backfill_undo(plan, db.dsn)
    db("DROP TRIGGER touch ON lot")
    assert "source_key" not in town.backfill_undo(plan, db.dsn).columns
    assert db("SELECT saved, source_key, zone_token FROM lot ORDER BY pin") == [(0, None, None), (0, "roll", None)]


def test_what_an_ingester_writes_in_a_filled_row_is_neither_misread_nor_undone(town, db):
    def stamp(source, field, value, prefix=""):
        raw = {prefix + field.upper(): value}
        with town.run() as run:
            page = run.source(source, jurisdiction="j", fields={field: prefix + field.upper()}).capture([raw])
            record = page.record("1", raw, feature=1)
            record.stamp(field, value)
        return record.provenance

    def upsert(cells):
        db(f"UPDATE lot SET {', '.join(f'{name} = %s' for name in cells)}", *cells.values())
        return db("SELECT our_field, source_key, raw_value FROM lot_provenance ORDER BY 1")

    stamp("roll", "name", "Oaks")
    stamp("zoning", "zone", "R1")
    db("CREATE TABLE lot AS SELECT '1' AS pin, 'Oaks' AS name, 'R1' AS zone")
    plan = approved(town, planned(town, db))
    town.backfill_apply(plan, db.dsn)
    theirs = stamp("zoning", "zone", "C2")
    assert upsert({"zone_token": theirs["zone_token"]}) == [("name", "roll", "Oaks"), ("zone", None, None)]
    assert upsert(theirs) == [("name", "roll", None), ("zone", "zoning", "C2")]
    later = stamp("later", "zone", "M1")
    assert town.publish_field_map(db.dsn).warnings == []
    assert upsert(later) == [("name", "roll", None), ("zone", "later", "M1")]
    renamed = stamp("zoning", "zone", "C3", prefix="NEW_")
    town.publish_field_map(db.dsn)
    assert upsert(renamed) == [("name", "roll", None), ("zone", "zoning", "C3")]
    assert upsert(theirs) == [("name", "roll", None), ("zone", "zoning", "C2")]
    town.backfill_undo(plan, db.dsn)
    left = db("SELECT name_token, zone_token, source_key, provenance_marks FROM lot")
    assert left == [(None, theirs["zone_token"], "zoning", None)]


def test_a_plan_says_which_filled_rows_quote_what_has_since_been_marked_personal(town, db):
    def build_and_plan(mark):
        town.roll(
            "id,zone\n1,r1\n2,R2\n", f'zone = {{ type = "text"{mark} }}', 'zone = { sql = "upper(zone)" }'
        ).build()
        return planned(town, db)

    db("CREATE TABLE lot (pin text, zone text); INSERT INTO lot VALUES ('1', 'R1'), ('2', 'R2')")
    plan = approved(town, build_and_plan(""))
    town.backfill_apply(plan, db.dsn)
    assert "now personal are quoted in 1 of the rows" in "".join(build_and_plan(", personal = true").warnings)
    town.backfill_undo(plan, db.dsn)
    town.backfill_apply(approved(town, planned(town, db)), db.dsn)
    assert "personal" not in "".join(planned(town, db).warnings)
