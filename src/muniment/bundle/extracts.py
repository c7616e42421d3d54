"""A stored source, cut down to what a bundle's claims need.

Each extract is built up from the members that it needs, so that one added to a stored type stays out by default.
"""

from collections.abc import Callable

from msgspec.structs import replace

from muniment.acquire.replies import read_index
from muniment.bundle.contents import SourceNeeds, TableNeeds
from muniment.bundle.format import SourceExtract
from muniment.model.captures import Capture, Exchange, Origin, Stamps
from muniment.model.layout import Layout
from muniment.model.names import PLACEHOLDER, Attribute
from muniment.model.rules import MatchRule, Slots
from muniment.model.state import Column, Counts, FieldDefinition, Links, Mapping, Source, SourceDefinition, Table
from muniment.model.withheld import WITHHELD

Enclose = Callable[[str, object], str]
"""Puts a value in the bundle as a JSON file of some name, and returns its address."""


def extract_of(needs: SourceNeeds, enclose: Enclose, *, whole_files: bool) -> SourceExtract:
    """The extract of a source. Its seals are still to be filled in."""
    source = needs.source
    definition = _definition(source.definition, needs)
    tables, captures = {}, {}
    for t, wanted in sorted(needs.tables.items()):
        table, capture = source.tables[t], source.capture_of(t)
        tables[t] = _table(table, definition, wanted, whole_files=whole_files)
        envelope = None
        if capture.stamps:  # its tokens name their pages
            envelope = enclose(f"sources/{source.name}/pages.json", _pages(wanted))
        captures[capture.number] = _capture(capture, tables[t], envelope)

    replies = {}
    for service, address in source.replies.items():
        index = read_index(needs.view.blobs, address) if needs.replies else {}
        # Many queries may have had the same reply, so it is the URL that tells them apart.
        used = {query: reply for query, reply in index.items() if reply.url in needs.replies}
        if used:
            replies[service] = enclose(f"rules/{source.name}/geocoded.json", used)
    return SourceExtract(
        definition=definition,
        tables=tables,
        captures=captures,
        seals={},
        rule_seals={},
        replies=replies,
        has_shares=bool(source.links and source.links.has_shares),
    )


def source_of(extract: SourceExtract) -> Source:
    """A source that can make the bundle's claims again. A placeholder stands for each table and capture left out."""
    no_capture = Capture(number=-1, address="", name=WITHHELD, size=0, collected="", acquirer="", run=0)
    no_table = replace(next(iter(extract.tables.values())), capture=-1)
    links = Links(step="", targets="", address="", matched=0, unmatched=0, ambiguous=0, has_shares=extract.has_shares)
    return Source(
        extract.definition,
        captures=tuple(extract.captures.get(number, no_capture) for number in range(max(extract.captures) + 1)),
        tables=tuple(extract.tables.get(t, no_table) for t in range(max(extract.tables) + 1)),
        links=links if extract.definition.match.via else None,
        replies=extract.replies,
    )


def selection_of(field: FieldDefinition) -> FieldDefinition:
    """A field with only what decides among its claims."""
    return FieldDefinition(
        field.name,
        field.type,
        unit=field.unit,
        prefer=field.prefer,
        goes_with=field.goes_with,
        derived_with=field.derived_with,
    )


def _definition(stored: SourceDefinition, needs: SourceNeeds) -> SourceDefinition:
    """Without notes, other fields' rules, the filter on records, or the names of other columns."""
    slots = stored.slots(*needs.fields)
    return SourceDefinition(
        name=stored.name,
        jurisdiction=stored.jurisdiction,
        mode=stored.mode,
        match=_match(stored.match, [stored.attributes[slot] for slot in slots]),
        match_version="",
        attributes=tuple(names if slot in slots else (WITHHELD,) for slot, names in enumerate(stored.attributes)),
        mappings=tuple(_shown(one, needs) for one in stored.mappings if one.rule.field in needs.fields),
        steps=tuple(needs.rules[one.version] for one in stored.steps if one.version in needs.rules),
        stamped=stored.stamped,
        combine=stored.combine,
        selection=stored.selection,
        licence=stored.licence,
        kind=stored.kind,
    )


def _match(stored: MatchRule, shown: list[Attribute]) -> MatchRule:
    """What gives a record its key and entity, and what names its columns in each slot."""
    match = MatchRule(stored.engine, key=stored.key, entity=stored.entity, via=stored.via, content=stored.content)
    if not stored.slots:
        return match
    used = {found for names in (*match.attributes, *shown) for name in names for found in PLACEHOLDER.findall(name)}
    fillings = tuple(tuple(pair for pair in filling if pair[0] in used) for filling in stored.slots.fillings)
    return replace(match, slots=Slots(fillings))


def _shown(mapping: Mapping, needs: SourceNeeds) -> Mapping:
    """A worker's field map only says where its cells are kept, so it is not among the rules that claims name."""
    return needs.rules.get(mapping.version) or Mapping(mapping.rule, mapping.version)


def _table(stored: Table, definition: SourceDefinition, wanted: TableNeeds, *, whole_files: bool) -> Table:
    layouts = stored.layouts
    if not whole_files:
        named = {name for names in (*definition.match.attributes, *definition.attributes) for name in names}
        layouts = tuple(_layout(layout, n in wanted.files or layout.paged, named) for n, layout in enumerate(layouts))
    slots = definition.slots(*definition.fields)
    return Table(
        capture=stored.capture,
        reading="",
        step="",
        reader=stored.reader,
        layouts=layouts,
        header=(),
        found=tuple(name if slot in slots else None for slot, name in enumerate(stored.found)),
        unmapped=(),
        complete=stored.complete,
        full=stored.full,
        counts=Counts(),
        parts=(),
        columns={field: Column("", "", (), stored.columns[field].convention) for field in definition.fields},
    )


def _layout(layout: Layout, is_needed: bool, named: set[str]) -> Layout:
    if is_needed:
        slots = tuple(tuple(pair for pair in slot if pair[0] in named) for slot in layout.slots)
        return replace(layout, times=(), numbers=(), note=None, slots=slots)
    return Layout(member=WITHHELD)


def _capture(stored: Capture, table: Table, envelope: str | None) -> Capture:
    origin = stamps = None
    if stored.origin:  # its query may decide how its pages are read
        origin = Origin(stored.origin.kind, urls=(), query=stored.origin.query)
    if declared := stored.stamps:
        stamps = Stamps(
            parts=(),
            layout=table.layouts[0],
            first=declared.first,
            occurrence=declared.occurrence,
            seen=declared.seen,
            whole=declared.whole,
            steps=declared.steps,
        )
    return Capture(
        number=stored.number,
        address=stored.address,
        # A worker's capture is named after its first page, which may be someone else's.
        name="its pages" if stamps else stored.name,
        size=stored.size,
        collected=stored.collected,
        acquirer="",
        run=stored.run,
        published=stored.published,
        occurrence=stored.occurrence,
        by=stored.by,
        listed=stored.listed,
        origin=origin,
        envelope=envelope,
        stamps=stamps,
    )


def _pages(wanted: TableNeeds) -> list[Exchange]:
    """A worker's pages up to the last that is needed, with only the names and addresses of those that are."""
    blank = Exchange(name=WITHHELD, address="", size=0, time="", method="", url="", loaded_url="", headers={})
    pages = [blank] * (max(wanted.files) + 1)
    for number, file in wanted.files.items():
        assert file
        pages[number] = replace(blank, name=file.name, address=file.address)
    return pages
