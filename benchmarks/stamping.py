"""A worker that gives each value of the roll provenance, one at a time: with Muniment, or by the usual design.

Usage: python benchmarks/stamping.py muniment|usual|none|requests ROLL.csv FOLDER
"""

import csv
import hashlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

FIELDS = {
    **{"address": ("address", "text"), "owner": ("owner", "text"), "zoning": ("zone", "text")},
    **{"district": ("zone", "text"), "land_use": ("land_use", "text"), "lot_area": ("lot_sqft", "decimal")},
    **{"floor_area": ("floor_sqft", "integer"), "land_value": ("land", "decimal"), "total_value": ("total", "decimal")},
    **{"improvement_value": ("total", "decimal"), "year_built": ("year", "integer"), "units": ("units", "integer")},
    **{"sale_date": ("sold", "date"), "latitude": ("lat", "float"), "exempt": ("exempt", "boolean")},
}


def normalise(row):
    """The worker's own work, which is the same either way."""
    return {
        **{"address": row["address"], "owner": row["owner"], "zoning": row["zone"]},
        **{"district": f"Residential {row['zone'][1:]}", "land_use": row["land_use"]},
        **{"lot_area": round(int(row["lot_sqft"]) * 0.09290304, 2), "floor_area": int(row["floor_sqft"])},
        **{"land_value": int(row["land"]), "total_value": float(row["total"])},
        **{"improvement_value": round(float(row["total"]) - int(row["land"]), 2), "year_built": int(row["year"])},
        **{"units": int(row["units"]), "sale_date": row["sold"], "latitude": float(row["lat"])},
        "exempt": row["exempt"] == "true",
    }


def rows(path):
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        yield from ((reader.line_num, row, normalise(row)) for row in reader)


def none(path, folder):
    return sum(len(values) for _, _, values in rows(path))


def muniment(path, folder):
    from muniment import Field, Project, Rule

    count, rule = 0, Rule("normalise", normalise)
    with Project(store=folder).run() as run:
        fields = {name: Field(*line) for name, line in FIELDS.items()}
        page = run.source("roll", jurisdiction="us-xx-example", fields=fields).capture(path)
        for line, row, values in rows(path):
            record = page.record(row["parcel"], row, line=line)
            for field, value in values.items():
                count += bool(record.stamp(field, value, rule))
    return count


def requests(path, folder):
    """Write what such a worker would send to `muniment stamp`."""
    fields = {name: {"attribute": attribute, "type": kind} for name, (attribute, kind) in FIELDS.items()}
    folder.mkdir(exist_ok=True)
    count = 0
    with (folder / "requests.jsonl").open("w") as file:

        def send(call, **members):
            print(json.dumps({"call": call, **members}), file=file)

        send("source", name="roll", jurisdiction="us-xx-example", fields=fields)
        send("rule", name="normalise", code=[__file__])
        send("capture", source="roll", path=str(path))
        for line, row, values in rows(path):
            stamps = [{"field": field, "value": value, "rule": "normalise"} for field, value in values.items()]
            send("record", page=1, entity=row["parcel"], raw=row, line=line, stamps=stamps)
            count += len(stamps)
        send("commit")
    return count


def usual(path, folder):
    """A hash, a pydantic row and a JSON line for each value."""
    from pydantic import BaseModel

    class Audit(BaseModel):
        lineage_id: str
        entity: str
        field: str
        value: str
        raw: dict[str, str]
        source: str
        source_sha256: str
        line: int
        rule: str
        rule_version: str
        recorded_at: datetime

    count, version = 0, hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    folder.mkdir(exist_ok=True)
    with (folder / "audit.jsonl").open("w") as log:
        for line, row, values in rows(path):
            for field, value in values.items():
                said = {"entity": row["parcel"], "field": field, "value": str(value)}
                said |= {"raw": {FIELDS[field][0]: row[FIELDS[field][0]]}, "source": "roll", "source_sha256": digest}
                said |= {"rule": "normalise", "rule_version": version}
                token = hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()
                log.write(
                    Audit(lineage_id=token, line=line, recorded_at=datetime.now(UTC), **said).model_dump_json() + "\n"
                )
                count += 1
    return count


if __name__ == "__main__":
    print(globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3])))
