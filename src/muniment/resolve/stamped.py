"""What is particular to the claims of a source that a worker stamps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import msgspec

from muniment.model import stamps, tokens
from muniment.model.captures import Exchange
from muniment.model.layout import MEMBER_SPAN, TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.claims import Claim, claim_of
from muniment.resolve.records import Record
from muniment.store.blobs import Blobs
from muniment.store.tables import raw_name


class PagesOfRows:
    """The page that holds each row of a source's tables."""

    def __init__(self, blobs: Blobs, source: Source) -> None:
        self._source = source
        self.of = cache(lambda t: blobs.get_json(str(source.capture_of(t).envelope), list[Exchange]))

    def context(self, origin: int, step: Mapping) -> str:
        t, position = divmod(origin, TABLE_SPAN)
        declared, page = self._source.capture_of(t).stamps, self.of(t)[position // MEMBER_SPAN]
        assert declared
        return tokens.stamp_context(self._source.name, page.address, declared.occurrence, step.version, step.rule.field)


def read_interim(cell: str) -> list[stamps.Interim]:
    return msgspec.json.decode(cell, type=list[stamps.Interim]) if cell else []


def interim_claims(blobs: Blobs, source: Source, record: Record) -> Iterator[Claim]:
    """As if each were first stated in this row. One that was not has another token, and is found where it was."""
    definition, origin = source.definition, record.t * TABLE_SPAN + record.position
    for field, value, step, _ in read_interim(record.raw(definition.attributes.index(stamps.INTERIM))):
        cells = {
            f"{field}.value": value,
            f"{field}.origin": origin,
            f"{field}.context": PagesOfRows(blobs, source).context(
                origin, definition.steps_by_id[step[: stamps.STEP_ID]]
            ),
            raw_name(definition.attributes.index(stamps.value_cell(field))): value,
            raw_name(definition.attributes.index(stamps.step_cell(field))): step,
        }
        yield replace(claim_of(source, replace(record, cells=record.cells | cells), field), interim=True)
