"""The claims of workers whose cited inputs have since been withdrawn or repaired.

Muniment cannot run a worker again, so such a claim stands as it was declared, and is marked. An input that a newer
release has merely succeeded was right when it was cited, and marks nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from muniment.explain.deliveries import in_hindsight
from muniment.model import tokens
from muniment.model.answers import StaleClaim, StaleInput
from muniment.model.decisions import Decision
from muniment.model.decisions.captures import WithdrawDecision
from muniment.model.decisions.corrections import digest
from muniment.model.state import Source
from muniment.resolve.attached import attached_rows
from muniment.resolve.claims import Claim, claim_of, interim_claims
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.ever import claims_ever
from muniment.resolve.find import gone_behind
from muniment.resolve.kinds import kind_of
from muniment.resolve.locators import FoundClaim, claims_named
from muniment.resolve.records import KeyHistory, Record, record_of
from muniment.resolve.token_sql import token_of
from muniment.resolve.view import StoreView
from muniment.store.tables import Shape, among, read_table
from muniment.support.engine import Database
from muniment.support.sql import quoted


class _Fate(NamedTuple):
    reason: Literal["withdrawn", "reissued", "corrected", "repaired"]
    detail: str


def stale_inputs(view: StoreView, claim: Claim) -> list[StaleInput]:
    """Of all that a worker cited for a claim or for its inputs, what has since been withdrawn or repaired."""
    cited = list(_cited_for(claim))
    if not cited or not _ever_repaired(view):
        return []
    return _Inputs(view, cited).stale(cited)


def stale_claims(view: StoreView) -> list[StaleClaim]:
    """The workers' claims, of any kind of entity, that stand although they have such an input."""
    citing = [(own, source, field) for own in view.kinds() for source, field in _citing_fields(own.sources())]
    if not citing or not _ever_repaired(view):
        return []
    standing = []
    with Database() as db:
        for own, source, field in citing:
            kind, value = kind_of(source), quoted(f"{field}.value")
            rows = db.rows(
                f"""SELECT DISTINCT entity, value, token, cited FROM (
                    SELECT entity, {value} AS value, {token_of(source, field)} AS token, {kind.rule_sql(field)}
                    FROM {attached_rows(db, own, source, Shape.of(source.definition, field))}
                    WHERE {value} <> '' AND entity IS NOT NULL AND {kind.citing_sql(field)}) ORDER BY ALL"""
            )
            for name, said, token, cited in rows:
                entity = str(Entity(source.definition.jurisdiction, name))
                standing.append((StaleClaim(entity, field, said, token, source.name, own.kind_name, inputs=[]), cited))
    inputs = _Inputs(view, {token for _, cited in standing for token in cited})
    return [replace(claim, inputs=found) for claim, cited in standing if (found := inputs.stale(cited))]


def count_stale(db: Database, view: StoreView, rows: str) -> int:
    """How many of these rows have the `token` of a worker's claim that has such an input."""
    if not _citing_fields(view.sources(withdrawn=True)) or not _ever_repaired(view):
        return 0
    claims = claims_ever(db, view, lambda source, field: kind_of(source).citing_sql(field))
    cites = f"(SELECT DISTINCT token, cited FROM {claims})"
    citing = db.rows(f"SELECT cited, count(*) FROM {rows} JOIN {cites} USING (token) GROUP BY cited")
    inputs = _Inputs(view, {token for cited, _ in citing for token in cited})
    return sum(count for cited, count in citing if inputs.stale(cited))


def _citing_fields(sources: Iterable[Source]) -> list[tuple[Source, str]]:
    return [
        (source, field)
        for source in sources
        for field in source.definition.fields
        if source.tables and kind_of(source).citing_sql(field)
    ]


def _ever_repaired(view: StoreView) -> bool:
    """False if all that ever happened is that releases were added, and no worker has had two rules for a field."""
    if any(islice(view.revisions(), 1, 2)):
        return True
    for ref in view.whole.sources:
        fields = [step.rule.field for step in view.store.source(ref.address).definition.steps]
        if len(set(fields)) < len(fields):
            return True
    return False


def _cited_for(claim: Claim) -> Iterator[str]:
    yield from claim.cited
    for item in claim.inputs:
        yield from _cited_for(item)


def _workers_claims(claim: Claim) -> Iterator[str]:
    """The tokens of the declared claims that one is derived from across records."""
    for item in claim.inputs:
        if not item.source:
            yield from _workers_claims(item)
        elif item.declared:
            yield item.token


class _Inputs:
    """What became of some cited claims, and of all that they cite in turn."""

    def __init__(self, view: StoreView, cited: Collection[str]) -> None:
        self._view = view.with_state(view.whole)  # which is not `exact`, so a purge of other evidence cannot stop it
        self._own: dict[str, StaleInput] = {}
        self._cites: dict[str, Sequence[str]] = {}
        waiting = set(cited)
        while waiting:
            self._cites |= dict.fromkeys(waiting, ())
            self._judge(waiting)
            waiting = {more for token in waiting for more in self._cites[token]} - self._cites.keys()

    def stale(self, cited: Iterable[str]) -> list[StaleInput]:
        """Those that these tokens lead to, the nearest first. What lies behind a stale one is not listed too."""
        paths: dict[str, list[str]] = {token: [] for token in cited}
        found, queue = [], list(paths)
        for token in queue:
            if token in self._own:
                found.append(replace(self._own[token], through=paths[token]))
                continue
            for further in self._cites[token]:
                if further not in paths:
                    paths[further] = [*paths[token], token]
                    queue.append(further)
        return found

    def _judge(self, cited: set[str]) -> None:
        left = {token for token in cited if not tokens.parse(token).mark}
        for token in cited - left:
            found = next(claims_named(self._view, token), None)
            if not found:
                self._note_purged(token)
            elif found.claim.decision:
                self._note(found.claim, self._of_correction(found), ())
            else:
                self._note(found.claim, self._of_derived(found), list(_workers_claims(found.claim)))
        for past in self._view.revisions():
            if not left:
                return
            for source, claims in _claims_of_records(past, left):
                records = _Records(self._view, source, claims)
                for claim in claims:
                    left.discard(claim.token)
                    self._note(claim, records.fate(claim), claim.cited)
        for token in left:
            self._note_purged(token)

    def _note(self, claim: Claim, fate: _Fate | None, cites: Sequence[str]) -> None:
        self._cites[claim.token] = cites
        if fate:
            self._own[claim.token] = StaleInput(claim.token, claim.field, claim.value, fate.reason, fate.detail)

    def _note_purged(self, token: str) -> None:
        """Old evidence may be purged with nothing wrong in it, so it counts only if it was withdrawn."""
        for _, source, capture in gone_behind(self._view, tokens.parse(token)):
            if fate := _withdrawal(self._view, source.name, capture.number):
                self._own[token] = StaleInput(token, "", "", fate.reason, fate.detail)

    def _of_correction(self, found: FoundClaim) -> _Fate | None:
        """One that lapsed because its source said something new was right until then."""
        claim, decisions = found.claim, found.view.decisions
        assert claim.decision
        if undo := decisions.undone.get(claim.decision.run):
            return _Fate("withdrawn", _in_words(undo))
        here = found.entity.jurisdiction
        made = decisions.every[here, decisions.survivor(*found.entity), claim.field]
        [own] = (one for one in made if one.decision.token(one.number) == claim.token)
        last = [one for one in made if one.said.value == own.said.value][-1]
        if last.correction.value != claim.value:
            return _Fate("corrected", _in_words(last.decision))
        return None

    def _of_derived(self, found: FoundClaim) -> _Fate | None:
        """What today's rules and decisions make of the captures that were known when it last stood."""
        then, claim, (here, entity) = found.view, found.claim, found.entity
        view = self._view.of_kind(then.kind)
        if fate := _correction(view, Entity(here, entity), claim):
            return fate
        if then.whole == view.whole:
            return None
        if claim.field not in view.fields:
            return _Fate("repaired", f"there is no longer a field {claim.field}")
        hindsight = in_hindsight(then, view, _with_reissues).on(then.as_of)
        entity = hindsight.decisions.survivor(here, entity)
        now = EntityResolver(hindsight, here, [entity], [claim.field]).stated(entity, claim.field)
        if now and now[0].value == claim.value:
            return None
        gives = f'"{now[0].value}"' if now else "nothing"
        return _Fate("repaired", f"with today's rules and decisions, what was published by then gives {gives}")


def _with_reissues(old: Source, new: Source) -> Source:
    """A source without its later releases, but with whatever has taken the place of an earlier one."""
    captures = [new.captures[table.capture] for table in old.tables]
    last = max((capture.order for capture in captures), default=("", "", 0))
    reissued = {capture.published for capture in captures if capture.status == "replaced"}
    tables = []
    for t, table in enumerate(new.tables):
        if new.capture_of(t).order <= last or new.capture_of(t).published in reissued:
            tables.append(table)
    return replace(new, tables=tuple(tables))


def _claims_of_records(view: StoreView, wanted: set[str]) -> Iterator[tuple[Source, list[Claim]]]:
    """By source, the claims that a view's tables hold with one of these tokens. Each table is read once."""
    positions: dict[str, set[int]] = defaultdict(set)
    for token in map(tokens.parse, wanted):
        positions[token.prefix].add(token.position)
    for source in {source.name: source for prefix in positions for source in view.located(prefix)}.values():
        claims = []
        for t, table in enumerate(source.tables):
            if own := positions.get(source.capture_of(t).prefix):
                where = among("position", pa.array(sorted(own), pa.int64()))
                for part in read_table(view.blobs, source.definition, table, t, Shape.whole(source.definition), where):
                    for record in map(record_of, part.to_pylist()):
                        claims += [
                            claim_of(source, record, name) for name in filter(record.value, source.definition.fields)
                        ]
                        claims += interim_claims(view.blobs, source, record)
        if named := [claim for claim in claims if claim.token in wanted]:
            yield source, named


class _Records:
    """What one source says today of the records that gave some claims."""

    def __init__(self, view: StoreView, was: Source, claims: Sequence[Claim]) -> None:
        self._was, self._now = was, view.source(was.name)
        self._view = view.of_kind(self._now.definition.kind)
        self._keys = sorted({claim.record.key for claim in claims if claim.record})

    @cached_property
    def _history(self) -> KeyHistory:
        return KeyHistory(self._view.blobs, self._now, self._keys)

    def fate(self, claim: Claim) -> _Fate | None:
        """None if it is as right as when it was stated."""
        assert claim.record
        capture = self._now.captures[self._was.capture_of(claim.record.t).number]
        if fate := _withdrawal(self._view, self._now.name, capture.number):
            return fate
        if claim.interim:
            return None
        if claim.field not in self._now.definition.fields:
            return _Fate("repaired", f"{self._now.name} no longer gives {claim.field}")
        reissued = capture.status == "replaced"
        rows = self._rows_at(claim.record.key, capture.number, capture.published if reissued else None)
        agreeing = [row for row in rows if row.value(claim.field) == claim.value]
        if not agreeing:
            gives = next((f'"{row.value(claim.field)}"' for row in rows if row.value(claim.field)), "nothing")
            if reissued:
                return _Fate("reissued", f"the file that took the place of {capture.name} gives {gives}")
            return _Fate("repaired", f"today's rules make {gives} of the same release")
        definition = self._now.definition
        for row in agreeing:
            name = self._view.decisions.attach(definition, row.key, row.entity)
            if name and (fate := _correction(self._view, Entity(definition.jurisdiction, name), claim)):
                return fate
        return self._stamped_again(claim) if definition.traits.repairs_by_capture else None

    def _rows_at(self, key: str, number: int, published: str | None) -> list[Record]:
        """A key's rows as a capture left them, or else as its reissue did."""
        now = self._now
        tables = [t for t, table in enumerate(now.tables) if table.capture == number]
        if published:
            tables = [t for t in range(len(now.tables)) if now.capture_of(t).published == published]
        versions = self._history.versions.get(key, {})
        reached = [t for t in versions if tables and t <= tables[-1]]
        return versions[max(reached)] if reached else []

    def _stamped_again(self, claim: Claim) -> _Fate | None:
        """A worker repairs a value by giving another for the same raw text, under another rule."""
        assert claim.record and claim.mapping
        _, rows = self._history.in_force(claim.record.key, self._view.as_of) or (None, [])
        for row in rows:
            if row.value(claim.field) in ("", claim.value):
                continue
            again = claim_of(self._now, row, claim.field)
            if again.mapping and again.mapping.version != claim.mapping.version and again.raw_text == claim.raw_text:
                return _Fate("repaired", f'its worker stamped "{again.value}" for the same text, by another rule')
        return None


def _withdrawal(view: StoreView, name: str, number: int) -> _Fate | None:
    source = view.source(name)
    if not (source.withdrawn or source.captures[number].status == "withdrawn"):
        return None
    decided = [one for one in view.decisions.standing_of(WithdrawDecision) if one.source == name]
    own = [one for one in decided if number in one.captures or not one.captures]
    return _Fate("withdrawn", _in_words(own[-1]) if own else f"{source.captures[number].name} no longer speaks")


def _correction(view: StoreView, entity: Entity, claim: Claim) -> _Fate | None:
    """A correction of that very value shows that it was wrong, even if a newer release has since made it lapse."""
    cell = entity.jurisdiction, view.decisions.survivor(*entity), claim.field
    made = [one for one in view.decisions.every.get(cell, ()) if one.said.value == digest(claim.value)]
    if made and made[-1].correction.value != claim.value:
        return _Fate("corrected", f'to "{made[-1].correction.value}", {_in_words(made[-1].decision)}')
    return None


def _in_words(decision: Decision) -> str:
    return f"by {decision.actor} in run {decision.run}: {decision.reason}"
