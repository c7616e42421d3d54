"""The result of a query, in a file."""

import csv
import json
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from muniment import InputError

ENDINGS = ["csv", "jsonl", "parquet", "xlsx", "geoparquet", "gpkg", "geojson"]
FIELDS = """at = "geometry"
owner = "text"
price = "decimal"
area = { type = "decimal", places = 2 }
tiny = "float"
units = "integer"
sold = "date"
seen = "timestamp"
exempt = "boolean"
"""
ROLL = """id,at,owner,price,area,tiny,units,sold,seen,exempt
1,POINT (1 2),=1+1,12345678901234567.89,1.5,0.0000001,3,2020-02-03,2020-02-03T04:05:06.5Z,yes
2,POINT (3 4),"a ""b"", c",-5,20,100,,1850-01-01,,no
"""


@pytest.fixture
def lots(town):
    mapping = "\n".join(f'{name} = "{name}"' for name in ROLL.splitlines()[0].split(",")[2:])
    town.roll(ROLL, FIELDS, mapping + '\nat = { from = "at", crs = "EPSG:4326" }').build()
    return town


def read(path):
    """The names, and then the rows."""
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))
    if path.suffix == ".xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert not [cell for row in sheet.rows for cell in row if cell.data_type == "f"]
        return list(map(list, sheet.values))
    if path.suffix == ".jsonl":
        rows = [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]
        return [*map(list, rows[:1]), *(list(row.values()) for row in rows)]
    table = pq.read_table(path) if "parquet" in path.suffix else pyogrio.read_arrow(path)[1]
    return [table.column_names, *(list(row.values()) for row in table.to_pylist())]


def saved(town, query, name):
    town.sql_export(query, town.folder / name)
    return read(town.folder / name)


@pytest.mark.parametrize("ending", ENDINGS)
def test_all_of_entities_is_an_export_but_no_delivery(lots, ending):
    stored, path = lots.files(), lots.folder / f"result.{ending}"
    assert lots.cli("sql", "FROM entities ORDER BY entity;", "-o", path).stdout == f"Wrote 2 rows to {path}.\n"
    assert lots.files() == stored
    lots.export(exported := lots.folder / f"export.{ending}")
    assert read(path) == read(exported)
    if "parquet" in ending:
        assert pq.read_schema(path).equals(pq.read_schema(exported), check_metadata=True)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_empty_result_and_repeated_names(lots, ending):
    query = 'SELECT 1 AS a, 2 AS a, 3 AS "A", 4 AS muniment_fid, "at" FROM entities'
    names, first, _ = saved(lots, query, f"full.{ending}")
    assert (names[:4], list(map(int, first[:4]))) == (["a (1)", "a (2)", "A (3)", "muniment_fid"], [1, 2, 3, 4])
    empty = saved(lots, f"{query} WHERE false", f"empty.{ending}")
    assert len(empty) == (ending != "jsonl")
    assert ending in ("jsonl", "geojson") or empty == [names]


def test_nothing_becomes_a_formula(lots):
    query = """SELECT '@x' AS "=1+1", -1e-7::DOUBLE AS "a,""b", '-inf'::DOUBLE AS "<r>x</r>", -INTERVAL 1 DAY AS i"""
    assert saved(lots, query, "a.csv") == [["'=1+1", 'a,"b', "<r>x</r>", "i"], ["'@x", "-1e-07", "'-inf", "'-1 day"]]
    assert saved(lots, query, "a.xlsx") == [["=1+1", 'a,"b', "<r>x</r>", "i"], ["@x", -1e-7, "-inf", "-1 day"]]
    assert saved(lots, """SELECT '=1,"2' AS "at" """, "a.csv") == [["at"], ["'=1,\"2"]]


def test_types_that_no_field_has(lots):
    query = r"""SELECT [1, NULL] AS l, {price: 0.10000000000000000001, odd: ['nan'::DOUBLE]} AS s, MAP {1: 'x'} AS m,
        '\x00\xFF'::BLOB AS b, INTERVAL 3 MONTH AS i, [INTERVAL 1 DAY] AS li, NULL AS n, 0.5::DECIMAL(2, 2) AS d,
        sum(units) AS total, 1 / 4 AS share, DATE '2020-01-02' AS "on", min("at") AS "at" FROM entities"""
    struct = {"price": "0.10000000000000000001", "odd": ["nan"]}
    as_json = [[1, None], struct, {"1": "x"}, "00ff", "3 months", ["1 day"], None, "0.5", 3, 0.25, "2020-01-02"]
    assert saved(lots, query, "a.jsonl")[1][:-1] == as_json
    texts = ["[1,null]", json.dumps(struct, separators=(",", ":")), '{"1":"x"}', "00ff", "3 months", '["1 day"]']
    assert saved(lots, query, "a.csv")[1][:-1] == [*texts, "", "0.5", "3", "0.25", "2020-01-02"]
    assert saved(lots, query, "a.xlsx")[1][:-2] == [*texts, None, 0.5, 3, 0.25]
    *cells, shape = saved(lots, query, "a.gpkg")[1]
    assert (cells, shapely.from_wkb(shape).wkt) == ([*texts, None, 0.5, 3, 0.25, date(2020, 1, 2)], "POINT (1 2)")
    numbers, nested, *rest = saved(lots, query, "a.parquet")[1]
    assert (numbers, nested["price"]) == ([1, None], Decimal("0.10000000000000000001"))
    assert rest[:6] == [[(1, "x")], b"\x00\xff", "3 months", '["1 day"]', None, Decimal("0.5")]


def test_order_and_blank_rows_survive_many_batches_and_a_late_value_decides_a_layers_type(lots):
    rows = saved(lots, "SELECT nullif(range, 5) AS n FROM range(70000) ORDER BY range DESC", "a.csv")
    assert rows[1:] == [[str(n) if n != 5 else ""] for n in reversed(range(70_000))]
    query = """SELECT if(range = 39999, 0.1234567890123456789, 1) AS n, 'POINT (1 2)' AS "at" FROM range(40000)"""
    rows = saved(lots, query, "a.gpkg")
    assert (rows[1][0], rows[-1][0]) == ("1", "0.1234567890123456789")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_query_that_fails_late_leaves_the_old_file(lots, ending):
    path = lots.folder / f"a.{ending}"
    lots.sql_export('SELECT "at" FROM entities', path)
    before, files = path.read_bytes(), set(lots.folder.iterdir())
    query = """SELECT if(range < 40000, NULL, error('late')) AS n, NULL::VARCHAR AS "at" FROM range(40001)"""
    with pytest.raises(InputError, match=r"The query failed.*late"):
        lots.sql_export(query, path)
    assert (path.read_bytes(), set(lots.folder.iterdir())) == (before, files)


@pytest.mark.parametrize(
    ("query", "name", "message"),
    [
        ("FROM entities", "roll.csv", "one of the project's inputs"),
        ("FROM entities", ".muniment/a.csv", "inside the store"),
        ("FROM entities", "a.txt", "End it with one of .csv"),
        ("FROM entities", "nowhere/a.csv", "Cannot write"),
        ("FROM entities", "mine.xlsx", 'also holds "Sheet"'),
        ("DROP VIEW entities", "a.csv", "only reads"),
        ("SELECT nothing FROM entities", "a.csv", "The query failed"),
        ('SELECT "at" AS geom FROM entities', "a.gpkg", "under its own name"),
        ("SELECT entity FROM entities", "a.geoparquet", "needs a field of type geometry"),
        ('SELECT owner AS "at" FROM entities', "a.geojson", "holds other text"),
        ("SELECT repeat('x', 40000) AS long", "a.xlsx", "long of row 1 is longer"),
    ],
)
def test_what_cannot_be_written_says_why_and_changes_nothing(lots, query, name, message):
    openpyxl.Workbook().save(lots.folder / "mine.xlsx")
    before = {path: path.read_bytes() for path in lots.folder.rglob("*") if path.is_file()}
    assert message in lots.cli("sql", query, "-o", lots.folder / name, status=2).stderr
    assert {path: path.read_bytes() for path in lots.folder.rglob("*") if path.is_file()} == before
