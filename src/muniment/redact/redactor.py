"""All that takes the place of the blobs which hold what some suppressions withhold."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from muniment.acquire.replies import read_index
from muniment.build.spool import make_spool
from muniment.model.captures import ERASED, Capture, Exchange, Redaction
from muniment.model.erasure import Destroyed, Mention, RedactedCapture
from muniment.model.layout import row_of, slot_columns
from muniment.model.runs import Named
from muniment.model.state import Source, SourceDefinition, Table
from muniment.read.redacted import erased_rows, name_of_reading, rows_of
from muniment.redact.captures import CaptureId, CaptureRedactor, Left
from muniment.redact.tables import TableRedactor
from muniment.redact.targets import targets_of
from muniment.redact.texts import Search, Texts
from muniment.redact.typed import TypedRedactor, typed_values
from muniment.resolve.row_order import rank_rows
from muniment.resolve.suppression import Suppression
from muniment.resolve.telling_words import split_at_host
from muniment.store.replacing import with_replacements
from muniment.support.columns import whole
from muniment.support.work import Progress, scratch


class Redactor:
    """Works on a staged store. Afterwards `captures` and `replaced` are what an `Erasure` records."""

    def __init__(self, suppression: Suppression, position: int, progress: Progress) -> None:
        """`position` is that of the run which will record it."""
        self._suppression, self._position, self._progress = suppression, position, progress
        self._store, self._blobs = suppression.latest.store, suppression.latest.blobs
        self.targets = targets_of(suppression)
        for target in self.targets:
            target.refuse_what_identifies()
        self._cells = {text: column for target in self.targets for text, column in target.texts.items()}
        self.search = Search(self._blobs, self.targets, dict(typed_values(suppression)) | self._cells)
        self.replaced: dict[str, str] = {}
        self._tables = TableRedactor(self._store, self.replaced)
        self._redactions: dict[CaptureId, Redaction] = {}
        self._done: set[object] = set()
        """The states of a source share most of their captures and tables."""
        self.destroyed = Destroyed()
        self.mentions: list[Mention] = []

    @property
    def captures(self) -> list[RedactedCapture]:
        """Each capture that loses anything."""
        return [
            RedactedCapture(*name, redaction, self._tables.aligned.get(name, {}))
            for name, redaction in sorted(self._redactions.items())
        ]

    @property
    def new_keys(self) -> Mapping[str, str]:
        """For each key that was a hash of erased cells, the one that takes its place."""
        return self._tables.new_keys

    def redacted(self, source: Source) -> Source:
        """What is left of a source."""
        return with_replacements(source, self.captures, self.replaced)

    def redact_evidence(
        self, wanted: Callable[[str, Capture], bool], sources: Iterable[Source], *, looks_elsewhere: bool = False
    ) -> None:
        """Redact the captures that are `wanted`, and all that these states of their sources have made of them."""
        captures = CaptureRedactor(self._blobs, self.targets, self.search, wanted, self._progress)
        captures.redact(looks_elsewhere=looks_elsewhere)
        self.destroyed += Destroyed(cells=captures.cells)
        self.mentions += captures.mentions
        for name, left in captures.left.items():
            self._redactions[name] = self._redaction(left, self._ranks(name))
            if left.declarations:
                self._tables.aligned[name] |= left.declarations.replaced

        names = {name for name, _ in captures.left}
        every = list(sources)
        changing = [source for source in every if source.name in names]
        for source in changing:
            self._progress(f"{source.name}, redacting its tables", 0, None)
            for t, table in enumerate(source.tables):
                if (source.name, table.capture) in captures.left:
                    self._redact_table(source, t, captures.left[source.name, table.capture])
            for capture in source.surviving_captures:
                if (source.name, capture.number) in captures.left:
                    self._redact_beside(capture, captures.left[source.name, capture.number])
            self._redact_replies(source)
        for source in every:
            self._tables.rekey_lists(source)
        for source in changing:
            self._tables.merge_again(source, self.redacted)

    def redact_typed(self, *, all_text: bool) -> None:
        """Redact the decisions. It comes after `redact_evidence`, which finds the keys that change."""
        typed = TypedRedactor(
            self._suppression, self.search, self._tables, self.replaced, set(self._cells), all_text=all_text
        )
        typed.redact()
        self.destroyed += typed.destroyed
        self.mentions += typed.mentions

    def _ranks(self, name: CaptureId) -> dict[int, int]:
        """By position, the order of the rows that share a key, under the latest rules that have read a capture."""
        for source in self._suppression.sources:
            tables = [t for t, table in enumerate(source.tables) if (source.name, table.capture) == name]
            if tables:
                ranks = rank_rows(self._blobs, source, self._suppression.keys_of(source.name), tables[-1:])
                return {position: rank for (_, position), rank in ranks.items()}
        return {}

    def _redaction(self, left: Left, ranks: dict[int, int]) -> Redaction:
        earlier = left.capture.redacted or Redaction(0, (), (), "")
        copies = dict(left.copies)
        if left.capture.stamps:
            copies |= {copy.name: copy.address for copy in earlier.copies if copy.name not in left.files}
        redaction = Redaction(
            run=earlier.run,
            files=tuple(sorted(left.files.union(earlier.files))),
            copies=tuple(Named(name, address) for name, address in copies.items()),
            rows=self._blobs.put_json(sorted(left.rows.union(erased_rows(self._blobs, left.capture)))),
            ranks=tuple(sorted((dict(earlier.ranks) | ranks).items())),
        )
        # A held file that is offered again must not make a run each time.
        return earlier if redaction == earlier else replace(redaction, run=self._position)

    def _is_done(self, *name: object) -> bool:
        is_done = name in self._done
        self._done.add(name)
        return is_done

    def _redact_table(self, source: Source, t: int, left: Left) -> None:
        table, definition = source.tables[t], source.definition
        if self._is_done(source.name, table.capture, table.parts, table.seal, table.rejects, *table.columns.items()):
            return
        if left.declarations:
            changed = left.declarations.lost
            self._tables.redact(source, t, changed, partial(_declared_slots, definition, changed), {})
        elif lost := left.lost.get(name_of_reading(table.reader, table.layouts)):
            keys = self._keys_without(source, t, lost)
            self._tables.redact(source, t, lost, partial(_read_slots, table, lost), keys)
        self._tables.redact_rejects(table.rejects, table, left.rows, self._ids(source.name))

    def _ids(self, source: str) -> set[str]:
        own = (target for target in self.targets if target.definition.name == source)
        return {name for target in own for name in (*target.keys, *target.entities)}

    def _keys_without(self, source: Source, t: int, lost: Mapping[int, set[str]]) -> dict[int, str]:
        """By position, the key that the redacted copy gives each record whose own was a hash of an erased cell."""
        table, definition, rule = source.tables[t], source.definition, source.definition.match
        if rule.key or not table.parts:
            return {}
        hashed = {definition.attributes.index(name) for name in rule.content if name in definition.attributes}
        columns = {table.found[slot] for slot in hashed}
        columns |= {published for slot in table.layouts[0].slots for name, published in slot if name in columns}
        rows = [row for row, names in lost.items() if not rule.content or not columns.isdisjoint(names)]
        if not rows:
            return {}
        capture = replace(source.capture_of(t), redacted=self._redactions[source.name, table.capture])
        keys: dict[int, str] = {}
        with scratch() as folder:
            for part in make_spool(self._blobs, definition, capture, folder, recorded=table).parts:
                own = part.filter(pc.is_in(rows_of(table.layouts, whole(part["position"])), pa.array(rows, pa.int64())))
                keys.update(zip(own["position"].to_pylist(), own["key"].to_pylist(), strict=True))
        if rule.content:  # of a row's slots, only those that lost such a cell
            return {at: key for at, key in keys.items() if not hashed.isdisjoint(_read_slots(table, lost, at))}
        return keys

    def _redact_beside(self, capture: Capture, left: Left) -> None:
        """Why a capture was held may quote a cell, and a page's address may have a name in it."""
        if self._is_done(id(left), capture.hold, capture.envelope):
            return
        if capture.stamps:
            ids = {name for target in self.targets for name in (*target.keys, *target.entities)}
            self._tables.redact_rejects(capture.stamps.rejects, None, left.rows, ids)
        if capture.hold:
            reasons = self._blobs.get_json(capture.hold.reasons, list[str])
            said = Texts([*left.texts, *self._cells])
            self._replace_json(capture.hold.reasons, reasons, [said.taken_from(reason) for reason in reasons])
        if capture.envelope and capture.stamps:
            said = Texts(left.texts)
            pages = self._blobs.get_json(capture.envelope, list[Exchange])
            unread = left.declarations.unread if left.declarations else set()
            # A search for a name may have several pages, and not all of them have the record.
            redacted = [
                page.with_texts(_only_the_host if page.address in unread else said.taken_from_request) for page in pages
            ]
            self._replace_json(capture.envelope, pages, redacted)

    def _redact_replies(self, source: Source) -> None:
        """A geocoder's reply goes if it was asked only about an erased cell."""
        geocoded = {field for field, mapping in source.definition.fields.items() if mapping.rule.geocode}
        own = [target for target in self.targets if target.definition.name == source.name]
        if not any(geocoded & cells.fields for target in own for cells in set(target.keys.values())):
            return
        for address in source.replies.values():
            index = read_index(self._blobs, address)
            left = {query: reply for query, reply in index.items() if not self.search.unshared.within(query)}
            self._replace_json(address, index, left)

    def _replace_json(self, address: str, was: object, left: object) -> None:
        if left != was:
            self.replaced[address] = self._blobs.put_json(left)


def _read_slots(table: Table, lost: Mapping[int, set[str]], position: int) -> dict[int, str]:
    columns, in_slot = lost[row_of(table.layouts, position)], slot_columns(table.layouts, position)
    return {slot: ERASED for slot, name in enumerate(table.found) if name and in_slot.get(name, name) in columns}


def _declared_slots(
    definition: SourceDefinition, lost: Mapping[int, Mapping[str, str]], position: int
) -> dict[int, str]:
    left = lost[position]
    return {slot: left[names[-1]] for slot, names in enumerate(definition.attributes) if names[-1] in left}


def _only_the_host(text: str) -> str:
    """What is left of a part of a request, where nothing tells which of its words are the name."""
    host, rest = split_at_host(text)
    return host or (rest and ERASED)
