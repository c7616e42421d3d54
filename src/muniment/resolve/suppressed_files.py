"""Which stored files may hold a withheld cell. None is opened to find out, so it names too many."""

from collections.abc import Iterator

from muniment.model.captures import ERASED, Capture, File
from muniment.model.state import Source
from muniment.resolve.suppressed_words import withheld_texts
from muniment.resolve.suppression import PERSONAL, Suppression, place_of


def withheld_files(suppression: Suppression) -> set[str]:
    """The addresses of published files and pages, and of the documents that were filed with a decision."""
    latest, found = suppression.latest, set[str]()
    for source in suppression.sources:  # a lock may have kept them
        found.update(address for one in source.captures if one.redacted for address in one.redacted.files)
    suppression = _not_yet_erased(suppression)
    if not suppression:
        return found
    captures = {(capture.address, capture.redacted): capture for capture in withheld_captures(suppression)}
    for capture in captures.values():
        if capture.listed:
            found.update(file.address for file in latest.blobs.get_json(capture.address, list[File]))
        else:
            found.add(capture.address)
        if capture.redacted:
            found.update(copy.address for copy in capture.redacted.copies)
    for attempt in latest.store.attempts.every():  # nobody knows what the pages of a failed run say
        if attempt.kept and latest.blobs.exists(attempt.kept.envelope):
            found.update(page.address for page in latest.blobs.get_json(attempt.kept.envelope, list[File]))
    for decision in latest.every_decision():
        if suppression.is_named_by(decision):
            found.update(file.address for file in decision.files())
    return found


def _not_yet_erased(suppression: Suppression) -> Suppression:
    """Without the decisions that are carried out, and of whose cells none is left. A new mark may reach more."""
    latest = suppression.latest
    erasures = [one.erasure for one in latest.store.gone.erasures]
    done = {(one.suppression, item) for one in erasures for item in one.suppressed}
    erased = [one for one in suppression.decisions if all((one.run, item) in done for item in one.suppressed)]
    if not erased or set(withheld_texts(Suppression(latest, erased))) - {"", ERASED}:
        return suppression
    return Suppression(latest, [one for one in suppression.decisions if one not in erased])


def withheld_captures(suppression: Suppression) -> Iterator[Capture]:
    """Every capture of a source that has such cells, and any nearby that was never read, as a held one is not."""
    jurisdictions = {place.jurisdiction for place, own in suppression.entities.items() if own}
    nearby = [source for source in suppression.sources if source.definition.jurisdiction in jurisdictions]
    holding = {source.name for source in nearby if holds_withheld(suppression, source)}
    read = {source.capture_of(t).address for source in nearby for t in range(len(source.tables))}
    for source in nearby:
        yield from (one for one in source.surviving_captures if source.name in holding or one.address not in read)


def holds_withheld(suppression: Suppression, source: Source) -> bool:
    """Whether a source's files have a withheld cell, or cells about a person that no rule reads."""
    definition = source.definition
    asked = set(suppression.keys_of(source.name).values())
    if any(table.counts.rejected or table.counts.filtered for table in source.tables):  # such rows may be anyone's
        asked.update(suppression.entities.get(place_of(definition), {}).values())
    if any(suppression.cells(definition, fields).slots for fields in asked):
        return True
    if not any(PERSONAL in fields for fields in asked):
        return False
    has_prose = not definition.traits.runs_rules or bool(definition.options.pattern)
    return has_prose or any(table.unmapped for table in source.tables)
