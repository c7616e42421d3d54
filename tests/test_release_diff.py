"""Two releases of a source, compared."""

import csv
import gzip
import io
import json
import random
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing

import openpyxl
import pytest
from msgspec.structs import asdict

from muniment import InputError, NotFoundError, PurgedError, UncheckedError

FIELDS = 'zone = "text"\nyear = "integer"'
MAPPING = 'zone = "zone"\nyear = "year"'
UNGUARDED = "guards = { vanished = 1, blank_rise = 2 }\n"


def releases(town, files, settings=UNGUARDED, fields=FIELDS, mapping=MAPPING):
    """`files` is each year's text."""
    for year, text in files.items():
        town.write(f"{year}.csv", text.encode())
    listed = ", ".join(f'{year}-01-01 = "{year}.csv"' for year in files)
    source = f'[sources.roll]\nreleases = {{ {listed} }}\njurisdiction = "j"\nkey = "id"\n{settings}'
    town.write("muniment.toml", f"[fields]\n{fields}\n{source}\n[sources.roll.fields]\n{mapping}\n")
    return town


def rows(*lines):
    return "\n".join(["id,zone,year", *lines, ""])


def counts(found):
    return {kind: count for kind, count in asdict(found.counts).items() if count}


def cells(found):
    def said(side):
        return {f"!{cell.raw}" if cell.reason else cell.value for cell in side}

    return {(c.key, c.field): (c.kind, said(c.before), said(c.after)) for c in found.changes}


def listed(found):
    return {record.key: record.kind for record in found.records}


def check(found, old, new, lacking="gone"):
    """Against the plain meaning. `old` and `new` give each key's rows, and a cell in quarantine starts with "!"."""
    records = dict.fromkeys(new.keys() - old.keys(), "added") | dict.fromkeys(old.keys() - new.keys(), lacking)
    totals, changes = Counter(records.values()), {}
    for key in old.keys() & new.keys():
        if Counter(tuple(row.values()) for row in old[key]) == Counter(tuple(row.values()) for row in new[key]):
            totals["unchanged"] += 1
            continue
        totals["changed"] += 1
        records[key] = "regrouped"
        for field in old[key][0]:
            was, now = ({row[field] for row in side[key]} for side in (old, new))
            had, has = (any(cell and cell[0] != "!" for cell in side) for side in (was, now))
            if was == now:
                continue
            if any(cell and cell[0] == "!" for cell in now - was):
                kind = "quarantined"
            elif has and not had:
                kind = "filled"
            else:
                kind = "blanked" if None in now and not has else "altered"
            changes[key, field] = kind, was, now
            records.pop(key, None)
    assert (counts(found), cells(found), listed(found)) == (totals, changes, records)
    by_field = {(field, kind): n for field, own in found.by_field.items() for kind, n in asdict(own).items() if n}
    assert by_field == Counter((field, kind) for (_, field), (kind, _, _) in changes.items())
    assert found.regrouped == list(records.values()).count("regrouped")


def test_an_archive_loaded_in_one_build(town):
    first = "id,zone,year,old\n1,R1,1900,x\n2,R1,1901,x\n3,R1,1902,x\n4,,n/a,x\n5,R1,1905,x\n6,R1,1906,x\n"
    second = 'ID,Zone,year,new\n7,C,2000,x\n5,R1,"1,905",x\n4,R4,1904,x\n3,R1,,x\n2,R1,soon,x\n1,R2,1900,x\n'
    releases(town, {2010: first, 2015: second}).build()
    found = town.diff("roll@2010-01-01", "roll@2015-01-01")
    assert counts(found) == {"added": 1, "gone": 1, "changed": 4, "unchanged": 1}
    assert cells(found) == {
        ("1", "zone"): ("altered", {"R1"}, {"R2"}),
        ("2", "year"): ("quarantined", {"1901"}, {"!soon"}),
        ("3", "year"): ("blanked", {"1902"}, {None}),
        ("4", "zone"): ("filled", {None}, {"R4"}),
        ("4", "year"): ("filled", {"!n/a"}, {"1904"}),
    }
    assert [(r.key, r.kind, r.values["year"]) for r in found.records] == [
        ("7", "added", ["2000"]),
        ("6", "gone", ["1906"]),
    ]
    assert [[column.name for column in side] for side in (found.columns_gone, found.columns_added)] == [
        ["old"],
        ["new"],
    ]
    for names in (["roll#1", "roll#2"], ["2010.csv", found.after.address], [found.after.address[7:19]], ["roll"]):
        assert town.diff(*names) == found
    assert listed(town.diff("roll#2", "roll#1")) == {"6": "added", "7": "gone"}
    screen = town.cli("diff", "roll@2010-01-01", "roll@2015-01-01").stdout
    assert screen.startswith("Records of roll: 1 added, 1 gone, 4 changed, 1 unchanged.")
    assert "R1 → R2" in screen and "1902 → (blank)" in screen and "1901 → soon (in quarantine: " in screen
    assert town.json("diff", "roll")["by_field"]["year"] == {"altered": 0, "filled": 1, "blanked": 1, "quarantined": 1}


@pytest.mark.parametrize("seed", range(6))
def test_any_two_releases_however_they_were_loaded(town, seed):
    chance, updates = random.Random(seed), seed % 3 == 2

    def row():
        return {"zone": chance.choice(["R1", "R2", "=", None]), "year": chance.choice(["1", "2", None, "!a", "!b"])}

    def record():
        return [row() for _ in range(chance.choice([1, 1, 1, 2, 3]) if seed % 2 else 1)]

    def written(records):
        lines = [
            f"{key},{one['zone'] or ''},{(one['year'] or '').lstrip('!')}" for key in records for one in records[key]
        ]
        return rows(*chance.sample(lines, len(lines)))

    years, current = {}, {str(key): record() for key in range(30)}
    for year in range(2001, 2006):
        current = dict(current)
        for key in map(str, chance.sample(range(36), chance.choice([2, 4, 25]))):
            current[key] = chance.choice([record(), record(), current.get(key, []) * (1 + seed % 2), []])
        years[year] = current = {key: own for key, own in current.items() if own}
    order = chance.sample(list(years), len(years))
    files, settings = {year: written(years[year]) for year in order}, UNGUARDED + 'mode = "updates"' * updates
    for loaded in sorted({chance.randint(1, 5), chance.randint(1, 5), 5}):
        assert not releases(town, {year: files[year] for year in order[:loaded]}, settings).build().held
    town.withdraw(f"roll@{order[0]}-01-01", reason="So that it has no table")
    for first, second in chance.sample([(a, b) for a in years for b in years], 8):
        old = dict(years[first])
        for earlier in range(first - 1, 2000, -1) if updates and first < second else ():
            if earlier != order[0]:
                old = {key: own for key, own in years[earlier].items() if key in years[second]} | old
        found = town.diff(f"roll@{first}-01-01", f"roll@{second}-01-01")
        check(found, old, years[second], "absent" if updates else "gone")


def test_a_repaired_rule_is_not_blamed_on_the_publisher(town):
    town.roll(rows("1,r1,1", "2,r1,2", "3,r1,3"), FIELDS, MAPPING).build()
    town.edit('zone = "zone"', 'zone = { sql = "upper(zone)" }')
    town.write("roll.csv", rows("1,r1,1", "2,r2,2", "3,R1,3"))
    town.build()
    assert cells(town.diff("roll#2")) == {("2", "zone"): ("altered", {"R1"}, {"R2"})}
    assert town.diff(1, 2).values == town.diff("2").values == 3


def test_a_held_publication_shows_what_would_be_accepted_and_nothing_is_written(town):
    town.roll(rows(*(f"{n},R1,{n}" for n in range(30))), FIELDS, MAPPING).build()
    town.write("roll.csv", "id,zone,built\n0,R2,0\n1,R1,1\n")
    assert town.build().held
    stored = town.files()
    found = town.diff("roll")
    assert town.files() == stored
    assert (found.after.status, counts(found)) == ("held", {"gone": 28, "changed": 2})
    assert [(column.name, column.fields) for column in found.columns_gone] == [("year", ["year"])]
    assert "28 of 30 keys vanish" in town.cli("diff", "roll#2").stdout
    town.accept("roll", reason="It is a part", partial=True)
    accepted = town.diff("roll")
    assert (counts(accepted), accepted.changes) == ({"absent": 28, "changed": 2}, found.changes)
    assert "roll#2 is partial, so a record that it lacks is absent" in town.cli("diff", "roll").stdout
    assert "an added record may have existed already" in town.cli("diff", "roll#2", "roll#1").stdout


def test_a_held_file_that_is_no_table_says_why(town):
    town.roll(rows("1,R1,1"), FIELDS, MAPPING).build()
    town.write("roll.csv", "pin,zone,year\n1,R1,1\n")
    town.build()
    assert 'roll#2 cannot be compared: roll.csv has no column "id"' in town.cli("diff", "roll", status=2).stderr


def test_a_reissue_is_compared_with_what_it_replaces(town):
    releases(town, {2010: rows("1,A,1"), 2015: rows("1,B,1")}).build()
    town.write("2015.csv", rows("1,C,1"))
    town.build()
    assert cells(town.diff("roll")) == {("1", "zone"): ("altered", {"B"}, {"C"})}
    with pytest.raises(InputError, match=r"roll#2 \(2015-01-01, accepted\), roll#3 \(2015-01-01, held\)"):
        town.diff("roll@2015-01-01")
    town.accept("roll", reason="It is right")
    found = town.diff("roll@2015-01-01")
    assert (found.before.status, cells(found)) == ("replaced", {("1", "zone"): ("altered", {"B"}, {"C"})})
    assert cells(town.diff("roll#2")) == {("1", "zone"): ("altered", {"A"}, {"B"})}


def test_a_purged_release_says_so_and_the_others_still_compare(town):
    same = [f"{n},R,{n}" for n in range(2, 9)]
    releases(town, {year: rows(f"1,{year},1", *same) for year in (2010, 2011, 2012)}).build()
    town.withdraw("roll#1", reason="Licence")
    town.purge("roll#1", reason="Licence", confirm=True)
    for names in (["roll#1", "roll#3"], ["roll#2"]):
        with pytest.raises(PurgedError, match=r"2010\.csv .* was purged"):
            town.diff(*names)
    assert counts(town.diff("roll#3")) == {"changed": 1, "unchanged": 7}


def test_stored_python_runs_only_if_trusted(town):
    town.write("rules.py", "def shout(zone):\n    return zone.upper()\n")
    town.roll(rows(*(f"{n},r,1" for n in range(30))), mapping='zone = { python = "rules.py:shout" }').build()
    town.write("roll.csv", rows("1,c,1"))
    town.build()
    trusted = town.diff("roll")
    assert cells(trusted) == {("1", "zone"): ("altered", {"R"}, {"C"})}
    town.write("rules.py", "def shout(zone):\n    return zone\n")
    with pytest.raises(UncheckedError, match="--trust"):
        town.diff("roll")
    assert town.diff("roll", trust=True) == trusted
    assert counts(town.diff("roll#1", "roll#1")) == {"unchanged": 30}


def test_a_row_in_quarantine_is_not_gone_and_a_date_is_a_change(town):
    first = "id,zone,year,day\n1,A,1,2001-01-01\n2,A,1,2001-01-01\n3,A,1,never\n"
    second = "id,zone,year,day\n1,A,1,2002-02-02\n2,A,1,never\n3,A,1,2001-01-01\n"
    releases(town, {2010: first, 2015: second}, UNGUARDED + 'effective = "day"').build()
    found = town.diff("roll")
    assert counts(found) == {"into_quarantine": 1, "out_of_quarantine": 1, "changed": 1}
    assert cells(found) == {("1", "(effective)"): ("altered", {"2001-01-01"}, {"2002-02-02"})}


def test_a_source_that_maps_nothing_has_records_all_the_same(town):
    releases(town, {2010: rows("1,A,1", "2,A,1"), 2015: rows("2,A,1", "2,B,1", "3,A,1")}, mapping="").build()
    assert listed(town.diff("roll")) == {"1": "gone", "2": "regrouped", "3": "added"}


def test_a_limit_keeps_the_counts_and_the_rare_change(town):
    old, new = ([f"{n},{zone},1" for n in range(50)] for zone in "AB")
    releases(town, {2010: rows(*old, "z,A,1"), 2015: rows(*new, "z,A,x")}).build()
    found = town.diff("roll", limit=3)
    assert ([c.kind for c in found.changes], found.counts.changed) == (["altered", "altered", "quarantined"], 51)
    assert "… and 31 more" in town.cli("diff", "roll").stdout


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        (["1", "assessor#2"], InputError, '"assessor#2" is a release and "1" is a run'),
        (["assessor#1", "2030-01-01"], InputError, '"assessor#1" is a release and "2030-01-01" is a run or a time'),
        (["assessor#1", "survey"], InputError, "Name two of one source"),
        (["assessor@1999-01-01"], NotFoundError, r"The choices are: assessor#2 \("),
        (["asessor#1"], NotFoundError, 'Did you mean "assessor"'),
        (["assessor#1"], NotFoundError, "no accepted release before"),
        (["nothing.csv"], NotFoundError, "muniment log.*SOURCE@DATE"),
    ],
)
def test_what_cannot_be_compared_says_why(example, names, error, message):
    with pytest.raises(error, match=message):
        example.diff(*names)


def test_a_held_file_with_shapes_is_read_by_the_real_command(town):
    shapes = "".join(f"{n},POINT ({n} 1)\n" for n in range(30))
    town.roll(f"id,at\n{shapes}", 'at = "geometry"', 'at = { from = "at", crs = "EPSG:4326" }').build()
    town.write("roll.csv", "id,at\n1,POINT (1 2)\n")
    town.build()
    command = [sys.executable, "-m", "muniment", "-C", town.folder, "diff", "roll#2"]
    assert "POINT (1 1) → POINT (1 2)" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_new_yorks_zoning_tables(town, shared):
    fields = {"kind": "zoningdistricttype", "homes": "residfar", "shops": "commfar", "facilities": "facilfar"}
    texts = {year: (shared / f"data/nyc/districts_{year}.csv").read_text("utf-8-sig") for year in (2023, 2026)}
    declared = "\n".join(f'{name} = "text"' for name in fields)
    mapping = "\n".join(f'{name} = {{ from = "{column}", null = ["-"] }}' for name, column in fields.items())
    releases(town, texts, fields=declared, mapping=mapping).edit('key = "id"', 'key = "zonedist"')
    town.build()
    sides = []
    for text in texts.values():
        sides.append(records := defaultdict(list))
        for row in csv.DictReader(io.StringIO(text)):
            row = {name.strip().lower(): cell.strip() for name, cell in row.items()}
            values = {name: None if row[column] in ("", "-") else row[column] for name, column in fields.items()}
            if any(row.values()):
                records[row["zonedist"]].append(values)
    found = town.diff("roll@2023-01-01", "roll@2026-01-01")
    assert found.counts.added and found.counts.changed
    check(found, *sides)


def test_new_yorks_sales_have_no_key_and_only_add(town, shared):
    shutil.copytree(shared / "data/nyc", town.folder, copy_function=shutil.copyfile)
    town.folder.chmod(0o755)
    town.build()
    sides = []
    for year in (2023, 2024):
        with closing(openpyxl.load_workbook(town.folder / f"sales_{year}.xlsx", read_only=True)) as book:
            sheet = list(book.active.values)
        body = sheet[[row[0] for row in sheet].index("BOROUGH") + 1 :]
        sides.append({tuple("" if cell is None else str(cell).strip() for cell in row) for row in body if any(row)})
    old, new = sides
    found = town.diff("sales")
    assert counts(found) == +Counter(added=len(new - old), absent=len(old - new), unchanged=len(old & new))
    added = Counter((r.values["(entity)"][0], r.values["(effective)"][0]) for r in found.records if r.kind == "added")
    assert added == Counter((row[0] + row[4].zfill(5) + row[5].zfill(4), row[-1][:10]) for row in new - old)


def test_chicagos_columns_that_only_change_case_are_the_same(town, shared):
    headers = []
    for day in ("2024-10-21", "2025-04-17"):
        path = shared / f"data/zoning/chicago_{day}.geojson.gz"
        features = json.loads(gzip.decompress(path.read_bytes()))["features"]
        headers.append({name.lower() for feature in features for name in feature["properties"]})
        town.write(f"{day}.gz", path.read_bytes())
    town.roll("", mapping='zone = "zone_class"').edit('key = "id"', "key = []")
    town.edit('path = "roll.csv"', 'releases = { 2024-10-21 = "2024-10-21.gz", 2025-04-17 = "2025-04-17.gz" }')
    town.build()
    found = town.diff("roll", limit=0)
    gone, came = ({column.name.lower() for column in side} for side in (found.columns_gone, found.columns_added))
    assert gone and (gone, came) == (headers[0] - headers[1], headers[1] - headers[0])


def test_two_runs_of_a_worker_are_two_releases(town):
    town.folder.mkdir()
    for zones in ({"1": "R1", "2": "R1", "3": "R1"}, {"1": "R2", "2": "R1", "4": None}):
        with town.run() as run:
            source = run.source("county", jurisdiction="j", fields={"zone": "ZONE"})
            page = source.capture(json.dumps(zones).encode(), url="https://county.example/q")
            for key, zone in zones.items():
                page.record(key, {"ZONE": zone}, row=int(key)).stamp("zone", zone)
            source.complete()
    found = town.diff("county#1", "county#2")
    assert counts(found) == {"added": 1, "gone": 1, "changed": 1, "unchanged": 1}
    assert cells(found) == {("1", "zone"): ("altered", {"R1"}, {"R2"})}
    town.withdraw("county#2", reason="So that it has no table")
    assert town.diff("county#2").changes == found.changes
