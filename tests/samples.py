"""One small table, saved in every format."""

import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely
import xlwt
from odf import opendocument, table, text
from reportlab.pdfgen import canvas

ROWS = [["id", "zone", "note"], ["001", "12E3", "NA"], ["002", "Café; €5", 'a "b", c']]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def delimited(rows=ROWS, encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue().encode(encoding)


def saved(save):
    out = io.BytesIO()
    save(out)
    return out.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in (sheets or {"roll": ROWS}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("roll")
    for number, row in enumerate(ROWS):
        for index, cell in enumerate(row):
            sheet.write(number, index, cell)
    return saved(book.save)


def ods():
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="roll")
    for row in ROWS:
        sheet.addElement(line := table.TableRow())
        for cell in row:
            line.addElement(box := table.TableCell(valuetype="string"))
            box.addElement(text.P(text=cell))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


def parquet(columns=None):
    return saved(lambda out: pq.write_table(pa.table(columns) if columns else pa.Table.from_pylist(RECORDS), out))


def zipped(members):
    def save(out):
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)

    return saved(save)


FORMATS = {
    "csv": delimited(),
    "xlsx": xlsx(),
    "xls": xls(),
    "ods": ods(),
    "json": json.dumps({"count": 2, "result": {"rows": RECORDS}}, indent=1).encode(),
    "jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "parquet": parquet(),
}
PACKINGS = {
    "plain": lambda suffix, data: data,
    "gzip": lambda suffix, data: gzip.compress(data),
    "zip": lambda suffix, data: zipped({"README.txt": b"About this, briefly.", f"data/roll.{suffix}": data}),
}


def layer(path, shapes, crs, **columns):
    """Write a GIS file, in the format of its ending."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns | {"geometry": pa.array(shapely.to_wkb(shapes).tolist(), pa.binary())})
    driver = "OpenFileGDB" if path.suffix == ".gdb" else None
    kind = "Unknown" if path.suffix in (".gpkg", ".geojson") else "Polygon"
    pyogrio.write_arrow(table, path, driver=driver, geometry_name="geometry", geometry_type=kind, crs=crs)
    return path


def pdf(*pages):
    def save(out):
        document = canvas.Canvas(out, invariant=True)
        for lines in pages:
            for number, line in enumerate(lines):
                document.drawString(72, 700 - 20 * number, line)
            document.showPage()
        document.save()

    return saved(save)


def listing(*documents):
    scripts = "".join(f'<script type="application/ld+json">{json.dumps(document)}</script>\n' for document in documents)
    return f'<!doctype html><link rel="canonical" href="https://homes.example/1">\n{scripts}<![x]><p>Home'.encode()
