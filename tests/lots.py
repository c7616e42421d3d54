"""The parts of a project of parcels, sales and districts that several test files share."""

SALES = """
[kinds.sale.fields]
parcel = { type = "text", refers = "parcel" }
zone = { type = "text", refers = "district", derive = "parcel.zone" }
price = "decimal"
sold = "date"
"""
SOURCES = """
[sources.roll]
releases = { 2020-01-01 = "roll.csv" }
jurisdiction = "j"
key = "id"
fields.zone = "zone"

[sources.deeds]
kind = "sale"
releases = { 2025-01-01 = "deeds.csv" }
jurisdiction = "j"
key = "deed"
effective = "day"
fields = { parcel = "lot", price = "price", sold = "day" }

[sources.bylaw]
kind = "district"
releases = { 2020-01-01 = "districts.csv" }
jurisdiction = "j"
key = "code"
fields.max_height = "feet"
"""


def build_lots(town, project, *, roll, deeds, districts):
    """Write a project that has SOURCES, and build it."""
    town.write("muniment.toml", project)
    town.write("roll.csv", roll)
    town.write("deeds.csv", deeds)
    town.write("districts.csv", districts)
    town.build()
    return town
