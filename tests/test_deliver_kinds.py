"""Several kinds on their way out: as views, files and tables, and back in to be audited and graded."""

import csv
import json
from hashlib import sha256

import pytest
from conftest import Town
from lots import SOURCES, build_lots

from muniment import InputError, UnapprovedError
from muniment.audit import paths

# One kind has a name that SQL reserves, and one column has another name than its field.
FIELDS = """
kind = "parcel"

[fields]
zone = { type = "text", refers = "group", required = true }
height = { type = "decimal", places = 2, derive = "zone.height" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }

[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
zone = { type = "text", refers = "group", derive = "parcel.zone" }
price = { type = "decimal", required = true }

[kinds.group.fields]
height = "decimal"
usual = { type = "decimal", over = "sale.zone", derive = "median(price)" }
"""
PROJECT = FIELDS + (
    SOURCES.replace('"district"', '"group"').replace("max_height", "height").replace('"price", sold = "day"', '"paid"')
)
DEEDS = "deed,lot,paid,day\n1,1,100.5,2021-01-01\n2,1,300,2022-01-01\n3,2,250,2022-06-01\n"
JOINED = ["height", "sales"]


@pytest.fixture
def lots(town):
    """Twelve parcels, of which ten were never sold. Sales have the same ids as parcels."""
    roll = "id,zone\n" + "".join(f"{n},R1\n" for n in range(1, 13))
    return build_lots(town, PROJECT, roll=roll, deeds=DEEDS, districts="code,feet\nR1,35.5\nC1,50\n")


def rows(town, query):
    return [tuple(row.values()) for row in town.sql_rows(query).rows]


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write(path, lines):
    path.write_text("\n".join(",".join(line) for line in [lines[0], *(line.values() for line in lines)]))
    return path


def test_each_kind_is_a_view_that_reads_only_what_is_named(lots, monkeypatch, tmp_path):
    from muniment.deliver import views

    asked, typed_schema = [], views.typed_schema
    monkeypatch.setattr(
        views, "typed_schema", lambda view, fields: asked.append((view.kind_name, fields)) or typed_schema(view, fields)
    )
    joined = "SELECT price, sales FROM sale JOIN parcel ON sale.parcel = parcel.entity ORDER BY sale.entity"
    assert rows(lots, joined) == [("100.5", "2"), ("300", "2"), ("250", "1")]
    assert asked == [("parcel", ["sales"]), ("sale", ["parcel", "price"])]
    assert rows(lots, "SELECT parcel FROM sale GROUP BY 1 ORDER BY 1") == [("1",), ("2",)]
    assert asked[2:] == [("sale", ["parcel"])]

    heights = 'SELECT DISTINCT g.height, p.height FROM parcel p JOIN "group" g ON p.zone = g.entity'
    assert rows(lots, heights) == [("35.5", "35.50")]
    lots.cli("sql", heights, "-o", tmp_path / "heights.csv")
    assert read(tmp_path / "heights.csv") == [{"height (1)": "35.5", "height (2)": "35.50"}]
    assert "double quotes" in lots.cli("sql", "FROM group", status=2).stderr
    assert lots.json("sql", "SELECT count(*) AS n FROM entities", "--kind", "sale")["rows"] == [{"n": 3}]


def test_the_other_views_cover_every_kind(lots):
    lots.of_kind("sale").correct("3", "price", "200", reason="a slip")
    for view in ("claims", "audit_log", "field_map", "captures", "unmatched"):
        assert lots.sql(f"FROM {view}").column_names[-1] == "kind"
    for view in ("claims", "audit_log"):
        assert rows(
            lots, f"SELECT kind, rule FROM {view} WHERE entity = '3' AND field IN ('zone', 'price') ORDER BY ALL"
        ) == [("parcel", "text"), ("sale", "correction"), ("sale", "decimal"), ("sale", "follow")]
    assert rows(lots, "SELECT value, kind FROM audit_log WHERE field = 'usual' ORDER BY run") == [
        ("250", "group"),
        ("200", "group"),
    ]
    assert rows(lots, "SELECT source, kind FROM captures ORDER BY 1") == [
        ("bylaw", "group"),
        ("deeds", "sale"),
        ("roll", "parcel"),
    ]
    assert rows(lots, "SELECT field, inputs FROM field_map WHERE source IS NULL AND kind <> 'sale' ORDER BY 1") == [
        ("height", ["zone", "zone.height"]),
        ("sales", ["sale.parcel"]),
        ("usual", ["sale.zone", "sale.price"]),
    ]


def test_a_kind_is_exported_and_its_file_shows_the_kind_to_an_audit(lots, tmp_path):
    lots.cli("export", tmp_path / "sales.csv", "--kind", "sale")
    assert [row["price"] for row in read(tmp_path / "sales.csv")] == ["100.5", "300", "250"]
    assert lots.table(fields=["usual"])["entity"].to_pylist() == ["C1", "R1"]
    assert list(lots.audit(tmp_path / "sales.csv").by_field) == ["price"]

    lots.of_kind("sale").export(zones := tmp_path / "zones.parquet", fields=["zone"])
    found = lots.audit(zones, fields=["zone"])
    assert (found.ok, found.with_path) == (True, 3)
    assert lots.of_kind("parcel").audit(zones, fields=["zone"]).with_path == 0

    whole = lots.audit()
    assert whole.ok and {name: one.with_path for name, one in whole.by_field.items()} == {"zone": 12, "sale.price": 3}
    assert lots.audit(sample=14, seed=1).with_path == 14

    lots.export_openlineage(tmp_path / "runs.jsonl")
    build, export, _ = map(json.loads, (tmp_path / "runs.jsonl").read_text().splitlines()[1::2])
    assert [one["name"] for one in build["outputs"]] == ["entities", "entities/group", "entities/sale"]
    assert [one["name"] for one in export["inputs"]] == ["entities/sale"]
    usual = build["outputs"][1]["facets"]["columnLineage"]["fields"]["usual"]["inputFields"]
    assert {(one["name"], one["field"], one["transformations"][0]["subtype"]) for one in usual} == {
        ("sources/deeds", "lot", "JOIN"),
        ("sources/roll", "zone", "GROUP_BY"),
        ("sources/deeds", "paid", "AGGREGATION"),
    }


def test_joined_values_of_an_earlier_delivery_are_audited_in_bulk_and_wrong_ones_fail(lots, tmp_path, monkeypatch):
    lots.export(file := tmp_path / "parcels.csv", as_of="2021-06-01")
    lots.sql_export("FROM parcel", unrecorded := tmp_path / "query.csv", as_of="2020-06-01")
    lots.correct("R1", "height", "40", reason="amended")
    singly, claims_named = [], paths.claims_named
    monkeypatch.setattr(paths, "claims_named", lambda view, token: singly.append(token) or claims_named(view, token))
    found = lots.audit(file, fields=JOINED)
    assert (found.ok, found.with_path) == (True, 24) and len(singly) <= 2
    assert lots.audit(unrecorded, fields=JOINED).with_path == 24 and len(singly) <= 6

    lines = {row["entity"]: row for row in read(file)}
    assert lines["4"]["sales"] == "0"
    lines["4"]["sales"] = "7"
    lines["5"]["sales_token"] = lines["6"]["sales_token"]
    lines["7"]["height_token"] = lines["7"]["height_token"][:-8] + "0" * 8
    found = lots.audit(write(tmp_path / "edited.csv", list(lines.values())), fields=JOINED)
    assert {one.what: one.problem for one in found.failures} == {
        "j/4 sales": 'it is "7", and its token says "0"',
        "j/5 sales": "its token belongs to j/6",
        "j/7 height": "its token leads to no claim of this field",
    }


def test_a_joined_value_has_no_path_if_its_members_do_not_replay(lots, tmp_path):
    theirs = write(tmp_path / "theirs.csv", [{"code": "R1", "usual": "250"}, {"code": "C1", "usual": "1"}])
    graded = lots.attest(theirs, key="code")
    assert (graded.reproduced, graded.declared) == (1, 1) and lots.audit(fields=["usual"]).ok
    with pytest.raises(InputError, match="several kinds"):
        lots.attest(write(tmp_path / "mixed.csv", [{"id": "1", "sales": "2", "price": "5"}]), key="id")

    [capture] = [path for path in lots.files() if sha256(DEEDS.encode()).hexdigest()[2:] in path.name]
    capture.chmod(0o644)
    capture.write_text(DEEDS.replace("250", "251"))
    found = lots.audit(fields=JOINED)
    assert not found.ok and [one.with_path for one in found.by_field.values()] == [12, 0]
    assert "does not replay" in Town(lots.folder).cli("attest", theirs, "--key", "code", status=1).stderr


def test_two_kinds_are_published_side_by_side_and_neither_takes_the_others_table(lots, db):
    lots.publish(db.dsn, "parcel")
    lots.cli("publish", db.dsn, "--table", "sale", "--kind", "sale")
    why = "SELECT value, source_key, source_attr, raw_value FROM muniment_why(%s, '1', %s)"
    assert db(why, "sale", "price") == [("100.5", "deeds", "paid", "100.5")]
    assert db(why, "parcel", "zone") == [("R1", "roll", "zone", "R1")]
    assert db(why, "sale", "zone") == [("R1", "(across records)", None, None)]
    assert db.one("SELECT raw_source FROM sale WHERE entity = '1'") == {"lot": "1", "paid": "100.5"}
    assert db("SELECT DISTINCT source_key FROM source_field_map ORDER BY 1") == [("bylaw",), ("deeds",), ("roll",)]

    with pytest.raises(UnapprovedError, match="kind sale with those of parcel"):
        lots.of_kind("parcel").publish(db.dsn, "sale")
    lots.of_kind("sale").correct("3", "price", "200", reason="a slip")
    found = lots.audit_table(db.dsn, "sale")
    assert (found.ok, found.edited, found.with_path, found.outdated) == (True, 0, 9, 1)
    assert (lots.publish(db.dsn, "sale").updated, db.one("SELECT count(*) FROM sale")) == (1, 3)
    db("UPDATE parcel SET sales = 1 WHERE entity = '9'")
    assert [one.what for one in lots.audit_table(db.dsn, "parcel").failures] == ["j/9 sales"]


def test_a_table_of_another_kind_is_backfilled(lots, db):
    db("CREATE TABLE zones AS SELECT 'R1' AS code, 35.5 AS height, 250 AS usual")
    plan = lots.backfill_plan(db.dsn, "zones", key="code").plan
    Town(lots.folder, actor="reviewer").backfill_approve(plan)
    assert lots.backfill_apply(plan, db.dsn).filled == 1
    assert db("SELECT usual_token, source_key FROM zones") == [(lots.why("R1", "usual").token, "bylaw")]
    assert lots.audit_table(db.dsn, "zones").with_path == 2


def test_an_aggregate_of_purged_members_could_not_be_checked(lots, tmp_path):
    lots.export(file := tmp_path / "parcels.csv")
    lots.withdraw("deeds", reason="an order")
    lots.purge("deeds", reason="an order", confirm=True)
    found = lots.audit(file, fields=JOINED)
    assert (found.ok, found.with_path, found.purged, found.failures) == (False, 22, 2, [])
