"""Two towns' standards as projects over the public bylaws. The readings are model-labelled, and the lots invented."""

import csv
import io
import json
import shutil

import shapely
from shapely.geometry import mapping, shape

UNITS = {"min_lot": "acre", "frontage": "ft", "front": "ft", "side": "ft", "rear": "ft", "height": "ft"}
HEIGHT = "Height maximum: 3 stories or 38 feet"

# For a one-family dwelling: each field's value, quote and page.
WALLINGFORD = {
    "FR": {
        "min_lot": ("1", "Lot area minimum: 1 acre", "15"),
        "frontage": ("150", "Lot frontage minimum: 150 feet", "15"),
        "front": ("100", "Front yard minimum: 100 feet", "15"),
        "side": ("50", "Side Yard minimum: 50 feet each side", "15"),
        "rear": ("100", "Rear yard minimum: 100 feet", "15"),
        "height": ("38", HEIGHT, "15"),
    },
    "ARR": {
        "min_lot": ("1", "Lot area minimum: 1 acre", "16"),
        "frontage": ("150", "Lot frontage minimum: 150 feet", "16"),
        "front": ("150", "Front yard minimum: 150 feet", "16"),
        "side": ("30", "Side Yard minimum: 30 feet each side", "16"),
        "rear": ("30", "Rear yard minimum: 30 feet", "16"),
        "height": ("38", HEIGHT, "16"),
    },
    "R15": {
        "min_lot": ("0.125", "Lot area minimum: ⅛ of an acre", "17"),
        "frontage": ("50", "Lot frontage minimum: 50 feet", "17"),
        "side": ("10", "Side Yard minimum: 10 feet", "17"),
        "rear": ("10", "Rear Yard minimum: 10 feet", "17"),
        "height": ("38", HEIGHT, "17"),
    },
    "MR": {
        "min_lot": ("0.125", "Lot area minimum: 1/8 of an acre/dwelling unit", "18"),
        "frontage": ("50", "Lot frontage minimum: One family 50 feet", "18"),
        "side": ("10", "Side yard minimum: … One family 10 feet", "18"),
        "rear": ("10", "Rear Yard minimum: 10 feet", "18"),
    },
    "NC": {
        "min_lot": ("0.125", "Lot area minimum: 1/8 of an acre", "19"),
        "frontage": ("50", "Lot frontage minimum: 50 feet", "19"),
        "side": ("10", "Side Yard minimum: 10 feet each side", "19"),
        "rear": ("10", "Rear yard minimum: 10 feet", "19"),
    },
    "IN": {
        "min_lot": ("0.25", "IN - Industrial … Lot area minimum: ¼ of an acre", ""),
        "frontage": ("50", "Lot frontage minimum: 50 feet", "20"),
        "side": ("10", "Side Yard minimum: 10 feet each side", "20"),
        "rear": ("10", "Rear Yard minimum: 10 feet", "20"),
    },
}
WESTFIELD_LABELS = {
    "min_lot": "Lot area (acres)",
    "frontage": "Lot frontage (feet)",
    "front": "Front yard (feet)",
    "side": "Side yards (feet)",
    "rear": "Rear yard (feet)",
    "height": "Building height maximum for all other structures (feet)",
}
WESTFIELD = {
    district: {
        field: (value, f"{label}: {value}", page)
        for (field, label), value in zip(WESTFIELD_LABELS.items(), values.split(), strict=True)
    }
    for district, page, values in (
        ("Village", "6", "0.5 100 50 20 30 35"),
        ("Recreation-Residential", "7", "1 150 50 20 30 35"),
        ("Rural-Agricultural", "8", "2 150 50 20 30 35"),
    )
}


def standards(town, readings, editions, more=""):
    """Write a project with a table of these readings, which cites the bylaw in these files."""
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["district", *(field + end for field in UNITS for end in ("", "_quote", "_page"))])
    for district, own in readings.items():
        rows.writerow([district, *(cell for field in UNITS for cell in own.get(field, ("", "", "")))])
    town.write("standards.csv", table.getvalue().encode())
    for path in editions:
        shutil.copyfile(path, town.folder / path.name)
    releases = ", ".join(f'{path.stem[-10:]} = "{path.name}"' for path in editions)
    lines = ['kind = "lot"', more, "[kinds.district.fields]"]
    lines += [f'{field} = {{ type = "decimal", unit = "{unit}" }}' for field, unit in UNITS.items()]
    lines += ["[documents.bylaw]", f"releases = {{ {releases} }}", 'jurisdiction = "vt"']
    lines += ["[sources.standards]", 'kind = "district"', 'path = "standards.csv"', 'jurisdiction = "vt"']
    lines += ['key = "district"', 'read_by = "a language model"', "[sources.standards.fields]"]
    for field in UNITS:
        cite = f'{{ document = "bylaw", quote = "{field}_quote", page = "{field}_page" }}'
        lines.append(f'{field} = {{ from = "{field}", cite = {cite} }}')
    town.write("muniment.toml", "\n".join(lines))


LOTS_ON_THE_MAP = """
[fields]
shape = "geometry"
zoning = { type = "text", refers = "district" }
min_lot = { type = "decimal", unit = "acre", derive = "zoning.min_lot" }

[sources.lots]
path = "lots.geojson"
jurisdiction = "vt"
key = "id"
fields = { shape = "geometry" }

[sources.map]
path = "map.geojson"
jurisdiction = "vt"
key = "ABB_DIST_NAME"
place = "geometry"
fields = { zoning = "ABB_DIST_NAME" }
"""


def wallingford(town, folder):
    """Its standards, its map, and a lot in each district. Returns the map's properties, by district."""
    standards(town, WALLINGFORD, [folder / "wallingford_2015-08-17.pdf"], LOTS_ON_THE_MAP)
    districts = json.loads(
        town.write("map.geojson", (folder / "wallingford_districts.geojson").read_bytes()).read_text()
    )
    lots, properties = [], {}
    for feature in districts["features"]:
        name = feature["properties"]["ABB_DIST_NAME"]
        properties[name] = feature["properties"]
        lot = shapely.point_on_surface(shape(feature["geometry"])).buffer(0.00002, cap_style="square")
        lots.append({"type": "Feature", "properties": {"id": f"lot-{name}"}, "geometry": mapping(lot)})
    town.write("lots.geojson", json.dumps({"type": "FeatureCollection", "features": lots}))
    return properties
