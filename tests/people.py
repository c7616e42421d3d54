"""A town in which one person's name is in every kind of source, and ways to look for it in whatever comes out."""

import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import samples
from standin import Layer

from muniment import Field

SURNAME = "QUILLFEATHER"
NAME, RESPELLED = f"{SURNAME} ZEBEDEE", f"Zebedee A. {SURNAME.title()}"
NEIGHBOUR = "OAKENSHAW MARTHA"
PROJECT = """
kind = "parcel"

[fields]
address = "text"
owner = { type = "text", personal = true }
shouted = { type = "text", derive = "upper(owner)" }
label = { type = "text", derive = "owner || ', ' || address", across = true }
born = { type = "date", personal = true }
area = { type = "decimal", required = true }
last_buyer = { type = "text", over = "sale.parcel", derive = "arg_max(buyer, sold)" }
sales = { type = "integer", over = "sale.parcel", derive = "count(*)" }
total = { type = "decimal", over = "sale.parcel", derive = "sum(price)" }
shape = "geometry"

[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
buyer = { type = "text", personal = true }
price = "decimal"
sold = "date"
owner_now = { type = "text", derive = "parcel.owner" }

[sources.roll]
releases = { 2024-01-01 = "roll_2024.csv", 2025-01-01 = "roll_2025.csv" }
jurisdiction = "j"
key = "id"
fields = { address = "situs", owner = "owner", born = "born", area = "area" }

[sources.lots]
releases = { 2024-01-01 = "lots.geojson" }
jurisdiction = "j"
key = "id"
fields = { shape = "geometry" }

[sources.deeds]
kind = "sale"
releases = { 2024-06-01 = "deeds.xlsx" }
jurisdiction = "j"
key = "deed"
fields = { parcel = "parcel", buyer = "buyer", price = "price", sold = "sold" }
"""
OWNERS = """
[sources.{0}]
{1}
jurisdiction = "j"
key = "id"
fields = {{ owner = "owner" }}
"""


def roll(owner, *, born="1961-02-03", area=100, other=NEIGHBOUR):
    rows = [["1", "1 Elm St", owner, born, area], ["2", "2 Elm St", other, "1970-01-01", 200]]
    rows.append(["3", "3 Elm St", "BRACKENBURY TOM", "1980-01-01", 300])
    return samples.delimited([["id", "situs", "owner", "born", "area"], *rows])


def lot(id, owner):
    x = int(id) / 1000
    ring = [[x, 0], [x + 0.0009, 0], [x + 0.0009, 0.0009], [x, 0.0009], [x, 0]]
    shape = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"id": id, "unmapped": owner}, "geometry": shape}


def small_town(town):
    """A roll in two releases, lots that have the name in a column that nothing reads, and sales. It is not built."""
    town.write("muniment.toml", PROJECT)
    town.write("roll_2024.csv", roll(NAME))
    town.write("roll_2025.csv", roll(RESPELLED, born=f"ask {SURNAME}", area=110))
    lots = [lot("1", NAME), lot("2", NEIGHBOUR), lot("3", "")]
    town.write("lots.geojson", json.dumps({"type": "FeatureCollection", "features": lots}))
    deeds = [["D1", "1", NAME, "500", "2020-01-01"], ["D2", "2", NEIGHBOUR, "700", "2021-01-01"]]
    town.write("deeds.xlsx", samples.xlsx(deeds=[["deed", "parcel", "buyer", "price", "sold"], *deeds]))
    return town


def whole_town(town, server):
    """With the name in more formats, in a service's pages, on a worker's page and in typed text. It is built."""
    small_town(town)
    records = [{"id": "1", "owner": NAME}, {"id": "2", "owner": NEIGHBOUR}]
    files = {
        "owners.parquet": samples.parquet({name: [one[name] for one in records] for name in ("id", "owner")}),
        "owners.jsonl.gz": gzip.compress("".join(json.dumps(one) + "\n" for one in records).encode()),
        "owners.zip": samples.zipped({"owners.json": json.dumps(records)}),
        "owners.pdf": samples.pdf([f"Lot {one['id']} belongs to {one['owner']}." for one in records]),
    }
    sources = ""
    for name, content in files.items():
        town.write(name, content)
        settings = f'releases = {{ 2023-01-01 = "{name}" }}'
        if name.endswith(".pdf"):
            settings += "\npattern = 'Lot (?P<id>\\d+) belongs to (?P<owner>[A-Z ]+)'"
        sources += OWNERS.format(name.replace(".", "_"), settings)
    server.routes["/MapServer/0"] = Layer(records, cap=1)
    sources += OWNERS.format("service", f'arcgis = "{server.url}/MapServer/0"')
    town.write("muniment.toml", PROJECT + sources)
    town.build()
    with town.run() as run:
        worker = run.source("worker", jurisdiction="j", fields={"owner": "owner", "area": Field("area", "decimal")})
        for one in records:
            raw = one | {"area": "90"}
            page = worker.capture(json.dumps([raw]).encode(), url=f"https://county.example/find?q={one['owner']}")
            record = page.record(one["id"], raw, place="the first result")
            record.stamp("owner", raw["owner"])
            record.stamp("area", raw["area"])
    deed = town.write(f"{SURNAME}.txt", f"The deed of {NAME}")
    town.correct("1", "owner", f"{NAME} JR", reason=f"{NAME} says so", evidence=deed)
    town.correct("1", "address", "1A Elm St", reason=f"{RESPELLED} wrote in", evidence=deed)
    return town


def unpacked(data):
    """Bytes, with all that is packed in them."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b"".join(name.encode() + unpacked(archive.read(name)) for name in archive.namelist())
    if data.startswith(b"PAR1"):
        return str(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
    if data.startswith(b"\x1f\x8b"):
        return unpacked(gzip.decompress(data))
    return data


def names_the_person(data):
    return SURNAME.encode() in unpacked(data).upper()
