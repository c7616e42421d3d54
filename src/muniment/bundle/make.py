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
from muniment.bundle.contents import Contents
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
from muniment.support.errors import PurgedError
from muniment.support.work import Progress

_ENTITIES = 2000
_REPORTED = 1
"""A delivery's report sets out its first entity, as an example of what claims.jsonl holds for all."""


class Wanted(NamedTuple):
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
            for line in self._of_delivery() if wanted.delivery else [self._of_subject(str(wanted.subject))]:
                if len(self._first) < _REPORTED:
                    self._first.append(line)
                self.entities += 1
                file.write(msgspec.json.encode(line) + b"\n")
        for answer in self._answers:
            for run in report.decisions_in(answer):
                self.contents.decide(run)
        self.discloses = list(self._disclosed())

    def write(self, path: Path) -> str:
        """Returns the key that sealed it."""
        store, contents, signer = self._view.store, self.contents, home.signer()
        head = store.ledger.head()
        assert head
        size, delivery = head.run.position, self._wanted.delivery
        runs = sorted({*contents.runs, size, *([delivery[0].position] if delivery else [])})
        with zipfile.ZipFile(path, "w") as archive:
            bag = Bag(archive)
            paths = {address: bag.place(name) for address, name in contents.files.items()}
            for done, (address, name) in enumerate(paths.items()):
                self._progress("bundle: packing", done, len(paths))
                bag.write(name, store.blobs.chunks(address))
            for position in runs:
                proof = (
                    b64encode(node).decode()
                    for node in merkle.prove_inclusion(store.ledger.subtree, position - 1, size)
                )
                lines = ["c2sp.org/tlog-proof@v1", f"index {position - 1}", *proof, "", head.checkpoint]
                bag.write(f"data/ledger/run-{position}.json", [store.ledger.entry(position).leaf])
                bag.write(f"data/ledger/run-{position}.tlog-proof", ["\n".join(lines).encode()])
            about = (
                self._view.position,
                self._view.as_of,
                tuple(runs),
                tuple(contents.decisions),
                paths,
                contents.tables,
            )
            index = BundleIndex(*about, len(self._first), delivery[0].position if delivery else None)
            bag.write(INDEX, [msgspec.json.format(msgspec.json.encode(index))])
            bag.write(CHECKPOINT, [head.checkpoint.encode()])
            for name, made in ((CLAIMS, "claims"), *([(DELIVERED, "delivered.csv")] if delivery else [])):
                with (self._scratch / made).open("rb") as file:
                    bag.write(name, chunks_of(file))
            page = report.render(self._view, head, index, self._first, self._answers, self.discloses, delivery)
            bag.write("report.html", [page.encode()])
            bag.write("verify.py", [files(__package__).joinpath("verify.py").read_bytes()])
            bag.seal(key := str(signer.key(store.id)), lambda text: signer.note(store.id, text))
        return key

    def _of_subject(self, subject: str) -> Line:
        view = self._view
        if meant_as_token(subject):
            found, answer = find_claim(view, subject), why_token(view, subject)
            entity = Entity(*answer.entity.split("/", 1)) if answer.entity else found.entity
            resolver, self._answers = EntityResolver(view, entity.jurisdiction, [entity.id]), [answer]
            then = EntityResolver(found.view, found.entity.jurisdiction, [found.entity.id])
            return self.contents.line(resolver, entity, [answer.field], (then, found.claim))
        asked, resolver = find_entity(view, subject)
        return self._reported(resolver, asked._replace(id=view.decisions.survivor(*asked)), self._wanted.fields)

    def _reported(self, resolver: EntityResolver, entity: Entity, fields: Sequence[str]) -> Line:
        self._answers = list(show(self._view, str(entity), fields).fields.values())
        return self.contents.line(resolver, entity, fields)

    def _of_delivery(self) -> Iterator[Line]:
        assert self._wanted.delivery
        (run, delivery), view = self._wanted.delivery, self._view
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
                    describe = self._reported if len(self._first) < _REPORTED else self.contents.line
                    yield describe(resolver, Entity(here, name), delivery.fields)

    def _disclosed(self) -> Iterator[Disclosed]:
        for source, t, name, whole, positions in self.contents.shown.values():
            counts = source.tables[t].counts
            records = counts.records + counts.rejected + counts.filtered
            read = None
            if not whole or source.definition.traits.pages_read_apart:
                read = count_records(self._view, source, t, min(positions))
            yield Disclosed(
                source.name,
                name,
                max(0, (records if read is None else read) - len(positions)),
                source.definition.licence,
                list(source.tables[t].unmapped),
            )
