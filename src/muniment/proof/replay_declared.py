"""Replaying claims that a worker declared.

A worker's code is never run. That leaves whether it said this, and whether the bytes say what it quoted.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.stamped import stamped_spool
from muniment.model import stamps, tokens
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.proof.quotes import misquotes
from muniment.proof.replayer import Replayer
from muniment.resolve.claims import Claim
from muniment.resolve.kinds.declared import PagesOfRows
from muniment.store.tables import Shape, raw_columns, raw_name, read_table
from muniment.support.work import scratch


class DeclaredReplayer(Replayer):
    """Claims are compared with the worker's stored declarations, and their raw text with its pages."""

    def check_claims(self, t: int, claims: Sequence[Claim], *, sparse: bool) -> dict[str, str]:
        if sparse:  # a bundle may have the pages, but never the declarations
            return self._misquoted_singly(t, claims)
        positions = [tokens.parse(claim.token).position for claim in claims]
        rows = self._declarations(t, positions)
        said, pages = {row["position"]: row for row in rows.to_pylist()}, PagesOfRows(self.blobs, self.source)
        fields = sorted({claim.field for claim in claims})
        misquoted = misquotes(self.blobs, self.source, t, rows, fields, self.findings)
        wrong = {}
        for claim, position in zip(claims, positions, strict=True):
            assert claim.mapping
            context = pages.context(t * TABLE_SPAN + position, claim.mapping)
            if position not in said or not self._is_as_declared(claim, said[position], context):
                wrong[claim.token] = f"For {claim.field}, the worker declared something else."
            elif problem := misquoted.get((claim.field, position)):
                wrong[claim.token] = problem
        return wrong

    def check_table(self, t: int, fields: list[str]) -> dict[str, str]:
        definition = self.source.definition
        shape = Shape(slots=definition.slots(*fields))
        parts = read_table(self.blobs, definition, self.source.tables[t], t, shape)
        rows = pa.concat_tables([shape.schema.empty_table(), *parts])
        found = misquotes(self.blobs, self.source, t, rows, fields, self.findings, most=1)
        return {field: problem for (field, _), problem in found.items()}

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

    def _misquoted_singly(self, t: int, claims: Sequence[Claim]) -> dict[str, str]:
        wrong, pages = {}, PagesOfRows(self.blobs, self.source).of(t)
        for claim in claims:
            assert claim.record
            if not self.blobs.exists(pages[claim.record.position // MEMBER_SPAN].address):
                continue
            raw = {name: [text] for name, text in claim.record.cells.items() if name.startswith("raw.")}
            row = pa.table({"position": [tokens.parse(claim.token).position], **raw})
            for problem in misquotes(self.blobs, self.source, t, row, [claim.field], self.findings).values():
                wrong[claim.token] = problem
        return wrong
