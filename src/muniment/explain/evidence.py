"""Which stored bytes a token or an address stands for."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muniment.acquire.replies import read_index
from muniment.explain.describe import file_of
from muniment.model.captures import Capture, File
from muniment.model.state import Source
from muniment.model.tokens import meant_as_token
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_captures, find_claim
from muniment.resolve.view import StoreView
from muniment.store import Store
from muniment.store.blobs import Blobs
from muniment.support.errors import ErasedError, InputError, NotFoundError, PurgedError


class Evidence(NamedTuple):
    """A stored file. If it is `listed`, its blob is a list of the files of one capture."""

    address: str
    licence: str | None = None
    listed: bool = False
    copy_of: str | None = None
    """For a redacted copy, the address of the original."""


def find_evidence(view: StoreView, given: str) -> Evidence:
    """The one stored file that a token, a capture's name or an address leads to."""
    if meant_as_token(given):
        claim = find_claim(view, given).claim
        found = {evidence for one in _stated_in(claim) for evidence in _behind(view, one)}
        if not found and not claim.decision:
            raise NotFoundError("No file gave that value or any of its inputs.", "`muniment why` says what did.")
        if not found:
            raise NotFoundError("That is a correction, and no file came with it.", "`muniment why` gives its reason.")
    else:
        found = _named(view, given)
    addresses = sorted({item.address for item in found})
    if len(addresses) > 1:
        raise InputError("That leads to several files.", f"Ask for each by its address: {', '.join(addresses)}.")
    return max(found, key=lambda item: item.licence or "")


def _named(view: StoreView, given: str) -> set[Evidence]:
    """The captures with this name or address, or else any other evidence with this address."""
    found = set()
    named = find_captures(view, given)
    for source, capture in named:
        if not capture.is_gone:
            found.add(_what_is_kept(source, capture))
    if named and not found:
        source, capture = named[0]
        raise PurgedError(f"{capture.name} of {source.name} was purged.", "`muniment log` says by whom and why.")
    digits = given.removeprefix("sha256:").lower()
    if not found and len(digits) >= 6:
        found = set(_redacted(view, f"sha256:{digits}"))
    if not found and len(digits) >= 6:
        found = {Evidence(address) for address in _other_evidence(view) if address.startswith(f"sha256:{digits}")}
    if not found:
        found = _kept_of_failed_runs(view.store, given)
    if not found:
        raise NotFoundError(f'The store has no evidence "{given}".', "Give a token, or an address as `why` shows it.")
    return found


def _what_is_kept(source: Source, capture: Capture, file: str | None = None) -> Evidence:
    """A capture, or one `file` of it; or else the redacted copy that has taken its place."""
    licence, address = source.definition.licence, file or capture.address
    if not capture.redacted or (file and not capture.lacks(file)):
        return Evidence(address, licence, capture.listed and not file)
    for copy in capture.redacted.copies:
        if copy.name == address or not capture.stamps:
            return Evidence(copy.address, licence, copy_of=address)
    advice = "No reader understood it, so there is no redacted copy."
    if capture.stamps and capture.listed and not file:
        advice = "Ask for each of its pages by a token."
    raise ErasedError(f"{address}, of {source.name}, was destroyed by the erasure of cells in it.", advice)


def _redacted(view: StoreView, start: str) -> Iterator[Evidence]:
    """The redacted copies whose addresses begin so, or whose originals' do."""
    for source in view.every_source(withdrawn=True):
        for capture in source.captures:
            if redaction := capture.redacted:
                yield from (_what_is_kept(source, capture, file) for file in redaction.files if file.startswith(start))
                for copy in (copy for copy in redaction.copies if copy.address.startswith(start)):
                    original = copy.name if capture.stamps else capture.address
                    yield Evidence(copy.address, source.definition.licence, copy_of=original)


def write_evidence(blobs: Blobs, evidence: Evidence, path: Path) -> None:
    """A capture of several files becomes a zip of them, with the list whose hash is its address."""
    if not evidence.listed:
        blobs.copy(evidence.address, path)
        return
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (File(".capture.json", evidence.address), *blobs.get_json(evidence.address, list[File])):
            with archive.open(file.name, "w", force_zip64=True) as member:
                member.writelines(blobs.chunks(file.address))


def _stated_in(claim: Claim) -> list[Claim]:
    """The claim, if a record or a correction makes it; or else those that it is derived from across records."""
    if claim.source or claim.decision:
        return [claim]
    return [item for one in claim.with_inputs() if not one.source for item in one.inputs]


def _behind(view: StoreView, claim: Claim) -> Iterator[Evidence]:
    if claim.source and claim.record:
        source, (t, position) = claim.source, claim.first_stated
        file = file_of(view, source, t, source.locator(t, position))
        yield _what_is_kept(source, source.capture_of(t), file.address if file else None)
    elif claim.decision:
        if claim.decision.evidence and not claim.decision.files():
            raise ErasedError("What was filed with that correction has been erased.", "`muniment log` says by whom.")
        yield from (Evidence(file.address) for file in claim.decision.files())


def find_unrecorded(store: Store, given: str) -> Evidence | None:
    """The one blob whose address begins so, though no run may name it: a killed worker leaves only its bytes."""
    found = _kept_of_failed_runs(store, given)
    digits = given.removeprefix("sha256:").lower()
    if not found and re.fullmatch("[0-9a-f]{6,64}", digits):
        found = set(map(Evidence, store.blobs.starting_with(digits)))
    return found.pop() if len(found) == 1 else None


def _kept_of_failed_runs(store: Store, given: str) -> set[Evidence]:
    """The pages, and the lists of them, that a worker captured in a run that failed, and whose address begins so."""
    found = set()
    for attempt in store.attempts.every():
        if attempt.kept and store.blobs.exists(attempt.kept.envelope):
            pages = store.blobs.get_json(attempt.kept.envelope, list[File])
            found |= {Evidence(attempt.kept.address, listed=len(pages) > 1), *(Evidence(one.address) for one in pages)}
    digits = given.removeprefix("sha256:").lower()
    return {item for item in found if len(digits) >= 6 and item.address.startswith(f"sha256:{digits}")}


def _other_evidence(view: StoreView) -> Iterator[str]:
    yield from (file.address for decision in view.every_decision() for file in decision.files())
    for source in view.every_source(withdrawn=True):
        for capture in source.surviving_captures:
            for address in capture.file_lists:
                yield address
                yield from (file.address for file in view.blobs.get_json(address, list[File]))
        for address in source.replies.values():
            yield from (reply.address for reply in read_index(view.blobs, address).values())
    for past in view.revisions():
        for source in past.every_source(withdrawn=True):
            yield from (address for mapping in source.definition.applied for address in mapping.names)
