"""Which stored files go into a bundle as they are, and the list of all that it holds of what was published or typed."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from muniment.bundle.contents import Contents, SourceNeeds
from muniment.bundle.openings import Opening, Openings
from muniment.explain import words
from muniment.explain.excerpt import count_records
from muniment.model.answers import FileInfo
from muniment.model.canonical import short
from muniment.model.captures import Capture, File
from muniment.model.citations import Edition
from muniment.model.decisions import Decision
from muniment.model.decisions.corrections import CorrectDecision
from muniment.model.erasure import REDACTED_FILES
from muniment.model.layout import MEMBER_SPAN, row_of, slot_columns
from muniment.model.names import fold
from muniment.model.reports import Disclosed, Enclosure
from muniment.model.seals import ENTITY, KEY
from muniment.model.state import Mapping, Source
from muniment.resolve.privacy import Privacy
from muniment.resolve.view import StoreView
from muniment.support.errors import ErasedError, counted

_PLACES = 10


class StoredFiles:
    """The blobs that a bundle encloses whole."""

    def __init__(self, view: StoreView, contents: Contents, *, whole_files: bool) -> None:
        self._view = view
        self._whole_files = whole_files
        self.paths: dict[str, str] = {}
        """A folder and a name for each address."""
        self.listed: list[Enclosure] = []
        self.left_out: dict[str, None] = {}
        self.discloses: dict[str, Disclosed] = {}
        """By address. Several sources may read one file."""
        self._rows_needed: dict[str, set[int]] = defaultdict(set)
        self.decisions: list[str] = []
        """The addresses of those that are enclosed whole."""
        self._public: dict[int, bool] = {}
        for needs in contents.sources.values():
            for t in needs.tables:
                self._add_published(needs, t)
            for mapping in needs.rules.values():
                self._add_read_by_rule(needs.source, mapping)
            for edition in needs.editions:
                self._add_edition(needs.view, edition)
            for url, address in needs.replies.items():
                reply = Enclosure("reply", f"a geocoder's reply to {url}", needs.source.name)
                self._add(address, f"rules/{needs.source.name}/geocoder-{short(address, 8)}.json", reply)
        for mapping in contents.withheld_rules:
            self.left_out[f"the text of the rule for {mapping.rule.field}"] = None
        for address, decision in contents.decisions.items():
            self._add_decision(address, decision, contents.corrections.get(address, ()))

    def has_whole(self, needs: SourceNeeds) -> bool:
        """Whether a source's published files are enclosed."""
        if any(needs.source.capture_of(t).redacted for t in needs.tables):
            return False
        if self._whole_files:
            return True
        if id(needs) not in self._public:
            privacy, source = Privacy(needs.view), needs.source
            self._public[id(needs)] = all(privacy.is_public(source, source.capture_of(t)) for t in needs.tables)
        return self._public[id(needs)]

    def _add(self, address: str, path: str, item: Enclosure | None = None) -> None:
        self.paths.setdefault(address, path)
        if item and item not in self.listed:
            self.listed.append(item)

    def _add_edition(self, view: StoreView, edition: Edition) -> None:
        document = view.source(edition.document)
        captures = [one for one in document.surviving_captures if one.address == edition.address]
        if captures and (self._whole_files or Privacy(view).is_public(document, captures[0])):
            path = f"evidence/{edition.document}/{edition.date}/{edition.name}"
            self._add(edition.address, path, Enclosure("file", edition.name, edition.document))
        else:
            self.left_out[edition.name] = None

    def _add_published(self, needs: SourceNeeds, t: int) -> None:
        source, capture = needs.source, needs.source.capture_of(t)
        if not self.has_whole(needs):
            self.left_out[REDACTED_FILES if capture.redacted else "the published files"] = None
            if capture.listed and None in needs.tables[t].files.values():
                self._add_list(source, capture)  # a shapefile's record is spread over files, and this has their hashes
            return
        for file in needs.tables[t].files.values():
            self._add_capture(source, capture, file)
            self._add_disclosed(needs, t, file)

    def _add_capture(self, source: Source, capture: Capture, file: FileInfo | None) -> None:
        """Add one file of a capture where that is enough, or else all."""
        folder = f"evidence/{source.name}/{capture.date}"
        listed = self._view.blobs.get_json(capture.address, list[File]) if capture.listed else []
        if file:
            files = [File(file.name, file.address)]
            files += [one for one in listed if capture.origin and one.name == "metadata.json"]
        else:
            files = listed or [File(capture.name, capture.address)]
        for one in files:
            self._add(one.address, f"{folder}/{one.name}", Enclosure("file", one.name, source.name))
        if listed:
            self._add_list(source, capture)
        if capture.envelope and self._whole_files:
            requests = Enclosure("list", f"the requests that fetched {capture.name}", source.name)
            self._add(capture.envelope, f"{folder}/requests.json", requests)

    def _add_list(self, source: Source, capture: Capture) -> None:
        item = Enclosure("list", f"the names and hashes of the files in {capture.name}", source.name)
        self._add(capture.address, f"evidence/{source.name}/{capture.date}/files.json", item)

    def _add_disclosed(self, needs: SourceNeeds, t: int, file: FileInfo | None) -> None:
        """Note what a file gives away beyond the rows that it is there for. A row counts once, whatever its slots."""
        source, wanted = needs.source, needs.tables[t]
        table, capture = source.tables[t], source.capture_of(t)
        address = (file or capture).address
        positions = [position for position in wanted.positions if wanted.files[position // MEMBER_SPAN] == file]
        self._rows_needed[address].update(row_of(table.layouts, position) for position in positions)
        is_a_part = file and (file.address != capture.address or source.definition.traits.pages_read_apart)
        rows = None
        if is_a_part or source.definition.match.slots:
            rows = count_records(needs.view, source, t, min(positions))
        if rows is None:
            rows = table.counts.records + table.counts.rejected + table.counts.filtered
        disclosed = Disclosed(
            source=source.name,
            file=(file or capture).name,
            other_records=max(0, rows - len(self._rows_needed[address])),
            licence=source.definition.licence,
            unmapped_columns=list(table.unmapped),
        )
        if earlier := self.discloses.get(address):
            unmapped = [name for name in earlier.unmapped_columns if name in table.unmapped]
            licence = earlier.licence or disclosed.licence
            disclosed = replace(disclosed, source=earlier.source, licence=licence, unmapped_columns=unmapped)
        self.discloses[address] = disclosed

    def _add_read_by_rule(self, source: Source, mapping: Mapping) -> None:
        """A rule's Python is the rule itself. Any other file that it reads may be about other people."""
        if blanks := mapping.rule.null:  # its version cannot be checked without them
            listed = f"the {counted(len(blanks), 'text')} that the rule for {mapping.rule.field} takes for a blank"
            if (item := Enclosure("list", listed, source.name)) not in self.listed:
                self.listed.append(item)
        for address, name in mapping.names.items():
            path = f"rules/{source.name}/{name}"
            if mapping.rule.code and name.endswith(".py"):
                self._add(address, path, Enclosure("code", name, source.name))
            elif self._whole_files:
                self._add(address, path, Enclosure("file", name, source.name))
            else:
                self.left_out[name] = None

    def _add_decision(self, address: str, decision: Decision, numbers: Collection[int]) -> None:
        """Of corrections, only those with these numbers are disclosed, and they go by their seal."""
        files, folder = list(decision.files()), f"decisions/run-{decision.run}"
        if isinstance(decision, CorrectDecision) and (address in self._view.blobs.replaced or not self._whole_files):
            items = decision.corrections
            if items[0].line and decision.evidence[0] in files:
                files.pop(0)
                self.left_out[f"the table of corrections of run {decision.run}"] = None
            # A document that was filed for several entities may speak of any of them.
            entities = decision.entities()
            if files and {entities[number - 1] for number in numbers} != set(entities):
                self.left_out[f"{counted(len(files), 'document')} of run {decision.run}"] = None
                files = []
        elif address in self._view.blobs.replaced:
            problem = f"The proof needs the decision of run {decision.run} as it was made, and its reason was erased."
            raise ErasedError(problem, f"Run `muniment revert {decision.run}`, and make that decision again.")
        else:
            self.decisions.append(address)
            made = f"the decision of run {decision.run}, with its reason: {decision.describe(self._view)}"
            self._add(address, f"{folder}.json", Enclosure("decision", made))
        mask = self._view.blobs.mask
        if mask and not self._whole_files and any(mask.has_file(file.address) for file in files):
            self.left_out[f"{counted(len(files), 'document')} of run {decision.run}"] = None
            files = []
        for file in files:
            document = Enclosure("document", f"{file.name}, filed with the decision of run {decision.run}")
            self._add(file.address, f"{folder}/{file.name}", document)


def sealed_enclosures(view: StoreView, contents: Contents, openings: Openings) -> list[Enclosure]:
    """An item for each group of cells that a bundle discloses of a seal."""
    items: list[Enclosure] = []
    for (address, t), opening in openings.of_records.items():
        items += _records(contents.sources[address], t, opening)
    for (address, version, kind), opening in openings.of_rows.items():
        needs = contents.sources[address]
        rows = kind.rows(view.blobs, needs.rules[version])
        positions = sorted(opening.positions[0])
        item = Enclosure(
            "row",
            rows.name,
            count=len(positions),
            places=[f"{rows.counts} {position % MEMBER_SPAN}" for position in positions[:_PLACES]],
            columns=list(opening.groups[0]),
            sealed=_time_sealed(view, opening),
        )
        items.append(item)
    for address, opening in openings.of_corrections.items():
        numbers = sorted(opening.positions[0])
        item = Enclosure(
            "correction",
            f"the decision of run {contents.decisions[address].run}",
            count=len(numbers),
            places=[f"correction {number}" for number in numbers[:_PLACES]],
            columns=["entity", "field", "value", "reason"],
            sealed=_time_sealed(view, opening),
        )
        items.append(item)
    return list({repr(item): item for item in items}.values())


def _records(needs: SourceNeeds, t: int, opening: Opening) -> Iterator[Enclosure]:
    """An item for each set of rows that show the same columns. Personal cells have items of their own."""
    source = needs.source
    capture, layouts = source.capture_of(t), source.tables[t].layouts
    personal = Privacy(needs.view).columns(source)
    names = {found: source.column_name(t, slot) for slot, found in enumerate(source.tables[t].found)}
    match = source.definition.match
    ids = [name for term in (match.key, match.entity) if term for names in term.attributes for name in names]

    # By whether they are personal and by position, the columns as the file names them.
    shown: dict[tuple[bool, int], list[str]] = defaultdict(list)
    for group, positions in sorted(opening.positions.items()):
        columns = [names.get(column, column) for column in opening.groups[group] if column not in (KEY, ENTITY)]
        if KEY in opening.groups[group]:
            columns = [*(ids or ["(key)"]), *columns]
        for position in positions:
            in_slot = slot_columns(layouts, position)
            published = [in_slot.get(column, column) for column in columns]
            shown[not personal.isdisjoint(map(fold, [*columns, *published])), position] += published

    alike: dict[tuple[bool, tuple[str, ...]], list[int]] = defaultdict(list)
    for (is_personal, position), columns in sorted(shown.items()):
        alike[is_personal, tuple(dict.fromkeys(columns))].append(position)
    for (is_personal, own), disclosed in alike.items():
        yield Enclosure(
            "record",
            f"what a worker declared on {words.day(capture.date)}" if capture.stamps else capture.name,
            source.name,
            count=len(disclosed),
            places=[words.place(source.locator(t, position)) for position in disclosed[:_PLACES]],
            columns=list(own),
            personal=is_personal,
            sealed=_time_sealed(needs.view, opening),
        )


def _time_sealed(view: StoreView, opening: Opening) -> str | None:
    return view.run(opening.run).time if opening.run else None
