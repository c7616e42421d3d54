"""Grading a table that was made elsewhere."""

import csv

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROLL = "id,zone,area,sold\n007,R1,1200.50,2024-03-14\n008,C2,,2023-12-01\n009,M1,3,2020-01-02\n"
FIELDS = 'zone = "text"\narea = { type = "decimal", places = 2 }\nsold = "date"'


@pytest.fixture
def roll(town):
    town.roll(ROLL, FIELDS, 'zone = "zone"\narea = "area"\nsold = "sold"').build()
    return town


def test_each_cell_is_reproduced_only_declared_or_contradicted(roll):
    mine = roll.write(
        "mine.csv",
        "pin,Zone,size,sold,score\n008,R9,55,12/1/2023,=1+1\n007,R1,1200.5,3/14/2024,2\n999,R1,,,3\n007,R1,x,,4\n",
    )
    arguments = "--source", "roll", "--key", "pin", "--column", "size=area"
    result = roll.json("attest", mine, *arguments, "-o", roll.folder / "graded.csv", status=1)
    assert [result[grade] for grade in ("reproduced", "declared", "contradicted", "blank")] == [5, 2, 2, 3]
    assert (result["ungraded"], result["cells"][0]["locator"], result["cells"][0]["evidence"]) == (
        ["score"],
        "line 2",
        "C2",
    )
    rows = list(csv.DictReader((roll.folder / "graded.csv").open()))
    assert [row["size_grade"] for row in rows] == ["declared", "reproduced", "", "contradicted"]
    assert [row["Zone_token"] for row in rows] == ["", *([roll.why("007", "zone").token, ""] * 2)[:3]]
    assert (rows[0]["score"], roll.log().runs[0].kind) == ("'=1+1", "attest")
    assert 'the evidence says "C2"' in roll.cli("attest", mine, *arguments, status=1).stdout


@pytest.mark.parametrize(("rows", "status"), [("007,R1\n", 0), ("007,R1\n7,R1\n", 3), ("007,\n", 1)])
def test_only_what_was_reproduced_passes(roll, rows, status):
    assert roll.json("attest", roll.write("mine.csv", "id,zone\n" + rows), "--key", "id", status=status)["ok"] == (
        not status
    )


def test_a_workers_word_or_a_correction_is_only_declared(roll):
    roll.correct("009", "zone", "M2", reason="deed")
    with roll.run() as run:
        page = run.source("worker", jurisdiction="j", fields={"zone": "z"}).capture(b"z\nP1\n")
        token = page.record("010", {"z": "P1"}, line=2).stamp("zone", "P1", "by its own code")
    graded = roll.attest_table(pa.table({"id": ["010", "009", "009"], "zone": ["P1", "M2", "M1"]}), key="id")
    assert (graded["zone_grade"].to_pylist(), graded["zone_token"][0].as_py()) == (
        ["declared", "declared", "reproduced"],
        token,
    )


def test_evidence_that_does_not_replay_reproduces_nothing(roll):
    digits = roll.why("007", "zone").capture.address[7:]
    (roll.folder / f".muniment/blobs/{digits[:2]}/{digits}.zst").unlink()
    assert (
        "does not replay"
        in roll.cli("attest", roll.write("mine.csv", "id,zone\n007,R1\n"), "--key", "id", status=1).stderr
    )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_a_dataframe_goes_in_and_comes_out(roll, make):
    graded = roll.attest_table(
        make({"id": ["009", "008", "007"], "area": [3.0, float("nan"), 1.125]}), key="id", source="roll"
    )
    assert (type(graded), pa.table(graded)["area_grade"].to_pylist()) == (make, ["reproduced", None, "contradicted"])


def test_a_table_may_name_records_or_entities_and_an_earlier_date(example):
    listing = example.sql("SELECT key, entity, value AS price FROM claims WHERE field = 'price'")
    for key in ("key", "entity"):
        assert example.attest(listing, key=key, source="listings").ok
    then = example.table(fields=["zoning", "coverage"], as_of="2024-12-31")
    assert example.attest(then, key="entity", as_of="2024-12-31").ok
    assert example.attest(then, key="entity").contradicted
