"""An invented assessment roll: 15 fields of mixed types, a key, and one column that is not mapped."""

from pathlib import Path

import duckdb

PROJECT = """
[fields]
address = "text"
owner = "text"
zoning = { type = "text", required = true }
district = "text"
land_use = "text"
lot_area = { type = "decimal", unit = "m^2", places = 2, required = true }
floor_area = "integer"
land_value = { type = "decimal", unit = "USD" }
total_value = { type = "decimal", unit = "USD" }
improvement_value = { type = "decimal", unit = "USD", derive = "total_value - land_value" }
year_built = { type = "integer", check = "value between 1600 and 2100" }
units = "integer"
sale_date = "date"
latitude = "float"
exempt = "boolean"

[sources.roll]
releases = { RELEASES }
jurisdiction = "us-xx-example"
key = "parcel"

[sources.roll.fields]
address = "address"
owner = "owner"
zoning = "zone"
district = { from = "zone", lookup = { table = "districts.csv", match = "zone", take = "name" } }
land_use = "land_use"
lot_area = { from = "lot_sqft", unit = "ft^2", null = ["0"] }
floor_area = "floor_sqft"
land_value = "land"
total_value = "total"
year_built = "year"
units = "units"
sale_date = "sold"
latitude = "lat"
exempt = "exempt"
"""

LEGACY = """CREATE UNLOGGED TABLE loaded (
    parcel text, address text, owner text, zone text, land_use text, lot_sqft int, floor_sqft int, land numeric,
    total numeric, year int, units int, sold date, lat float8, exempt bool, batch text)"""
LEGACY_TABLE = """CREATE TABLE parcel AS SELECT parcel, address, owner, zone AS zoning,
    'Residential ' || substr(zone, 2) AS district, land_use, round(lot_sqft * 0.09290304, 2) AS lot_area,
    floor_sqft AS floor_area, land AS land_value, total AS total_value, total - land AS improvement_value,
    year AS year_built, units, sold AS sale_date, lat AS latitude, exempt FROM loaded;
    DROP TABLE loaded; ALTER TABLE parcel ADD PRIMARY KEY (parcel); ANALYZE parcel"""


def project(folder: Path, *releases: Path, link: bool = False, personal: bool = False) -> None:
    folder.mkdir(exist_ok=True)
    listed = ", ".join(f"{2024 + n // 12}-{n % 12 + 1:02d}-01 = '{path}'" for n, path in enumerate(releases))
    linked = 'key = "parcel"' + '\nlink = "https://assessor.example/parcel/{key}"' * link
    text = PROJECT.replace("RELEASES", listed).replace('key = "parcel"', linked)
    if personal:
        text = text.replace('owner = "text"', 'owner = { type = "text", personal = true }')
    (folder / "muniment.toml").write_text(text)
    districts(folder, "Residential")


def districts(folder: Path, first: str) -> None:
    rows = (f"R{number},{first if number == 0 else 'Residential'} {number}\n" for number in range(40))
    (folder / "districts.csv").write_text("zone,name\n" + "".join(rows))


def write(path: Path, rows: int, *, dirty: bool = False, changed: int = 0, shuffled: bool = False) -> Path:
    """`changed` percent are revalued. `shuffled` also reorders the rows and alters every row's `batch`."""

    def money(amount: str, places: int) -> str:
        return f"'$' || format('{{:,.{places}f}}', ({amount})::DOUBLE)" if dirty else amount

    revalued = f"(hash(i, 0) % 100 < {changed:d})::INT * 1000"
    sold = "DATE '1990-01-01' + (hash(i, 13) % 12000)::INT"
    second_line = "if(hash(i, 20) % 20 = 0, chr(10) || 'Unit ' || i % 90, '')" if dirty else "''"
    street = "['Oak', 'Elm', 'Main', 'Harbor', 'Mill', 'Church'][(hash(i, 2) % 6 + 1)::INT]"
    columns = {
        "parcel": "lpad((i * 7 + 1000)::VARCHAR, 10, '0')",
        "address": f"hash(i, 1) % 9000 + 1 || ' ' || {street} || ' Street' || {second_line}",
        "owner": "'Holding company ' || hash(i, 3) % 900000",
        "zone": "'R' || hash(i, 4) % 40",
        "land_use": "lpad((hash(i, 5) % 11)::VARCHAR, 2, '0')",
        "lot_sqft": "hash(i, 7) % 50000 + 500",
        "floor_sqft": "hash(i, 8) % 9000 + 400",
        "land": money("hash(i, 9) % 900000 + 1000", 0),
        "total": money(f"(hash(i, 10) % 200000000 / 100 + 900000 + {revalued})::DECIMAL(12, 2)", 2),
        "year": "1850 + hash(i, 11) % 170",
        "units": "hash(i, 12) % 12",
        "sold": f"strftime({sold}, '%-m/%-d/%Y')" if dirty else sold,
        "lat": "round(40 + hash(i, 14) % 1000000 / 1e6, 6)",
        "exempt": "hash(i, 15) % 20 = 0",
        "batch": f"'batch ' || {shuffled + 1} || '-' || hash(i, 17) % 1000",
    }
    for name in ("lot_sqft", "floor_sqft", "land", "total", "year", "units", "sold", "lat", "exempt") if dirty else ():
        columns[name] = f"if(hash(i, '{name}') % 100 = 0, 'see file', ({columns[name]})::VARCHAR)"
    selected = ", ".join(f'{expression} AS "{name}"' for name, expression in columns.items())
    order = "hash(i, 99)" if shuffled else "i"
    db = duckdb.connect().execute("SET enable_progress_bar = false")
    db.sql(f"SELECT {selected} FROM range({rows}) AS t(i) ORDER BY {order}").write_csv(str(path))
    return path


def rivals(folder: Path, *files: Path) -> None:
    """A source for each file, all with the same field map and the same parcels."""
    project(folder, files[0])
    text = (folder / "muniment.toml").read_text()
    source = text[text.index("[sources.roll]") :]
    others = (source.replace("s.roll", f"s.{file.stem}").replace(str(files[0]), str(file)) for file in files[1:])
    (folder / "muniment.toml").write_text("\n".join([text, *others]))
