"""Publishing to a real PostgreSQL, and auditing what is there."""

import datetime as dt
from decimal import Decimal

import psycopg
import pytest
from postgres import PASSWORD

from muniment import InputError
from muniment.postgres import publish


def why(db, entity, field, table="parcel"):
    query = "SELECT value, source_key, source_url, source_attr, raw_value FROM muniment_why(%s, %s, %s)"
    return db(query, table, entity, field)


def test_a_publish_has_the_columns_of_an_export_and_says_where_each_field_came_from(example, db):
    result = example.json("publish", db.dsn, "--table", "parcel", "--recipient", "First Bank")
    exported = example.table()
    assert (result["rows"], result["inserted"]) == (len(exported), len(exported))
    columns = ", ".join(exported.column_names)
    assert db(f"SELECT {columns} FROM parcel ORDER BY entity") == [tuple(row.values()) for row in exported.to_pylist()]
    [(source, url, fetched, raw)] = db(
        "SELECT source_key, source_url, fetched_at, raw_source FROM parcel WHERE entity = '01-014'"
    )
    assert (source, url, raw["ZONE"]) == ("assessor", "https://assessor.example/parcel/01-014", "VC")
    assert fetched == dt.datetime.fromisoformat(example.why("01-014", "zoning").capture.collected)
    assert set(raw) == {"SITUS", "ZONE", "ACRES", "ASSESSED"}  # its YR BUILT and BLDG SQFT lost to other sources
    for field, answer in example.show("01-014").fields.items():
        found = why(db, "alder-creek/01-014", field)
        assert {row[:3] for row in found} == {(answer.value, answer.source or "(across records)", answer.link)}
        assert {row[3]: row[4] for row in found if row[3]} == answer.raw
    assert db("SELECT source_attr FROM source_field_map WHERE (source_key, our_field) = ('survey', 'year_built')") == [
        ("built",)
    ]
    with pytest.raises(psycopg.errors.RaiseException, match="no published field"):
        why(db, "01-014", "owner")
    assert example.deliveries().deliveries[0].recipient == "First Bank"


def test_a_later_publish_writes_only_what_changed(town, db):
    kinds = 'zone = "text"\nsold = "timestamp"\nshare = "float"\nok = "boolean"\nday = "date"'
    mapping = "\n".join(f'{name} = "{name}"' for name in ("zone", "sold", "share", "ok", "day"))

    def roll(ids, changed=None):
        rows = (
            f'{n},"R{n == changed:d} ""é""\n\x01\\",2024-03-14T09:30:00.50+01:00,0.00001,y,2024-01-02\n' for n in ids
        )
        town.roll("id,zone,sold,share,ok,day\n" + "".join(rows), kinds, mapping, 'encoding = "utf-8"').build()

    roll(range(100))
    town.publish(db.dsn, "parcel")
    before = dict(db("SELECT entity, xmin::text FROM parcel"))
    assert town.json("publish", db.dsn, "--table", "parcel")["updated"] == 0
    roll(range(101, 1, -1), changed=50)
    result = town.publish(db.dsn, "parcel")
    after = dict(db("SELECT entity, xmin::text FROM parcel"))
    assert (result.rows, result.inserted, result.updated, result.deleted) == (100, 2, 1, 2)
    assert {entity for entity in before | after if before.get(entity) != after.get(entity)} == {
        "0",
        "1",
        "50",
        "100",
        "101",
    }
    assert db.one("SELECT sold FROM parcel LIMIT 1") == dt.datetime(2024, 3, 14, 8, 30, 0, 500000, dt.UTC)
    assert (town.audit_table(db.dsn, "parcel").ok, db.one("SELECT count(*) FROM muniment_publishes")) == (True, 3)


def test_unchanged_rows_are_not_even_sent(example, db, monkeypatch):
    db("CREATE EXTENSION postgis")
    example.correct("01-014", "zoning", "R9", reason="test")
    example.publish(db.dsn, "parcel")
    db("UPDATE parcel SET zoning = 'R0' WHERE entity = '01-014'")  # so that every row is compared
    sent, as_csv = [], publish.as_csv
    monkeypatch.setattr(publish, "as_csv", lambda rows: sent.append(len(rows)) or as_csv(rows))
    example.publish(db.dsn, "parcel")
    assert sent == [1, 1]
    assert why(db, "01-014", "zoning") == [("R9", "(correction)", None, None, None)]


def test_readers_never_see_half_and_a_failure_leaves_nothing(town, db, monkeypatch):
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    town.publish(db.dsn, "parcel")
    town.roll("id,zone\n1,C1\n2,R2\n3,R3\n").build()
    seen = []

    def interrupted(*_, **__):
        seen.append(db("SELECT zone FROM parcel ORDER BY entity"))
        raise KeyboardInterrupt

    monkeypatch.setattr("muniment.postgres.catalogue.add_publish", interrupted)
    with pytest.raises(KeyboardInterrupt):
        town.publish(db.dsn, "parcel")
    assert seen == [db("SELECT zone FROM parcel ORDER BY entity")] == [[("R1",), ("R2",)]]
    assert len(town.deliveries().deliveries) == 1


@pytest.mark.parametrize("name", ["parcel", "source_field_map", "muniment_publishes"])
def test_it_never_takes_over_a_table_that_it_did_not_make(example, db, name):
    db(f"CREATE TABLE {name} AS SELECT 1 AS mine")
    assert "did not make it" in example.cli("publish", db.dsn, "--table", "parcel", status=2).stderr
    assert (db(f"TABLE {name}"), db.one("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'")) == ([(1,)], 1)


def test_nor_one_that_took_its_name_or_came_from_another_store(example, town, db):
    example.publish(db.dsn, "parcel")
    town.roll("id,zone\n1,R1\n").build()
    with pytest.raises(InputError, match="another store"):
        town.publish(db.dsn, "parcel")
    db("ALTER TABLE parcel RENAME TO old; CREATE TABLE parcel (LIKE old INCLUDING ALL)")
    with pytest.raises(InputError, match="not touched"):
        example.publish(db.dsn, "parcel")


@pytest.mark.parametrize("statement", ["UPDATE {} SET store = ''", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_record_of_publishes_is_append_only(town, db, statement):
    town.roll("id,zone\n1,R1\n").build()
    town.publish(db.dsn, "parcel")
    db("SET session_replication_role = replica")
    for table in ("muniment_publishes", "source_field_map_versions"):
        with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
            db(statement.format(table))


def test_fields_come_and_go_and_the_map_is_versioned(town, db):
    town.roll(
        "id,zone,code,owner\n1,R1,7,Ann\n", 'zone = "text"\nowner = "text"', 'zone = "zone"\nowner = "owner"'
    ).build()
    town.publish(db.dsn, "few", fields=["zone"])
    town.publish(db.dsn, "parcel")
    town.edit('zone = "zone"', 'zone = { from = "code", notes = "renamed" }\nn = "code"')
    town.edit("[fields]", '[fields]\nn = "decimal"')
    town.build()
    for table in ("few", "parcel"):
        town.publish(db.dsn, table)
    assert (db.one("SELECT n FROM parcel"), db.one("SELECT raw_source FROM few")) == (Decimal(7), {"code": "7"})
    query = "SELECT source_attr, notes, version FROM {} WHERE our_field = 'zone' ORDER BY 3".format
    assert db(query("source_field_map_versions")) == [("zone", None, 1), *db(query("source_field_map"))]
    assert db(query("source_field_map")) == [("code", "renamed", 2)]
    assert "DROP COLUMN" in town.cli("publish", db.dsn, "--table", "parcel", "--field", "n", status=2).stderr


def test_geometry_is_postgis_where_that_is_installed(town, db):
    town.roll(
        'id,shape\n1,"POLYGON((0 0,0 1,1.123456789 1,0 0))"\n2,\n',
        'shape = "geometry"',
        'shape = { from = "shape", crs = "EPSG:4326" }',
    ).build()
    town.publish(db.dsn, "plain")
    db("CREATE SCHEMA gis; CREATE EXTENSION postgis SCHEMA gis")
    town.publish(db.dsn, "parcel")
    assert db("SELECT gis.ST_SRID(shape), gis.ST_XMax(shape) FROM parcel ORDER BY entity") == [
        (4326, 1.123456789),
        (None, None),
    ]
    assert db.one("SELECT shape FROM plain WHERE entity = '1'") == town.why("1", "shape").value
    for table in ("plain", "parcel"):
        assert (town.publish(db.dsn, table).updated, town.audit_table(db.dsn, table).ok) == (0, True)


def test_names_and_values_stay_data(town, db):
    odd, schema, table = "x'); DROP TABLE kept; --\"%s $1 \\.", 's"; $$ {mark}', "t\"; DROP TABLE kept; --'%s"
    quoted_schema = '"' + schema.replace('"', '""') + '"'
    db.connection.execute(f"CREATE TABLE kept (); CREATE SCHEMA {quoted_schema}".encode())
    cell = '"' + odd.replace('"', '""') + '"'
    town.roll(f"id,{cell}\n{cell},{cell}\n\\.,NULL\n", 'select = "text"', f"select = '''{odd}'''").build()
    town.publish(db.dsn, f"{schema}.{table}", recipient=odd)
    name = quoted_schema + '."' + table.replace('"', '""') + '"'
    rows = db.connection.execute(f'SELECT entity, "select" FROM {name} ORDER BY 1'.encode()).fetchall()
    assert rows == [("\\.", "NULL"), (odd, odd)]
    assert db(f"SELECT source_attr, raw_value FROM {quoted_schema}.muniment_why(%s, %s, 'select')", name, odd) == [
        (odd, odd)
    ]
    assert (town.audit_table(db.dsn, f"{schema}.{table}").ok, db.one("SELECT count(*) FROM kept")) == (True, 0)


def test_nul_and_long_names_are_refused_by_name(town, db):
    town.roll('{"id": 1, "zone": "R\\u00001"}\n{"id": 2, "zone": "R2"}\n', name="roll.jsonl").build()
    assert "The zone of 'j/1' holds a NUL" in town.cli("publish", db.dsn, "--table", "parcel", status=2).stderr
    for table in ("a\0b", "t" * 64):
        with pytest.raises(InputError, match="cannot be a name"):
            town.publish(db.dsn, table)
    assert db.one("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 0
    town.correct("1", "zone", "R1", reason="padding")
    assert town.publish(db.dsn, "parcel").rows == 2


def test_a_password_reaches_neither_the_store_nor_a_message(example, db):
    said = example.cli("publish", db.dsn, "--table", "parcel").output + example.cli("deliveries").output
    for dsn in (
        db.dsn.replace(PASSWORD, PASSWORD + "x"),
        db.dsn.replace(PASSWORD, f"a@{PASSWORD}"),
        db.dsn.replace(PASSWORD, f"a/{PASSWORD}"),
        db.dsn.replace(PASSWORD, f"%{PASSWORD}"),
        db.dsn + "-none",
        f"host=127.0.0.1 password=a {PASSWORD}",
    ):
        said += example.cli("publish", dsn, "--table", "parcel", "--json", status=2).output
    said += example.cli("audit", db.dsn, status=2).output + example.cli("publish", "parcel", db.dsn, status=2).output
    said += example.cli("backfill", "apply", db.dsn, "abcdef", status=1).output
    assert "Traceback" not in said and PASSWORD not in said
    assert PASSWORD.encode() not in example.unpacked()


@pytest.mark.parametrize(
    ("edit", "what", "problem"),
    [
        (
            "UPDATE parcel SET year_built = 1875 WHERE entity = '01-014'",
            "01-014 year_built",
            'published as "1874", and is now "1875"',
        ),
        (
            "UPDATE parcel SET zoning = NULL, zoning_token = NULL WHERE entity = '01-014'",
            "01-014 zoning",
            "is now NULL",
        ),
        ("UPDATE parcel SET raw_source = '{}' WHERE entity = '01-014'", "01-014 raw_source", 'is now "{}"'),
        ("DELETE FROM parcel WHERE entity = '01-014'", "01-014", "deleted"),
        ("INSERT INTO parcel (jurisdiction, entity, zoning) VALUES ('alder-creek', '9', 'R1')", "9", "added"),
    ],
)
def test_audit_finds_an_edit_and_the_next_publish_undoes_it(example, db, edit, what, problem):
    example.publish(db.dsn, "parcel")
    example.correct("02-002", "year_built", "1951", reason="a later change of ours is no edit")
    assert example.json("audit", db.dsn, "--table", "parcel")["edited"] == 0
    db(edit)
    result = example.json("audit", db.dsn, "--table", "parcel", status=1)
    assert (result["edited"], result["failures"][0]["what"]) == (1, f"alder-creek/{what}")
    assert problem in result["failures"][0]["problem"]
    assert "1 row is not as it was published" in example.cli("audit", db.dsn, "--table", "parcel", status=1).stdout
    example.publish(db.dsn, "parcel", force=problem == "added")  # one row of this town is over a tenth
    assert "Every row is as it was published" in example.cli("audit", db.dsn, "--table", "parcel").stdout


def test_a_teams_own_field_map_gets_our_rows_and_keeps_theirs(town, db):
    db(
        """CREATE TABLE source_field_map (id serial UNIQUE, source_key varchar(40), our_field text,
            source_attr text NOT NULL, notes text NOT NULL, UNIQUE (source_key, our_field));
        INSERT INTO source_field_map (source_key, our_field, source_attr, notes)
        VALUES ('legacy', 'zone', 'ZN', 'theirs'), ('roll', 'owner', 'owner', '')"""
    )
    theirs = db("TABLE source_field_map")
    fields = 'zone = "text"\nowner = "text"'
    town.roll("id,zone,code,owner\n1,R1,7,Ann\n", fields, 'zone = "zone"\nowner = "owner"').build()
    assert town.publish(db.dsn, "parcel").warnings == []
    ours = "SELECT source_key, our_field, source_attr, notes FROM source_field_map WHERE id > 2"
    assert db(ours) == [("roll", "zone", "zone", "")]

    db("CREATE TABLE review (map int REFERENCES source_field_map (id) ON DELETE CASCADE)")
    db("INSERT INTO review VALUES (3)")
    town.edit('zone = "zone"\nowner = "owner"', 'zone = { sql = "code || zone", notes = "joined" }')
    town.build()
    [warning] = town.publish(db.dsn, "parcel").warnings
    assert "lacks zone for roll.zone" in warning
    assert db(ours) == [("roll", "zone", "code", "joined")]
    assert db("SELECT * FROM source_field_map WHERE id <= 2 ORDER BY id") == theirs
    assert db("TABLE review") == [(3,)]


def test_a_field_map_that_refuses_or_respells_our_rows_neither_stops_a_publish_nor_grows(town, db):
    db(
        """CREATE TABLE source_field_map (source_key text, our_field varchar(4), source_attr text, notes text);
        CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.source_attr = upper(NEW.source_attr); RETURN NEW; END';
        CREATE TRIGGER shout BEFORE INSERT ON source_field_map FOR EACH ROW EXECUTE FUNCTION shout()"""
    )
    town.roll("id,zone,owner\n1,R1,Ann\n", 'zone = "text"\nowner = "text"', 'zone = "zone"\nowner = "owner"').build()
    for _ in range(2):
        [warning] = town.publish(db.dsn, "parcel").warnings
        assert "lacks owner for roll.owner" in warning and "too long" in warning
        assert db("TABLE source_field_map") == [("roll", "zone", "ZONE", None)]


def test_a_view_gives_the_source_of_every_field_and_does_not_hold_its_table(example, db):
    example.publish(db.dsn, "parcel")
    columns = "token, source_key, source_url, fetched_at, source_attr, raw_value"
    for entity, row in ((row["entity"], row) for row in example.table().to_pylist()):
        for field in (name.removesuffix("_token") for name in row if name.endswith("_token")):
            viewed = db(f"SELECT {columns} FROM parcel_provenance WHERE (entity, our_field) = (%s, %s)", entity, field)
            assert viewed == db(f"SELECT {columns} FROM muniment_why('parcel', %s, %s)", entity, field)
            assert bool(viewed) == (row[field] is not None)
    assert (
        db.one("SELECT max(n) FROM (SELECT count(DISTINCT source_key) n FROM parcel_provenance GROUP BY entity) e") > 1
    )
    db("SET enable_seqscan = off")
    assert "parcel_pkey" in str(db("EXPLAIN SELECT * FROM parcel_provenance WHERE entity = '1'"))
    db("DROP TABLE parcel")
