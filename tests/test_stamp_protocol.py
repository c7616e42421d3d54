"""`muniment stamp`, and the TypeScript ingester of the manual."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import msgspec
import pytest
from conftest import ROOT, Town
from standin import Layer

from muniment import InputError

SOURCE = {
    "call": "source",
    "name": "county",
    "jurisdiction": "j",
    "fields": {"zone": "ZONE", "owner": {"attribute": "OWNER", "personal": True}, "score": {"type": "float"}},
}
CAPTURE = {"call": "capture", "source": "county", "data": [{"ZONE": "r1", "OWNER": "Ann Lee"}]}
COMMIT = {"call": "commit"}


@pytest.fixture
def store(tmp_path):
    return Town(tmp_path, store=tmp_path / "evidence")


def record(*stamps, **members):
    raw = CAPTURE["data"][0]
    return {"call": "record", "page": 1, "entity": "1", "raw": raw, "feature": 1, "stamps": stamps} | members


def lines(*requests):
    return b"".join((one if isinstance(one, bytes) else json.dumps(one).encode()) + b"\r\n" for one in requests)


def test_a_number_keeps_the_digits_that_a_double_would_lose(store):
    price = "12345678901234567.89"
    source = SOURCE | {"fields": {"price": {"attribute": "P", "type": "decimal"}}}
    capture = {"call": "capture", "source": "county", "path": str(store.write("page.json", f'[{{"P": {price}}}]'))}
    sent = json.dumps(record({"field": "price", "value": "?"}, raw={"P": "?"})).replace('"?"', price).encode()
    store.stamp(io.BytesIO(lines(source, capture, sent, COMMIT)), io.BytesIO())
    answer = store.why("1", "price")
    assert (answer.value, answer.raw) == (price, {"P": price})


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"], ids=["plain", "byte order mark"])
def test_numbers_are_kept_as_written_in_text_in_objects_and_in_data(store, start):
    raw = {"LOT": "12.10", "FAR": "1e22", "HOA": '{"fees":[0.12345678901234567890123,1.50]}'}
    source = SOURCE | {"fields": {name.lower(): name for name in raw}}
    marked = {name: f"<{name}>" for name in raw}
    stamps = [{"field": name.lower(), "value": mark} for name, mark in marked.items()]
    sent = lines(source, CAPTURE | {"data": [marked]}, record(*stamps, raw=marked), COMMIT)
    for name, text in raw.items():
        sent = sent.replace(f'"<{name}>"'.encode(), text.encode())
    store.stamp(io.BytesIO(sent.replace(b'{"call"', start + b'{"call"')), io.BytesIO())
    assert ({name: store.why("1", name.lower()).value for name in raw}, store.replay_all().reproduced) == (raw, 3)


@pytest.mark.parametrize(("page", "sent"), [("1e400", "1e400"), ("1e400", "null"), ("1e-400", "1e-400")])
def test_a_number_beyond_any_double_goes_to_quarantine(store, page, sent):
    source = SOURCE | {"fields": {"price": {"attribute": "P", "type": "decimal"}}}
    capture = {"call": "capture", "source": "county", "path": str(store.write("page.json", f'[{{"P": {page}}}]'))}
    line = json.dumps(record({"field": "price", "value": "?"}, raw={"P": "?"})).replace('"?"', sent).encode()
    replies = io.BytesIO()
    store.stamp(io.BytesIO(lines(source, capture, line, COMMIT)), replies)
    *_, stamped, committed = map(json.loads, replies.getvalue().splitlines())
    assert (list(stamped["quarantined"]), "error" in committed) == (["price"], False)


def test_a_bad_line_gets_a_clear_reply_and_loses_nothing(store):
    zone = {"field": "zone", "value": "R1", "rule": "tidy"}
    bad = {
        "is not JSON": b'{"call": "record", ',
        "can't decode": b'{"call": "\xff"}',
        "Invalid value 'stmp'": {"call": "stmp"},
        "unknown field `colour`": record(zone, colour="red"),
        "no page 7": record(zone, page=7),
        'Did you mean "zone"': record(zone, {"field": "zoen", "value": "x"}),
        "no earlier stamp": record(zone, {"field": "score", "value": 1, "inputs": [1]}),
        "not a token": record(zone, {"field": "score", "value": 1, "inputs": ["R1"]}),
        "no evidence": record(zone, {"field": "score", "value": 1}),
        "needs one locator": record(zone, line=2),
        "no file missing.csv": {"call": "capture", "source": "county", "path": "missing.csv"},
        'no source "other"': {"call": "complete", "source": "other"},
        "surrogates not allowed": {"call": "rule", "name": "x", "text": "\ud800"},
    }
    good = record(
        {"field": "zone", "value": "\ud800"},
        zone,
        {"field": "score", "value": 0.5, "rule": "model", "inputs": [1]},
        {"field": "owner", "refuse": "It names no one"},
    )
    rule = {"call": "rule", "name": "tidy", "text": "z => z.toUpperCase()", "tables": {"names": {"R1": "Homes"}}}
    output = io.BytesIO()
    store.stamp(io.BytesIO(b"\xef\xbb\xbf" + lines(SOURCE, rule, CAPTURE, b"", *bad.values(), good, COMMIT)), output)
    *refusals, stamped, committed = map(json.loads, output.getvalue().splitlines()[3:])

    for line, (said, refusal) in enumerate(zip(bad, refusals, strict=True), 5):
        assert (said in f"{refusal['error']} {refusal['advice']}", refusal["line"]) == (True, line), refusal
    assert stamped["values"] == {"zone": "R1", "score": "0.5", "owner": None}
    assert (stamped["quarantined"], committed["quarantined"]) == ({"owner": "It names no one"}, {"county": 1})
    assert "Ann" not in json.dumps(stamped)
    [cited] = store.why(stamped["provenance"]["score_token"]).inputs
    assert (cited.value, [file.name for file in cited.rule.evidence]) == ("R1", ["tidy.txt", "names"])


def test_a_commit_that_is_refused_says_so_in_its_reply(store):
    output = io.BytesIO()
    with pytest.raises(InputError):
        store.stamp(io.BytesIO(lines(SOURCE, CAPTURE, record({"field": "zone", "value": "x"}, raw={}), COMMIT)), output)
    assert 'feature 1 has "r1"' in json.loads(output.getvalue().splitlines()[-1])["error"]


def test_a_client_that_dies_leaves_no_run_and_its_bytes_are_kept(store):
    command = [sys.executable, "-m", "muniment", "stamp", "--store", store.folder / "evidence"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(lines(SOURCE, CAPTURE))
        process.stdin.flush()
        *_, captured = (json.loads(process.stdout.readline()) for _ in range(2))
        process.stdout.close()
        process.stdin.write(lines(record({"field": "zone", "value": "R1"})) + b'{"call": "comm')
        process.stdin.close()
        said = process.stderr.read().decode()
    assert (process.returncode, "stopped before `commit`" in said, "Exception" in said) == (2, True, False), said
    assert not list((store.folder / "evidence").glob("ledger/**/*.*"))
    store.evidence(captured["address"], store.folder / "page")
    assert json.loads((store.folder / "page").read_bytes()) == CAPTURE["data"]


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("esbuild")), reason="Node or esbuild is not installed")
def test_the_ingesters_of_the_manual_agree_in_python_and_typescript(tmp_path, server, monkeypatch):
    parcels = [("1", "r-4", 0.25), ("2", None, "N/A"), (None, "c-1", 2), ("4", "é-2", 3), ("5", "m", None)]
    layer = Layer([{"PIN": pin, "ZONE": zone, "DEED_ACRES": acres} for pin, zone, acres in parcels], cap=2)
    server.routes["/FeatureServer/0"] = layer
    monkeypatch.setenv("COUNTY_URL", f"{server.url}/FeatureServer/0")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    python, typescript = (Town(tmp_path / name, store=tmp_path / name / "evidence") for name in ("py", "ts"))

    how_to = (ROOT / "docs/typescript.md").read_text()
    for name, code in re.findall(r"`(\w+\.ts)`:\n\n```ts\n(.*?)```", how_to, re.DOTALL):
        typescript.write(name, code)
    subprocess.run(
        ["bash", "-ec", re.findall(r"```bash\n(.*?)```", how_to, re.DOTALL)[0]], cwd=typescript.folder, check=True
    )
    rows = json.loads((typescript.folder / "rows.json").read_text())

    # The manual's own test gives this worker a real database.
    db = MagicMock()
    monkeypatch.setitem(sys.modules, "psycopg", SimpleNamespace(connect=lambda _: db))
    monkeypatch.setattr("muniment.Project.publish_field_map", lambda *_: None)
    monkeypatch.setenv("DATABASE_URL", "")
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/worker.md").read_text(), re.DOTALL)[0]
    script = python.write("ingest.py", code)
    monkeypatch.chdir(python.folder)
    exec(compile(code, script, "exec"), {"__name__": "docs"})
    upserted = [call.args[1] for call in db.__enter__.return_value.execute.call_args_list]

    def alike(answer):
        """Without the times, and without what follows from the code of the rule for zoning."""
        if isinstance(answer, list):
            return [alike(item) for item in answer]
        if not isinstance(answer, dict):
            return answer
        differing = {"date", "fetched", "collected", "fetched_at", "zoning_token"}
        if answer.get("field") == "zoning":
            differing |= {"token", "basis"}  # only a Python function can be run again
        if answer.get("name") == "tidy_zone":
            differing |= {"version", "evidence"}
        return {name: alike(item) for name, item in answer.items() if name not in differing}

    assert [(row["zoning"], row["acres"]) for row in rows] == [("R4", "0.25"), (None, None), ("É2", "3"), ("M", None)]
    assert alike(rows) == alike(upserted)
    assert [item.reason for item in typescript.quarantine().items] == ["its entity is blank", "not a number"]
    assert python.quarantine() == typescript.quarantine()
    for pin in "1245":
        assert alike(msgspec.to_builtins(python.show(pin))) == alike(msgspec.to_builtins(typescript.show(pin)))
    assert typescript.replay(rows[0]["acres_token"]).result == "reproduced"
