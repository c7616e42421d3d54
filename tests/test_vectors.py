"""Public test vectors, and the Merkle tree through every size."""

import json
import struct
from base64 import b64decode

import pytest

from muniment.bundle import verify
from muniment.model.canonical import canonical
from muniment.store import merkle
from muniment.store.checkpoints import Checkpoint, Key, check_note


def cases(shared, kind):
    found = [json.loads(path.read_text()) for path in sorted((shared / "vectors/rfc6962" / kind).rglob("*.json"))]
    assert len(found) > 20
    return found


def hashes(*texts):
    return [b64decode(text or "") for text in texts]


def test_rfc6962_inclusion(shared):
    for case in cases(shared, "inclusion"):
        leaf, root, *proof = hashes(case["leafHash"], case["root"], *case["proof"] or [])
        assert merkle.check_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root) != case["wantErr"], case


def test_rfc6962_consistency(shared):
    for case in cases(shared, "consistency"):
        old, new, *proof = hashes(case["root1"], case["root2"], *case["proof"] or [])
        assert merkle.check_consistency(case["size1"], case["size2"], proof, old, new) != case["wantErr"], case


def test_rfc6962_root_of_the_eight_reference_leaves(shared):
    written = ",00,10,2021,3031,40414243,5051525354555657,606162636465666768696a6b6c6d6e6f"
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in written.split(",")]
    case = json.loads((shared / "vectors/rfc6962/inclusion/1/happy-path.json").read_text())
    assert [merkle.root(leaves), *merkle.prove_inclusion(merkle.subtrees(leaves), 0, 8)] == hashes(
        case["root"], *case["proof"]
    )


@pytest.mark.parametrize("size", range(1, 20))
def test_every_proof_checks_and_no_corrupted_one_does(size):
    leaves = [merkle.leaf_hash(bytes([number])) for number in range(size)]
    root = merkle.root(leaves)

    def corruptions(proof):
        return [[*proof[:at], bytes(32), *proof[at + 1 :]] for at in range(len(proof) + 1)]

    for index in range(size):
        proof = merkle.prove_inclusion(merkle.subtrees(leaves), index, size)
        assert merkle.check_inclusion(leaves[index], index, size, proof, root)
        assert not any(merkle.check_inclusion(leaves[index], index, size, bad, root) for bad in corruptions(proof))
        old, proof = (
            merkle.root(leaves[: index + 1]),
            merkle.prove_consistency(merkle.subtrees(leaves), index + 1, size),
        )
        assert merkle.check_consistency(index + 1, size, proof, old, root)
        assert not any(merkle.check_consistency(index + 1, size, bad, old, root) for bad in corruptions(proof))


def test_rfc8785(shared):
    folder = shared / "vectors/rfc8785"
    inputs = sorted((folder / "input").iterdir())
    assert len(inputs) == 6
    for path in inputs:
        assert canonical(json.loads(path.read_bytes())) == (folder / "output" / path.name).read_bytes()
    for line in (folder / "numbers.csv").read_text().split():
        bits, expected = line.split(",")
        assert canonical(struct.unpack(">d", bytes.fromhex(bits.zfill(16)))[0]).decode() == expected


def test_csv_spectrum(shared, read):
    files = sorted((shared / "vectors/csv-spectrum/csvs").iterdir())
    assert len(files) == 11
    for path in files:
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert list(read(path.read_bytes(), hints=list(expected[0])).values()) == expected, path.name


def test_signed_notes_and_checkpoints_by_both_implementations(shared):
    folder = shared / "vectors/checkpoint"
    pairs = [("c2sp/example.note", "c2sp/example.vkey"), ("sumdb/checkpoint-6476701.txt", "sumdb/sum.golang.org.vkey")]
    pairs += [(path, "tessera/log.vkey") for path in (folder / "tessera").glob("checkpoint.*")]
    assert len(pairs) == 9
    for note, key in (((folder / name).read_text() for name in pair) for pair in pairs):
        assert check_note(note, Key.parse(key)) and str(Key.parse(key)) == key.strip()
        assert check_note(note + "— witness.example AAAAAAAA\n", Key.parse(key))
        assert note.startswith(verify.signed_text(note, key))
        for forged in ("x" + note, note[:-12] + note[-12:].swapcase()):
            assert not check_note(forged, Key.parse(key))
            with pytest.raises(verify.FailedError):
                verify.signed_text(forged, key)
    hashes = (folder / "tessera/leaf-hashes-15.bin").read_bytes()
    for path in (folder / "tessera").glob("checkpoint.*"):
        found = Checkpoint.parse(path.read_text())
        assert found.root == merkle.root([hashes[32 * n : 32 * n + 32] for n in range(found.size)])


def test_a_real_tlog_proof_by_both_implementations(shared):
    leaf, proof = (
        (shared / "vectors/checkpoint/sumdb/go.sum-database-tree-43930254").with_name(
            f"go.sum-database-tree-43930254.{kind}"
        )
        for kind in ("raw", "tlog-proof")
    )
    lines, _, note = proof.read_text().partition("\n\n")
    index, *nodes = (line for line in lines.split("\n")[1:] if not line.startswith("extra"))
    index, signed = int(index.split()[1]), Checkpoint.parse(note)
    assert merkle.check_inclusion(merkle.leaf_hash(leaf.read_bytes()), index, signed.size, hashes(*nodes), signed.root)
    assert verify.merkle_root(leaf.read_bytes(), index, signed.size, hashes(*nodes)) == signed.root
