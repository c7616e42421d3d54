"""What differs on Windows: its rules for open files, its consoles' encodings, and no tippecanoe."""

import json
import os
import subprocess
import sys

import pytest
from conftest import Town
from windows import windows  # noqa: F401 (a fixture)

from muniment.store import home

under_windows = pytest.mark.usefixtures("windows")


def leftovers(folder):
    return [path for pattern in ("drafts/*", "*.part", "lock") for path in folder.rglob(pattern)]


def printed(town, encoding, *arguments):
    """The bytes that a command writes to a pipe, where the system's encoding is that."""
    script = f"import sys; sys.stdout.reconfigure(encoding='{encoding}'); from muniment.cli import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, cwd=town.folder, capture_output=True, check=True).stdout


@under_windows
def test_the_imitation_refuses_what_windows_refuses(tmp_path):
    (other := tmp_path / "other").touch()
    with (path := tmp_path / "open").open("w"):
        for attempt in (path.unlink, lambda: path.replace(other), lambda: other.replace(path)):
            with pytest.raises(PermissionError):
                attempt()
    path.replace(other)


@under_windows
def test_the_demo_is_built_delivered_and_proved(tmp_path, machine):
    machine("clerk")
    Town(tmp_path).cli("demo", "town")
    town = Town(tmp_path / "town")
    for name in ("out.csv", "out.csv", "out.parquet", "out.xlsx", "out.gpkg"):
        town.cli("export", tmp_path / name)
    town.cli("audit", tmp_path / "out.parquet")
    town.cli("bundle", "01-014", "-o", tmp_path / "lot.zip")
    town.cli("replay", tmp_path / "lot.zip")
    for _ in range(2):
        town.cli("checkpoint", "-o", tmp_path / "kept")
        town.cli("tiles", "build", "zones", "--full", "-o", tmp_path / "zones.pmtiles")
    town.cli("store", "copy", tmp_path / "copy")
    assert town.json("verify", "--against", tmp_path / "kept")["ok"]
    assert town.replay_all().ok
    assert leftovers(tmp_path) == []


@under_windows
def test_a_store_is_read_back_without_leaving_drafts(town, place, machine, tmp_path):
    machine("clerk")
    town.roll("id,zone\n1,R1\n").at(place).build()
    for cached in home.cache().glob("s3/*/blobs/*/*"):
        cached.unlink()
    assert (town.why("1", "zone").value, town.verify().ok, leftovers(tmp_path)) == ("R1", True, [])


@under_windows
def test_a_cut_ledger_does_not_verify(demo):
    demo.hold("01-014", reason="case")
    max((demo.folder / ".muniment/ledger").iterdir()).unlink()
    assert not demo.json("verify", status=1)["ok"]


@under_windows
def test_a_rotated_key_is_kept(demo):
    old = demo.key_show().key
    new = demo.key_rotate(reason="Yearly").key
    assert (demo.key_show().key, demo.verify(keys=[new]).ok) == (new, True)
    assert new != old


@under_windows
def test_a_new_key_outlasts_a_rotation_that_could_not_finish(demo):
    with (home.home() / "signing-key.pem").open():
        assert "next-key.pem" in demo.cli("key", "rotate", "--reason", "Yearly", status=2).stderr
    waiting = (home.home() / "next-key.pem").read_bytes()
    demo.key_rotate(reason="Yearly")
    assert ((home.home() / "signing-key.pem").read_bytes(), demo.verify().ok) == (waiting, True)


@under_windows
def test_a_checkpoint_that_could_not_be_remembered_is_reported(demo, caplog):
    demo.verify()
    with (home.home() / "seen" / f"{demo._workspace.store().id}.checkpoint").open():
        demo.hold("01-014", reason="case")
        assert "would not notice" in caplog.text
        assert "Cannot remember" in demo.cli("checkpoint", "--reset", status=2).stderr


@under_windows
def test_a_run_of_tiles_leaves_no_journal(demo):
    run = ("tiles", "run", "base", "--source", "osm@1", "--renderer", "r@1", "--")
    assert "cannot be started" in demo.cli(*run, demo.folder / "no-such-program", status=2).stderr
    assert "1 tile" in demo.cli(*run, "sh", "-c", "echo 0/0/0 >> $MUNIMENT_TILES_DONE").stdout
    assert leftovers(demo.folder) == []


@under_windows
def test_an_export_over_a_file_that_is_open_says_so_and_leaves_it(demo, tmp_path):
    (path := tmp_path / "out.csv").write_text("mine")
    with path.open():
        assert "no other program has it open" in demo.cli("export", path, status=2).stderr
    assert (path.read_text(), leftovers(tmp_path)) == ("mine", [])


def test_a_printed_checkpoint_is_the_same_on_any_console(demo):
    assert printed(demo, "cp437", "checkpoint") == demo.checkpoint().checkpoint.encode()


SAVED = {
    "PowerShell 5": lambda note: note.encode().decode("cp437").replace("\n", "\r\n").encode("utf-16"),
    "PowerShell 7": lambda note: note.encode().decode("cp850").replace("\n", "\r\n").encode(),
    "Notepad, Unicode": lambda note: note.encode("utf-16"),
    "Notepad, ANSI": lambda note: note.replace("\n", "\r\n").encode("cp1252"),
}


@pytest.mark.parametrize("program", SAVED)
def test_a_checkpoint_is_read_back_however_it_was_saved(demo, tmp_path, program):
    note, kept = demo.checkpoint().checkpoint, tmp_path / "kept"
    kept.write_bytes(SAVED[program](note))
    assert demo.verify(against=[kept]).ok
    origin, size, rest = note.split("\n", 2)
    kept.write_bytes(SAVED[program](f"{origin}\n{int(size) - 1}\n{rest}"))
    assert not demo.verify(against=[kept]).ok


@pytest.mark.parametrize("program", SAVED)
def test_the_evidence_of_a_cut_is_not_replaced_however_it_was_saved(demo, tmp_path, program):
    demo.hold("01-014", reason="case")
    (kept := tmp_path / "kept").write_bytes(SAVED[program](demo.checkpoint().checkpoint))
    max((demo.folder / ".muniment/ledger").iterdir()).unlink()
    assert "does not extend" in demo.cli("checkpoint", "-o", kept, status=2).stderr


def test_redirected_output_loses_no_letter(town):
    town.roll("id,zone\n1,Nguyễn 🏠\n").build()
    assert "Nguyễn 🏠" in printed(town, "cp1252", "why", "1", "zone").decode()
    as_powershell_reads_it = printed(town, "cp1252", "why", "1", "zone", "--json").decode("cp437")
    assert json.loads(as_powershell_reads_it)["value"] == "Nguyễn 🏠"


def test_a_list_of_tiles_from_powershell_is_read(demo):
    listed = demo.write("done.txt", "1/0/0\r\n1/1/0\r\n".encode("utf-16"))
    assert (
        demo.json("tiles", "record", "base", "--source", "osm@1", "--renderer", "r@1", "--list", listed)["tiles"] == 2
    )


def test_an_archive_on_another_drive_is_recorded_by_its_whole_path(demo, tmp_path, monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", relpath)
    demo.cli("tiles", "build", "zones", "-o", tmp_path / "zones.pmtiles")
    assert (tmp_path / "zones.pmtiles").as_posix().encode() in demo.unpacked()


@pytest.mark.parametrize(("system", "advice"), [("Linux", 'pip install "muniment[tiles]"'), ("Windows", "WSL")])
def test_without_tippecanoe_drawing_says_what_to_do(demo, monkeypatch, system, advice):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert advice in demo.cli("tiles", "build", "zones", status=2).stderr
