"""Writes a store of the present format, with what it answers, for test_released.py. An existing one is never replaced.

Usage: python tests/released/make.py
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path

from muniment import Project
from muniment.store.ledger import FORMAT


def live(town):
    """The demo's history, and then one of each other kind of run."""
    town.demo()
    (town.folder / "rule.py").write_text("def street(row):\n    return row['SITUS'].partition(' ')[2]\n")
    text = (town.folder / "muniment.toml").read_text().replace('address = "text"', 'address = "text"\nstreet = "text"')
    text = text.replace('address = "SITUS"', 'address = "SITUS"\nstreet = { python = "rule.py:street" }')
    (town.folder / "muniment.toml").write_text(text.replace('"acre" }', '"acre", null = ["see deed"] }'))
    town.build()
    town.merge("01-012", "01-011", reason="The lots were combined", effective="2025-06-01")
    town.split("03-020", ["03-020A", "03-020B"], reason="It was subdivided", effective="2025-07-01")
    with town.run() as run:
        source = run.source("permits", jurisdiction="alder-creek", fields={"permit": "KIND"})
        page = source.capture(b"PARCEL,KIND\n01-014,roof\n", name="permits.csv")
        page.record("01-014", {"KIND": "roof"}, line=2).stamp("permit", "Roof")
    town.tiles_record("base", tiles=["3/2/2", "3/2/3"], bbox="-73,43,-72,44", zoom=9, sources=["osm@1"], renderer="r@1")
    town.export(town.folder / "parcels.csv", recipient="A lender")
    town.hold("01-015", reason="It is disputed")
    purged = town.why("01-014", "price").token
    town.withdraw("survey", reason="To keep a withdrawn source")
    town.revert(town.log(limit=1).runs[0].position, reason="To keep a reverted decision")
    town.withdraw("listings", reason="The licence has ended")
    town.purge("listings", reason="The licence has ended", confirm=True)
    return purged


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MUNIMENT_HOME"] = f"{scratch}/home"
        town = Project(f"{scratch}/town", actor="demo")
        purged = live(town)
        spans = [span for entity in ("01-011", "01-014", "01-015", "03-022") for span in town.history(entity).history]
        said = {"key": town.key_show().key, "purged": purged, "values": {span.token: span.value for span in spans}}
        with zipfile.ZipFile(Path(__file__).with_name(f"format-{FORMAT}.zip"), "x", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("said.json", json.dumps(said, indent=1))
            for path in sorted(path for path in (town.folder / ".muniment").rglob("*") if path.is_file()):
                archive.write(path, Path("store", path.relative_to(town.folder / ".muniment")))


if __name__ == "__main__":
    main()
