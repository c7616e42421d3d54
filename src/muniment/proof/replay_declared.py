"""Replaying claims that a worker stamped.

Each is held to what the worker declared, and its quotations to the bytes. Then it is made again from the published
cells, if it has no rule or its rule is a stored function of them. One that comes out the same is reproduced. Any other
stays the worker's word and is no failure, since a worker never promises that its rule is all that it did.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.stamped import stamped_spool
from muniment.model import stamps, tokens
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.stamps import has_no_rule
from muniment.proof.quotes import Examined, examine
from muniment.proof.remake import Remaker
from muniment.proof.replayer import Replayer
from muniment.resolve.claims import Claim
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.store.tables import Shape, raw_columns, raw_name, read_table
from muniment.support.columns import whole
from muniment.support.work import scratch


class DeclaredReplayer(Replayer):
    """Claims are compared with the worker's stored declarations, and their raw text with its pages."""

    def check_claims(self, t: int, claims: Sequence[Claim], *, sparse: bool) -> dict[str, str]:
        wrong = {}
        if sparse:  # a bundle may have the pages, but never the declarations or the code
            pages = PagesOfRows(self.blobs, self.source).of(t)
            claims = [claim for claim in claims if self.blobs.exists(pages[_position(claim) // MEMBER_SPAN].address)]
        else:
            wrong = dict(self._undeclared(t, claims))
        if not claims:
            return wrong
        fields = sorted({claim.field for claim in claims})
        found = examine(self.blobs, self.source, t, self._rows_of(claims, fields), fields, self.findings)
        wrong = {claims[number].token: problem for (_, number), problem in found.misquoted.items()} | wrong
        if sparse:
            found = found._replace(readable=[(step, rows) for step, rows in found.readable if has_no_rule(step.rule)])
        for _, ids in self._remade(found):
            self.remade_tokens.update(claims[number].token for number in ids.to_pylist())
        return wrong

    def check_table(self, t: int, fields: list[str]) -> dict[str, str]:
        definition = self.source.definition
        shape = Shape(slots=definition.slots(*fields))
        parts = read_table(self.blobs, definition, self.source.tables[t], t, shape)
        rows = pa.concat_tables([shape.schema.empty_table(), *parts])
        found = examine(self.blobs, self.source, t, rows.append_column("id", rows["position"]), fields, self.findings)
        remade = list(self._remade(found))
        for field in fields:
            self.remade_positions[field] = pa.chunked_array([ids for own, ids in remade if own == field], pa.int64())
        return {field: problem for (field, _), problem in sorted(found.misquoted.items(), reverse=True)}

    def _remade(self, found: Examined) -> Iterator[tuple[str, pa.Array]]:
        """For each rule, its field and the ids of the rows whose values it makes again."""
        for step, rows in found.readable:
            ids, values, *cells = map(whole, rows.columns)
            remaker = Remaker(self.blobs, self.source.name, step, self.trust, self.findings)
            yield step.rule.field, ids.filter(remaker.gives(values, cells))

    def _rows_of(self, claims: Sequence[Claim], fields: list[str]) -> pa.Table:
        """A row for each claim, with the cells of its own field, and its index as its `id`."""
        columns: dict[str, Sequence[object]] = {"id": range(len(claims)), "position": list(map(_position, claims))}
        for field in fields:
            for name in raw_columns(self.source.definition, field):
                columns[name] = [one.record.cells[name] if one.record and one.field == field else "" for one in claims]
        return pa.table(columns)

    def _undeclared(self, t: int, claims: Sequence[Claim]) -> Iterator[tuple[str, str]]:
        """The token of each claim that is not as the worker declared it, with that problem."""
        positions = list(map(_position, claims))
        said = {row["position"]: row for row in self._declarations(t, positions).to_pylist()}
        pages = PagesOfRows(self.blobs, self.source)
        for claim, position in zip(claims, positions, strict=True):
            assert claim.mapping
            context = pages.context(t * TABLE_SPAN + position, claim.mapping)
            if position not in said or not self._is_as_declared(claim, said[position], context):
                yield claim.token, f"For {claim.field}, the worker declared something else."

    def _declarations(self, t: int, positions: list[int]) -> pa.Table:
        declared, wanted = self.source.capture_of(t).stamps, pa.array(positions)
        assert declared
        with scratch() as folder:
            parts = stamped_spool(self.blobs, self.source.definition, declared, folder).parts
            return pa.concat_tables(part.filter(pc.is_in(part["position"], wanted)) for part in parts)

    def _is_as_declared(self, claim: Claim, row: dict[str, object], context: str) -> bool:
        assert claim.record
        definition, cells = self.source.definition, claim.record.cells
        names = raw_columns(definition, claim.field)
        if claim.interim:  # its value and its step are in the cell of interim values
            names = [raw_name(definition.attributes.index(stamps.INTERIM)), *names[2:]]
        return cells[f"{claim.field}.context"] == context and all(row[name] == cells[name] for name in ("key", *names))


def _position(claim: Claim) -> int:
    return tokens.parse(claim.token).position
