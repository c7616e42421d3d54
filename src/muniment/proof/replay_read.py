"""Replaying claims that a rule read: read the record from the stored bytes, run the stored rule, and make the token."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.acquire.replies import Replies
from muniment.build.erased_twins import with_twins_in_place
from muniment.build.known_records import with_known_keys
from muniment.build.spool import make_spool
from muniment.model import tokens
from muniment.model.captures import File
from muniment.model.layout import row_of
from muniment.model.reports import Problem
from muniment.proof.findings import Findings
from muniment.proof.replay_passages import misquotation, passage_of, with_passages
from muniment.proof.replayer import Replayer
from muniment.read.redacted import erased_rows
from muniment.resolve.claims import Claim
from muniment.resolve.kinds.read import ReadClaims
from muniment.rules.evaluate import Evaluator
from muniment.rules.keys import are_twins
from muniment.store.tables import raw_columns, raw_name
from muniment.support.columns import texts, whole
from muniment.support.work import scratch


class ReadReplayer(Replayer):
    """Everything that a token covers is made again from the bytes."""

    def check_claims(self, t: int, claims: Sequence[Claim], *, sparse: bool) -> dict[str, str]:
        capture = self.source.capture_of(t)
        if sparse and not self._has_files(t):
            rows = self._as_claimed(claims)
        else:
            rows = self._read_again(t, claims, sparse)
        entities: dict[int, str] = {}
        made: dict[str, dict[int, tuple[str, str]]] = {claim.field: {} for claim in claims}
        if rows:
            rows = with_passages(rows, claims)
            named = pc.coalesce(rows["entity"], rows["key"])
            entities = dict(zip(rows["position"].to_pylist(), named.to_pylist(), strict=True))
            made = {field: self._values_and_tokens(t, field, rows) for field in made}
        wrong = {}
        for claim in claims:
            value, token = made[claim.field].get(tokens.parse(claim.token).position, ("", ""))
            if token != claim.token:
                other = f'"{value}", not "{claim.value}"' if value != claim.value else "another key or raw text"
                wrong[claim.token] = f"For {claim.field}, the bytes of {capture.name} give {other}."
            elif problem := self._misquotation(claim, sparse):
                wrong[claim.token] = problem
            elif not sparse and claim.record and claim.record.t == t and not self.source.definition.match.via:
                entity = entities.get(claim.record.position, claim.record.entity)
                if entity != claim.record.entity:
                    wrong[claim.token] = f"In the bytes of {capture.name}, its record is about {entity}."
        return wrong

    def check_table(self, t: int, fields: list[str]) -> dict[str, str]:
        return {}  # building it again starts from the bytes

    def _misquotation(self, claim: Claim, sparse: bool) -> str | None:
        passage = passage_of(claim)
        if passage and sparse and not self.blobs.exists(passage.address):
            lack = "Its document is not enclosed. Give it with --with."
            self.findings.add(Findings(unchecked=[Problem(claim.field, lack)]))
            return None
        return misquotation(self.blobs, claim)

    def _has_files(self, t: int) -> bool:
        """Whether a bundle has the published bytes of a table's records."""
        capture = self.source.capture_of(t)
        if not self.blobs.exists(capture.address):
            return False
        return not capture.listed or any(
            self.blobs.exists(file.address) for file in self.blobs.get_json(capture.address, list[File])
        )

    def _as_claimed(self, claims: Sequence[Claim]) -> pa.Table:
        """The rows as a bundle gives them. Its script has checked them against their seal."""
        blank = dict.fromkeys(map(raw_name, range(len(self.source.definition.attributes))), "")
        rows: dict[int, dict[str, object]] = {}
        for claim in claims:
            record = claim.record
            assert record
            row = rows.setdefault(
                record.position, {"position": record.position, "key": record.key, "entity": record.entity, **blank}
            )
            row.update({name: record.cells[name] for name in raw_columns(self.source.definition, claim.field)})
        return pa.Table.from_pylist(list(rows.values()))

    def _read_again(self, t: int, claims: Sequence[Claim], sparse: bool) -> pa.Table | None:
        """The rows at these claims' positions, as the bytes give them."""
        blobs, definition, capture = self.blobs, self.source.definition, self.source.capture_of(t)
        listed = blobs.get_json(capture.address, list[File]) if sparse and capture.listed else []
        present = {file.address for file in listed if blobs.exists(file.address)}
        lacks_pages = len(present) < len(listed)
        if lacks_pages:  # how a source writes its dates shows only in the whole of it
            definition = replace(definition, match=replace(definition.match, effective=None, confidence=None))
        positions = pa.array([tokens.parse(claim.token).position for claim in claims])
        table = self.source.tables[t]
        keeps_known_keys = t > 0 and bool(definition.match.content)
        has_earlier_tables = table.is_intact and not sparse
        with scratch() as folder:
            spool = make_spool(blobs, definition, capture, folder, recorded=table, only=present or None)
            parts = spool.parts
            if keeps_known_keys and has_earlier_tables:
                conventions = {field: column.convention for field, column in table.columns.items()}
                parts = with_known_keys(blobs, self.source.first(t), parts, conventions).parts
                parts = with_twins_in_place(parts, spool.reading.twin_numbers.get(definition.match_version, {}))
            found = [part.filter(pc.is_in(part["position"], positions)) for part in parts]
        if not found:
            return None
        rows = pa.concat_tables(found)
        if keeps_known_keys and not has_earlier_tables:
            return _with_claimed_keys(rows, claims, only_of_twins=False)
        if definition.match.numbers_twins and (erased := set(erased_rows(blobs, capture))):
            # The cells that told it from its twin may be gone.
            own = [one for one in claims if row_of(table.layouts, tokens.parse(one.token).position) in erased]
            rows = _with_claimed_keys(rows, own, only_of_twins=True)
        # A bundle lacks the filter and the other columns, which decide the order of twins that are not wholly alike.
        is_partial = lacks_pages or (sparse and bool(definition.match.content))
        if rows and definition.match.numbers_twins and is_partial:
            return _with_claimed_keys(rows, claims, only_of_twins=True)
        return rows

    def _values_and_tokens(self, t: int, field: str, rows: pa.Table) -> dict[int, tuple[str, str]]:
        """By position, what the stored rule makes of each row."""
        source = self.source
        raw = [whole(rows[name]) for name in raw_columns(source.definition, field)]
        evaluator = Evaluator(self.blobs, source.definition.fields[field], Replies(self.blobs, source.replies))
        values = evaluator.run(raw, len(rows), source.tables[t].columns[field].convention).values
        prefix, context = tokens.prefix_of(source.capture_of(t).address), ReadClaims(source).context(t, field)
        columns = [column.to_pylist() for column in (rows["position"], rows["key"], *raw, values)]
        made = {}
        for position, *items in zip(*columns, strict=True):
            made[position] = items[-1], tokens.make(prefix, position, context, items)
        return made


def _with_claimed_keys(rows: pa.Table, claims: Sequence[Claim], *, only_of_twins: bool) -> pa.Table:
    """Which twin a record is shows only in the whole capture, and which earlier record it is only in earlier ones."""
    claimed = {tokens.parse(claim.token).position: claim.record.key for claim in claims if claim.record}
    keys = []
    for position, key in zip(rows["position"].to_pylist(), rows["key"].to_pylist(), strict=True):
        given = claimed.get(position, key)
        keys.append(key if only_of_twins and not are_twins(key, given) else given)
    return rows.set_column(rows.column_names.index("key"), "key", texts(keys))
