"""Signatures, keys and timestamps; and each way to tamper with a store."""

import datetime as dt
import json
import shutil
import stat
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import zstandard
from conftest import Town
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from muniment.store import home


def entry(position):
    return f"ledger/{position:012d}.json"


@pytest.fixture
def kept(town, place, machine):
    """A store of four runs, and its checkpoint."""
    machine("writer")
    town.roll("id,zone\n1,R1\n2,R2\n").at(place).build()
    for zone in "ABC":
        town.correct("1", "zone", zone, reason="deed")
    town.checkpoint(town.folder / "kept")
    return town


def caught(town, *arguments):
    return " ".join(
        f"{item['what']}: {item['problem']}" for item in town.json("verify", *arguments, status=1)["problems"]
    )


def test_an_edited_removed_reordered_or_inserted_run_is_named(kept, place):
    sound = {n: place.get(entry(n)) for n in range(1, 5)}
    for tampered, named in (
        (
            {2: sound[2].replace(b"tester", b"nobody")},
            "run 2: Run 2 (ledger/000000000002.json) is damaged: it does not match",
        ),
        ({2: None}, "Run 2 (ledger/000000000002.json) is missing"),
        ({2: sound[3], 3: sound[2]}, "damaged: it holds run 3"),
        ({3: sound[2], 4: sound[3], 5: sound[4]}, "run 3: Run 3 (ledger/000000000003.json) is damaged: it holds run 2"),
        (
            {4: sound[4].replace(json.loads(sound[4])["checkpoint"][-20:-10].encode(), b"A" * 10)},
            "run 4: Its checkpoint is not signed",
        ),
    ):
        for position, data in tampered.items():
            place.put(entry(position), data) if data else place.delete(entry(position))
        assert named in caught(kept)
        for position in tampered:
            place.put(entry(position), sound[position]) if position in sound else place.delete(entry(position))
    assert kept.verify().ok


def test_a_swapped_blob_or_an_edited_table_is_named(kept, place):
    capture = kept.why("2", "zone").capture.address[7:]
    place.put(f"blobs/{capture[:2]}/{capture}.zst", zstandard.compress(b"id,zone\n1,R1\n2,C9\n"))
    table = next(key for key in place.keys() if b"R2" in place.get(key) and place.get(key).startswith(b"PAR1"))  # noqa: SIM118
    place.put(table, place.get(table).replace(b"R2", b"C9"))
    problems = caught(kept)
    assert f"roll.csv, a capture of roll: sha256:{capture} is damaged" in problems
    assert "a table made from roll.csv" in problems


def test_a_cut_tail_is_caught_by_what_this_machine_saw_or_by_a_kept_checkpoint(kept, place, machine):
    key = kept.key_show().key
    place.delete(entry(4))
    assert "this machine has seen: It has 4 runs, and the ledger only 3" in caught(kept)
    machine("auditor")
    assert "kept: It has 4 runs, and the ledger only 3" in caught(kept, "--against", kept.folder / "kept")
    assert "extends    nothing" in kept.cli("verify", "--key", key).stdout
    machine("writer")
    kept.cli("checkpoint", "--reset")
    assert kept.verify().ok


def test_a_history_that_was_signed_again_with_the_real_key_is_caught(kept, place, machine):
    key = kept.key_show().key
    for position in (3, 4):
        place.delete(entry(position))
    for zone in "XYZ":
        kept.correct("1", "zone", zone, reason="forged")
    assert "history was rewritten" in caught(kept)
    machine("auditor")
    assert kept.verify(keys=[key]).ok, "nothing in the store itself can show it"
    assert "kept: It signs other runs" in caught(kept, "--against", kept.folder / "kept", "--key", key)


def test_a_ledger_that_has_grown_extends_its_checkpoint_however_that_was_saved(kept, machine):
    kept.hold("1", reason="case")
    kept.write("mailed", b"\xef\xbb\xbf" + (kept.folder / "kept").read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    machine("auditor")
    assert [
        (one["name"], one["size"]) for one in kept.json("verify", "--against", kept.folder / "mailed")["compared"]
    ] == [("mailed", 4)]
    assert "is not a checkpoint" in kept.cli("verify", "--against", kept.folder / "roll.csv", status=2).stderr


def test_the_key_is_made_on_first_use_and_is_private(town, machine):
    machine("new")
    town.roll("id,zone\n1,R1\n").build()
    path = Path(town.key_show().kept)
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    assert path.read_bytes().splitlines()[1] not in town.unpacked()
    path.chmod(0o644)
    assert "chmod 600" in town.cli("hold", "1", "--reason", "x", status=2).stderr


def test_a_key_may_come_from_the_environment(town, machine, monkeypatch):
    machine("ci")
    monkeypatch.setenv("MUNIMENT_SIGNING_KEY", home.new_key().decode())
    town.roll("id,zone\n1,R1\n").build()
    machine("the next ci run")
    assert town.verify().ok and town.key_show().kept == "$MUNIMENT_SIGNING_KEY"
    monkeypatch.setenv("MUNIMENT_SIGNING_KEY", "s3cret")
    assert "s3cret" not in town.cli("hold", "1", "--reason", "x", status=2).output


def test_another_writer_could_not_be_checked_until_a_known_key_adds_it(town, machine):
    machine("ann")
    town.roll("id,zone\n1,R1\n").build()
    ann = town.key_show().key
    machine("bo")
    town.hold("1", reason="case")
    bo = town.key_show().key
    town.key_add(bo, reason="vouching for oneself is worth nothing")
    machine("ann")
    town.hold("roll", reason="nor is a run on top")
    assert bo in town.json("verify", status=3)["unchecked"][0]["problem"]
    town.cli("key", "add", bo, "--reason", "joined")
    assert town.verify().ok
    town.cli("key", "retire", bo, "--reason", "left")
    machine("bo")
    assert "retired your signing key" in town.cli("hold", "1", "--reason", "x", status=2).stderr
    machine("auditor")
    assert [(signer.known, signer.retired) for signer in town.verify(keys=[ann]).signers] == [(True, None), (True, 6)]


def test_a_retired_key_that_signs_again_fails(town, machine, monkeypatch, tmp_path):
    machine("ann")
    town.roll("id,zone\n1,R1\n").build()
    old, stolen = town.key_show(), Path(town.key_show().kept).read_text()
    new = town.json("key", "rotate", "--reason", "yearly")
    assert (new["runs"], new["key"] != old.key) == ([2, 3], True)
    machine("auditor")
    assert town.verify(keys=[old.key]).ok and town.verify(keys=[new["key"]]).ok
    with monkeypatch.context() as thief:
        thief.setenv("MUNIMENT_SIGNING_KEY", stolen)
        thief.setattr("muniment.store.transaction.Transaction._check_key", lambda *_, **__: None)
        town.correct("1", "zone", "X", reason="forged")
    assert "run 4: It was signed by" in caught(town, "--key", old.key)


def test_a_lost_key_is_retired_by_its_successor(town, machine):
    machine("ann")
    town.roll("id,zone\n1,R1\n").build()
    lost = town.key_show().key
    shutil.rmtree(home.home())
    town.cli("verify", status=3)
    town.cli("key", "retire", lost, "--reason", "the laptop was lost")
    assert town.verify().ok
    assert town.verify(keys=[lost]).unchecked, "whoever knew only the old key must be told the new one"


@pytest.fixture
def authority(tmp_path):
    """`openssl ts` behind HTTP, with a certificate that is good for three more seconds."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    now, keys = dt.datetime.now(dt.UTC), [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names, ends = (
        [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("root", "tsa")],
        now + dt.timedelta(seconds=4),
    )
    uses = x509.BasicConstraints(True, None), x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
    for key, name, use, file in zip(keys, names, uses, ("root.pem", "tsa.pem"), strict=True):
        made = x509.CertificateBuilder(
            names[0],
            name,
            key.public_key(),
            x509.random_serial_number(),
            now.replace(tzinfo=None) - dt.timedelta(1),
            ends.replace(tzinfo=None),
        )
        (tmp_path / file).write_bytes(
            made.add_extension(use, True).sign(keys[0], hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )
    (tmp_path / "tsa.key").write_bytes(
        keys[1].private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    )
    (tmp_path / "serial").write_text("01\n")
    (tmp_path / "tsa.cnf").write_text(
        "[tsa]\ndefault_tsa=t\n[t]\nserial=serial\nsigner_cert=tsa.pem\nsigner_key=tsa.key\nsigner_digest=sha256\n"
        "default_policy=1.2.3.4.1\ndigests=sha256\ness_cert_id_alg=sha256\n"
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (tmp_path / "q").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            command = ["openssl", "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "q"]
            reply = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", ends
        server.shutdown()


def test_a_timestamp_verifies_also_after_its_certificate_has_expired(example, authority, tmp_path):
    (url, ends), file, root = authority, tmp_path / "kept", ("--authority", tmp_path / "root.pem")
    stamped = example.json("checkpoint", "-o", file, "--timestamp", url)["timestamp"]
    time.sleep(max(0, (ends - dt.datetime.now(dt.UTC)).total_seconds() + 1))
    plain = ["openssl", "ts", "-verify", "-data", file, "-in", f"{file}.tsr", "-CAfile", root[1]]
    assert b"expired" in subprocess.run(plain, capture_output=True, check=False).stderr
    assert example.json("verify", "--against", file, *root)["compared"][0]["timestamp"] == stamped
    assert "--authority" in example.json("verify", "--against", file, status=3)["unchecked"][0]["problem"]
    reply = Path(f"{file}.tsr").read_bytes()
    Path(f"{file}.tsr").write_bytes(reply[:-3] + bytes(3))
    assert "kept.tsr: It was not signed under root.pem" in caught(example, "--against", file, *root)
    example.hold("survey", reason="case")
    example.checkpoint(tmp_path / "later")
    (tmp_path / "later.tsr").write_bytes(reply)
    assert "of other bytes" in caught(example, "--against", tmp_path / "later", *root)


def test_a_kept_checkpoint_is_replaced_only_by_one_that_extends_it(demo, tmp_path):
    fork = Town(shutil.copytree(demo.folder, tmp_path / "fork"))
    demo.checkpoint(kept := tmp_path / "kept.checkpoint")
    demo.hold("01-014", reason="one")
    demo.checkpoint(kept)
    before = kept.read_bytes()
    fork.hold("01-014", reason="another")
    assert "does not extend" in fork.cli("checkpoint", "-o", kept, status=2).stderr
    assert kept.read_bytes() == before
