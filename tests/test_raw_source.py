"""What goes out beside a delivered row: no cell that was blanked, overruled or personal, unless the row delivers it."""

import json
import re

import pyarrow as pa
import pytest
from standin import Layer

from muniment.postgres import publishing

FIELDS = """
[fields]
zone = "text"
owner = { type = "text", personal = true }
initials = { type = "text", personal = true }
is_trust = "boolean"
tenant = "text"
tenant_is_firm = "boolean"
agent = "text"
use = "text"
built = "integer"
age = { type = "integer", derive = "2030 - built" }
"""
ROLL = """
jurisdiction = "j"
key = ["pin", "holder"]
entity = "pin"
[sources.roll.fields]
zone = { sql = "upper(zone)" }
owner = { sql = "CASE WHEN shield = 'Y' THEN 'REDACTED' ELSE holder END" }
initials = { python = "rules.py:initials" }
is_trust = { sql = "HOLDER LIKE '%TRUST'" }
tenant = { from = "tenant", null = ["SECRET_null"] }
tenant_is_firm = { sql = "tenant LIKE '%LLC'" }
agent = { sql = "CASE WHEN shield = 'Y' THEN NULL ELSE agent END" }
use = { from = "use", lookup = { table = "uses.csv", match = "code", take = "name" } }
built = "built"
"""
SURVEY = """
[sources.survey]
path = "survey.csv"
jurisdiction = "j"
key = "pin"
[sources.survey.fields]
agent = { sql = "upper(agent)" }
"""
PLAIN = {"zone": "r1", "shield": "N", "spouse": "SECRET_spouse", "tenant": "Tom", "agent": "Al", "use": "h"}
PLAIN |= {"built": "1900", "memo": "SECRET_unmapped"}
RECORDS = [
    PLAIN | {"pin": "plain", "holder": "Ann Open"},
    PLAIN | {"pin": "masked", "holder": "SECRET_masked", "shield": "Y", "agent": "SECRET_sql"},
    PLAIN | {"pin": "blanked", "holder": "Bo", "tenant": "SECRET_null", "use": "SECRET_lookup", "built": "SECRET_bad"},
    PLAIN | {"pin": "corrected", "holder": "SECRET_corrected", "tenant": "SECRET_replaced"},
    PLAIN | {"pin": "lost", "holder": "Cy", "agent": "SECRET_lost"},
    PLAIN | {"pin": "twice", "holder": "Di"},
    PLAIN | {"pin": "twice", "holder": "SECRET_other_record", "zone": "SECRET_other_zone"},
]


def markers(text):
    return set(re.findall(r"secret_[a-z_]+", text.lower()))


def everything(db):
    """Every row of every table, as text."""
    tables = db("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return str([db(f"SELECT t::text FROM {name} t") for (name,) in tables])


def build(town, origin):
    town.write("roll.csv", "\n".join(",".join(row) for row in [RECORDS[0], *(r.values() for r in RECORDS)]) + "\n")
    town.write("survey.csv", "pin,agent,memo\nlost,eve,SECRET_survey\n")
    town.write("uses.csv", "code,name,note\nh,House,SECRET_lookup_note\nSECRET_lookup,,\n")
    town.write("rules.py", "def initials(spouse):\n    return spouse[0] + '.'\n")
    town.write("muniment.toml", f"{FIELDS}{SURVEY}[sources.roll]\n{origin}{ROLL}")
    town.build()
    town.correct("corrected", "owner", "Flo", reason="SECRET_reason")
    town.correct("corrected", "tenant", "Gus", reason="SECRET_reason")
    return town


@pytest.fixture
def roll(town):
    return build(town, 'path = "roll.csv"\nlink = "https://roll.example/{key}"')


@pytest.mark.parametrize("way", ["file", "service"])
def test_no_marker_reaches_any_table(request, town, server, db, way):
    if way == "file":
        request.getfixturevalue("roll")
    else:
        server.routes["FeatureServer/0"] = Layer(RECORDS)
        build(town, f'arcgis = "{server.url}/FeatureServer/0"')
    town.publish(db.dsn, "parcel")
    town.publish(db.dsn, "few", fields=["is_trust", "tenant_is_firm", "age"])
    assert markers(everything(db)) == set()
    assert {"secret_masked", "secret_spouse", "secret_corrected", "secret_lost", "secret_null"} <= markers(
        str(town.sql_rows("SELECT raw::text FROM claims").rows)
    )

    raw = dict(db("SELECT entity, raw_source FROM parcel"))
    assert raw["plain"] == {"holder": "Ann Open", "HOLDER": "Ann Open"} | {
        name: PLAIN[name] for name in ("zone", "tenant", "agent", "use", "built")
    }
    assert set(raw["masked"]) == {"zone", "tenant", "use", "built"}
    assert db.one("SELECT raw_source FROM few WHERE entity = 'plain'") == {"tenant": "Tom", "built": "1900"}
    links = dict(db("SELECT entity, source_url FROM parcel"))
    assert ("Ann" in links["plain"], links["masked"], links["corrected"]) == (True, None, None)
    assert db("SELECT source_key, raw_value FROM muniment_why('parcel', 'lost', 'agent')") == [("survey", "eve")]
    joined = """SELECT raw_source ->> source_attr FROM parcel JOIN source_field_map USING (source_key)
        WHERE entity = 'masked' AND our_field = 'zone'"""
    assert db(joined) == [("r1",)]
    assert (town.audit_table(db.dsn, "parcel").edited, town.audit_table(db.dsn, "few").edited) == (0, 0)


def test_a_table_that_withheld_nothing_passes_its_audit_and_the_next_publish_cleans_it(roll, db, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(publishing, "personal_columns", lambda view: None)
        roll.publish(db.dsn, "parcel")
    assert {"secret_masked", "secret_corrected", "secret_bad", "secret_lost"} <= markers(everything(db))
    assert roll.audit_table(db.dsn, "parcel").edited == 0
    assert roll.publish(db.dsn, "parcel").updated == 6
    assert markers(everything(db)) == set()
    db("""UPDATE parcel SET raw_source = raw_source - 'zone' WHERE entity = 'plain'""")
    assert roll.audit_table(db.dsn, "parcel").edited == 1


def test_marking_a_field_is_no_edit_and_protects_the_past(town, db):
    town.roll("id,name\n1,SECRET_name\n", 'owner = "text"', 'owner = { sql = "left(name, 1)" }').build()
    town.publish(db.dsn, "parcel")
    assert markers(everything(db)) == {"secret_name"}
    town.edit('owner = "text"', 'owner = { type = "text", personal = true }')
    town.build()
    assert town.audit_table(db.dsn, "parcel").ok
    assert town.publish(db.dsn, "parcel", known_at="1").updated == 1
    assert (markers(everything(db)), town.audit_table(db.dsn, "parcel").ok) == (set(), True)


def test_a_blank_amount_does_not_hide_the_unit_that_it_shares(town, db):
    fields = "\n".join(f'{name} = {{ type = "decimal", unit = "m" }}' for name in ("width", "depth"))
    mapping = "\n".join(f'{name} = {{ from = "{name}", unit = {{ from = "unit" }} }}' for name in ("width", "depth"))
    town.roll("id,width,depth,unit\n1,10,,ft\n", fields, mapping).build()
    town.publish(db.dsn, "parcel")
    assert db.one("SELECT raw_source FROM parcel") == {"width": "10", "unit": "ft"}


def test_a_derived_field_that_blanks_a_name_hides_its_cell(town, db):
    fields = """name = "text"
        shown = { type = "text", derive = "CASE WHEN name LIKE 'SECRET%' THEN NULL ELSE name END" }
        is_firm = { type = "boolean", derive = "name LIKE '%LLC'" }"""
    town.roll("id,name\n1,SECRET_name\n2,Acme LLC\n", fields, 'name = "name"').build()
    town.publish(db.dsn, "parcel", fields=["is_firm"])
    assert db("SELECT raw_source FROM parcel ORDER BY entity") == [({},), ({"name": "Acme LLC"},)]


def test_a_backfill_quotes_only_what_the_table_itself_has(roll, db):
    db(
        """CREATE TABLE lot (pin text, zone text, owner text, tenant_is_firm boolean, agent text);
        INSERT INTO lot VALUES ('plain', 'R1', 'Ann Open', false, 'Al'), ('plain', 'R1', NULL, NULL, NULL),
            ('masked', 'R1', 'REDACTED', NULL, NULL), ('blanked', 'R1', NULL, false, NULL),
            ('corrected', 'R1', 'Flo', false, NULL), ('lost', 'R1', NULL, NULL, 'EVE')"""
    )
    plan = roll.backfill_plan(db.dsn, "lot", key="pin")
    type(roll)(roll.folder, actor="reviewer").backfill_approve(plan.plan, reason="SECRET_approval")
    roll.backfill_apply(plan.plan, db.dsn)
    assert markers(everything(db)) == set()
    first, *others = db("SELECT raw_source FROM lot ORDER BY agent = 'Al' DESC NULLS LAST")
    assert first == ({"zone": "r1", "holder": "Ann Open", "tenant": "Tom", "agent": "Al"},)
    assert others == [({"agent": "eve"},), *[({"zone": "r1"},)] * 4]


def test_a_worker_and_its_publish_withhold_the_same_cells(town, db):
    town.roll("id,zone\n0,R1\n", 'zone = "text"\nowner = { type = "text", personal = true }').build()
    fields = {"zone": "ZONE", "owner": "NAME", "kind": "NAME", "agent": "AGENT", "agent_kind": "AGENT"}
    data = b"PIN,ZONE,NAME,AGENT\n1,r1,SECRET_name,SECRET_agent\n2,r2,Ann,al\n"
    with town.run() as run:
        page = run.source("county", jurisdiction="j", fields=fields).capture(data, name="county.csv")
        record = page.record("1", {"ZONE": "r1", "NAME": "SECRET_name", "AGENT": "SECRET_agent"}, line=2)
        for field, value in [("owner", "SECRET_name"), ("agent", "SECRET_agent")]:
            record.stamp(field, value)
        assert markers(record.raw_source) == {"secret_name", "secret_agent"}
        for field, value in {"zone": "R1", "owner": "S.", "kind": "man", "agent": None, "agent_kind": "firm"}.items():
            record.stamp(field, value, "mask")
        frame = {"pin": ["2"], "zone": ["R2"], "owner": ["Ann"], "agent": ["AL"], "agent_kind": ["firm"]}
        stamped = page.stamp_table(pa.table(frame), key="pin", rules="tidy")
    expected = [{"ZONE": "r1"}, {"ZONE": "r2", "NAME": "Ann", "AGENT": "al"}]
    assert [json.loads(record.raw_source), json.loads(stamped["raw_source"][0].as_py())] == expected
    town.publish(db.dsn, "parcel")
    assert [raw for (raw,) in db("SELECT raw_source FROM parcel WHERE entity <> '0' ORDER BY entity")] == expected
    assert markers(everything(db)) == set()
