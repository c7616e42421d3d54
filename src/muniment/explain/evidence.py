"""Which stored bytes a token or an address stands for."""

from collections.abc import Iterator

from muniment.errors import InputError, NotFoundError
from muniment.model.state import TABLE_SPAN
from muniment.resolve.claims import Claim
from muniment.resolve.find import find_captures, find_claim
from muniment.resolve.moment import Moment


def find_evidence(moment: Moment, given: str) -> tuple[str, str | None]:
    """The address, and the licence of the source that it came from."""
    if given.strip().startswith("lin:"):
        found = dict(_behind(find_claim(moment, given).claim))
        if not found:
            raise NotFoundError("That is a correction, and no file came with it.", "`muniment why` gives its reason.")
    else:
        found = {capture.address: source.definition.licence for source, capture in find_captures(moment, given)}
        digits = given.removeprefix("sha256:").lower()
        if not found and len(digits) >= 6:
            found = {address: None for address in _other_evidence(moment) if address.startswith(f"sha256:{digits}")}
        if not found:
            raise NotFoundError(
                f'The store has no evidence "{given}".', "Give a token, or an address as `why` shows it."
            )
    if len(found) > 1:
        raise InputError("That leads to several files.", f"Ask for each by its address: {', '.join(found)}.")
    return next(iter(found.items()))


def _behind(claim: Claim) -> Iterator[tuple[str, str | None]]:
    if claim.source and claim.record:
        capture = claim.source.capture_of(claim.record.origin(claim.field) // TABLE_SPAN)
        yield capture.address, claim.source.definition.licence
    elif claim.decision:
        yield from ((file.address, None) for file in claim.decision.evidence)
    else:
        yield from (found for item in claim.inputs for found in _behind(item))


def _other_evidence(moment: Moment) -> Iterator[str]:
    yield from (file.address for decision in moment.decisions.all for file in decision.evidence)
    for past in moment.revisions():
        for source in past.sources(withdrawn=True):
            yield from (address for mapping in source.definition.mappings for address in mapping.rule.evidence)
