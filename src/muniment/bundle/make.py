"""Making a bundle: of a token, of an entity's fields, or of all that a delivery carried."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from muniment.bundle import report, verify
from muniment.bundle.bag import Bag
from muniment.bundle.contents import Contents, HeldClaim, SourceNeeds, held_at_last
from muniment.bundle.enclosures import StoredFiles, sealed_enclosures
from muniment.bundle.extracts import extract_of, selection_of
from muniment.bundle.format import (
    CHECKPOINT,
    CLAIMS,
    DELIVERED,
    INDEX,
    BundleIndex,
    Line,
    OpenedSeal,
    SealedDecision,
    SourceExtract,
)
from muniment.bundle.openings import Openings
from muniment.bundle.personal import resolvers_of_all
from muniment.bundle.runs import pack_run, runs_after, runs_of_evidence, salts_of_rules
from muniment.bundle.suppressed import withhold_in_export
from muniment.deliver.export import export
from muniment.explain.members import with_members
from muniment.explain.search import address_field, reads_as_address
from muniment.explain.sharers import claim_meant
from muniment.explain.why import answers_of, why_found
from muniment.model.answers import Why
from muniment.model.canonical import address_of, canonical, short
from muniment.model.deliveries import Delivery
from muniment.model.layout import Layout
from muniment.model.reports import Enclosure
from muniment.model.runs import Run
from muniment.model.tokens import meant_as_token
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim, find_entity
from muniment.resolve.privacy import Privacy
from muniment.resolve.view import StoreView
from muniment.rules import lookup
from muniment.store import home
from muniment.store.blob_reader import chunks_of
from muniment.store.blobs import Blobs
from muniment.store.ledger import Entry
from muniment.support.errors import DamageError, PurgedError, SuppressedError
from muniment.support.work import Progress, scratch


class Wanted(NamedTuple):
    """What to bundle: a `subject`, which is a token or an entity with some `fields`, or else a `delivery`."""

    subject: str | None = None
    fields: Sequence[str] = ()
    delivery: tuple[Run, Delivery] | None = None
    whole_files: bool = False
    left_out: Sequence[str] = ()
    """The fields that were not named, and are too personal to go unasked."""
    include_withheld: bool = False
    entity: str | None = None
    """Which of the entities that share a token is meant."""


class Maker:
    """Everything is gathered before anything is recorded or written, so that a mistake leaves no trace."""

    def __init__(self, view: StoreView, wanted: Wanted, scratch: Path, progress: Progress) -> None:
        self._view, self._wanted, self._scratch, self._progress = view, wanted, scratch, progress
        self.contents = Contents(view, whole_rules=wanted.whole_files)
        self._reported_line: Line | None = None
        """A delivery's report sets out its first entity, as an example of what claims.jsonl holds for all."""
        self._answers: list[Why] = []
        self._entities = 0
        with (scratch / "claims").open("wb") as file:
            for line in self._lines():
                self._reported_line = self._reported_line or line
                self._entities += 1
                file.write(msgspec.json.encode(line) + b"\n")
        for answer in self._answers:
            for run in report.decisions_in(answer):
                self.contents.decide(run)
        self.openings = Openings(self._view, self.contents)
        self.stored = StoredFiles(self._view, self.contents, whole_files=wanted.whole_files)
        self.has_withheld_files = self._check_whole_files()
        self._address = None
        if self._reported_line and not wanted.delivery:
            self._address = self._address_of(self._reported_line.entity)

    def _check_whole_files(self) -> bool:
        """Whether any file or decision that it encloses whole is withheld. Raises unless that was insisted on."""
        store = self._view.store
        mask = store.blobs.mask
        if not mask:
            return False
        screened = any(store.decision(address) != store.unmasked.decision(address) for address in self.stored.decisions)
        found = screened or any(map(mask.has_file, self.stored.paths))
        if found and not self._wanted.include_withheld:
            raise SuppressedError(
                "Those files are withheld, since they may hold the cells of someone who is suppressed.",
                "Leave out --whole-files. Or add --include-withheld, which is recorded.",
            )
        return found

    def enclosures(self) -> list[Enclosure]:
        """All that the bundle holds of what was published or typed."""
        items = [*sealed_enclosures(self._view, self.contents, self.openings), *self.stored.listed]
        if self._address:
            items.append(Enclosure("address", f"the property's address, {self._address}"))
        if self._wanted.delivery:
            delivery = self._wanted.delivery[1]
            table = f"the table that was delivered to {delivery.target}"
            if unproven := self._unproven():
                table += f", except {', '.join(unproven)}"
            items.append(Enclosure("file", table))
            if delivery.recipient:
                items.append(Enclosure("recipient", f"the name of its recipient, {delivery.recipient}"))
        return items

    def _unproven(self) -> list[str]:
        """The fields of a delivery that the bundle goes without."""
        delivered = self._wanted.delivery[1].fields if self._wanted.delivery else ()
        return [name for name in delivered if name not in self._wanted.fields]

    def write(self, path: Path, blobs: Blobs, question: report.Question) -> str:
        """Write the bundle as a zip file, and return the key that signed it. `blobs` have all of its seals.

        It makes the checks that its reader will, and raises DamageError if one fails.
        """
        view, signer, head = self._view, home.signer(), self._view.store.ledger.head()
        assert head
        bag = Bag(self._scratch / "bag")
        index = self._pack_data(bag, blobs, head)
        script = verify.Bundle(bag.folder)
        script.hashes = bag.hashes
        script.check_contents()
        _refuse_failing(script)

        told = report.Told(
            question=question,
            line=self._reported_line,
            answers=self._answers,
            delivery=self._wanted.delivery,
            unproven=self._unproven(),
            named=script.named,
            contents=self.enclosures(),
            discloses=list(self.stored.discloses.values()),
            enclosed=self.stored.discloses,
            withheld_rules={mapping.version for mapping in self.contents.withheld_rules},
        )
        bag.write("report.html", [report.render(view, head, index, told, script.boxes()).encode()])
        script.attempt("report.html", script.check_report)
        _refuse_failing(script)

        bag.write("verify.py", [files(__package__).joinpath("verify.py").read_bytes()])
        key = str(signer.key(view.store.id))
        bag.seal(key, lambda text: signer.note(view.store.id, text))
        bag.zip(path)
        return key

    def _pack_data(self, bag: Bag, blobs: Blobs, head: Entry) -> BundleIndex:
        view, delivery, ledger = self._view, self._wanted.delivery, self._view.store.ledger
        sealing_runs = {opening.run for opening in self.openings.all.values() if opening.run}
        runs = {*runs_of_evidence(self.contents), *sealing_runs, view.position, head.run.position}
        if delivery:
            runs.add(delivery[0].position)
        self._pack_files(bag)
        for position in sorted(runs):
            pack_run(bag, ledger, position, head)
        names = {needs.source.name for needs in self.contents.sources.values()}
        index = BundleIndex(
            known_at=view.position,
            as_of=view.as_of,
            runs=tuple(sorted(runs)),
            decisions=tuple(self.stored.decisions),
            files=bag.paths,
            tables=self._lookup_layouts(),
            delivery=delivery[0].position if delivery else None,
            fields=tuple(selection_of(field) for field in view.state.fields if field.name in self.contents.fields),
            preference=tuple(ref.name for ref in view.state.sources if ref.name in names),
            sources={address: self._extract(bag, address, needs) for address, needs in self.contents.sources.items()},
            seals=self._pack_seals(bag, blobs),
            corrections={
                address: SealedDecision(self.contents.decisions[address].run, opening.address)
                for address, opening in self.openings.of_corrections.items()
            },
            later=runs_after(ledger, sealing_runs, head),
            rule_salts=salts_of_rules(view, self.contents, runs),
            main_kind=view.whole.kind,
            address=self._address,
        )
        bag.write(INDEX, [msgspec.json.format(msgspec.json.encode(index))])
        bag.write(CHECKPOINT, [head.checkpoint.encode()])
        self._pack_scratch(bag, CLAIMS, "claims")
        if delivery:
            self._pack_scratch(bag, DELIVERED, "delivered.csv")
        return index

    def _pack_files(self, bag: Bag) -> None:
        paths = dict(self.stored.paths)
        if self._wanted.delivery:
            run, _ = self._wanted.delivery
            paths[str(run.subject)] = f"ledger/delivery-{run.position}.json"
        for done, (address, path) in enumerate(paths.items()):
            self._progress("bundle: packing", done, len(paths))
            bag.write_blob(path, address, self._view.blobs.unmasked.chunks(address))  # `_check_whole_files` let it

    def _pack_seals(self, bag: Bag, blobs: Blobs) -> dict[str, OpenedSeal]:
        seals = {}
        for opening in self.openings.all.values():
            name = f"seals/{short(opening.address)}"
            bag.write_blob(f"{name}.json", opening.address, blobs.chunks(opening.address))
            rows = bag.place(f"{name}.rows.jsonl")
            bag.write(rows, (msgspec.json.encode(line) + b"\n" for line in opening.lines(blobs)))
            seals[opening.address] = OpenedSeal(rows, opening.run)
        return seals

    def _extract(self, bag: Bag, address: str, needs: SourceNeeds) -> SourceExtract:
        def enclose(path: str, value: object) -> str:
            data = canonical(value)
            bag.write_blob(path, address_of(data), [data])
            return address_of(data)

        extract = extract_of(needs, enclose, whole_files=self.stored.has_whole(needs))
        for t in needs.tables:
            extract.seals[t] = self.openings.of_records[address, t].address
        for version, kind in needs.rows:
            extract.rule_seals.setdefault(version, []).append(self.openings.of_rows[address, version, kind].address)
        return extract

    def _lookup_layouts(self) -> dict[str, Layout]:
        layouts = {}
        for needs in self.contents.sources.values():
            for mapping in needs.rules.values():
                if table := mapping.rule.lookup:
                    name, columns = mapping.names[table.table], [(table.match,), (table.take,)]
                    with scratch() as folder:
                        path = self._view.blobs.copy(table.table, folder / "table")
                        reading = lookup.open_table(path, name, lookup.options_of(table), columns, folder)
                    layouts[table.table] = reading.layouts[0]
        return layouts

    def _pack_scratch(self, bag: Bag, name: str, scratch_name: str) -> None:
        with (self._scratch / scratch_name).open("rb") as file:
            bag.write(name, chunks_of(file))

    def _address_of(self, name: str) -> str | None:
        """An entity's own address, so that a reader knows which property is meant. None if it is personal."""
        privacy = Privacy(self._view)
        field = address_field({name: one for name, one in self._view.fields.items() if not privacy.reveals(name)})
        entity = Entity(*name.split("/", 1))
        if not (field and entity.id):
            return None
        with suppress(PurgedError):
            resolver = EntityResolver(self._view.about(field), entity.jurisdiction, [entity.id], [field])
            for claim in resolver.claims(entity.id, field)[:1]:
                is_secret = privacy.rests_on_personal(claim) or self._view.is_withheld(claim.value)
                if reads_as_address(claim.value) and not is_secret:
                    return claim.value
        return None

    def _lines(self) -> Iterator[Line]:
        if self._wanted.delivery:
            yield from self._of_delivery(*self._wanted.delivery)
        else:
            yield self._of_subject(str(self._wanted.subject))

    def _of_subject(self, subject: str) -> Line:
        view = self._view
        if meant_as_token(subject):
            found = find_claim(view, subject)
            if own := claim_meant(view, found, self._wanted.entity):
                found, answer = own, why_found(view, own, keep_entity=True)
                holder = own.resolver or EntityResolver(own.view, own.entity.jurisdiction, [own.entity.id])
                held = HeldClaim(holder, own.entity, own.claim)
            else:
                answer, held = why_found(view, found), held_at_last(found)
            view = self._view = view.of_kind(found.view.kind)
            entity = Entity(*answer.entity.split("/", 1)) if answer.entity else found.entity
            resolver = EntityResolver(view, entity.jurisdiction, [entity.id])
            self._answers = [with_members(view, answer, [found.claim], only_taken=True)]
            return self.contents.line(resolver, entity, [answer.field], held, reported=True)
        asked, resolver = find_entity(view, subject)
        return self._reported(resolver, asked._replace(id=view.decisions.survivor(*asked)), self._wanted.fields)

    def _reported(self, resolver: EntityResolver, entity: Entity, fields: Sequence[str]) -> Line:
        line = self.contents.line(resolver, entity, fields, reported=True)
        for field, answer in answers_of(resolver, entity, fields).items():
            claims = resolver.claims(entity.id, field)
            if (entity, field) in self.contents.withheld:
                self._answers.append(Why(answer.entity, field, None, reason="withheld", kind=answer.kind))
                continue
            if self._view.blobs.mask:
                [value] = (one for one in line.values if one.field == field)
                answer = replace(answer, competing=[one for one in answer.competing if one.token in value.competing])
            self._answers.append(with_members(self._view, answer, claims, only_taken=True))
        return line

    def _of_delivery(self, run: Run, delivery: Delivery) -> Iterator[Line]:
        view, fields = self._view, self._wanted.fields
        # A value that is left out goes with its token, by which a guess at its cells could be tested.
        rows, _ = export(view, self._scratch / "delivered.csv", fields)
        if rows != delivery.rows and view.unknown_fields():
            problem = f"Some entities of the delivery of run {run.position} were known only from purged evidence."
            raise PurgedError(problem, "Bundle single entities, with a field and --known-at.")
        for resolver, ids in resolvers_of_all(view, fields):
            self._progress("bundle: gathering", self._entities, delivery.rows)
            here = resolver.jurisdiction
            for name in ids:
                if not self._reported_line:
                    yield self._reported(EntityResolver(view, here, [name]), Entity(here, name), fields)
                else:
                    yield self.contents.line(resolver, Entity(here, name), fields)
        if self.contents.withheld:
            withhold_in_export(self._scratch / "delivered.csv", self.contents.withheld)


def _refuse_failing(script: verify.Bundle) -> None:
    for what, problem in script.problems:
        raise DamageError(
            f"No bundle was written, since it would not verify. {what}: {problem}",
            "Run `muniment verify` and `muniment replay --all`, to see whether the store is sound.",
        )
