"""The runs that vouch for a bundle's evidence, and the proofs that the ledger has them."""

from base64 import b64encode
from bisect import bisect_left
from collections.abc import Callable, Collection

from muniment.bundle.bag import Bag
from muniment.bundle.contents import Contents
from muniment.model.runs import salt_of, salted
from muniment.model.state import Mapping, Source
from muniment.resolve.view import StoreView
from muniment.store import merkle
from muniment.store.ledger import Entry, Ledger

_LATER_RUNS = 100
"""A checkpoint from a seal's day can be checked, and so can one from at least this many runs after it."""


def run_that_added(view: StoreView, name: str, has: Callable[[Source], bool]) -> int:
    """A run that gave a source something which it has in this view. That run's entry lists it."""

    def source_has(then: StoreView) -> bool:
        return any(ref.name == name for ref in then.whole.sources) and has(then.source(name))

    return _turning_point(view, source_has)


def _turning_point(view: StoreView, holds: Callable[[StoreView], bool]) -> int:
    """A run after which something holds that did not before. Halving finds one even if there are several."""
    return 1 + bisect_left(range(1, view.position), True, key=lambda position: holds(view.earlier(position)))


def runs_of_evidence(contents: Contents) -> set[int]:
    """The runs that list the captures, rules and decisions that some claims need."""
    runs = {decision.run for decision in contents.decisions.values()}
    for needs in contents.sources.values():
        runs.update(needs.source.capture_of(t).run for t in needs.tables)
        runs.update(_run_of_rule(needs.view, needs.source.name, mapping) for mapping in needs.rules.values())
    runs.update(_run_of_rule_across(view, mapping) for view, mapping in contents.across.values())
    return runs


def salts_of_rules(view: StoreView, contents: Contents, runs: Collection[int]) -> dict[str, list[str]]:
    """By version, the salts under which these runs list the rules that some claims need."""
    versions = {*contents.across, *(version for needs in contents.sources.values() for version in needs.rules)}
    salts: dict[str, list[str]] = {}
    for run in (view.store.ledger.entry(position).run for position in sorted(runs)):
        if not run.secret:
            continue
        secret, listed = view.blobs.get(run.secret), {rule.address for rule in run.rules}
        for version in sorted(versions):
            if salted(secret, version) in listed:
                salts.setdefault(version, []).append(salt_of(secret, version))
    return salts


def _run_of_rule(view: StoreView, name: str, mapping: Mapping) -> int:
    return run_that_added(view, name, lambda source: mapping.version in (m.version for m in source.definition.applied))


def _run_of_rule_across(view: StoreView, mapping: Mapping) -> int:
    def has_rule(then: StoreView) -> bool:
        fields = (field for own in then.whole.fields_by_kind.values() for field in own)
        return any(field.across and field.across.version == mapping.version for field in fields)

    return _turning_point(view, has_rule)


def pack_run(bag: Bag, ledger: Ledger, position: int, head: Entry) -> None:
    """Write a run's entry, and the proof that the ledger's latest checkpoint includes it."""
    nodes = merkle.prove_inclusion(ledger.subtree, position - 1, head.run.position)
    proof = [b64encode(node).decode() for node in nodes]
    lines = ["c2sp.org/tlog-proof@v1", f"index {position - 1}", *proof, "", head.checkpoint]
    bag.write(f"data/ledger/run-{position}.json", [ledger.entry(position).leaf])
    bag.write(f"data/ledger/run-{position}.tlog-proof", ["\n".join(lines).encode()])


def runs_after(ledger: Ledger, positions: Collection[int], head: Entry) -> dict[int, list[str]]:
    """The hashes of some runs after each of these. With them, a checkpoint that was kept at the time can be checked."""
    later: dict[int, list[str]] = {}
    for first in sorted(positions):
        day, later[first] = ledger.entry(first).run.time[:10], []
        for position in range(first + 1, head.run.position + 1):
            entry = ledger.entry(position)
            if position in positions or (position > first + _LATER_RUNS and entry.run.time[:10] != day):
                break
            later[first].append(merkle.leaf_hash(entry.leaf).hex())
    return later
