"""Text tables, workbooks and archives with the faults that published ones have."""

import io
import re
import shutil
import struct
import zipfile
import zlib
from datetime import date

import inflate64
import openpyxl
import pytest
import xlwt
from odf import number, opendocument, style, table, text
from samples import delimited, saved, xlsx, zipped

from muniment import InputError
from muniment.bundle import verify
from muniment.read import delimited as delimited_reader

STRAY_QUOTES = b'id|legal|value\n1|"OAK HILL|100\n2|LOT 2|200\n3|EAST 6"|300\n4|LOT 4|400\n'
NO_HEADER = b"T1,250000,\nT2,310000,FLAT 2\nT3,99000,\n"


def columns_of(found):
    return list(next(cells for cells in found.values() if isinstance(cells, dict)))


@pytest.mark.parametrize("block", [7, 10_000])
@pytest.mark.parametrize(
    "data", [STRAY_QUOTES, STRAY_QUOTES.replace(b"|", b","), STRAY_QUOTES.replace(b'6"|300', b'6|300"')]
)
def test_quotes_that_swallow_rows_stop_the_reading(read, monkeypatch, data, block):
    monkeypatch.setattr(delimited_reader, "BLOCK", block)
    with pytest.raises(InputError, match=r"lines 2 to 4 look like 3 rows.*`quote"):
        read(data)


def test_the_quote_setting_settles_swallowed_rows(read):
    assert [cells["value"] for cells in read(STRAY_QUOTES, quote="").values()] == ["100", "200", "300", "400"]
    assert [cells["id"] for cells in read(STRAY_QUOTES, quote='"').values()] == ["1", "4"]


def test_an_address_of_two_lines_is_one_cell(read):
    assert read(b'id,a\n1,"9 Elm St\nAlbany, NY"\n') == {2: {"id": "1", "a": "9 Elm St\nAlbany, NY"}}


def test_short_rows_come_in_with_the_setting_that_their_message_names(town):
    rows = "id,zone,notes\n1,R1,\n2,R3\n3,R4,a,b\n"
    town.roll(rows).build()
    assert 'short_rows = "pad"' in town.reasons()["2"]
    town.roll(rows, settings='short_rows = "pad"').build()
    assert (town.column("zone"), list(town.reasons())) == ({"1": "R1", "2": "R3"}, ["3"])
    assert town.replay_all().ok


@pytest.mark.parametrize(
    "data",
    [
        NO_HEADER,
        b"T1,Smith\nT2,Jones\nT3,Li\n",
        b"Smith,5\nJones,N/A\nLi,7\n",
        b"Sales\n\n1;2024-01-02;x\n2;2024-02-02;y\n",
        xlsx(a=[["T1", 5], ["T2", 6]]),
        zipped({"a.csv": NO_HEADER}),
        b"Smith,farm,Rye\nLi,shop,Ely\nNg,farm,Hull\n",
        b"Smith,Elm Street\nLi,Oak Street\nNg,Mill Lane\n",
        b"Smith,jo@example.com\nLi,wei@example.org\n",
        b"Smith, Jo|farm\nLi, Wei|shop\nNg, Al|mill\n".replace(b"|", b"\t"),
        xlsx(a=[["Smith", "farm"], ["Li", "farm"]]),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("hints", [(), ("id",)])
def test_a_table_without_a_header_asks_for_columns(read, data, hints):
    with pytest.raises(InputError, match=r"no header.*`columns = "):
        read(data, hints=hints)


@pytest.mark.parametrize(
    ("data", "more"),
    [
        (NO_HEADER, ""),
        (b"Sales, 2024\n" + NO_HEADER, "skip_lines = 1"),
        (NO_HEADER.replace(b",", b"\t"), ""),
        (xlsx(a=[["T1", 250000], ["T2", 310000, "FLAT 2"], ["T3", 99000]]), ""),
    ],
    ids=range(4),
)
def test_columns_names_them(town, data, more):
    town.roll(data, 'price = "integer"', 'price = "price"', f'columns = ["id", "price", "flat"]\n{more}').build()
    assert town.column("price") == {"T1": "250000", "T2": "310000", "T3": "99000"}
    assert town.replay_all().ok


def test_too_few_names_in_columns_are_refused(read):
    with pytest.raises(InputError, match="`columns` names 2, but line 1 has"):
        read(b"T1,5,a\nT2,6,b\n", columns=("id", "price"))


def test_a_member_without_a_header_does_not_spoil_its_archive(read):
    assert list(read(zipped({"codes.csv": NO_HEADER, "roll.csv": b"id,v\n1,2\n"})).values()) == [{"id": "1", "v": "2"}]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["", "pin", "v"], [1, "A", 5], [2, "B", 6]], ["(column 1)", "pin", "v"]),
        ([["", "owner", "use"], ["a", "Li", "farm"], ["b", "Ng", "shop"]], ["(column 1)", "owner", "use"]),
        ([["pin", "", "use"], ["A", 5, "farm"], ["B", 6, "shop"]], ["pin", "(column 2)", "use"]),
        ([["Roll"], ["Exported", "2024-03-14"], ["pin", "v", "use"], [1, 5, "a"], [2, 6, "b"]], ["pin", "v", "use"]),
        ([["Exported", "2024-03-14"], [], ["pin", "v"], [1, 5], [2, 6]], ["pin", "v"]),
        ([["By", "admin", ""], ["who", "use", "town"], ["Li", "farm", "Rye"]], ["who", "use", "town"]),
        ([["", "Land", "Building"], ["pin", "a", "b"], [1, 2, 3], [4, 5, 6]], ["pin", "a", "b"]),
        ([["town", 2023, 2024], ["Rye", 5, 6], ["Ely", 7, 8]], ["town", "2023", "2024"]),
        ([["pin", "addr1", "addr2"], [1, "9 Elm St", "Flat 2"], [2, "3 Oak St", "Flat 3"]], ["pin", "addr1", "addr2"]),
        ([["pin", "v"], [1, 5], [2, 6], ["Source", "the assessor"]], ["pin", "v"]),
        ([["town", 2024], ["Rye", "R1"], ["Ely", "C2"]], ["town", "2024"]),
        ([["pin"], [1], [2]], ["pin"]),
        ([["Owner", "Street"], ["Li", "Elm Street"], ["Ng", "Oak Street"]], ["Owner", "Street"]),
        ([["who", "use"], ["Li", "farm"], ["who", "use"], ["Ng", "farm"]], ["who", "use"]),
    ],
)
@pytest.mark.parametrize("save", [delimited, lambda rows: xlsx(a=rows)], ids=["csv", "xlsx"])
def test_the_header_is_found_without_hints(read, save, rows, expected):
    assert columns_of(read(save(rows), hints=())) == expected


@pytest.mark.parametrize(
    ("header", "records"),
    [
        ("pin,,,,,value", ["1,Li,farm,Rye,x,5", "2,Ng,shop,Ely,y,6"]),
        ("pin,owner,,,,", ["1,Li,farm,Rye,x,5", "2,Ng,shop,Ely,y,6"]),
        (",owner,,use,,town", ["a,Li,c,farm,e,Rye", "b,Ng,d,shop,f,Ely"]),
        ("owner,,,,use,", ["Li,a,c,e,farm,Rye", "Ng,b,d,f,farm,Rye"]),
        ("owner,,use,,", ["Li,a,farm,c,Rye", "Ng,b,farm,d,Ely"]),
        (",owner,use,,,town", ["1,Li,farm,5,6,Rye", "2,Ng,shop,7,8,Ely"]),
    ],
)
@pytest.mark.parametrize("save", [delimited, lambda rows: xlsx(a=rows)], ids=["csv", "xlsx"])
def test_a_header_with_several_blank_cells_is_the_header(read, save, header, records):
    found = read(save([line.split(",") for line in ["Roll", header, *records]]), hints=())
    assert [",".join(cells.values()) for cells in found.values()] == records
    assert [name for name in found[3] if not name.startswith("(")] == header.replace(",", " ").split()


def test_add_shows_the_names_that_it_took(town):
    town.write("roll.csv", "Smith,farm\nLi,shop\n")
    assert re.search(r'columns +"Smith", "farm"\n', town.cli("add", "roll.csv", "--no-key").stdout)


@pytest.mark.parametrize("save", [delimited, lambda rows: xlsx(a=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize("gap", [0, 70])
def test_a_column_without_a_name_is_unmapped_once_it_has_cells(town, save, gap):
    for cell, expected in [(" ", []), ("new", [f"(column {gap + 3})"])]:
        town.roll(save([["id", "zone", *[""] * gap, ""], [1, "R1", *[""] * gap, cell]]))
        assert town.build().sources["roll"].unmapped_columns == expected
        assert town.sources(check=True).sources[0].unmapped == expected


def test_skip_lines_says_where_the_header_is(read):
    assert read(b"x\n1,2\n3,4\n", hints=(), skip_lines=1) == {3: {"1": "3", "2": "4"}}


@pytest.mark.parametrize("save", [delimited, lambda rows: xlsx(a=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize("labels", [["Parcelle", "Secteur"], ["地番", "用途"]])
def test_a_second_header_is_no_record(town, save, labels):
    town.roll(save([["id", "zone"], labels, [1, "farm"], [2, "shop"]])).build()
    assert town.column("zone") == {"1": "farm", "2": "shop"}
    assert "second row of column names" in town.reasons()[labels[0]]
    assert town.replay_all().ok


@pytest.mark.parametrize("first", [["Li", "exempt", ""], ["Li", "N/A", "unknown"], ["Li", "exempt", "exempt"]])
def test_a_first_record_with_words_for_figures_is_a_record(read, first):
    assert read(delimited([["id", "a", "b"], first, ["Ng", 1, 2], ["Wu", 3, 4]]))[2]["id"] == "Li"


def test_rounded_keys_and_totals_are_quarantined_and_real_keys_stay(town):
    keys = ["1.70413E+13", "1.70413E+13", "2E+15", '="00123"', "12E3", "1.5E3", "TOTAL PINS", "County total", "TOTAL-1"]
    town.roll(delimited([["id", "zone"], *([key, "R1"] for key in keys)])).build()
    assert sorted(town.column("zone")) == ["00123", "1.5E3", "12E3", "TOTAL-1"]
    assert len(town.quarantine().items) == 5


def test_rows_without_a_usable_key_do_not_hide_a_total(town):
    town.roll("id,zone\n1.70413E+13,R1\n,R1\n5,R2\nTotal for Rye,R3\n").build()
    assert town.column("zone") == {"5": "R2"}


def test_a_rounded_part_spoils_a_key_of_several_columns(town):
    town.roll("id,zone\n1.70413E+13,R1\n5,R2\n").edit('key = "id"', 'key = ["id", "zone"]')
    town.build()
    assert town.column("zone") == {"5:R2": "R2"}


def test_among_names_a_firm_may_be_called_total(town):
    town.roll("id,zone\nAcme,R1\nTotal Wine,R2\nTotal,R3\nTOTAL PINS,R4\n").build()
    assert town.column("zone") == {"Acme": "R1", "Total Wine": "R2"}


def formatted_xlsx(rows):
    book = openpyxl.Workbook()
    book.active.append(["id", "zip"])
    for line, row in enumerate(rows, 2):
        for column, (value, code) in enumerate(row, 1):
            book.active.cell(line, column, value).number_format = code
    return saved(book.save)


def formatted_xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("roll")
    for line, row in enumerate([[("id", "General"), ("zip", "General")], *rows]):
        for column, (value, code) in enumerate(row):
            sheet.write(line, column, value, xlwt.easyxf(num_format_str=code))
    return saved(book.save)


def formatted_ods(rows):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="roll")
    book.styles.addElement(padding := number.NumberStyle(name="N1"))
    padding.addElement(number.Number(minintegerdigits=5))
    book.automaticstyles.addElement(style.Style(name="padded", family="table-cell", datastylename="N1"))
    sheet.addElement(line := table.TableRow())
    for name in ("id", "zip"):
        line.addElement(cell := table.TableCell(valuetype="string"))
        cell.addElement(text.P(text=name))
    for row in rows:
        sheet.addElement(line := table.TableRow())
        for value, code in row:
            line.addElement(cell := table.TableCell(valuetype="float", value=value, stylename="padded"))
            cell.addElement(text.P(text=str(value).zfill(len(code))))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


def record(kind, body=b""):
    """Of xlsb, and under 128 bytes."""
    return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes([len(body)]) + body


def wide(words):
    return struct.pack("<I", len(words)) + words.encode("utf-16-le")


def formatted_xlsb(rows, far=None):
    codes = ["General", *(code for row in rows for _, code in row)]
    formats = b"".join(record(44, struct.pack("<H", 164 + n) + wide(code)) for n, code in enumerate(codes))
    styles = b"".join(record(47, struct.pack("<HH12x", 0, 164 + n)) for n in range(len(codes)))
    count = struct.pack("<I", len(codes))
    named_style = record(626, struct.pack("<I", 1)) + record(47, bytes(16)) + record(627)
    cells = record(0, bytes(17)) + record(6, bytes(8) + wide("id")) + record(6, struct.pack("<II", 1, 0) + wide("zip"))
    for line, row in enumerate(rows, 1):
        cells += record(0, struct.pack("<I13x", line))
        for column, (value, code) in enumerate(row):
            cells += record(5, struct.pack("<IId", column, codes.index(code), value))
    last_row, last_column = far or (len(rows), 1)
    if far:
        cells += record(0, struct.pack("<I13x", last_row)) + record(5, struct.pack("<IId", last_column, 0, 1))
    reach = record(148, struct.pack("<4I", 0, last_row, 0, last_column))
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'.format
    return zipped(
        {
            "_rels/.rels": link(kind, "officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": record(156, bytes(8) + wide("rId1") + wide("roll")) + record(144) + record(132),
            "xl/_rels/workbook.bin.rels": link(kind, "worksheet", "worksheets/sheet1.bin"),
            "xl/styles.bin": record(615, count) + formats + named_style + record(617, count) + styles + record(618),
            "xl/worksheets/sheet1.bin": record(129) + reach + record(145) + cells + record(146) + record(130),
        }
    )


@pytest.mark.parametrize("save", [formatted_xlsx, formatted_xlsb, formatted_xls, formatted_ods])
def test_a_key_and_a_text_have_the_zeros_that_the_sheet_shows(town, save):
    data = save([[(123, "00000"), (7030, "00000")]])
    town.roll(data, 'code = "text"\nn = "integer"', 'code = "zip"\nn = "zip"').build()
    assert (town.column("code"), town.column("n")) == ({"00123": "07030"}, {"00123": "7030"})
    assert town.replay_all().ok


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (70301234, "00000\\-0000", "07030-1234"),
        (7030, "[<=99999]00000;00000\\-0000", "07030"),
        (70301234, "[<=99999]00000;00000\\-0000", "07030-1234"),
        (1234567, "00000", "1234567"),
        (7.5, "000.00", "007.5"),
        (7.5, "0.000", "7.5"),
        (1234, "#,##0", "1234"),
        (-5, "000", "-5"),
        ("7", "000", "7"),
    ],
)
def test_only_a_format_that_pads_changes_a_number(read, value, code, expected):
    assert read(formatted_xlsx([[(1, "General"), (value, code)]]))[2]["zip"] == expected


@pytest.mark.parametrize("corner", ["Z1048576", "XFD1048576"])
def test_a_note_in_a_far_corner_changes_no_record(town, corner):
    book = openpyxl.Workbook()
    for row in [["id", "zone"], [1, date(2024, 3, 14)], [2.0, 0.5], [3, True]]:
        book.active.append(row)
    book.active[corner] = "note"
    town.roll(saved(book.save)).build()
    assert town.column("zone") == {"1": "2024-03-14", "2": "0.5", "3": "true"}
    assert len(town.quarantine().items) == 1


def ods_with_gaps(*rows):
    """Each row is how many empty rows come before it, how many empty cells it starts with, and its words."""
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="roll & notes")
    for above, before, *words in rows:
        if above:
            sheet.addElement(gap := table.TableRow(numberrowsrepeated=above))
            gap.addElement(table.TableCell(numbercolumnsrepeated=1024))
        sheet.addElement(line := table.TableRow())
        if before:
            line.addElement(table.TableCell(numbercolumnsrepeated=before))
        for word in words:
            line.addElement(cell := table.TableCell(valuetype="string"))
            cell.addElement(text.P(text=word))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


@pytest.mark.parametrize("column", [26, 1024])
def test_rows_of_an_ods_keep_their_numbers_past_its_gaps(read, column):
    data = ods_with_gaps(
        (200, 0, "id", "zone"), (0, 0, "1", "R1"), (500, 0, "2", "R2"), (1_047_872, column - 1, "note")
    )
    reading = {row: [cell for cell in cells.values() if cell] for row, cells in read(data).items()}
    assert reading == {202: ["1", "R1"], 703: ["2", "R2"], 1_048_576: ["note"]}


def test_a_sheet_that_cannot_be_read_past_its_gaps_is_refused(read):
    wide_ods = ods_with_gaps((0, 0, "id"), *[(50, 0, "1")] * 100, (0, 16_383, "note"))
    for data in (wide_ods, formatted_xlsb([[(1, "General")]], far=(1_048_575, 16_383))):
        with pytest.raises(InputError, match=r"nearly all empty\. Delete the cells .* or save the workbook as xlsx"):
            read(data)


def test_the_only_table_among_sheets_is_taken_without_hints(read):
    roll = [["pin", "v"], [1, 2], [3, 4]]
    others = {"a": [], "b": [["About this"], ["Source:", "assessor"], ["Year:", 2024]], "Notes": [["x", "y"]] * 3}
    assert columns_of(read(xlsx(**others, roll=roll), hints=())) == ["pin", "v"]
    with pytest.raises(InputError, match=r'"roll", "sales".*`sheet'):
        read(xlsx(**others, roll=roll, sales=roll), hints=())


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ("id,a\n1,Nguyễn\n".encode() + b"2,5\xb0\n", 3),
        (b"id,a\n1,5\xb0\n" + b"2,a plain row of some length, to fill blocks\n" * 35_000 + "3,José\n".encode(), 2),
        (b"id,a\n" + b"1,5\xb0\n" * 50 + "2,José\n".encode(), 2),
        ("id,a\n1,\ufffd\n".encode() + b"2,5\xb0\n", 3),
        ("id,a\n1,Nguyễn\n".encode() + "2,5° José Peña\n".encode("cp1252"), 3),
    ],
    ids=range(5),
)
def test_utf8_with_a_stray_byte_is_refused_by_line(read, data, line):
    with pytest.raises(InputError, match=f"line {line} is not valid utf-8"):
        read(data)


@pytest.mark.parametrize(
    "cell",
    ["José", "MUÑOZ", "é", "ñ", "N45°10'", "12½ Elm", "O’Neil", "£250000", "30 m³", "¾", "Simões", "Þórður", "new…ish"],
)
def test_windows_1252_is_read_however_few_its_accents(read, cell):
    assert read(delimited([["id", "a"], [1, "plain"], [2, cell]], "cp1252"))[3]["a"] == cell


@pytest.mark.parametrize(
    ("cell", "encoding"),
    [
        ("Michał Wałęsa, Łódź", "cp1250"),
        ("Poznań", "cp1250"),
        ("José Peña", "cp850"),
        ("José Pérez", "mac_roman"),
        ("Вінниця, вулиця Соборна", "cp1251"),
        ("Jiří Dvořák, Plzeň", "cp1250"),
        ("Petőfi Sándor, Győr", "cp1250"),
        ("Ayşe Yılmaz, Muğla", "cp1254"),
        ("Jānis Bērziņš, Rīga", "cp1257"),
        ("Krištopaitė, Kėdainiai", "cp1257"),
        ("東京都千代田区の土地", "cp932"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 200_000])
def test_another_code_page_is_refused_by_its_name(read, cell, encoding, plain_rows):
    data = b"id,a\n" + b"1,plain\n" * plain_rows + delimited([[2, cell]], encoding)
    with pytest.raises(InputError, match=f'Set `encoding` to "{encoding}"'):
        read(data)


def test_windows_1252_may_spell_a_utf8_letter_by_chance(read):
    remark = "«\xa0Café\xa0» déjà créé à côté, près d'été"
    assert read(delimited([["id", "a"], [1, remark]], "cp1252"))[2]["a"] == remark


@pytest.mark.parametrize("plain_rows", [0, 3000])
def test_nuls_are_padding(town, plain_rows):
    rows = b"".join(b"x%d,R1\n" % number for number in range(plain_rows))
    town.roll(b"id,zone\n" + rows + b"1,ACME\0\0\0\n2,\0\n3\0,B\n\0\0\0").build()
    assert [town.column("zone")[key] for key in "123"] == ["ACME", None, "B"]
    assert len(town.quarantine().items) == 0


def test_nuls_keep_their_place_in_fixed_width_text(read):
    assert read(b"12\0\0R1\0\0\n", spans=(("id", 1, 4), ("zone", 5, 8))) == {1: {"id": "12", "zone": "R1"}}


def deflate64_zip(data, checksum):
    deflater = inflate64.Deflater()
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("roll.csv", deflater.deflate(data) + deflater.flush())
    packed = bytearray(out.getvalue())
    for method_at in (8, packed.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", packed, method_at, 9)
        struct.pack_into("<I", packed, method_at + 6, checksum)
        struct.pack_into("<I", packed, method_at + 14, len(data))
    return bytes(packed)


def test_deflate64_is_unpacked_and_checked(read):
    data = delimited([["id", "square"], *([number, number**2] for number in range(20_000))])
    assert read(deflate64_zip(data, zlib.crc32(data)))[20_001] == {"id": "19999", "square": "399960001"}
    with pytest.raises(InputError, match=r"cannot be unpacked: roll\.csv is damaged"):
        read(deflate64_zip(data, 1))


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (b'Title\n="01",="R1",a\n', 'columns = ["id", "zone", "note"]\nskip_lines = 1'),
        (b"id,zone,note\n01\0,R1\0\n", 'short_rows = "pad"'),
    ],
)
def test_a_bundles_own_verifier_reads_these_files_too(town, data, settings):
    town.roll(data, settings=settings).build()
    bundle = town.folder / "proof.zip"
    town.cli("bundle", town.why("01", "zone").token, "--whole-files", "-o", bundle)
    shutil.unpack_archive(bundle, town.folder / "bag")
    checked = verify.Bundle(town.folder / "bag")
    checked.check()
    assert (checked.problems, checked.counts["cells"], checked.counts["rules"]) == ([], 1, 1)


@pytest.mark.parametrize(("name", "encoding"), [("Иванов", "cp1251"), ("Αθήνα", "cp1253"), ("北京市朝阳区", "gb18030")])
def test_another_script_is_not_taken_for_western_letters(town, name, encoding):
    town.write("roll.csv", f"pin,owner\n1,{name}\n".encode(encoding))
    assert "--encoding" in town.cli("add", "roll.csv", status=2).stderr
    town.cli("add", "roll.csv", "--encoding", encoding)
    assert town.why("1", "owner").value == name


@pytest.mark.parametrize(("encoding", "city"), [("utf-8", "Kraków"), ("utf-8-sig", "Kraków"), ("utf-8", "Łódź")])
def test_a_publishers_move_to_utf8_is_held_until_both_encodings_are_named(town, encoding, city):
    def release(encoding, more=""):
        return f"zone,id\nPoznań,1\n{city},2\n{more}".encode(encoding)

    town.roll(release("cp1250"), settings='encoding = "cp1250"').build()
    town.write("roll.csv", release(encoding, "Gdańsk,3\n"))
    assert 'encoding = ["utf-8", "cp1250"]' in town.build().held[0].reasons[0]
    town.edit('"cp1250"', '["utf-8", "cp1250"]')
    assert (town.build().held, town.column("zone")) == ([], {"1": "Poznań", "2": city, "3": "Gdańsk"})
    assert town.diff("roll").counts.changed == 0 and town.replay_all().ok
