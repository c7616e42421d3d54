"""Making a bundle: of a token, of an entity's fields, or of all that a delivery carried."""

import zipfile
from base64 import b64encode
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec

from muniment.bundle import report
from muniment.bundle.bag import Bag
from muniment.bundle.contents import Contents, DisclosedFile
from muniment.bundle.format import CHECKPOINT, CLAIMS, DELIVERED, INDEX, BundleIndex, Line
from muniment.deliver.export import export
from muniment.explain.excerpt import count_records
from muniment.explain.why import show, why_token
from muniment.model.answers import Why
from muniment.model.deliveries import Delivery
from muniment.model.reports import Disclosed
from muniment.model.runs import Run
from muniment.model.tokens import meant_as_token
from muniment.resolve.entities import Entity, EntityResolver
from muniment.resolve.find import find_claim, find_entity
from muniment.resolve.preferred import preferred_batches
from muniment.resolve.view import StoreView
from muniment.store import home, merkle
from muniment.store.blobs import chunks_of
from muniment.store.ledger import Entry
from muniment.support.errors import PurgedError
from muniment.support.work import Progress

_ENTITIES = 2000
_REPORTED = 1
"""A delivery's report sets out its first entity, as an example of what claims.jsonl holds for all."""


class Wanted(NamedTuple):
    """What to bundle: a `subject`, which is a token or an entity with some `fields`, or else a `delivery`."""

    subject: str | None = None
    fields: Sequence[str] = ()
    delivery: tuple[Run, Delivery] | None = None


class Maker:
    """Everything is gathered before anything is recorded or written, so that a mistake leaves no trace."""

    def __init__(self, view: StoreView, wanted: Wanted, scratch: Path, progress: Progress) -> None:
        self._view, self._wanted, self._scratch, self._progress = view, wanted, scratch, progress
        self.contents = Contents(view)
        self._first: list[Line] = []
        self._answers: list[Why] = []
        self.entities = 0
        with (scratch / "claims").open("wb") as file:
            for line in self._lines():
                if len(self._first) < _REPORTED:
                    self._first.append(line)
                self.entities += 1
                file.write(msgspec.json.encode(line) + b"\n")
        for answer in self._answers:
            for run in report.decisions_in(answer):
                self.contents.decide(run)
        self.discloses = [self._disclosed(file) for file in self.contents.shown.values()]

    def write(self, path: Path) -> str:
        """Write the bundle as a zip file, and return the key that sealed it."""
        store, signer, delivery = self._view.store, home.signer(), self._wanted.delivery
        head = store.ledger.head()
        assert head
        delivery_run = delivery[0].position if delivery else None
        runs = {*self.contents.runs, head.run.position}
        if delivery_run:
            runs.add(delivery_run)
        with zipfile.ZipFile(path, "w") as archive:
            bag = Bag(archive)
            paths = self._pack_files(bag)
            for position in sorted(runs):
                self._pack_run(bag, position, head)
            index = BundleIndex(
                self._view.position,
                self._view.as_of,
                runs=tuple(sorted(runs)),
                decisions=tuple(self.contents.decisions),
                files=paths,
                tables=self.contents.tables,
                reported=len(self._first),
                delivery=delivery_run,
            )
            bag.write(INDEX, [msgspec.json.format(msgspec.json.encode(index))])
            bag.write(CHECKPOINT, [head.checkpoint.encode()])
            self._pack_scratch(bag, CLAIMS, "claims")
            if delivery:
                self._pack_scratch(bag, DELIVERED, "delivered.csv")
            page = report.render(self._view, head, index, self._first, self._answers, self.discloses, delivery)
            bag.write("report.html", [page.encode()])
            bag.write("verify.py", [files(__package__).joinpath("verify.py").read_bytes()])
            key = str(signer.key(store.id))
            bag.seal(key, lambda text: signer.note(store.id, text))
        return key

    def _pack_files(self, bag: Bag) -> dict[str, str]:
        """Returns the path in the bag of each address."""
        paths = {address: bag.place(name) for address, name in self.contents.files.items()}
        for done, (address, name) in enumerate(paths.items()):
            self._progress("bundle: packing", done, len(paths))
            bag.write(name, self._view.blobs.chunks(address))
        return paths

    def _pack_run(self, bag: Bag, position: int, head: Entry) -> None:
        """A run's entry, and the proof that the ledger's latest checkpoint includes it."""
        ledger = self._view.store.ledger
        nodes = merkle.prove_inclusion(ledger.subtree, position - 1, head.run.position)
        proof = [b64encode(node).decode() for node in nodes]
        lines = ["c2sp.org/tlog-proof@v1", f"index {position - 1}", *proof, "", head.checkpoint]
        bag.write(f"data/ledger/run-{position}.json", [ledger.entry(position).leaf])
        bag.write(f"data/ledger/run-{position}.tlog-proof", ["\n".join(lines).encode()])

    def _pack_scratch(self, bag: Bag, name: str, scratch_name: str) -> None:
        with (self._scratch / scratch_name).open("rb") as file:
            bag.write(name, chunks_of(file))

    def _lines(self) -> Iterator[Line]:
        if self._wanted.delivery:
            yield from self._of_delivery(*self._wanted.delivery)
        else:
            yield self._of_subject(str(self._wanted.subject))

    def _of_subject(self, subject: str) -> Line:
        view = self._view
        if meant_as_token(subject):
            found, answer = find_claim(view, subject), why_token(view, subject)
            entity = Entity(*answer.entity.split("/", 1)) if answer.entity else found.entity
            resolver = EntityResolver(view, entity.jurisdiction, [entity.id])
            self._answers = [answer]
            then = EntityResolver(found.view, found.entity.jurisdiction, [found.entity.id])
            return self.contents.line(resolver, entity, [answer.field], (then, found.claim))
        asked, resolver = find_entity(view, subject)
        return self._reported(resolver, asked._replace(id=view.decisions.survivor(*asked)), self._wanted.fields)

    def _reported(self, resolver: EntityResolver, entity: Entity, fields: Sequence[str]) -> Line:
        self._answers = list(show(self._view, str(entity), fields).fields.values())
        return self.contents.line(resolver, entity, fields)

    def _of_delivery(self, run: Run, delivery: Delivery) -> Iterator[Line]:
        view = self._view
        self.contents.files[str(run.subject)] = f"ledger/delivery-{run.position}.json"
        rows, _ = export(view, self._scratch / "delivered.csv", delivery.fields)
        if rows != delivery.rows and view.unknown_fields():
            problem = f"Some entities of the delivery of run {run.position} were known only from purged evidence."
            raise PurgedError(problem, "Bundle single entities, with a field and --known-at.")
        for batch in preferred_batches(view, [], tokens=False):
            here = batch["jurisdiction"][0].as_py()
            for start in range(0, len(batch), _ENTITIES):
                self._progress("bundle: gathering", self.entities, delivery.rows)
                ids = batch["entity"].slice(start, _ENTITIES).to_pylist()
                resolver = EntityResolver(view, here, ids, delivery.fields)
                for name in ids:
                    if len(self._first) < _REPORTED:
                        yield self._reported(resolver, Entity(here, name), delivery.fields)
                    else:
                        yield self.contents.line(resolver, Entity(here, name), delivery.fields)

    def _disclosed(self, file: DisclosedFile) -> Disclosed:
        """What a file gives away beyond the records that it is there for."""
        source, table = file.source, file.source.tables[file.t]
        records = None
        if not file.whole or source.definition.traits.pages_read_apart:
            records = count_records(self._view, source, file.t, min(file.positions))
        if records is None:
            records = table.counts.records + table.counts.rejected + table.counts.filtered
        others = max(0, records - len(file.positions))
        return Disclosed(source.name, file.name, others, source.definition.licence, list(table.unmapped))
