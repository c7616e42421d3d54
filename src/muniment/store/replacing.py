"""A source with the blobs that an erasure made in the place of those that it destroyed. No I/O."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from muniment.model.captures import Capture
from muniment.model.erasure import RedactedCapture, in_part
from muniment.model.state import Links, Source, Table


def with_replacements(source: Source, captures: Sequence[RedactedCapture], replaced: Mapping[str, str]) -> Source:
    """The source, naming none of the blobs that were destroyed. The arguments are those of an `Erasure`."""
    own = {one.number: one for one in captures if one.source == source.name}
    replacing = _Replacing(own, replaced)
    return replace(
        source,
        captures=tuple(map(replacing.capture, source.captures)),
        tables=tuple(map(replacing.table, source.tables)),
        links=source.links and replacing.links(source.links),
        references={field: replacing.links(links) for field, links in source.references.items()},
        replies={url: replaced.get(address, address) for url, address in source.replies.items()},
    )


class _Replacing:
    def __init__(self, captures: Mapping[int, RedactedCapture], replaced: Mapping[str, str]) -> None:
        self._captures = captures
        self._replaced = replaced

    def _now(self, address: str) -> str:
        return self._replaced.get(address, address)

    def links(self, links: Links) -> Links:
        return replace(links, address=self._now(links.address))

    def capture(self, capture: Capture) -> Capture:
        own = self._captures.get(capture.number)
        if not own or capture.is_gone:
            return capture
        if not capture.redacted or capture.redacted.run < own.redaction.run:
            capture = replace(capture, redacted=own.redaction)
        if capture.hold:
            capture = replace(capture, hold=replace(capture.hold, reasons=self._now(capture.hold.reasons)))
        if stamps := capture.stamps:
            parts = tuple(own.replaced.get(address, address) for address in stamps.parts)
            rejects = stamps.rejects and self._now(stamps.rejects)
            capture = replace(capture, stamps=replace(stamps, parts=parts, rejects=rejects))
        return replace(capture, envelope=capture.envelope and self._now(capture.envelope))

    def table(self, table: Table) -> Table:
        if table.merged and table.merged.rows in self._replaced:
            vanished = table.merged.vanished and self._now(table.merged.vanished)
            table = replace(table, merged=replace(table.merged, rows=self._now(table.merged.rows), vanished=vanished))
        if table.doubts in self._replaced:
            table = replace(table, doubts=self._now(str(table.doubts)))
        if table.vanished in self._replaced:
            table = replace(table, vanished=self._now(str(table.vanished)))
        own = self._captures.get(table.capture)
        if not own:
            return table

        def aligned(addresses: Sequence[str]) -> tuple[str, ...]:
            pairs = zip(table.parts, addresses, strict=False)  # a column may have no origins
            return tuple(own.replaced.get(in_part(part.records, address), address) for part, address in pairs)

        records, raw = aligned([part.records for part in table.parts]), aligned([part.raw for part in table.parts])
        parts = zip(table.parts, records, raw, strict=True)
        return replace(
            table,
            parts=tuple(replace(part, records=own_records, raw=own_raw) for part, own_records, own_raw in parts),
            columns={field: replace(column, values=aligned(column.values)) for field, column in table.columns.items()},
            rejects=table.rejects and self._now(table.rejects),
            seal=table.seal and replace(table.seal, secrets=self._now(table.seal.secrets)),
        )
