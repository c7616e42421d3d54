"""The readers. A version must rise whenever its reader gives any file different records."""

VERSIONS = {
    "delimited": 2,
    "fixed": 2,
    "workbook": 2,
    "json": 2,
    "parquet": 2,
    "gis": 2,
    "pdf": 1,
    "listing": 1,
    "arcgis": 2,
    "socrata": 2,
    "stamps": 1,  # what a worker declared
}
MODULES = {"json": "json_records"}
"""Where a reader's module is not named after it."""


def current(reader: str) -> str:
    """Today's version of a reader that is given by name, or by name and an earlier version."""
    name = reader.partition("/")[0]
    return f"{name}/{VERSIONS[name]}"
