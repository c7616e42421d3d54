import gzip
import hashlib
import json
from datetime import date, datetime
from decimal import Decimal

import pytest
import samples
import shapely
from hypothesis import given
from hypothesis import strategies as st
from samples import RECORDS, ROWS, delimited, xlsx, zipped

from muniment import InputError
from muniment.read import containers, versions
from muniment.read import delimited as delimited_reader
from muniment.read.protocol import Member


@pytest.mark.parametrize("packing", samples.PACKINGS)
@pytest.mark.parametrize("suffix", samples.FORMATS)
def test_every_format_gives_the_same_text_and_replays(town, suffix, packing):
    town.write("roll.dat", samples.PACKINGS[packing](suffix, samples.FORMATS[suffix]))
    town.add("roll.dat", key="id", jurisdiction="j")
    assert town.sql("SELECT id, zone, note FROM entities").to_pylist() == RECORDS
    (town.folder / "roll.dat").unlink()
    assert town.replay_all().reproduced == 6


@pytest.mark.parametrize(
    "data",
    [
        *(delimited(encoding=name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(delimited(delimiter=mark) for mark in ";\t|"),
        *(delimited(lineterminator=end) for end in ("\n", "\r")),
        delimited(quoting=1),
        delimited().rstrip(),
        b"sep=;\r\n" + delimited(delimiter=";"),
        delimited([["Roll of 2024"], ["Exported", "2024-03-14"], [], *ROWS]),
        delimited([ROWS[0], [], ROWS[1], [" "], ROWS[2], ["", "", ""]]),
        delimited([[*ROWS[0], ""], *ROWS[1:]]),
        'id, zone, note\n001, 12E3, NA\n002, Café; €5, "a ""b"", c"\n'.encode(),
    ],
)
def test_text_as_people_save_it(read, data):
    assert list(read(data).values()) == RECORDS


def test_the_first_accent_may_come_late(read):
    rows = [ROWS[0], *([str(number), "R1", "plain"] for number in range(40_000)), ROWS[2]]
    assert read(delimited(rows, "cp1252"))[40_002] == RECORDS[1]


def test_positions_are_the_lines_that_an_editor_shows(read):
    found = read(b'Title\n\nid,a\r\n1,"two\nlines"\n\n2,x\r#3,y\n4\n5,x,y\n6,z')
    assert {line: cells if isinstance(cells, str) else cells["id"] for line, cells in found.items()} == {
        4: "1",
        7: "2",
        8: "#3",
        9: 'a ragged row: 1 cells where the header has 2 (if its last cells are blank, set `short_rows = "pad"`)',
        10: "a ragged row: 3 cells where the header has 2",
        11: "6",
    }


def test_a_stray_quote_costs_one_line(read):
    found = read(b'id,a\n1,"Big Tom\n2,12" pipe\n3,"ok"\n4,"a "b" c"\n5,"never closed\n6,x\n')
    assert [line for line, cells in found.items() if isinstance(cells, str)] == [2, 5, 6]
    assert [found[line]["a"] for line in (3, 4, 7)] == ['12" pipe', "ok", "x"]
    assert read(b'id\ta\n1\t"Big" Tom\n', quote="")[2]["a"] == '"Big" Tom'


@given(
    st.lists(st.lists(st.text('ab,"\n\r é', max_size=5), min_size=1, max_size=3), max_size=12),
    st.sampled_from([7, 40, 10_000]),
)
def test_blocks_of_any_size_give_the_same_records(read, rows, block):
    rows = [["a", "b"]] * len(rows) + [["a", "b"], *rows]
    expected, line = {}, 2
    for row in rows:
        if any(cell.strip() for cell in row):
            expected[line] = dict(zip(("id", "x"), row, strict=True)) if len(row) == 2 else "ragged"
        line += len(delimited([row]).splitlines())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited_reader, "BLOCK", block)
        found = read(delimited([["id", "x"], *rows]), quote='"')
    assert {line: "ragged" if "ragged" in cells else cells for line, cells in found.items()} == expected


def test_workbook_cells_and_rows(read):
    cells = [1010070061.0, 0.1, 1e-7, date(2024, 3, 14), datetime(2024, 3, 14, 9, 30), True, "#N/A"]
    found = read(xlsx(notes=[["About"]], roll=[["Title"], [], ["id", *"abcdef"], [], cells]))
    expected = ["1010070061", "0.1", "0.0000001", "2024-03-14", "2024-03-14T09:30:00", "true", "#N/A"]
    assert {row: list(cells.values()) for row, cells in found.items()} == {5: expected}


def test_json_keeps_numbers_as_written_and_names_nested_attributes(read):
    data = b'[{"id": 1.50, "a": {"b": 12E3, "c": null}, "owners": [{"n": "X"}, {"n": 1.0}]}, 7, {"id": 1, "id": 2}]'
    assert read(data, hints=["id", "owners.1.n"]) == {
        1: {"id": "1.50", "a.b": "12E3", "a.c": "", "owners": '[{"n":"X"},{"n":1.0}]', "owners.1.n": "1.0"},
        2: "not a JSON object",
        3: "an object gives the same key twice",
    }


def test_a_broken_json_line_costs_one_line(read):
    found = read(b'{"id": "a"}\n\n{"id": \n{"id": "b"}\n')
    assert (found[1], found[4]) == ({"id": "a"}, {"id": "b"})
    assert found[3].startswith("not valid JSON")


def test_parquet_types_become_plain_text(read):
    columns = {
        "id": [12345678901.0],
        "d": [Decimal("1.50")],
        "s": [{"x": 1}],
        "l": [[1, 2]],
        "day": [date(2024, 3, 14)],
    }
    expected = {"id": "12345678901", "d": "1.50", "s.x": "1", "l": "[1,2]", "day": "2024-03-14"}
    assert read(samples.parquet(columns)) == {1: expected}


def test_members_with_the_same_columns_are_read_as_one(town):
    town.roll(zipped({"b.csv": b"ZONE,ID\nR2,2\n", "a.csv": b"id,zone\n1,R1\n", "__MACOSX/._a.csv": b"\0"})).build()
    assert town.column("zone") == {"1": "R1", "2": "R2"}
    answer = town.why("2", "zone")
    assert answer.locator == {"line": 2, "member": "b.csv"}
    assert town.replay(answer.token).ok


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b"", "a.csv", "it is empty"),
        (b"<!DOCTYPE html><html>Not found</html>", "a.csv", "a web page"),
        (b"<html>Not found</html>", "a.json", "a web page"),
        (b'[{"id": 1},\n]', "a.json", "line 2, column 1 is not valid JSON"),
        (b'{"id":' * 5000, "a.json", "nests deeper"),
        (b'{"a": [{"id": 1}], "b": [{"id": 2}]}', "a.json", "`layer"),
        (xlsx(a=ROWS, b=ROWS), "a.xlsx", "`sheet"),
        (xlsx()[:-40], "a.xlsx", "cannot be unpacked"),
        (zipped({"a.csv": b"id,x\n1,2", "b.csv": b"id,y\n1,2"}), "a.zip", "`member"),
        (zipped({"a.pdf": b"%PDF"}), "a.zip", "holds no table"),
        (gzip.compress(delimited())[:-6], "a.gz", "cannot be unpacked"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"id\n1")))), "a.gz", "nest deeper"),
        (b"PAR1 but not really", "a.parquet", "not sound Parquet"),
        (bytes(range(256)) * 9, "a.bin", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_is_refused_by_name(read, data, name, message):
    with pytest.raises(InputError, match=f"^{name}: .*{message}"):
        read(data, name)


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("충청북도 청주시,전용면적 60㎡초과", "cp949"), ("北京市朝阳区,住宅用地", "gb18030"), ("Москва,улица", "cp1251")],
)
def test_another_script_is_refused_until_its_encoding_is_named(read, words, encoding):
    data = f"id,a,b\n1,{words}\n".encode(encoding)
    with pytest.raises(InputError, match=f"seems to be {encoding}.*`encoding`"):
        read(data)
    assert read(data, encoding=encoding)[2]["a"] == words.partition(",")[0]


def test_utf8_in_another_script_with_a_stray_byte_names_its_line(read):
    with pytest.raises(InputError, match=r"line 3 is not valid utf-8.*saved in another encoding"):
        read("id,a\n1,충청북도 청주시\n".encode() + b"2,5\xb0\n")


@pytest.mark.parametrize("beside", [{}, {"README.txt": b"Lots, as of May.\n", "logo.png": bytes(range(256)) * 9}])
def test_a_member_with_an_unknown_ending_is_told_from_its_content(read, beside):
    assert read(zipped({"lots.dsv": b"id|a\n1|x\n"} | beside), hints=()) == {2: {"id": "1", "a": "x"}}


def test_an_unreadable_member_is_not_left_out_of_its_table(read):
    with pytest.raises(InputError, match=r"member b\.dsv: its encoding seems to be cp1251"):
        read(zipped({"a.dsv": b"id|a\n1|x\n", "b.dsv": "id|a\n2|Москва\n".encode("cp1251")}))


@pytest.mark.parametrize("member", [None, "c.csv"])
def test_an_archive_with_nothing_to_read_names_its_members(read, member):
    with pytest.raises(InputError, match=r'It has "a\.pdf", "b\.png"\.'):
        read(zipped({"a.pdf": b"%PDF", "b.png": bytes(range(256)) * 9}), member=member)


def test_a_list_of_choices_says_how_many_it_leaves_out_and_favours_none(read):
    lists = ",".join(f'"t{number}": [{{"id": 1}}]' for number in range(103))
    with pytest.raises(InputError, match=r'"t99" and 3 more\.\sName one with `layer`\.'):
        read(f"{{{lists}}}".encode())


@pytest.mark.parametrize("data", [b'[{"id": "1"}]', b"id\n1\n"])
def test_a_setting_is_passed_over_where_there_is_no_such_choice(read, data):
    assert list(read(data, layer="a", sheet="b", member="c").values()) == [{"id": "1"}]


def test_a_wrong_encoding_names_its_line(read):
    with pytest.raises(InputError, match="line 3 is not valid utf-8"):
        read(delimited(encoding="cp1252"), encoding="utf-8")


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.csv": data})])
def test_an_archive_that_unpacks_too_far_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(containers, "ALWAYS_ALLOWED", 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(pack(b"id\n" + b"0" * 2_000_000))


SERVICES = {
    "arcgis": (
        b'{"fields": [{"name": "id"}, {"name": "n"}], "geometryType": "point"}',
        b'{"features": [{"attributes": {"ID": " a\\n", "n": 1.50}, "geometry": {"x": 1.0, "y": NaN}}, {}]}',
    ),
    "socrata": (
        b'{"columns": [{"fieldName": "id"}, {"fieldName": "n"}]}',
        b'[{"id": "1.0", "n": {"a": 1e2}}, {"n": true}]',
    ),
}
SAMPLES = {
    "delimited": ('T\n\nid; a;;a\r001;" x\ny ";;é\n\n2;"q\n3;4\n'.encode("cp1252"), {}),
    "fixed": (b"T\n1 a  b\n\n2", {"spans": (("id", 1, 2), ("a", 3, 9)), "skip_lines": 1}),
    "workbook": (xlsx(s=[["T"], ["id", "a"], [1.0, 2.5], [" x", date(2024, 1, 2)], [1e21, False]]), {}),
    "json": (b'{"r": [{"id": 1.0, "a": {"b": [1e2, {}], "c": true}}, {"id": null, "\\u00e9": " x"}]}', {}),
    "parquet": (samples.parquet({"id": [1e21, None], "t": [datetime(2024, 1, 2), None], "b": [b"\1", b""]}), {}),
    "pdf": (samples.pdf(["Lot  1", "is R1"], ["Lot 2 is"]), {"pattern": r"Lot (?P<id>\d) is ?(?P<zone>R1)?"}),
    "document": (samples.pdf(["Article 1"], ["Article 2"]), {"document": True}),
    "listing": (
        samples.listing({"@type": "Offer", "price": 1.50, "itemOffered": {"address": "A", "floorSize": 9}}),
        {},
    ),
}
OUTPUTS = {
    "delimited/2": "f4bb2f1927376a11",
    "workbook/2": "5ea654b82801fc76",
    "json/2": "2fd794b6824b43e8",
    "parquet/2": "4381011047590d7c",
    "fixed/2": "4682306f9a6ff346",
    "gis/2": "fd2372974a154e1c",
    "pdf/2": "935ec10333ca4f20",
    "document/1": "40cc066f183d6d17",
    "listing/1": "24c2bb041215e575",
    "arcgis/2": "5449be0178efdf7e",
    "socrata/2": "844289753fddd772",
}


@pytest.mark.parametrize("name", [name for name in versions.VERSIONS if name != "stamps"])
def test_a_reader_whose_output_changes_has_a_new_version(read, name, tmp_path):
    if name in SERVICES:
        for number, data in enumerate(SERVICES[name]):
            (tmp_path / str(number)).write_bytes(data)
        found = read([Member("", tmp_path, name)])
    elif name == "gis":
        columns = {"id": [1e10, 0.5], "day": [date(2024, 1, 2), None]}
        found = read(
            samples.layer(tmp_path / "a.gpkg", [shapely.box(0, 0, 1, 1), None], "EPSG:4326", **columns).read_bytes()
        )
    else:
        found = read(SAMPLES[name][0], reader=versions.current(name), **SAMPLES[name][1])
    assert found
    assert hashlib.sha256(json.dumps(found).encode()).hexdigest()[:16] == OUTPUTS.get(versions.current(name)), found


COLLECTION = """{"type": "FeatureCollection", "features": [\
{"id": 7, "properties": {"n": 1.50}, "geometry": {"type": "Point", "coordinates": [1.50, 2]}}]}"""


def test_geojson_with_pythons_nan_has_the_same_columns(read):
    [clean] = read(COLLECTION.encode()).values()
    assert read(COLLECTION.replace('"n": 1.50', '"n": NaN').encode()) == {1: clean | {"n": "NaN"}}


@pytest.mark.parametrize("wrapping", ["// exported\n{}\n", "```json\n{}\n```\n"])
def test_a_document_under_a_comment_or_a_fence_names_that(read, wrapping):
    with pytest.raises(InputError, match="line 1, column 1 is not valid JSON"):
        read(wrapping.format(COLLECTION).encode(), "zones.geojson")
