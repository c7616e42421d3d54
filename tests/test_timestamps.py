"""Timestamps from an authority that lists its certificates as a chain, and not in DER's order."""

import datetime as dt
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

CONFIG = """[tsa]\ndefault_tsa=t\n[t]\nserial=serial\nsigner_cert=tsa.pem\nsigner_key=tsa.key\ncerts=middle.pem
signer_digest=sha256\ndefault_policy=1.2.3.4.1\ndigests=sha256\ness_cert_id_alg=sha256\n"""


def write_chain(folder):
    """Writes root.pem, middle.pem and tsa.pem, and returns the last two in DER."""
    folder.mkdir(exist_ok=True)
    now, issuer, signing, made = dt.datetime.now(dt.UTC).replace(tzinfo=None), None, None, []
    may_issue, may_stamp = (
        x509.BasicConstraints(True, None),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING]),
    )
    for file, use in (("root", may_issue), ("middle", may_issue), ("tsa", may_stamp)):
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={file}")
        valid = now - dt.timedelta(1), now + dt.timedelta(1)
        builder = x509.CertificateBuilder(issuer or name, name, key.public_key(), x509.random_serial_number(), *valid)
        certificate = builder.add_extension(use, True).sign(signing or key, hashes.SHA256())
        (folder / f"{file}.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
        made.append(certificate.public_bytes(Encoding.DER))
        issuer, signing = name, key
    (folder / "tsa.key").write_bytes(signing.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return made[1:]


def with_status(reply, status):
    return reply.replace(b"\x30\x03\x02\x01\x00", b"\x30\x03\x02\x01" + bytes([status]), 1)


@pytest.fixture(params=[0, 1], ids=["granted", "grantedWithMods"])
def stamped(request, example, tmp_path, monkeypatch):
    """Writes the checkpoint `kept` with its timestamp, and returns what the authority sent."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    monkeypatch.chdir(tmp_path)
    first, second = sorted(write_chain(tmp_path))
    Path("serial").write_text("01\n")
    Path("tsa.cnf").write_text(CONFIG)
    sent = []

    class Authority(BaseHTTPRequestHandler):
        def do_POST(self):
            Path("query").write_bytes(self.rfile.read(int(self.headers["content-length"])))
            command = ["openssl", "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query"]
            reply = subprocess.run(command, capture_output=True, check=True).stdout
            sent.append(with_status(reply.replace(first + second, second + first), request.param))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(sent[-1])

    with HTTPServer(("127.0.0.1", 0), Authority) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        example.checkpoint(tmp_path / "kept", timestamp=f"http://127.0.0.1:{server.server_port}")
    assert second + first in sent[0] and sent[0][8] == request.param
    return sent[0]


def test_it_verifies_as_it_does_in_openssl_and_is_kept_as_received(example, stamped, tmp_path):
    subprocess.run(["openssl", "ts", "-verify", "-data", "kept", "-in", "kept.tsr", "-CAfile", "root.pem"], check=True)
    found = example.verify(against=[tmp_path / "kept"], authority=tmp_path / "root.pem")
    assert (found.ok, bool(found.compared[0].timestamp), Path("kept.tsr").read_bytes()) == (True, True, stamped)


def test_an_altered_or_forged_one_fails(example, stamped, tmp_path):
    def verifies(reply, root):
        Path("kept.tsr").write_bytes(reply)
        return example.verify(against=[tmp_path / "kept"], authority=tmp_path / root).ok

    today = dt.datetime.now(dt.UTC).strftime("%Y%m%d").encode()
    at = stamped.index(b"\x18\x0f" + today[:2]) + 15  # the last digit of its time
    other_time = stamped[:at] + bytes([stamped[at] ^ 1]) + stamped[at + 1 :]
    other_signature = stamped[:-1] + bytes([stamped[-1] ^ 1])
    rejection = stamped[:8] + b"\x02" + stamped[9:]
    for reply in (other_time, other_signature, rejection, stamped[:-40], stamped + b"\0", b""):
        assert not verifies(reply, "root.pem")
    write_chain(tmp_path / "real")
    assert not verifies(stamped, "real/root.pem")
