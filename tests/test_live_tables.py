"""A published table that people rely on, and write in: what holds a publish, and what is never lost."""

import secrets
import shutil

import psycopg
import pytest
from conftest import Town
from postgres import PASSWORD

from muniment import UnapprovedError
from muniment.model import clock

ALL = range(1, 21)


def release(town, *, without=(), zone="R1"):
    rows = "".join(f"{n},{zone}\n" for n in ALL if n not in without)
    assert not town.roll(f"id,zone\n{rows}", settings="guards = { vanished = 1 }").build().held


def night(town, db, *, without=(), dsn=None, **options):
    release(town, without=without)
    return town.publish(dsn or db.dsn, "parcel", **options)


@pytest.fixture
def live(town, db):
    night(town, db)
    return town


def held(town, db, *options):
    """What it says, having changed nothing."""

    def everything():
        return db("SELECT xmin::text, * FROM parcel ORDER BY entity"), db("TABLE muniment_publishes"), town.log()

    before = everything()
    said = town.cli("publish", db.dsn, "--table", "parcel", *options, status=3).stderr
    assert everything() == before and "--force" in said
    return said


def role(db, grants=""):
    """A new role's name and connection string."""
    name = f"r{secrets.token_hex(4)}"
    db(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; {grants.format(name)}")
    return name, db.dsn.replace("//app:", f"//{name}:")


def test_a_tenth_may_end_and_more_needs_force_which_is_recorded(live, db):
    assert night(live, db, without=[1, 2]).deleted == 2
    release(live, without=[1, 2, 3, 4])
    assert "delete 2 of its 18 rows" in held(live, db)
    assert "Forced to delete 2 of" in live.cli("publish", db.dsn, "--table", "parcel", "--force").stdout
    assert live.publish(db.dsn, "parcel", force=True).forced == []
    reason = "delete 2 of its 18 rows, which is over a tenth"
    assert db("SELECT forced FROM muniment_publishes ORDER BY id") == [(None,), (None,), ([reason],), (None,)]
    assert reason.encode() in live.unpacked()


def test_the_past_goes_to_a_new_table_and_not_over_a_live_one(live, db):
    said = held(live, db, "--as-of", "2020-01-01")
    assert "to 2020-01-01" in said and "20 of its 20 rows" in said
    release(live, zone="R2")
    live.publish(db.dsn, "parcel")
    said = held(live, db, "--known-at", "1")
    assert "what run 3 knew to what run 1 did" in said and "0 inserted, 20 updated, 0 deleted" in said
    for _ in range(2):
        assert live.publish(db.dsn, "then", known_at=1).rows == 20
    assert live.publish(db.dsn, "parcel", known_at=1, force=True).updated == 20
    assert live.publish(db.dsn, "parcel").updated == 20


def test_a_past_that_lacks_a_field_is_held_without_advice_to_drop_its_column(live, db):
    live.roll((live.folder / "roll.csv").read_text(), 'zone = "text"\nn = "text"', 'zone = "zone"\nn = "id"').build()
    live.publish(db.dsn, "parcel")
    assert "DROP" not in held(live, db, "--known-at", "1")


def test_a_copy_that_is_behind_or_has_forked_is_held(live, db, tmp_path):
    copy = Town(shutil.copytree(live.folder, tmp_path / "copy"))
    release(live, zone="R2")
    live.publish(db.dsn, "parcel")
    assert "from run 3 to run 2, since this copy of the store is behind" in held(copy, db)
    for zone in ("C1", "C2", "C3"):
        release(copy, zone=zone)
    assert "has forked" in held(copy, db)


def test_a_date_that_is_still_to_come_does_not_block_tonight(live, db):
    live.publish(db.dsn, "parcel", as_of="2999-01-01")
    assert "go back from 2999-01-01" in held(live, db, "--as-of", "2020-01-01")
    assert live.publish(db.dsn, "parcel").forced == []


def test_a_slow_clock_does_not_make_the_tables_date_a_future_one(live, db, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: "2001-01-01T00:00:00.000000Z")
    assert "go back from" in held(live, db, "--as-of", "2001-01-01")


def test_a_catalogue_of_the_last_release_records_force_and_keeps_values(live, db):
    db("ALTER TABLE muniment_publishes DROP forced; ALTER TABLE parcel ADD note text; UPDATE parcel SET note = entity")
    assert night(live, db, without=range(1, 6), force=True).kept == 5
    assert db.one("SELECT count(forced) FROM muniment_publishes") == 1
    assert night(live, db).restored == db.one("SELECT count(*) FROM parcel WHERE note = entity") - 15 == 5


OWN = {
    "text": "E'a \"b\"\\n\\\\ é '",
    "varchar(9)": "''",
    "char(4)": "'a'",
    "int[]": "'[0:1][1:2]={{1,NULL},{3,4}}'",
    "json": """'{"b": 1,  "b": null}'""",
    "jsonb": "'null'",
    "gis.geometry(PointZ, 2263)": "'SRID=2263;POINT Z(1.123456789012345 2 3)'",
    "gis.geography": "'POINT(1 2)'",
    "mood": "'sad'",
    "positive": "7",
    "pair": "ROW(NULL, NULL)",
    "bytea": "'\\x00ff'",
    "float8": "0.1::float8 + 0.2",
    "numeric": "1.500",
    "interval": "'-1 day +2 hours'",
    "timestamptz": "'2024-03-14 09:30:00.123456+05'",
    "daterange": "'[2024-01-01,)'",
    "boolean": "false",
    "inet": "'10.0.0.1'",
    "text DEFAULT 'unseen'": "NULL",
    "bigint GENERATED ALWAYS AS IDENTITY": "DEFAULT",
    "serial UNIQUE": "DEFAULT",
    "text GENERATED ALWAYS AS (lower(zone)) STORED": "DEFAULT",
}


def test_own_columns_of_every_kind_come_back_as_they_were_each_time(live, db):
    db("CREATE SCHEMA gis; CREATE EXTENSION postgis SCHEMA gis; CREATE TYPE mood AS ENUM ('glad', 'sad')")
    db("CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE pair AS (a int, b text)")
    for n, (kind, value) in enumerate(OWN.items()):
        db(f'ALTER TABLE parcel ADD "c{n} %$1" {kind}; UPDATE parcel SET "c{n} %$1" = {value}')
    db("ALTER TABLE parcel ADD value text NOT NULL DEFAULT ''; ALTER TABLE parcel ALTER value DROP DEFAULT")
    own = (
        f"""SELECT ROW(value, {", ".join(f'"c{n} %$1"' for n in range(len(OWN)))})::text FROM parcel ORDER BY entity"""
    )
    for note in ("first", "second"):
        db("UPDATE parcel SET value = %s || entity", note)
        before = db(own)
        ended = night(live, db, without=[3, 4])
        assert (ended.deleted, ended.kept, db.one("SELECT count(*) FROM parcel")) == (2, 2, 18)
        assert live.audit_table(db.dsn, "parcel").ok
        release(live)
        said = live.cli("publish", db.dsn, "--table", "parcel").stdout
        assert "2 inserted" in said and "Restored your own columns of 2 rows" in said and "warning" not in said
        assert (db(own), db("TABLE muniment_kept_parcel")) == (before, [])
        assert live.audit_table(db.dsn, "parcel").ok


@pytest.mark.parametrize(
    ("change", "now", "left"),
    [
        ("ADD c text DEFAULT 'new'", {"a": "hello", "b": 1.25, "c": "new"}, {}),
        ("RENAME a TO c; ALTER TABLE parcel ADD a text", {"a": None, "b": 1.25, "c": "hello"}, {}),
        ("DROP a; ALTER TABLE parcel ADD a varchar(9)", {"a": "hello", "b": 1.25}, {}),
        ("ALTER b TYPE numeric(9, 4)", {"a": "hello", "b": 1.25}, {}),
        ("DROP a", {"b": 1.25}, {"hello": "no longer has"}),
        ("DROP a, DROP b", {}, {"hello": "no longer has", "1.25": "no longer has"}),
        ("ALTER a TYPE varchar(3)", {"a": None, "b": 1.25}, {"hello": "would change it"}),
        ("ALTER b TYPE numeric(9, 1)", {"a": "hello", "b": None}, {"1.25": "would change it"}),
        ("ALTER a TYPE int USING NULL", {"a": None, "b": 1.25}, {"hello": "invalid input"}),
        ("ADD CHECK (b > 2)", {"a": "hello", "b": None}, {"1.25": "check constraint"}),
        ("ADD CHECK (b > 2), ADD CHECK (a < 'h')", {"a": None, "b": None}, {"1.25": "check", "hello": "check"}),
        (
            "ADD UNIQUE (a) INITIALLY DEFERRED; UPDATE parcel SET a = 'hello' WHERE entity = '9'",
            {"a": None, "b": 1.25},
            {"hello": "unique constraint"},
        ),
        (
            """ADD c text; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN IF NEW.entity = ''1'' THEN NEW.a = ''x''; END IF; RETURN NEW; END';
            CREATE TRIGGER f BEFORE INSERT ON parcel FOR EACH ROW EXECUTE FUNCTION f()""",
            {"a": "x", "b": 1.25, "c": None},
            {"hello": "another value"},
        ),
    ],
)
def test_what_no_longer_fits_stays_kept_and_is_reported(live, db, change, now, left):
    db("ALTER TABLE parcel ADD a text, ADD b numeric; UPDATE parcel SET a = 'hello', b = 1.25 WHERE entity = '1'")
    db("UPDATE parcel SET a = '7', b = 3 WHERE entity = '2'")
    night(live, db, without=[1, 2])
    db(f"ALTER TABLE parcel {change}")
    result = night(live, db)
    row = db.one("SELECT to_jsonb(parcel) FROM parcel WHERE entity = '1'")
    assert {name: value for name, value in row.items() if len(name) == 1} == now
    reasons = dict(db("SELECT value, not_restored FROM muniment_kept_parcel WHERE entity = '1'"))
    assert reasons.keys() == left.keys() and all(left[value] in reasons[value] for value in left)
    assert (result.inserted, result.unrestored) == (2, db.one("SELECT count(*) FROM muniment_kept_parcel"))
    assert "DROP b" in change or db.one("SELECT b FROM parcel WHERE entity = '2'") == 3
    assert ("muniment_kept_parcel" in " ".join(live.publish(db.dsn, "parcel").warnings)) == bool(left)
    assert live.audit_table(db.dsn, "parcel").ok


def test_a_value_that_was_left_over_neither_returns_later_nor_is_lost(live, db):
    db("ALTER TABLE parcel ADD a text; UPDATE parcel SET a = 'first' WHERE entity = '1'")
    night(live, db, without=[1])
    db("ALTER TABLE parcel ALTER a TYPE varchar(3)")
    night(live, db)
    db("UPDATE parcel SET a = 'two' WHERE entity = '1'")
    night(live, db, without=[1])
    night(live, db)
    assert db("SELECT a FROM parcel WHERE a IS NOT NULL") == [("two",)]
    assert db("SELECT value FROM muniment_kept_parcel") == [("first",)]


def test_kept_values_outlive_their_table(live, db):
    db("ALTER TABLE parcel ADD a text, ADD b text; UPDATE parcel SET a = 'a' || entity")
    night(live, db, without=[1, 2])
    db("DROP TABLE parcel")
    assert night(live, db, without=[2]).unrestored == 1
    db("ALTER TABLE parcel ADD b text, ADD a text")
    assert night(live, db).restored == 1
    assert db("SELECT entity, a, b FROM parcel WHERE a || '' <> '' OR b <> ''") == [("2", "a2", None)]
    assert db("SELECT value FROM muniment_kept_parcel") == [("a1",)]


def test_without_own_columns_nothing_is_made_and_a_long_name_is_no_obstacle(live, db):
    assert night(live, db, without=[1]).kept == db.one("SELECT count(*) FROM pg_class WHERE relname ~ 'kept'") == 0
    names = ["é" * 31 + end for end in "ab"]
    for name in names:
        live.publish(db.dsn, name)
        db(f"ALTER TABLE {name} ADD a text; UPDATE {name} SET a = '{name}'")
    for without in ([1, 2], [1]):
        release(live, without=without)
        for name in names:
            live.publish(db.dsn, name)
    assert [db(f"SELECT DISTINCT a FROM {name}") for name in names] == [[(name,)] for name in names]


def test_what_is_kept_is_no_more_readable_than_the_table_was(live, db):
    _, reader = role(db, "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, {0}")
    cron, as_cron = role(db, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {0}")
    db("ALTER TABLE parcel ADD a text; UPDATE parcel SET a = 'private'")
    _, backup = role(db, "GRANT SELECT ON parcel TO {0}")
    _, partly = role(db, "GRANT SELECT (entity, zone) ON parcel TO {0}")
    release(live, without=[1])
    assert "Publish once as the table's owner" in live.cli("publish", as_cron, "--table", "parcel", status=2).stderr
    assert (live.publish(db.dsn, "parcel").kept, night(live, db, without=[2], dsn=as_cron).restored) == (1, 1)

    def seen_by(dsn):
        with psycopg.connect(dsn) as connection:
            try:
                return connection.execute("SELECT value FROM muniment_kept_parcel").fetchall()
            except psycopg.errors.InsufficientPrivilege:
                return None

    _, newcomer = role(db, "GRANT SELECT ON parcel TO {0}")
    live.publish(db.dsn, "parcel")
    assert seen_by(reader) is seen_by(partly) is seen_by(newcomer) is None
    assert seen_by(as_cron) == seen_by(backup) == [("private",)]
    db("ALTER TABLE parcel ENABLE ROW LEVEL SECURITY")
    live.publish(db.dsn, "parcel")
    assert seen_by(as_cron) == []
    db(f"REVOKE SELECT ON parcel FROM {cron}")
    live.publish(db.dsn, "parcel")
    assert seen_by(as_cron) is None


@pytest.mark.parametrize(("action", "harm"), [("CASCADE", "delete 2"), ("SET NULL", "clear the reference in 2")])
def test_rows_that_refer_to_an_ended_one_hold_the_publish(live, db, action, harm):
    db(f"CREATE TABLE visit (j text, e text, FOREIGN KEY (e, j) REFERENCES parcel ON DELETE {action})")
    db("INSERT INTO visit VALUES ('j', '2'), ('j', '2'), ('j', '3')")
    assert night(live, db, without=[1]).deleted == 1
    release(live, without=[1, 2])
    assert f"{harm} of the rows of visit" in held(live, db)
    _, blind = role(db, "GRANT ALL ON parcel, muniment_publishes, source_field_map_versions TO {0}")
    with pytest.raises(UnapprovedError, match="may not count"):
        live.publish(blind, "parcel")
    assert live.publish(db.dsn, "parcel", force=True).deleted == db.one("SELECT count(e) FROM visit") == 1


def test_not_even_force_lets_a_cascade_delete_entities_that_exist(live, db):
    db("ALTER TABLE parcel ADD parent text")
    db("ALTER TABLE parcel ADD FOREIGN KEY (parent, jurisdiction) REFERENCES parcel ON DELETE CASCADE")
    db("UPDATE parcel SET parent = '1' WHERE entity = '2'")
    release(live, without=[1])
    assert "to itself" in live.cli("publish", db.dsn, "--table", "parcel", "--force", status=2).stderr
    assert night(live, db, without=[1, 2]).kept == night(live, db).restored == 1
    assert db("SELECT entity, parent FROM parcel WHERE parent IS NOT NULL") == [("2", "1")]
