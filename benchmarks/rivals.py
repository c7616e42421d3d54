"""What people would use instead, each in its quickest documented way. It runs in an environment of its own.

Usage: python benchmarks/rivals.py statements|nomenklatura|scd2 ROLL.csv FOLDER
"""

import os
import sys
from pathlib import Path

from stamping import FIELDS, rows

# followthemoney has a fixed schema, so each field takes a property of RealEstate that holds any text.
PROPERTIES = (
    *("address", "name", "landType", "description", "propertyType", "area", "summary", "amount"),
    *("amountUsd", "amountEur", "tenure", "censusBlock", "createDate", "latitude", "encumbrance"),
)


def each_statement(path):
    from followthemoney.statement import Statement

    for line, row, values in rows(path):
        for (field, value), name in zip(values.items(), PROPERTIES, strict=True):
            about = {"original_value": row[FIELDS[field][0]], "first_seen": "2024-01-01T00:00:00"}
            yield Statement(row["parcel"], name, "RealEstate", str(value), "roll", origin=f"line {line}", **about)


def statements(path, folder):
    from followthemoney.statement import write_statements

    with (folder / "statements.jsonl").open("wb") as file:
        write_statements(file, "json", each_statement(path))


def nomenklatura(path, folder):
    from nomenklatura.db import get_engine, insert_statements, make_statement_table
    from sqlalchemy import MetaData

    engine, metadata = get_engine(f"sqlite:///{folder}/statements.db"), MetaData()
    table = make_statement_table(metadata)
    metadata.create_all(engine)
    insert_statements(engine, table, "roll", each_statement(path))


def scd2(path, folder):
    """Arrow tables, which spare dlt its loop over rows. It applies no rule, and keeps no bytes."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=str(folder))
    import dlt
    from dlt.sources.helpers.transform import add_row_hash_to_table
    from pyarrow import csv

    merge = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}
    table = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types={"parcel": "string"}))
    resource = dlt.resource([table], name="roll", write_disposition=merge).add_map(add_row_hash_to_table("row_hash"))
    dlt.pipeline("land", destination=dlt.destinations.duckdb(str(folder / "parcels.duckdb"))).run(resource)


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir(exist_ok=True)
    globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
