"""Replay must fail on a store that was forged with care, in which every hash is right."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from msgspec.structs import replace

from muniment.read import versions
from muniment.read.reading import Reading
from muniment.store import Store, objects_at
from muniment.store.tables import get_table, put_table
from muniment.store.transaction import transact


def forge(town, change):
    def work(run):
        source = run.sources["roll"]
        tables = (*source.tables[:-1], change(run.store.blobs, source.tables[-1]))
        run.commit("build", replace(run.before, sources=run.refer([replace(source, tables=tables)])))

    transact(Store(objects_at(town.folder / ".muniment")), "forger", work)
    assert town.verify().ok


def a_value(blobs, table):
    values = put_table(blobs, pa.table({"year.value": ["1066"], "age.value": ["958"]}))
    return replace(table, columns={name: replace(column, values=(values,)) for name, column in table.columns.items()})


def a_raw_cell(blobs, table):
    return replace(table, parts=(replace(table.parts[0], raw=put_table(blobs, pa.table({"raw.0": ["1066"]}))),))


def a_key(blobs, table):
    records = get_table(blobs, table.parts[0].records).set_column(1, "key", pa.array(["3"]))
    return replace(table, parts=(replace(table.parts[0], records=put_table(blobs, records)),))


@pytest.fixture
def refreshed(town):
    fields = 'year = { type = "integer", required = true }\nage = { type = "integer", derive = "2024 - year" }'
    town.roll("id,year\n1,1900\n2,1950\n3,1960\n", fields, 'year = "year"').build()
    town.write("roll.csv", "id,year\n1,1901\n2,1950\n3,1960\n")
    town.build()
    return town


@pytest.mark.parametrize(("change", "entity"), [(a_value, "1"), (a_raw_cell, "1"), (a_key, "3")])
def test_a_forged_table_does_not_replay(refreshed, change, entity):
    assert refreshed.replay_all().reproduced == 8
    forge(refreshed, change)
    for field in ("year", "age"):
        assert refreshed.json("replay", refreshed.why(entity, field).token, status=1)["result"] == "failed"
    assert "line 2" in refreshed.json("replay", "--all", status=1)["failures"][0]["problem"]
    assert refreshed.json("replay", "--sample", 8, status=1)["failures"]
    assert refreshed.json("audit", status=1)["lineage_completeness"] < 1


def test_a_change_that_was_left_out_does_not_replay(refreshed):
    def nothing_changed(blobs, table):
        columns = {name: replace(column, values=(), origins=()) for name, column in table.columns.items()}
        return replace(table, parts=(), columns=columns)

    forge(refreshed, nothing_changed)
    assert refreshed.column("year")["1"] == "1900"
    assert "holds 0 records of it" in refreshed.replay_all().failures[0].problem


def test_replay_needs_nothing_but_the_store(example):
    token = example.why("01-014", "district").token
    for path in example.folder.iterdir():
        if path.is_file():
            path.unlink()
    before = example.files()
    assert example.json("replay", token)["value"] == "Village centre"
    assert example.json("replay", "--sample", 10, "--seed", 1)["reproduced"] == 10
    stored = example.sql("FROM audit_log WHERE rule <> 'across'").num_rows
    assert example.json("replay", "--all")["reproduced"] == stored
    assert example.files() == before


def test_replaying_nothing_is_not_a_pass(example):
    assert example.json("replay", "--sample", 0, status=1)["result"] == "nothing to replay"


def test_a_reader_upgrade_is_a_repair_and_old_tokens_still_replay(refreshed, monkeypatch):
    token = refreshed.why("2", "year").token
    monkeypatch.setitem(versions.VERSIONS, "delimited", 3)
    assert refreshed.build(plan=True).plan.by_cause == {"reader": 6}
    refreshed.build()
    assert (refreshed.diff().values, refreshed.why(token).ended.reason) == (0, "reader")
    replayed = refreshed.replay(token)
    assert (replayed.ok, replayed.notes) == (True, ["Reader delimited/2 is retired, so delimited/3 was used."])
    assert refreshed.replay_all().ok


def test_what_a_retired_reader_misread_is_repaired_and_the_rest_still_passes(town, monkeypatch):
    read = Reading.batches

    def misreading(self, columns):
        for batch in read(self, columns):
            yield batch._replace(cells=[pc.replace_substring(cells, "ñ", "¤") for cells in batch.cells])

    town.roll("id,zone\n1,Peña\n2,R1\n")
    with monkeypatch.context() as earlier:
        earlier.setitem(versions.VERSIONS, "delimited", 1)
        earlier.setattr(Reading, "batches", misreading)
        town.build()
        old = town.export(town.folder / "old.csv").path
    assert town.replay_all().failures
    town.build()
    assert [(c.after.value, c.kind, c.causes) for c in town.diff().changes] == [
        ("Peña", "value", ["reader"]),
        ("R1", "token", ["reader"]),
    ]
    replayed = town.replay_all()
    assert (replayed.ok, replayed.reproduced) == (True, 3) and "1 did not replay" in replayed.notes[-1]
    town.cli("audit", town.export(town.folder / "new.csv").path, "--field", "zone")
    said = town.cli("audit", old, "--field", "zone", status=1).stdout
    assert "1 of 2" in said and "an earlier release of Muniment misread it" in said
