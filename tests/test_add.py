"""`add` alone: the key, the jurisdiction and the types that it chooses, and the project file that it leaves."""

import random
import re
import shlex
from datetime import date, datetime
from decimal import Decimal

import pytest
import samples
import shapely

ROLL = (
    "OBJECTID,Parcel ID,Total Value,Acres,ZIP,Sold\n1,10014,250000,0.5,27601,3/14/2024\n2,10015,950,12,27603,1/2/2023\n"
)


def project_file(town):
    return (town.folder / "muniment.toml").read_text(encoding="utf-8")


def add_column(town, name, cells):
    rows = "".join(f'p{number},"{cell}"\n' for number, cell in enumerate(cells))
    added = town.add(town.write("roll.csv", f"pin,{name}\n{rows}"))
    [field] = [field for field, choice in added.choices.fields.items() if choice.column == name]
    assert added.sources["roll"].quarantined == 0
    values = [town.show(f"p{number}").fields[field].value or "" for number in range(len(cells))]
    return added.choices.fields[field], values


def test_a_file_alone_gives_a_project_that_can_be_summed(town):
    town.write("roll.csv", ROLL)
    said = town.cli("add", "roll.csv").stdout
    assert "key        Parcel ID" in said and "ids of     local" in said and "3 text, 1 integer" in said
    assert town.sql(
        "SELECT sum(total_value) AS v, sum(acres) AS a, max(sold) AS d, min(zip) AS z FROM entities"
    ).to_pylist() == [{"v": 250950, "a": Decimal("12.5"), "d": date(2024, 3, 14), "z": "27601"}]


@pytest.mark.parametrize("key", ["10014", "it's 1/2", "-5", "$HOME;x"])
def test_the_why_command_that_it_prints_works(town, key):
    town.write("roll.csv", f"pin,empty,value\n{key},,7\n")
    command = town.cli("add", "roll.csv").stdout.splitlines()[-1].removeprefix("Try: muniment ")
    assert "value = 7" in town.cli(*shlex.split(command)).stdout


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("n", ["1", "", "-20"], "integer", None),
        ("price", ["$1,477", "$950"], "integer", ["1477", "950"]),
        ("price", ["250000", "315501"], "integer", None),
        ("num_units", ["1", "2"], "integer", None),
        ("n", ["12.0", "3.0"], "decimal", ["12", "3"]),
        ("n", ["1.234,5", "0,25"], "decimal", ["1234.5", "0.25"]),
        ("n", ["0.1234567890123456789", "1.5e-05"], "decimal", ["0.1234567890123456789", "0.000015"]),
        ("n", ["True", "FALSE"], "boolean", ["true", "false"]),
        ("n", ["14.03.2024", "01.02.2024"], "date", ["2024-03-14", "2024-02-01"]),
        ("n", ["2024-03-14T00:00:00.000"], "date", ["2024-03-14"]),
        ("sale_date", ["20240314"], "date", ["2024-03-14"]),
        ("n", ["2024-03-14 09:30", "2024-03-15"], "timestamp", ["2024-03-14T09:30:00", "2024-03-15T00:00:00"]),
    ],
)
def test_a_column_gets_the_type_that_every_cell_fits(town, name, cells, kind, values):
    choice, found = add_column(town, name, cells)
    assert (choice.type, found) == (kind, values or cells)


@pytest.mark.parametrize(
    ("name", "cells", "comment"),
    [
        ("n", ["07030", "10001"], "a code"),
        ("zipcode", ["27601", "276031234"], "a code"),
        ("AltParcelNo", ["7", "1234"], "a code"),
        ("census_tract", ["9501.10", "12"], "a code"),
        ("n", ["27601", "27603", "0"], "probably a code"),
        ("n", ["1", "12345678901234567890"], "probably a code"),
        ("n", ["1.1", "1.10"], "would be the same"),
        ("n", ["12E3", "14"], None),
        ("n", ["1.70413E+13"], None),
        ("n", ["+15551234567"], None),
        ("price", ["$5", "€5"], None),
        ("n", ["12-03-1004", "25-04-2001"], None),
        ("n", ["Y", "N"], None),
        ("n", ["2024-03-14T09:30Z", "2024-03-14T09:30"], None),
        ("area", ["132.500", "1.250"], 'format = "1.234,5"'),
        ("n", ["01/02/2024", "03/04/2024"], 'format = "%d/%m/%Y"'),
        ("n", ["12/29/65"], "century"),
        ("n", ["2024-03-14", "2024-02-30"], '"2024-02-30"'),
        ("bedrooms", ["1", "2", "about 3"], '"integer" would put cells such as "about 3"'),
        ("height", ["35", "-", "N/A"], 'null = ["-", "N/A"]'),
    ],
)
def test_codes_and_doubtful_cells_stay_text(town, name, cells, comment):
    choice, found = add_column(town, name, cells)
    assert (choice.type, found) == ("text", cells)
    if comment:
        assert comment in choice.comment and f"# {choice.comment}" in project_file(town)


def test_the_last_cell_of_a_long_column_counts(town):
    rows = "".join(f"{number},{number % 90},{number % 90}\n" for number in range(70_000))
    fields = town.add(town.write("roll.csv", f"pin,a,b\n{rows}x,007,1.5\nTotal,many,many\n")).choices.fields
    assert (fields["a"].type, fields["b"].type) == ("text", "decimal")


def test_no_cell_changes_its_meaning(town):
    """Whatever is mixed in a column, each value is its cell, or the same number or day."""
    meanings = {"7": 7, "-3": -3, "950": 950, "2.5": Decimal("2.5"), "$12": 12, "3/14/2024": date(2024, 3, 14)}
    meanings |= {"2023-01-02": date(2023, 1, 2), "true": True, "": None}
    spellings = [*meanings, "007", "1E5", "NA", "00", "1-2", "(4)", "1 000", "13/13/2024"]
    choose = random.Random(1)
    pools = [choose.sample(spellings[: choose.choice([5, 9, 99])], 2) for _ in range(150)]
    rows = [[choose.choice(pool) for pool in pools] for _ in range(4)]
    lines = [["pin", *(f"c{n}" for n in range(len(pools)))], *([f"p{n}", *row] for n, row in enumerate(rows))]
    fields = town.add(town.write("roll.csv", "".join(",".join(line) + "\n" for line in lines))).choices.fields
    assert {field.type for field in fields.values()} == {"text", "integer", "decimal", "date", "boolean"}
    for row, found in zip(rows, town.sql("FROM entities ORDER BY entity").to_pylist(), strict=True):
        for n, cell in enumerate(row):
            assert found[f"c{n}"] == ((cell or None) if fields[f"c{n}"].type == "text" else meanings[cell])


def test_declared_types_are_taken_but_codes_stay_text(town):
    columns = {"bbl": [1000010010.0, 1000010011.0], "zip": [7030, 10001], "floors": [2, 3], "share": [0.5, 1.0]}
    columns |= {"sold": [date(2024, 1, 2), None], "label": ["1", "2"]}
    samples.layer(town.folder / "lots.gpkg", [shapely.box(0, 0, 1, 1)] * 2, "EPSG:4326", **columns)
    choices = town.add("lots.gpkg").choices
    kinds = {"bbl": "text", "zip": "text", "floors": "integer", "share": "float", "sold": "date", "label": "text"}
    assert choices.key == ["bbl"] and kinds.items() <= {name: f.type for name, f in choices.fields.items()}.items()
    assert town.why("1000010010", "floors").value == "2"


def test_a_declared_type_quarantines_nothing(town):
    columns = {"pin": ["a", "b"], "share": [float("nan"), 0.5], "at": [datetime(2024, 1, 2), None]}
    added = town.add(town.write("roll.parquet", samples.parquet(columns)))
    assert [field.type for field in added.choices.fields.values()] == ["text", "float", "timestamp"]
    assert (added.sources["roll"].quarantined, town.column("share")["b"]) == (0, "0.5")


def test_text_makes_every_field_text(town):
    town.write("roll.csv", ROLL)
    assert {field["type"] for field in town.json("add", "roll.csv", "--text")["choices"]["fields"].values()} == {"text"}
    assert town.why("10014", "sold").value == "3/14/2024"


@pytest.mark.parametrize(
    ("content", "listed"),
    [
        ("OBJECTID,PIN\n1,a\n2,a\n3,b\n4,\n", ["PIN: 2 distinct (50%), 1 blank", "OBJECTID: 4 distinct (100%); a row"]),
        ("apn,pin\n1,a\n2,b\n", ["apn: 2 distinct (100%)", "pin: 2 distinct (100%)"]),
        ("pin,price\n1,5\n1.0,6\n", ["pin: 1 distinct (50%)"]),
        ("street,n\nElm,24\nElm,16\nElm,3\n", ["n: 3 distinct (100%)"]),
        ("owner_id,deed\n1,a\n1,b\n", ["owner_id: 1 distinct", "deed: 2 distinct (100%)"]),
        ("zone,price\nR1,5\nR1,6\nR1,7\n", ["No one column tells the 3 rows"]),
        ("apn,pin\n1,a\n", ["Of its 1 row:"]),
        ("price\n1.5\n", ["No one column tells the 1 row of"]),
    ],
)
def test_without_an_obvious_key_it_lists_the_likely_ones_and_can_go_without(town, content, listed):
    town.write("roll.csv", content)
    refusal = town.cli("add", "roll.csv", status=2).stderr
    assert all(line in refusal for line in [*listed, "--no-key"]) and not (town.folder / "muniment.toml").exists()
    command = town.cli("add", "roll.csv", "--no-key").stdout.splitlines()[-1].removeprefix("Try: muniment ")
    town.cli(*shlex.split(command))
    assert town.sql("FROM entities").num_rows == content.count("\n") - 1
    assert town.build().run is None and town.replay_all().ok
    assert town.verify_bundle(town.bundle(shlex.split(command)[-2], file=town.folder / "one.zip").path).ok


def test_the_jurisdiction_is_the_projects_only_one_or_a_placeholder(town):
    town.add(town.write("a.csv", "pin,a\n1,x\n"), jurisdiction="oak")
    assert town.add(town.write("b.csv", "parcel,b\n1,y\n")).choices.jurisdiction == "oak"
    assert town.sql("SELECT a, b FROM entities").to_pylist() == [{"a": "x", "b": "y"}]
    town.add(town.write("c.csv", "pin,c\n1,x\n"), jurisdiction="elm")
    assert town.add(town.write("d.csv", "pin,d\n1,x\n")).choices.jurisdiction == "local"


def test_districts_are_not_taken_for_the_parcels_with_their_numbers(town):
    town.add(town.write("roll.csv", "pin,value\n1,5\n2,6\n"))
    town.write("zones.csv", "OBJECTID,zone\n1,R1\n2,R1\n")
    assert "might be taken for the ids of other sources" in town.cli("add", "zones.csv", status=2).stderr


def test_a_column_joins_a_field_only_if_it_fits_there(town):
    town.add(town.write("a.csv", "pin,year,area,floors,unit_size\n1,1900,5,2,3\n"))
    second = "pin,year,area,floors,w,x,y,z\n2,1910,5.5,NA,,,,\n3,1920,6,4,,,,\n"
    fields = town.add(town.write("b.csv", second)).choices.fields
    assert [name for name, field in fields.items() if field.joined] == ["pin", "year", "floors"]
    assert town.why("2", "area_2").value == "5.5"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_project_file_keeps_its_comments_and_line_ends(town, end, encoding):
    lines = ["# ours", "[fields]", "zone   = 'text'  # as zoned", "", "# the county's roll", "[sources.old]"]
    lines += ['path = "old.csv"', 'key = "pin"', "jurisdiction = 'j'", "fields = { zone = 'zone' }", "# the end"]
    town.write("old.csv", "pin,zone\n1,R1\n")
    path = town.write("muniment.toml", end.join(lines).encode(encoding))
    town.add(town.write("roll.csv", ROLL))
    town.add(town.write("next.csv", ROLL), name="roll")
    saved = (town.folder / path).read_bytes()
    assert saved.startswith("# ours".encode(encoding))
    now = saved.decode(encoding).split(end)
    assert [line for line in now if line and line in lines] == list(filter(None, lines))
    assert now[now.index("# the county's roll") + 1] == "[sources.old]"
    assert not any("\r" in line or "\n" in line for line in now)


def test_a_cell_cannot_write_into_the_project_file(town):
    cells = ["2024-03-14", "2024-03-15", "2024-03-16\n[sources.x]\u2028\x7f"]
    assert add_column(town, "n", cells)[1] == cells


def test_a_setting_that_a_file_needs_is_named_as_an_option(town):
    town.write("book.xlsx", samples.xlsx(a=[["pin", "x"], [1, 2]], b=[["pin", "x"], [3, 4]]))
    assert "--sheet" in town.cli("add", "book.xlsx", status=2).stderr


def test_advice_on_a_renamed_column_goes_by_its_cells(town):
    old = "pin,Version,AllZoning,Land\n1,15v1,R1,500\n2,15v1,C2,700\n"
    new = "pin,EDesigDate,Zoning2,District,PLUTORelease,LandValue\n1,03/14/2016,4,R1,16v2,520\n2,,5,C2,16v2,730\n"
    town.add(town.write("roll.csv", old))
    town.write("roll.csv", new)
    reasons = "; ".join(town.build().held[0].reasons)
    assert '["District", "AllZoning"]' in reasons and '["LandValue", "Land"]' in reasons
    assert "EDesigDate" not in reasons and "Zoning2" not in reasons


def test_a_column_that_only_older_releases_have_can_be_mapped(town):
    town.write("old.csv", "pin,zone,far\n1,R1,2\n")
    town.write("new.csv", "pin,zone\n1,R2\n")
    source = "[sources.roll]\nreleases = { 2024-01-01 = 'old.csv', 2025-01-01 = 'new.csv' }\nkey = 'pin'\n"
    fields = "[fields]\nzone = 'text'\nfar = 'integer'\n"
    town.write("muniment.toml", f"{fields}{source}jurisdiction = 'j'\n[sources.roll.fields]\nzone = 'zone'\n")
    town.build()
    town.edit("zone = 'zone'", "zone = 'zone'\nfar = 'fra'")
    assert "no column" in town.cli("build", status=2).stderr
    town.edit("'fra'", "'far'")
    assert 'has no column "far"' in town.build().warnings[0]
    assert (town.why("1", "far", as_of="2024-06-01").value, town.why("1", "far").value) == ("2", None)


@pytest.mark.parametrize(
    "rule", ["{ from = 'wkt', crs = 'EPSG:4326', measure = 'area' }", "{ from = 'a', unit = 'acre' }"]
)
def test_an_area_in_an_integer_field_is_rounded(town, rule):
    town.write("lots.csv", 'pin,a,wkt\n1,3.0416,"POLYGON((0 0,0.001 0,0.001 0.001,0 0.001,0 0))"\n')
    source = f"[sources.lots]\npath = 'lots.csv'\nkey = 'pin'\njurisdiction = 'j'\nfields.area = {rule}\n"
    town.write("muniment.toml", f"[fields]\narea = {{ type = 'integer', unit = 'm^2' }}\n{source}")
    town.build()
    assert town.why("1", "area").value == "12309"


def test_a_file_that_says_it_is_cut_short_is_not_complete(town):
    feature = '{"type": "Feature", "properties": {"pin": 1}, "geometry": null}'
    town.write("a.geojson", f'{{"type": "FeatureCollection", "exceededTransferLimit": true, "features": [{feature}]}}')
    town.add("a.geojson")
    assert town.sql("SELECT complete FROM captures").to_pylist() == [{"complete": False}]


@pytest.mark.parametrize(
    "fields", ["fields = { zone = 'text' }", "[fields.zone]\ntype = 'text'", "fields.zone = 'text'"]
)
def test_fields_may_be_declared_in_any_form(town, fields):
    town.write("muniment.toml", fields)
    town.add(town.write("roll.csv", "pin,zone,zip,value\n1,R1,07030,5\n"))
    assert town.sql("SELECT zone, zip, value FROM entities").to_pylist() == [{"zone": "R1", "zip": "07030", "value": 5}]


def test_json_has_no_dates_so_its_strings_are_looked_at(town):
    record = '{"pin": "1", "sold": "2024-03-14", "price": "950", "n": "7", "floors": 2, "far": 1.250}'
    fields = town.add(town.write("roll.json", f"[{record}]")).choices.fields
    assert [field.type for field in fields.values()] == ["text", "date", "integer", "text", "integer", "decimal"]


def test_shapes_in_a_column_become_a_geometry_with_crs(town):
    town.write("lots.txt", "1|POINT (122000 488000)\n2|POINT (122010 488000)\n")
    town.cli("add", "lots.txt", "--columns", "pin, shape", "--crs", "EPSG:28992")
    assert town.why("1", "shape").value.startswith("POINT (4.90")


@pytest.mark.parametrize("name", ["area_terreno", "ACRES_PARCEL", "area_lot", "price_per_unit", "ano"])
def test_a_quantity_is_not_taken_for_a_code(town, name):
    assert add_column(town, name, ["1957", "12.5"])[0].type == "decimal"


@pytest.mark.parametrize("name", ["POSTNR", "TAX CLASS AT TIME OF SALE", "condono", "area_code", "nummeraanduiding"])
def test_a_code_is_not_taken_for_a_quantity(town, name):
    assert add_column(town, name, ["101", "2"])[0].type == "text"


@pytest.mark.parametrize("cell", ["07.09.2007", "7-9-2007 14:30", "07/09/2007 02:30:00 PM", "07-SEP-07", "25/9/07"])
def test_the_format_that_a_comment_offers_works(town, cell):
    last = re.findall(r'format = "[^"]+"', add_column(town, "n", [cell])[0].comment)[-1]
    town.edit('n = "text" #', 'n = "date" #')
    town.edit('n = "n"', f'n = {{ from = "n", {last} }}')
    town.build()
    assert town.why("p0", "n").value in ("2007-09-07", "2007-09-25")


def test_a_renamed_key_is_advised_on(town):
    town.add(town.write("roll.csv", "pin,zone\n1,R1\n"))
    town.write("roll.csv", "mblu,zone\n1,R1\n")
    assert 'key = { from = ["NEW NAME", "pin"] }' in town.build().held[0].reasons[0]


@pytest.mark.parametrize("text", [False, True])
def test_a_column_without_a_name_is_a_field_if_it_holds_anything(town, text):
    town.add(town.write("roll.csv", ",pin,,units\nEngland,1,,5\n,2,,6\n"), text=text)
    assert (list(town.show("1").fields), town.why("1", "column_1").value) == (["column_1", "pin", "units"], "England")
    assert town.replay_all().ok


def test_shapes_alone_can_go_without_a_key(town):
    feature = '{"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [8, 49]}}'
    town.write("a.geojson", f'{{"type": "FeatureCollection", "features": [{feature}, {feature}]}}')
    assert "--no-key" in town.cli("add", "a.geojson", status=2).stderr
    town.cli("add", "a.geojson", "--no-key")
    assert list(town.column("geometry").values()) == ["POINT (8 49)"] * 2


def test_advice_follows_a_column_without_a_name_that_has_moved(town):
    town.add(town.write("roll.csv", "pin,,owner\nA,n1,Al\nB,n2,Bo\n"))
    town.write("roll.csv", "pin,zone,,owner\nA,R1,n1,Al\nB,R2,n2,Bo\n")
    assert '["(column 3)", "(column 2)"]' in town.build().held[0].reasons[0]
