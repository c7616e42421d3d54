"""Every decision that was ever stored is read as its own kind, and written back byte for byte.

released/decisions.jsonl has a stored blob on each line: one for each kind, and for each form that a kind takes.
"""

import json
import shutil
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from conftest import Town

from muniment.model.canonical import canonical
from muniment.model.decisions import ANY_KIND

RELEASED = Path(__file__).with_name("released")
BLOBS = (RELEASED / "decisions.jsonl").read_bytes().splitlines()


def kind_of(blob):
    return json.loads(blob)["kind"]


@pytest.mark.parametrize("blob", BLOBS, ids=kind_of)
def test_a_stored_decision_keeps_its_bytes(blob):
    decision = msgspec.json.decode(blob, type=ANY_KIND)
    assert (decision.kind, canonical(decision)) == (kind_of(blob), blob)


def test_every_kind_has_a_stored_example():
    assert {type(msgspec.json.decode(blob, type=ANY_KIND)) for blob in BLOBS} == set(get_args(ANY_KIND))


@pytest.mark.parametrize(("archive", "folder"), [("format-1.zip", "store"), ("format-1-rows.zip", ".muniment")])
def test_the_decisions_of_a_released_store_keep_their_bytes(archive, folder, tmp_path, machine):
    machine("a stranger")
    shutil.unpack_archive(RELEASED / archive, tmp_path / "town")
    view = Town(tmp_path / "town", store=tmp_path / "town" / folder)._workspace.view()
    assert view.state.decisions
    for address in view.state.decisions:
        assert canonical(view.store.decision(address)) == view.blobs.get(address)


@pytest.mark.parametrize(
    ("kind", "member"),
    [("accept", "captures"), ("correct", "act"), ("match", "key"), ("merge", "successors"), ("split", "effective")],
)
def test_a_decision_without_a_member_of_its_kind_is_refused(kind, member):
    stored = next(json.loads(blob) for blob in BLOBS if kind_of(blob) == kind)
    del stored[member]
    with pytest.raises(msgspec.ValidationError, match=f"missing required field `{member}`"):
        msgspec.convert(stored, ANY_KIND)
