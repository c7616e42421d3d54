"""Answers for a reader who may see no personal or unmapped cell, and nothing that a person typed as a reason.

Each answer is made anew from the members that are named here, so one that is added later stays out until it is named.
A sentence that was put together elsewhere is shown only where its kind is known to quote nothing secret.
"""

from collections import Counter
from typing import Any, TypeVar

from msgspec.structs import replace

from muniment.explain.secrecy import Secrecy
from muniment.model import answers as a
from muniment.model import overviews as o
from muniment.model import reports as r
from muniment.model.decisions.base import RecordDecision
from muniment.model.decisions.captures import CaptureDecision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.layout import slot_columns
from muniment.model.names import find_column, fold
from muniment.model.rules import MATCHED
from muniment.model.withheld import WITHHELD
from muniment.resolve.claims import Claim
from muniment.resolve.marks import Secret
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView

A = TypeVar("A", bound=a.Answer)

_PLAIN_DECISIONS = ("approve", "dismiss", "merge", "split", "retain", "hold", "revert", "suppress")
_PLAIN_ENDINGS = ("replaced", "vanished", "blank", "match", "rule", "reader", "reissued", "selection", "restated")
_PLAIN_SILENCES = ("blank", "withdrawn", "unmatched", "purged", "not-yet-effective")


def _only(answer: A, kept: str, /, **screened: Any) -> A:
    """An answer with the members that are named in `kept` as they were, and with the `screened` ones."""
    return type(answer)(**{name: getattr(answer, name) for name in kept.split()}, **screened)


def _unless(secret: object, text: str | None) -> Any:
    """The text, or the word that it is withheld. Where there was none, there is nothing to withhold."""
    if secret and text:
        return WITHHELD
    return text


def _without_place(locator: a.Locator) -> a.Locator:
    """A worker may say where a record is in any words."""
    if "place" in locator:
        return locator | {"place": WITHHELD}
    return locator


class Withholding:
    """Each method returns what may be shown of one kind of answer."""

    def __init__(self, secrecy: Secrecy) -> None:
        self._secrecy = secrecy

    def why(self, answer: a.Why) -> a.Why:
        """A claim, with its inputs, members and rivals."""
        kind, field = answer.kind, answer.field
        secret = (
            self._secret(kind, field, answer.token) if answer.reason not in ("purged", "erased") else Secret.NOTHING
        )
        public = bool(answer.capture and self._secrecy.is_public(str(answer.source), answer.capture.address))
        locators = list(map(_without_place, answer.locators)) if secret else answer.locators
        if self._secrecy.follows_secret(kind, field) and not (answer.rule and answer.rule.name == "correction"):
            answer = _without_other_entities(answer)
        refers = None if secret is Secret.VALUE else answer.refers
        return _only(
            answer,
            "entity kind field unit reason status basis source licence effective effective_from confirmed "
            "selection other_record disputes shared_by",
            value=_unless(secret is Secret.VALUE, answer.value),
            token=_unless(secret, answer.token),
            link=self._link(answer, public),
            capture=self._capture(answer.capture, answer.source),
            file=answer.file and self._file(answer.file, answer, public),
            locator=next(iter(locators), None),
            locators=locators,
            raw=dict.fromkeys(answer.raw, WITHHELD) if secret else answer.raw,
            rule=answer.rule and self._rule(answer.rule, secret),
            inputs=list(map(self.why, answer.inputs)),
            competing=list(map(self.why, answer.competing)),
            silent=[self._silence(one, kind, field) for one in answer.silent],
            match=answer.match and self._match(answer.match, answer.source),
            decisions=list(map(self._decision, answer.decisions)),
            ended=self._ending(answer.ended, kind, field, answer.source),
            retired=self._retirement(answer.retired),
            formerly=[_only(one, "entity until run", detail=WITHHELD) for one in answer.formerly],
            over=self._over(answer, secret),
            refers=refers and _only(refers, "kind entity", decisions=list(map(self._decision, refers.decisions))),
            stale=list(map(self._stale_input, answer.stale)),
            citation=answer.citation if not secret and self._is_public_passage(answer.citation) else None,
        )

    def _is_public_passage(self, citation: a.Citation | None) -> bool:
        return bool(citation and self._secrecy.is_public(citation.document, citation.address))

    def shown(self, answer: a.Shown) -> a.Shown:
        """Every field of an entity."""
        return _only(
            answer,
            "entity kind",
            fields={name: self.why(one) for name, one in answer.fields.items()},
            records=list(map(self._record, answer.records)),
            retired=self._retirement(answer.retired),
        )

    def history(self, answer: a.History, kind: str) -> a.History:
        """The claims, through time, of an entity of this kind."""
        kept = "field source effective first_stated last_confirmed preferred unit interpreted corrected"
        spans = []
        for span in answer.history:
            is_secret = self._secret(kind, span.field, span.token)
            screened = {
                "ended": self._ending(span.ended, kind, span.field, span.source),
                "revised": self._ending(span.revised, kind, span.field, span.source),
                "raw": {} if is_secret else span.raw,
                "file": self._name(span.file, span.source),
            }
            spans.append(self._stated(span, kind, span.field, kept, **screened))
        return _only(answer, "entity purged cut_short", history=spans)

    def conflicts(self, answer: a.Conflicts) -> a.Conflicts:
        """That sources disagree about a personal value is shown, and what they say is not."""
        conflicts = []
        for one in answer.conflicts:
            sides = (one.winner, *one.losers)
            winner, *losers = (self._stated(side, one.kind, one.field, "source effective") for side in sides)
            conflicts.append(_only(one, "entity kind field selection", winner=winner, losers=losers))
        return _only(answer, "count by_field", conflicts=conflicts)

    def diff(self, answer: a.Diff) -> a.Diff:
        """What changed between two runs."""
        changes = []
        for one in answer.changes:
            kept = "source capture published unit"
            before, after = (self._stated(side, one.entity_kind, one.field, kept) for side in (one.before, one.after))
            changes.append(_only(one, "entity entity_kind field kind causes", before=before, after=after))
        kept = "before after values tokens_only by_cause values_by_cause by_field selected"
        return _only(answer, kept, changes=changes)

    def quarantine(self, answer: a.Quarantine) -> a.Quarantine:
        """In a row that is not a record, any cell may have slipped into the place of the key."""
        counts = Counter[tuple[str | None, str | None, str, str | None]]()
        for group in answer.by_reason:
            reason = _unless(self._may_quote(group.kind, group.field), group.reason)
            counts[group.source, group.field, reason, group.kind] += group.count
        items = []
        for one in answer.items:
            secret = self._may_quote(one.kind, one.field)
            items.append(
                _only(
                    one,
                    "source kind field capture locator",
                    file=self._name(one.file, one.source),
                    reason=_unless(secret, one.reason),
                    entity=one.entity if one.field else None,
                    key=_unless(not one.field or one.source in self._secrecy.keyed, one.key),
                    raw=dict.fromkeys(one.raw, WITHHELD) if secret else one.raw,
                )
            )
        by_reason = [
            a.QuarantineCount(source, field, reason, count, kind)
            for (source, field, reason, kind), count in counts.items()
        ]
        return _only(answer, "count", by_reason=by_reason, items=items)

    def health(self, answer: o.Health) -> o.Health:
        """A guard's reason may quote any cell, and a lapse the values on both sides of it."""
        pending = answer.pending
        held = [
            _only(one, "source capture", name=self._name(one.name, one.source), reasons=[WITHHELD], advice=WITHHELD)
            for one in pending.held
        ]
        lapsed = [
            _only(
                one,
                "entity field",
                why=WITHHELD,
                decision=self._decision(one.decision),
                value=_unless(self._may_quote(one.decision.entity_kind, one.field), one.value),
            )
            for one in pending.lapsed
        ]
        return _only(
            answer,
            "entities fields kinds sources",
            pending=_only(
                pending,
                "unmatched_by_reason dangling_counts stale_count",
                held=held,
                lapsed=lapsed,
                unassigned=list(map(self._record, pending.unassigned)),
                unmatched=list(map(self._record, pending.unmatched)),
                dangling=list(map(self._dangling, pending.dangling)),
                ailing=list(map(self._status, pending.ailing)),
            ),
            quarantine=self.quarantine(answer.quarantine),
            conflicts=self.conflicts(answer.conflicts),
        )

    @property
    def _has_marks(self) -> bool:
        """Then a rule or a source's filter may name someone, and its version would confirm a guess at the name."""
        return privacy_of(self._secrecy.view).has_marks

    def log(self, answer: r.Log) -> r.Log:
        """What a run is `about` may be a reason, or the name of a recipient."""
        runs = [
            _only(
                run,
                "position id kind actor time sources captures software root",
                rules=[replace(rule, address=_unless(self._has_marks, rule.address)) for rule in run.rules],
                decisions=list(map(self._decision, run.decisions)),
                about=_unless(not run.kind.startswith("tiles"), run.about),
            )
            for run in answer.runs
        ]
        return r.Log(runs, list(map(self._status, answer.ailing)))

    def arrival(self, answer: o.Arrival) -> o.Arrival:
        """A guard's reason may quote any cell, and so would a comparison of releases."""
        return _only(
            answer,
            "source number address values_stand status follows_another",
            name=self._name(answer.name, answer.source),
            held_because=[WITHHELD] if answer.held_because else [],
            advice=None,
            comparable=False,
        )

    def replayed(self, answer: r.Replayed) -> r.Replayed:
        """For a claim that has no secret. A failure may quote whatever was found in its place."""
        return _only(
            answer,
            "result ok reproduced declared attested token value",
            failures=[r.Problem(one.what, WITHHELD) for one in answer.failures],
            unchecked=[r.Problem(one.what, WITHHELD) for one in answer.unchecked],
            notes=[WITHHELD for _ in answer.notes],
        )

    def excerpts(self, answer: o.Excerpts, view: StoreView, claim: Claim) -> o.Excerpts:
        """For a claim that has no secret, and the view that holds it."""
        record, row = answer.record, answer.looked_up
        if record and claim.source:
            capture = claim.source.capture_of(claim.first_stated[0])
            if not self._secrecy.is_public(claim.source.name, capture.address):
                record = _with_columns(record, _mapped_columns(record, view, claim))
        if row:
            row = _with_columns(row, {cell.column for cell in row.cells if cell.used or cell.key})
        return o.Excerpts(record, row, [WITHHELD for _ in answer.misquoted])

    def _secret(self, kind: str | None, field: str, token: str | None) -> Secret:
        if not token:
            return Secret.NOTHING
        return self._secrecy.of_token(kind, field, token)

    def _may_quote(self, kind: str | None, field: str | None) -> bool:
        """Whether what is said about a field, or with none about a whole row, may quote a secret."""
        return not field or not self._secrecy.is_plain(kind, field)

    def _stated(self, claim: Any, kind: str | None, field: str, kept: str, **screened: Any) -> Any:
        """Any answer that has a `value` and its `token`."""
        secret = self._secret(kind, field, claim.token)
        value = _unless(secret is Secret.VALUE, claim.value)
        return _only(claim, kept, value=value, token=_unless(secret, claim.token), **screened)

    def _over(self, answer: a.Why, secret: Secret) -> a.Over | None:
        """An aggregate with a secret lists no members: which of them counted, or was taken, tells of their values."""
        if not answer.over or secret:
            return None
        if not answer.token and not self._secrecy.has_plain_tokens(answer.kind, answer.field):
            return None
        kept = "entity values tokens counted picked failed source locator"
        members = [_only(one, kept, file=self._name(one.file, one.source)) for one in answer.over.members]
        return _only(answer.over, "kind reference tied", members=members)

    def _stale_input(self, stale: a.StaleInput) -> a.StaleInput:
        """How it was repaired may quote a value, or a person's reason."""
        secret = self._secrecy.of_any_token(stale.token)
        return _only(
            stale,
            "field reason",
            token=_unless(secret, stale.token),
            value=_unless(secret is Secret.VALUE, stale.value),
            detail=WITHHELD,
            through=[_unless(self._secrecy.of_any_token(token), token) for token in stale.through],
        )

    def _dangling(self, dangling: r.Dangling) -> r.Dangling:
        secret = self._may_quote(dangling.kind, dangling.field)
        value, reason = _unless(secret, dangling.value), _unless(secret, dangling.reason)
        return _only(dangling, "kind entity field refers_to", value=value, reason=reason)

    def _name(self, name: str | None, source: str | None) -> Any:
        """The name of one of a source's captures or pages."""
        return _unless(self._secrecy.is_named_by_requests(source), name)

    def _capture(self, capture: a.CaptureInfo | None, source: str | None) -> a.CaptureInfo | None:
        if not capture:
            return None
        kept = "address published collected occurrence run reader encoding separator redacted"
        return _only(capture, kept, name=self._name(capture.name, source), partial=_unless(True, capture.partial))

    def _link(self, answer: a.Why, public: bool) -> str | None:
        requested = answer.file and answer.link in (answer.file.canonical_url, answer.file.loaded_url)
        link: str | None = _unless(answer.source in self._secrecy.linked or (requested and not public), answer.link)
        return link

    def _file(self, file: a.FileInfo, answer: a.Why, public: bool) -> a.FileInfo:
        """A request may have been a search for a name."""
        if public:
            return file
        return _only(
            file,
            "address method fetched verbatim",
            name=self._name(file.name, answer.source),
            url=_unless(True, file.url),
            body=_unless(True, file.body),
            loaded_url=_unless(True, file.loaded_url),
            canonical_url=_unless(True, file.canonical_url),
            headers=dict.fromkeys(file.headers, WITHHELD),
        )

    def _rule(self, rule: a.RuleInfo, secret: Secret) -> a.RuleInfo:
        """A rule for a personal cell may name the people that it masks, and its table's row tells what was found."""
        reply = rule.reply and a.TableInfo(WITHHELD, WITHHELD)  # it is named by its request
        if not secret:
            return _only(rule, "name version steps table rate notes evidence", reply=reply)
        return _only(
            rule,
            "name",
            version=WITHHELD,
            steps=[WITHHELD] if rule.steps else [],
            table=rule.table and a.TableInfo(rule.table.name, WITHHELD),
            rate=rule.rate and a.TableInfo(rule.rate.name, WITHHELD, detail=WITHHELD),
            reply=reply,
            notes=_unless(True, rule.notes),
            evidence=[a.TableInfo(one.name, WITHHELD) for one in rule.evidence],
        )

    def _match(self, match: a.MatchInfo, source: str | None) -> a.MatchInfo:
        key = _unless(source in self._secrecy.keyed, match.key)
        return _only(
            match,
            "by confidence entities own_share",
            version=_unless(self._has_marks, match.version),
            key=key,
            claims=list(map(self.why, match.claims)),
        )

    def _record(self, record: a.RecordInfo) -> a.RecordInfo:
        secret_place = self._may_quote(record.kind, record.field or MATCHED)
        return _only(
            record,
            "source entity kind field reason",
            key=_unless(record.source in self._secrecy.keyed, record.key),
            candidates=[_unless(secret_place, entity) for entity in record.candidates],
            located=_unless(secret_place, record.located),
        )

    def _silence(self, silence: a.Silence, kind: str, field: str) -> a.Silence:
        secret = self._may_quote(kind, field)
        of_own_cell = silence.reason == "quarantined" and silence.raw
        of_own_key = silence.reason == "vanished" and silence.capture
        is_by_rule = silence.detail.startswith(a.NO_VALUE_BY_RULE)  # which quotes nothing
        plain = silence.reason in _PLAIN_SILENCES or of_own_cell or of_own_key
        return _only(
            silence,
            "source reason locator",
            capture=self._capture(silence.capture, silence.source),
            detail=_unless((secret or not plain) and not is_by_rule, silence.detail),
            raw={name: _unless(secret, text) for name, text in silence.raw.items()},
        )

    def _ending(self, ending: a.Ending | None, kind: str, field: str, source: str | None) -> a.Ending | None:
        if not ending:
            return None
        by_decision = ending.run and self._secrecy.view.run(ending.run).decisions
        quotes = self._may_quote(kind, field) or self._secrecy.is_named_by_requests(source)
        secret = quotes or by_decision or ending.reason not in _PLAIN_ENDINGS
        return _only(ending, "reason date run", detail=_unless(secret, ending.detail))

    def _retirement(self, retired: a.Retirement | None) -> a.Retirement | None:
        if not retired:
            return None
        return _only(retired, "successors", decision=self._decision(retired.decision))

    def _decision(self, info: a.DecisionInfo) -> a.DecisionInfo:
        return _only(
            info,
            "run run_id kind actor time reverted_by effective entity_kind",
            summary=self._summary(info),
            reason=WITHHELD,
            evidence=[a.TableInfo(WITHHELD, WITHHELD) for _ in info.evidence],
        )

    def _summary(self, info: a.DecisionInfo) -> str:
        if info.kind in _PLAIN_DECISIONS:
            return info.summary
        view = self._secrecy.view
        for decision in map(view.store.decision, view.run(info.run).decisions):
            if isinstance(decision, CaptureDecision) and not self._secrecy.is_named_by_requests(decision.source):
                return info.summary
            if isinstance(decision, RecordDecision) and decision.source not in self._secrecy.keyed:
                return info.summary
            if isinstance(decision, CorrectDecision):
                first, *others = decision.corrections
                if others or not self._may_quote(decision.entity_kind, first.field):  # several are only counted
                    return info.summary
                kind = f"{info.entity_kind} " if info.entity_kind else ""
                return f"corrected {replace(first, value=WITHHELD).describe(kind)}"
        return f"decided to {info.kind} {WITHHELD}"

    def _status(self, status: r.SourceStatus) -> r.SourceStatus:
        """A failed attempt's error may quote a cell, a request or a reply."""
        kept = "name jurisdiction state last_publication expect last_attempt outcome actor"
        return _only(status, kept, problems=[WITHHELD], next_step=_unless(True, status.next_step))


def _without_other_entities(answer: a.Why) -> a.Why:
    """To name the entity that a personal reference leads to, or a decision about it, is to give its value."""
    own = [item for item in answer.inputs if (item.kind, item.entity) == (answer.kind, answer.entity)]
    return replace(answer, inputs=own, match=None, decisions=[])


def _mapped_columns(record: o.Excerpt, view: StoreView, claim: Claim) -> set[str]:
    """The columns of a claim's record that a field or its key reads, and that are not personal."""
    source = claim.source
    assert source
    definition, (t, position) = source.definition, claim.first_stated
    if definition.traits.pages_read_apart:
        quoted = claim.raw_text.values()
        return {cell.column for cell in record.cells if cell.used and cell.text in quoted}
    columns = {source.column_name(t, slot, position) for slot in definition.slots(*definition.fields)}
    header = [cell.column for cell in record.cells]
    in_slot = slot_columns(source.tables[t].layouts, position)
    for attribute in definition.match.identifying:
        if (index := find_column(tuple(in_slot.get(name, name) for name in attribute), header)) is not None:
            columns.add(header[index])
    personal = privacy_of(view).columns(source)
    return {column for column in columns if fold(column) not in personal}


def _with_columns(excerpt: o.Excerpt, columns: set[str]) -> o.Excerpt:
    """With only these cells, and none of its neighbours': a neighbour may be a row that was filtered out, or ragged."""
    cells = []
    for cell in excerpt.cells:
        if cell.column in columns:
            cells.append(cell)
        else:
            cells.append(o.ExcerptCell(cell.column, WITHHELD, used=False, key=False))
    neighbours = [o.Neighbour(row.number, [WITHHELD] * len(cells)) for row in excerpt.neighbours]
    return _only(excerpt, "reader number box", cells=cells, neighbours=neighbours)
