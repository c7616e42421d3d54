"""Whether a project file is behind the store: whether building it would undo a run that its checkout has not seen.

Say a colleague's run changed the lookup table of roll.zone. A checkout that still has the table from before that run
would undo it, whatever else it has edited. So would one that has edited other lines of the old table. One that has
given the same line or setting a third value has made a choice of its own, and goes ahead.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import msgspec

from muniment.build import lines
from muniment.build.checkout import FIELDS, Checkout
from muniment.model.canonical import ADDRESS
from muniment.model.rules import MATCHED
from muniment.model.runs import STATE, Run
from muniment.model.state import FieldDefinition, SourceDefinition, State
from muniment.project.settings import place_of_field
from muniment.store import Store
from muniment.store.blobs import Blobs
from muniment.store.transaction import Transaction

_MEASURED = {"engine", "reader", "selection", "matching", "version", "match_version", "names", "mappings"}
"""The members that follow from the software or from other members, and are nobody's edit."""


class Undone(NamedTuple):
    """A run that a build would undo."""

    run: Run
    places: list[str]
    """In the project file: the settings that would go back."""


class _Place(NamedTuple):
    owner: str
    """A source's name, or FIELDS."""
    name: str


_FieldsByKind = Mapping[str, Sequence[FieldDefinition]]
_Settings = dict[_Place, dict[str, object]]
"""What is set at each place, by the path of each member."""


def undone(
    run: Transaction,
    checkout: Checkout,
    fields: _FieldsByKind,
    sources: Sequence[SourceDefinition],
    *,
    allowed: int,
) -> list[Undone]:
    """Return the runs that these definitions would undo, newest first. Those up to position `allowed` are left out."""
    in_store = [one for one in sources if one.name in run.sources]
    names = [one.name for one in in_store]
    edited = {one.name for one in in_store if run.sources[one.name].definition != one}
    mine = _settings(fields, sources, edited, names)
    stored = _stored(run.store, run.before, edited, names)
    # A field that only sources state stays for as long as they state it, so it is their field maps that count.
    kept = {place for place, field in _by_place(run.before.fields_by_kind).items() if not field.across}
    stored = {place: members for place, members in stored.items() if place in mine or place.name not in kept}
    differing = _differences(mine, stored)
    if not differing:
        return []

    # The last run that the checkout is known to have seen of each owner. A fresh clone has no such note.
    seen = {place.owner: checkout.last_run(place.owner) for place in differing}
    seen_by_all = min(last or 0 for last in seen.values())
    found = []
    for earlier in _redefining(run.store, max(allowed, seen_by_all)):
        unsure = None in seen.values()
        touched = set(earlier.sources).intersection(names if unsure else edited)
        before, after = (_stored(run.store, state, touched, names) for state in _around(run.store, earlier))
        changed = _differences(before, after)
        going_back = []
        for place in changed & differing:
            if (seen[place.owner] or 0) >= earlier.position:
                continue
            if _goes_back(run.store.blobs, mine.get(place), before.get(place), after.get(place), stored.get(place)):
                going_back.append(place.name)
        if going_back:
            found.append(Undone(earlier, sorted(going_back)))
        elif unsure and any(place in after for place in changed - differing):
            # A fresh clone that has this run's changes has those before it too.
            for owner in seen:
                if seen[owner] is None:
                    seen[owner] = earlier.position
        if all((last or 0) >= earlier.position for last in seen.values()):
            break
    return found


def _differences(one: _Settings, other: _Settings) -> set[_Place]:
    return {place for place in {*one, *other} if one.get(place) != other.get(place)}


def _redefining(store: Store, after: int) -> Iterator[Run]:
    """The builds since a position that may have changed a setting, newest first."""
    for run in store.ledger.about(STATE):
        if run.position <= max(after, 1):
            return
        if run.kind == "build" and (run.revised or run.rules or not run.captures):
            yield run


def _around(store: Store, run: Run) -> tuple[State, State]:
    """The states before and after a run."""
    return store.state(store.ledger.entry(run.position - 1).run.state), store.state(run.state)


_Members = Mapping[str, object] | None


def _goes_back(blobs: Blobs, mine: _Members, before: _Members, after: _Members, stored: _Members) -> bool:
    """Whether anything that a run changed at one place would be again as it was before the run."""
    if before is None or after is None:
        # The run added or removed the whole place.
        existed = before is not None
        return (mine is not None) == existed and (stored is not None) != existed
    if mine is None or stored is None:
        return False
    for member in {*before, *after}:
        versions = [side.get(member) for side in (mine, before, after, stored)]
        own, old, new, present = versions
        if old == new or own == present:
            continue
        if own == old:
            return True
        are_files = all(isinstance(version, str) and ADDRESS.fullmatch(version) for version in versions)
        if are_files and lines.undoes_any(*(lines.lines_of(blobs, str(version)) for version in versions)):
            return True
    return False


def _stored(store: Store, state: State, wanted: Collection[str], names: Sequence[str]) -> _Settings:
    """The settings of a state of the store."""
    definitions = [store.source(ref.address).definition for ref in state.sources if ref.name in wanted]
    order = [(ref.jurisdiction, ref.name) for ref in state.sources]
    return _settings(state.fields_by_kind, definitions, wanted, ()) | _order(order, names)


def _settings(
    fields: _FieldsByKind,
    sources: Sequence[SourceDefinition],
    wanted: Collection[str],
    names: Sequence[str],
) -> _Settings:
    """Of the fields, of the `wanted` sources, and of the order of the sources that `names` has."""
    found = {_Place(FIELDS, place): _members(field) for place, field in _by_place(fields).items()}
    for source in sources:
        if source.name not in wanted:
            continue
        members = _members(source)
        # These two are made from the field map.
        members.pop("attributes")
        members.pop("match.via.rule", None)
        found[_Place(source.name, f"sources.{source.name}")] = members
        for field, mapping in source.fields.items():
            within = f"fields.{field}"
            if source.match.via and field == MATCHED:
                within = source.match.via.by
            found[_Place(source.name, f"sources.{source.name}.{within}")] = _members(mapping)
    return found | _order([(source.jurisdiction, source.name) for source in sources], names)


def _by_place(fields: _FieldsByKind) -> dict[str, FieldDefinition]:
    return {place_of_field(kind, field.name): field for kind, own in fields.items() for field in own}


def _order(sources: Sequence[tuple[str, str]], names: Sequence[str]) -> _Settings:
    """For each two of a jurisdiction's sources, whether the first by name is written first."""
    known = set(names)
    written: dict[str, list[str]] = {}
    for jurisdiction, name in sources:
        if name in known:
            written.setdefault(jurisdiction, []).append(name)
    found: _Settings = {}
    for jurisdiction, own in written.items():
        if len(own) > 1:
            place = _Place(FIELDS, f"the order of the sources of {jurisdiction}")
            found[place] = {" ".join(sorted(pair)): pair[0] < pair[1] for pair in combinations(own, 2)}
    return found


def _members(definition: object) -> dict[str, object]:
    return dict(_flattened(msgspec.to_builtins(definition), ""))


def _flattened(members: Mapping[str, object], path: str) -> Iterator[tuple[str, object]]:
    for name, value in members.items():
        if name in _MEASURED:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{path}{name}.")
        else:
            yield path + name, value
