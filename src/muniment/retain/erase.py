"""What an erasure would destroy, and what keeps it from doing so. `workflows/erasing.py` carries it out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muniment.model.citations import is_added
from muniment.model.decisions.retention import HoldDecision
from muniment.model.decisions.suppressions import SuppressDecision, Suppressed
from muniment.model.erasure import Erasure, Mention
from muniment.model.state import Source
from muniment.proof.inventory import Inventory
from muniment.redact.redactor import Redactor
from muniment.resolve.suppressed_cells import SuppressedCells
from muniment.resolve.suppressed_prose import prose_captures, text_of
from muniment.resolve.suppressed_words import withheld_texts
from muniment.resolve.suppression import Place, Suppression
from muniment.resolve.telling_words import TellingWords
from muniment.resolve.view import StoreView
from muniment.retain.holds import protected
from muniment.retain.purge import needed, quoting_plans, refuse_retained
from muniment.store import Store
from muniment.store.failed_runs import kept_blobs
from muniment.store.tables import Shape, raw_name, read_tables
from muniment.support.errors import InputError, ProtectedError
from muniment.support.work import Progress


class Blocked(NamedTuple):
    """Some of the entities of a request, and why they cannot be erased yet."""

    suppressed: tuple[Suppressed, ...]
    why: str


class ErasurePlan(NamedTuple):
    """An erasure whose new blobs are on the store's stage, and every blob that the store needs after it."""

    erasure: Erasure
    after: Inventory
    mentions: list[Mention]
    jurisdictions: set[str]


def held_entities(view: StoreView, request: SuppressDecision) -> Iterator[Blocked]:
    """The entities of a request whose erasure would reach one that is under a hold."""
    for hold in _holds(view):
        if not hold.source and (items := _reaching(view, request, request.suppressed, hold)):
            yield Blocked(items, _under(view, hold))


def _holds(view: StoreView) -> list[HoldDecision]:
    holds = {one.run: one for own in view.kinds_ever_decided() for one in own.decisions.standing_of(HoldDecision)}
    return list(holds.values())


def _reaching(
    view: StoreView, request: SuppressDecision, items: Sequence[Suppressed], hold: HoldDecision
) -> tuple[Suppressed, ...]:
    """Few of a long list are held, so it is halved until they are found."""
    reached = Suppression(view, [replace(request, suppressed=tuple(items))]).entities
    if hold.entity not in reached.get(Place(hold.entity_kind, str(hold.jurisdiction)), {}):
        return ()
    if len(items) == 1:
        return tuple(items)
    half = len(items) // 2
    return _reaching(view, request, items[:half], hold) + _reaching(view, request, items[half:], hold)


def _under(view: StoreView, hold: HoldDecision) -> str:
    """It does not repeat the hold's reason, which may name the person."""
    held = hold.source or f"{hold.kind_in_words(view)}{hold.held}"
    return f"{held} is under a hold by {hold.actor}. If that has ended, run `muniment revert {hold.run}`."


def kept_whole(view: StoreView, erasure: Erasure) -> str | None:
    """Why the captures that an erasure would redact must stay as they are, if any must."""
    named = {(one.source, one.number) for one in erasure.captures}
    for hold in _holds(view):
        if hold.source and not named.isdisjoint(protected(view, hold)):
            return _under(view, hold)
    for name, number in sorted(named, reverse=True) if view.state.retain_years else ():
        source = view.source(name)
        try:
            refuse_retained(view.store, source, source.captures[number], view.state.retain_years or 0)
        except ProtectedError as error:
            return f"{error.problem} {error.advice}"
    return None


def named_in_prose(view: StoreView, request: SuppressDecision, erasure: Erasure) -> str | None:
    """Why an erasure must wait for a document to go, if it must.

    Others' tokens cover its passages, so it cannot be redacted. And with the cells gone, nothing could withhold them.
    """
    suppression = Suppression(view, [request])
    words = TellingWords(withheld_texts(suppression))
    redacted = {(one.source, one.number) for one in erasure.captures}
    prose = {(source.name, one.number): (source, one) for source, one in prose_captures(suppression.sources)}
    naming = set()
    for (name, number), (source, capture) in prose.items():
        if (name, number) not in redacted and words.are_spelled_in(text_of(view.blobs, source, capture)):
            naming.add(f"{name}#{number + 1}")
    for source in suppression.sources:
        naming.update(f"{source.name}#{number + 1}" for number in _quoting(suppression, source, words))
    if not naming:
        return None
    return (
        f"A document has the same text, and cannot be redacted. Withdraw {', '.join(sorted(naming))}, "
        "purge them together, and give the project those files without it."
    )


def _quoting(suppression: Suppression, source: Source, words: TellingWords) -> Iterator[int]:
    """The numbers of a source's captures that cite a passage for a cell that is to go, or one that has its text."""
    definition = source.definition
    if not definition.cites:
        return
    going = suppression.of_source(source)
    slots = [slot for slot, names in enumerate(definition.attributes) if is_added(names[0])]
    every = dict.fromkeys(range(len(source.tables)))
    for rows in read_tables(suppression.latest.blobs, source, every, Shape(slots=slots)):
        for row in rows.to_pylist():
            own = going.get(row["key"], SuppressedCells()).slots
            cells = {slot: row[raw_name(slot)] for slot in slots if row[raw_name(slot)]}
            if own.intersection(cells) or words.are_spelled_in(" ".join(cells.values()).replace("\\n", " ")):
                yield source.tables[row["t"]].capture


def survey(view: StoreView, request: SuppressDecision, reason: str, progress: Progress, all_text: bool) -> ErasurePlan:
    """Make all that would take the place of what a request erases. The view's store must be staged."""
    store, suppression = view.store, Suppression(view, [request])
    redactor = Redactor(suppression, view.position + 1, progress)
    redactor.redact_evidence(lambda *_: True, _every_state(view, suppression), looks_elsewhere=True)
    redactor.redact_typed(all_text=all_text)
    captures = redactor.captures
    entities = {
        (*place, redactor.new_keys.get(entity, entity)) for place, own in suppression.entities.items() for entity in own
    }
    erasure = Erasure(
        reason=redactor.search.texts.without_their_words(reason),
        suppression=request.run,
        suppressed=request.suppressed,
        entities=tuple(sorted(entities)),
        captures=tuple(captures),
        replaced=redactor.replaced,
        subjects=tuple(quoting_plans(view, {one.source for one in captures})),
        destroyed=redactor.destroyed,
    )
    after = needed(store.reopened(supposing=erasure))
    for one in captures:
        for address in after.blobs.keys() & one.redaction.files:
            name = view.source(one.source).captures[one.number].name
            raise InputError(
                f"The bytes of {name} ({one.source}) are also {after.blobs[address]}, so they cannot be destroyed.",
                "Nothing was erased. The entity can still be suppressed.",
            )
    mentions = [*redactor.search.mentions(), *redactor.mentions, *_in_rules(view, suppression, redactor)]
    jurisdictions = {place.jurisdiction for place in suppression.entities}
    return ErasurePlan(erasure, after, list(dict.fromkeys(mentions)), jurisdictions)


def _every_state(view: StoreView, suppression: Suppression) -> list[Source]:
    """Each state that each source has had, in the jurisdictions concerned and wherever their files are shared."""
    here = {place.jurisdiction for place in suppression.entities}
    refs = [ref for past in view.past() for ref in past.whole.sources]
    prefixes = {prefix for ref in refs if ref.jurisdiction in here for prefix in view.store.prefixes(ref).split()}
    near = (ref for ref in refs if ref.jurisdiction in here or prefixes.intersection(view.store.prefixes(ref).split()))
    return [view.store.source(address) for address in dict.fromkeys(ref.address for ref in near)]


def _in_rules(view: StoreView, suppression: Suppression, redactor: Redactor) -> Iterator[Mention]:
    """A rule's version covers its text and its tables, and everyone's tokens cover that. So they cannot change."""
    rules = {one.version: (source.name, one) for source in suppression.sources for one in source.definition.applied}
    for name, mapping in rules.values() if redactor.search.rare else ():
        where = f"the rule for {name}.{mapping.rule.field}"
        yield from redactor.search.mention(where, "its settings", repr(mapping.rule))
        for address, file in mapping.names.items():
            yield from redactor.search.mention(where, file, view.blobs.get(address).decode(errors="replace"))


def spared(store: Store, jurisdictions: set[str]) -> set[str]:
    """The blobs of the failed runs of sources elsewhere. Nobody knows whom the pages of any other name."""
    elsewhere = {ref.name for ref in StoreView.at(store).whole.sources if ref.jurisdiction not in jurisdictions}
    return {address for sources, kept in kept_blobs(store) if elsewhere.issuperset(sources) for address in kept}
