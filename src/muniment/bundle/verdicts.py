"""The check of someone else's bundle, told as `verify` tells it and as `replay` does."""

from collections.abc import Sequence
from pathlib import Path

from muniment.bundle.check import Checked, check_bundle
from muniment.model.reports import Compared, Replayed, SignerInfo, Verified
from muniment.proof.keys import parse_key
from muniment.resolve.workspace import StrPath
from muniment.support.errors import InputError


def verify_bundle(
    file: StrPath, *, keys: Sequence[str], trust: bool, published: Sequence[StrPath], checkpoints: Sequence[StrPath]
) -> Verified:
    """Check the bundle, and say who signed it and what it does not prove."""
    script, status, findings = _checked(file, keys, trust, published, checkpoints)
    signers = []
    if script.signer:
        signers.append(SignerInfo(script.signer, len(script.runs), known=bool(keys) and not status, retired=None))
    not_proven = list(script.never_shown)
    if script.absent:
        not_proven.append(script.about_absent())
    if not keys:
        not_proven.append("whose key that is: ask its holder for it, and pass it with --key")
    if findings.declared or findings.attested:
        not_proven.append(f"{findings.declared + findings.attested:,} claims that are a worker's or a person's word")
    return Verified(
        ok=not (findings.failures or findings.unchecked),
        runs=len(script.runs),
        blobs=len(script.hashes),
        root=None,
        problems=findings.failures,
        unchecked=findings.unchecked,
        signers=signers,
        compared=[Compared(name, size, None) for name, size in script.compared],
        not_proven=not_proven,
    )


def replay_bundle(file: StrPath, *, keys: Sequence[str], trust: bool, published: Sequence[StrPath]) -> Replayed:
    """Check the bundle, and count its claims by how each came out."""
    script, _, findings = _checked(file, keys, trust, published, ())
    if script.absent:
        findings.note(f"Rules were run on sealed records, without the files: {', '.join(script.absent)}.")
    return findings.report()


def _checked(
    file: StrPath, keys: Sequence[str], trust: bool, published: Sequence[StrPath], checkpoints: Sequence[StrPath]
) -> Checked:
    if not Path(file).exists():
        raise InputError(f"There is no file {file}.", "Name a bundle, or the folder that it was unpacked into.")
    for given in (*published, *checkpoints):
        if not Path(given).is_file():
            raise InputError(f"There is no file {given}.", "Check the path. For a folder, name each of its files.")
    return check_bundle(
        Path(file),
        [str(parse_key(key)) for key in keys],
        trust=trust,
        published=[Path(given) for given in published],
        checkpoints=[Path(given) for given in checkpoints],
    )
