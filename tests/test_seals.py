"""Seals: a disclosed row is proven, no other is given away, and the proof reaches a checkpoint from its own day."""

import json
import random
import re

import pytest
from bundles import both_pass, outsider, problems, reseal, unpacked
from samples import xlsx

from muniment.bundle import verify
from muniment.support import columns

OWNED = 'zone = "text"\nowner = { type = "text", personal = true }', 'zone = "zone"\nowner = "owner"'
ROLL = "id,zone,owner,use\n1,R1,Ann,home\n2,R2,Bo,shop\n3,C1,Cy,farm\n"


def disclosed(folder):
    lines = [json.loads(line) for path in folder.glob("data/seals/*.jsonl") for line in path.read_text().splitlines()]
    return [line for line in lines if "cells" in line]


def sealing_runs(folder):
    return sorted({seal["run"] for seal in json.loads((folder / "data/bundle.json").read_text())["seals"].values()})


@pytest.mark.parametrize(("rows", "part"), [(1, 9), (33, 9), (1024, 1024), (1025, 700), (2049, 1024), (33_000, 10_000)])
def test_any_rows_are_proven_wherever_parts_and_blocks_end(town, monkeypatch, rows, part):
    monkeypatch.setattr(columns, "PART_ROWS", part)
    rng = random.Random(rows)
    ours = {0, rows - 1, *rng.sample(range(rows), min(rows, 6))}
    lines = [f"{n},{'lot' if n in ours else n},é{n}" for n in range(rows)]
    town.roll("\n".join(["id,lot,zone", *lines, ""]), settings='entity = "lot"').build()
    _, folder = unpacked(town, "lot")
    assert problems(folder) == ""
    assert [(row["index"], row["cells"]) for row in disclosed(folder)] == [
        (n, [str(n), "lot", f"é{n}"]) for n in sorted(ours)
    ]
    assert town.replay_all().ok


def test_changing_any_byte_of_a_record_a_salt_or_a_path_fails(town):
    town.roll(ROLL, *OWNED).build()
    _, folder = unpacked(town, "2", "owner")
    [path] = folder.glob("data/seals/*.jsonl")
    [header] = (json.loads(path.read_text()) for path in folder.glob("data/seals/*.json"))
    data = path.read_bytes()
    assert len(verify.proven_rows(header, map(json.loads, data.splitlines()))) == 1
    for at in range(len(data)):
        for flip in (1, 32):
            altered = data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :]
            with pytest.raises((verify.FailedError, ValueError, LookupError, TypeError, StopIteration)):
                verify.proven_rows(header, map(json.loads, altered.split(b"\n")[:-1]))

    # And so the script fails, even where the key's own holder has signed the change.
    for old in (rb'"Bo', rb'"salt":".', rb'"path":\[".'):
        path.write_bytes(re.sub(old, lambda found: found[0][:-1] + (b"1" if found[0][-1:] == b"0" else b"0"), data))
        reseal(folder)
        assert "not the ones that were sealed" in outsider(folder, status=1)


def test_no_two_salts_are_alike_not_even_for_the_same_file(town, tmp_path):
    salts = []
    for one in (town, type(town)(tmp_path / "other")):
        one.roll("id,zone,owner\n" + "".join(f"{n},R1,Ann\n" for n in range(50)), *OWNED).build()
        run = one.export(one.folder / "all.csv").delivery
        salts += [row["salt"] for row in disclosed(unpacked(one, "--delivery", run)[1])]
    assert len(set(salts)) == 200 and {len(salt) for salt in salts} == {32}


def test_a_refresh_seals_only_the_rows_that_changed(town):
    town.roll("id,zone\n" + "".join(f"{n},R1\n" for n in range(40))).build()
    town.edit("\n7,R1", "\n7,C2", "roll.csv")
    town.build()
    for entity, run, rows in (("7", 2, 1), ("8", 1, 40)):
        _, folder = unpacked(town, entity)
        [header] = folder.glob("data/seals/*.json")
        assert (sealing_runs(folder), json.loads(header.read_text())["rows"]) == ([run], rows)


def test_the_first_seal_serves_until_it_lacks_a_cell_or_would_show_one_too_many(town):
    town.roll(ROLL, 'zone = "text"\nowner = "text"', OWNED[1]).build()
    token = town.why("2", "zone").token
    town.edit('owner = "text"', 'owner = "text"\nuse = "text"')
    town.edit('zone = "zone"', 'zone = "zone"\nuse = "use"')
    town.build()
    assert sealing_runs(unpacked(town, "2", "zone")[1]) == [1]
    assert sealing_runs(unpacked(town, "2", "use")[1]) == [2]

    town.edit('owner = "text"', 'owner = { type = "text", personal = true }')
    marked = town.build().position
    _, folder = unpacked(town, "2", "zone")
    assert sealing_runs(folder) == [marked] and town.why("2", "zone").token == token
    # The past is protected too, by that same seal, since none of its own time kept the owner apart.
    _, folder, _ = both_pass(town, "2", "zone", "--known-at", 1)
    assert [row["cells"] for row in disclosed(folder)] == [["2", "", "shop", "R2"]]
    assert sealing_runs(folder) == [marked]


def test_a_column_that_is_no_longer_mapped_is_not_disclosed_for_an_old_value(town):
    town.roll(ROLL, 'zone = "text"\nowner = "text"', OWNED[1]).build()
    town.roll(ROLL).build()
    for when in ((), ("--known-at", 1)):
        assert [row["cells"] for row in disclosed(unpacked(town, "2", "zone", *when)[1])] == [["2", "", "R2"]]


def test_a_record_is_checked_against_a_checkpoint_from_its_own_day(town, tmp_path):
    town.roll(ROLL).build()
    kept = []
    for number in range(5):
        kept.append(town.checkpoint(tmp_path / f"{number}.checkpoint").path)
        town.correct("1", "zone", f"X{number}", reason="meanwhile")
    _, folder = unpacked(town, "2")
    for size, path in enumerate(kept, 1):
        assert [one.size for one in town.verify_bundle(folder, checkpoints=[path]).compared] == [size]
    saved_on_windows = town.write(
        "windows.txt", (tmp_path / "2.checkpoint").read_text().replace("\n", "\r\n").encode("utf-16")
    )
    assert "a checkpoint of run 3" in outsider(folder, "--against", saved_on_windows)

    lines = (tmp_path / "2.checkpoint").read_text().split("\n")
    rewritten = town.write("other.checkpoint", "\n".join([lines[0], "2", *lines[2:]]))
    assert "the ledger is not the one" in outsider(folder, "--against", rewritten, status=1)
    _, folder = unpacked(town, "1")
    assert "has the seal of run 6" in outsider(folder, "--against", kept[0], status=3)
    town.cli("verify", folder, "--against", kept[0], status=3)


def test_a_reader_with_the_file_has_its_hash_and_its_cells_checked(town, monkeypatch):
    town.roll(ROLL).build()
    _, folder, said = both_pass(town, "2")
    assert "Cells read again: 0" in said and "(pass any with --with): roll.csv" in said
    said = outsider(folder, "--with", town.folder / "roll.csv")
    assert "Cells read again: 1" in said and "--with" not in said
    other = town.write("other.csv", ROLL + "4,R1,Di,home\n")
    assert "is not that of any file" in outsider(folder, "--with", other, status=1)

    # A keeper who seals what the file does not say is found out by whoever has the file.
    monkeypatch.setattr("muniment.build.spool.whole", lambda column: _lied_about(columns.whole(column)))
    town.write("roll.csv", ROLL.replace("R2", "R3"))
    town.build()
    monkeypatch.undo()
    _, folder, _ = both_pass(town, "2")
    assert 'does not say "C9"' in outsider(folder, "--with", town.folder / "roll.csv", status=1)
    town.cli("verify", folder, "--with", town.folder / "roll.csv", status=1)


def _lied_about(column):
    return (
        columns.texts("C9" if cell == "R3" else cell for cell in column.to_pylist())
        if "R3" in column.to_pylist()
        else column
    )


def test_a_file_that_the_script_cannot_read_is_no_pass_and_muniment_reads_it(town):
    town.roll(xlsx(roll=[["id", "zone"], ["1", "R1"]]), name="roll.xlsx").build()
    _, folder = unpacked(town, "1")
    assert "cannot read workbook files" in outsider(folder, "--with", town.folder / "roll.xlsx", status=3)
    assert "--with" not in town.cli("verify", folder, "--with", town.folder / "roll.xlsx").stdout


def test_replay_finds_a_seal_of_other_records(town, monkeypatch):
    monkeypatch.setattr("muniment.store.seals._salts", lambda seeds, start, end: columns.blanks(end - start))
    town.roll(ROLL).build()
    monkeypatch.undo()
    assert [one.problem for one in town.replay_all().failures] == ["Its seal is of other records."]
    assert "replay --all" in town.cli("bundle", "1", "-o", town.folder / "b.zip", status=1).stderr


def test_a_key_that_moved_to_another_entity_is_proven_by_both_of_its_rows(town):
    town.roll("id,lot,zone\n1,A,R1\n2,C,R2\n3,D,R2\n", settings='entity = "lot"').build()
    town.edit("1,A", "1,B", "roll.csv")
    town.build()
    _, folder, _ = both_pass(town, "B", "--whole-files")
    assert sorted(row["cells"][1] for row in disclosed(folder)) == ["A", "B"]
