"""The check of someone else's bundle, told as `verify` tells it and as `replay` does."""

from collections.abc import Sequence
from pathlib import Path

from muniment.bundle.check import check_bundle
from muniment.bundle.verify import NEVER_SHOWN
from muniment.model.reports import Replayed, SignerInfo, Verified
from muniment.proof.keys import parse_key
from muniment.resolve.workspace import StrPath
from muniment.support.errors import InputError


def verify_bundle(file: StrPath, keys: Sequence[str], trust: bool) -> Verified:
    """Check the bundle, and say who signed it and what it does not prove."""
    script, status, findings = check_bundle(_present(file), [str(parse_key(key)) for key in keys], trust)
    signers = []
    if script.signer:
        signers.append(SignerInfo(script.signer, len(script.runs), known=bool(keys) and not status, retired=None))
    not_proven = list(NEVER_SHOWN)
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
        compared=[],
        not_proven=not_proven,
    )


def replay_bundle(file: StrPath, keys: Sequence[str], trust: bool) -> Replayed:
    """Check the bundle, and count its claims by how each came out."""
    return check_bundle(_present(file), [str(parse_key(key)) for key in keys], trust).findings.report()


def _present(file: StrPath) -> Path:
    if not Path(file).exists():
        raise InputError(f"There is no file {file}.", "Name a bundle, or the folder that it was unpacked into.")
    return Path(file)
