"""The readers. A version must rise whenever its reader gives any file different records."""

VERSIONS = {
    **{"delimited": 1, "fixed": 1, "workbook": 1, "json": 1, "parquet": 1},
    **{"gis": 1, "pdf": 1, "listing": 1, "arcgis": 1, "socrata": 1},
    "stamps": 1,  # what a worker declared
}
MODULES = {"json": "json_records"}
"""Where a reader's module is not named after it."""


def current(reader: str) -> str:
    """Today's version of a reader that is given by name, or by name and an earlier version."""
    name = reader.partition("/")[0]
    return f"{name}/{VERSIONS[name]}"
