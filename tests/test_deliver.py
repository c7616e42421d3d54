import csv
import json
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
from samples import delimited

FIELDS = "\n".join(
    f'{name} = {{ type = "{kind}", required = true }}'
    for name, kind in {
        "t": "text",
        "d": "decimal",
        "i": "integer",
        "day": "date",
        "b": "boolean",
        "at": "timestamp",
    }.items()
)
ROWS = [
    ["id", "t", "d", "i", "day", "b", "at"],
    ["001", "=SUM(A1)", "-1.50", "7", "3/14/2024", "yes", "2024-03-14T10:00:00.5Z"],
    ["@2", "'=x\n<r>", "12345678901234567.25", "", "1850-01-01", "", "2024-03-14 10:00"],
    ["3", "<r>-5</r>", "100", "-20", "", "n", ""],
]


@pytest.fixture
def typed(town):
    town.roll(delimited(ROWS), FIELDS, "\n".join(f'{name} = "{name}"' for name in ROWS[0][1:])).build()
    return town


def exported(town, suffix):
    path = town.folder / f"out.{suffix}"
    assert town.json("export", path)["rows"] == 3
    return path


def test_csv_keeps_formulas_as_text(typed):
    with exported(typed, "csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["jurisdiction", "entity", "t", "t_token", "d", "d_token"]
    assert [(row["entity"], row["t"], row["d"]) for row in rows] == [
        ("001", "'=SUM(A1)", "-1.5"),
        ("3", "<r>-5</r>", "100"),
        ("'@2", "''=x\n<r>", "12345678901234567.25"),
    ]
    assert (rows[0]["t_token"], rows[2]["i_token"]) == (typed.why("001", "t").token, "")


def test_xlsx_has_no_formulas_and_loses_no_digits(typed):
    rows = list(openpyxl.load_workbook(exported(typed, "xlsx")).active.iter_rows(min_row=2))
    assert not any(cell.data_type == "f" for row in rows for cell in row)
    assert [(row[1].value, row[2].value, row[4].value) for row in rows] == [
        ("001", "=SUM(A1)", -1.5),
        ("3", "<r>-5</r>", 100),
        ("@2", "'=x\n<r>", "12345678901234567.25"),
    ]


def test_parquet_is_typed_and_jsonl_is_canonical_text(typed):
    row = pq.read_table(exported(typed, "parquet")).to_pylist()[0]
    assert [row[name] for name in ("t", "d", "i", "day", "b")] == [
        "=SUM(A1)",
        Decimal("-1.5"),
        7,
        date(2024, 3, 14),
        True,
    ]
    row = json.loads(exported(typed, "jsonl").read_text().splitlines()[0])
    assert [row[name] for name in ROWS[0][2:]] == ["-1.5", "7", "2024-03-14", "true", "2024-03-14T10:00:00.5Z"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_every_export_passes_its_audit(typed, suffix):
    audit = typed.json("audit", exported(typed, suffix))
    assert (audit["lineage_completeness"], audit["sampled"], audit["field_completeness"]) == (1, 14, 14 / 18)


@pytest.mark.parametrize("name", ["roll.csv", ".muniment/out.csv", "out.txt", "no/such/folder.csv"])
def test_export_refuses_what_would_lose_something_or_cannot_be_written(typed, name):
    before = (typed.folder / "roll.csv").read_bytes()
    typed.cli("export", typed.folder / name, status=2)
    assert (typed.folder / "roll.csv").read_bytes() == before
    assert not list(typed.folder.rglob("*.part"))


def test_the_views(example):
    example.edit("VC,Village centre", "VC,Centre", "districts.csv")
    example.build()
    assert example.sql_rows("SELECT count(*) AS n, min(year_built) AS year_built FROM entities").rows == [
        {"n": 8, "year_built": "1868"}
    ]
    assert example.sql("SELECT e FROM entities e")["e"][0]["address"].as_py() == "2 Mill Street"
    claims = example.sql(
        "SELECT source, value, line FROM claims WHERE entity = '01-014' AND field = 'year_built' ORDER BY 2"
    )
    assert [tuple(row.values()) for row in claims.to_pylist()] == [
        ("survey", "1874", 4),
        ("assessor", "1900", 6),
        ("listings", "1910", 1),
    ]
    assert example.sql("SELECT separator FROM captures WHERE source = 'survey'")[0].to_pylist() == [";"]
    assert example.sql("SELECT attributes, rule FROM field_map WHERE field = 'district'").to_pylist() == [
        {"attributes": ["ZONE"], "rule": "lookup"}
    ]
    log = example.sql(
        "FROM audit_log WHERE entity = '01-014' AND field = 'district' ORDER BY run, published"
    ).to_pylist()
    assert [(row["run"], row["value"]) for row in log] == [
        (1, "Village residential"),
        (1, "Village centre"),
        (2, "Village residential"),
        (2, "Centre"),
    ]
    assert len({row["table_versions"][0] for row in log}) == 2
    assert all(example.why(row["token"]).value == row["value"] and row["actor"] and row["time"] for row in log)


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('muniment.toml')",
        "COPY (SELECT 1) TO 'x'",
        "SELECT 1; SELECT 2",
        "INSTALL httpfs",
        "FROM nowhere",
        "SELEC",
        "SELECT entity::INT FROM entities",
    ],
)
def test_sql_only_reads_the_views(example, query, monkeypatch):
    monkeypatch.chdir(example.folder)
    assert example.cli("sql", query, status=2).stderr.startswith("error: ")


@pytest.mark.parametrize(
    ("second", "kind"), [("2024-03-14T10:00:00Z", "timestamp[us, tz=UTC]"), ("2024-03-14 10:00", "string")]
)
def test_a_timestamp_keeps_its_zone(town, second, kind):
    town.roll(f"id,at\n1,2024-03-14T09:30:00-05:00\n2,{second}\n", 'at = "timestamp"', 'at = "at"').build()
    town.export(town.folder / "out.parquet")
    column = pq.read_table(town.folder / "out.parquet")["at"]
    assert (str(column.type), str(column[0])[11:16]) == (kind, "14:30")
    assert town.audit(town.folder / "out.parquet", fields=["at"]).with_path == 2


def test_an_export_replaces_an_earlier_one_but_not_the_users_own_layers_or_sheets(demo):
    sheets, layers = demo.folder / "out.xlsx", demo.folder / "out.gpkg"
    for path in (sheets, layers, sheets, layers):
        demo.export(path)
    book = openpyxl.load_workbook(sheets)
    book.create_sheet("mine")
    book.save(sheets)
    pyogrio.write_arrow(pa.table({"a": [1]}), layers, layer="mine")
    for path in (sheets, layers):
        before = path.read_bytes()
        assert '"mine"' in demo.cli("export", path, status=2).stderr
        assert path.read_bytes() == before
    layers.write_bytes(before[:100])
    assert "cannot be seen" in demo.cli("export", layers, status=2).stderr


def test_a_delivery_or_a_correction_that_reaches_nobody_is_warned_of(demo):
    assert "no entities" in demo.export(demo.folder / "early.csv", as_of="1990-01-01").warnings[0]
    demo.split("03-020", ["03-020A", "03-020B"], reason="x", effective="2025-06-01")
    assert "only its past" in demo.correct("03-020", "zoning", "R9", reason="x").warnings[0]


def test_text_stays_whole_text_in_geojson(town):
    rows = [{"id": 1, "note": "[1, 2]", "at": "POINT (1 2)"}, {"id": 2, "note": "a\0b", "at": "POINT (1 2)"}]
    rules = 'note = "text"\nat = "geometry"', 'note = "note"\nat = { from = "at", crs = "EPSG:4326" }'
    town.roll(json.dumps(rows[:1]), *rules, name="roll.json").build()
    town.export(town.folder / "out.geojson")
    assert json.loads((town.folder / "out.geojson").read_text())["features"][0]["properties"]["note"] == "[1, 2]"
    town.roll(json.dumps(rows), *rules, name="roll.json").build()
    assert "holds a NUL" in town.cli("export", town.folder / "out.geojson", status=2).stderr
