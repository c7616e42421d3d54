"""Making a bundle of what the user named, checking it, and recording what it discloses."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from muniment.bundle import personal
from muniment.bundle.contents import FEW_CELLS, Contents
from muniment.bundle.make import Maker, Wanted
from muniment.bundle.openings import record_seals
from muniment.bundle.report import Question
from muniment.deliver.files import address_of_file, replacing
from muniment.deliver.saving import output_path
from muniment.model import clock
from muniment.model.deliveries import BUNDLE, DELIVERY, Delivery, Disclosure
from muniment.model.reports import Bundled
from muniment.model.seals import SEAL
from muniment.model.tokens import meant_as_token
from muniment.proof.findings import Findings
from muniment.proof.quotes import misquotes
from muniment.resolve.asking import about_entity
from muniment.resolve.marks import names_of
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView, find_run
from muniment.resolve.workspace import Day, StrPath, When, Workspace
from muniment.store.tables import Shape, among, read_table
from muniment.support.errors import DamageError, InputError, StoreError, SuppressedError
from muniment.support.work import scratch

_USAGE = "`bundle` takes a TOKEN, or else an ENTITY or --delivery RUN, with or without FIELDs."


class BundleRequest(NamedTuple):
    """What a user asked to have bundled, as they gave it."""

    subject: str | None
    fields: Sequence[str]
    delivery: str | int | None
    as_of: Day
    known_at: When
    whole_files: bool
    include_withheld: bool = False
    entity: str | None = None


def plan_bundle(workspace: Workspace, request: BundleRequest) -> Bundled:
    """Say what a bundle would hold."""
    view, wanted = _understood(workspace, request)
    with scratch() as folder:
        return _described(_gathered(workspace, view, wanted, folder), wanted)


def bundle(workspace: Workspace, request: BundleRequest, file: StrPath | None, recipient: str | None) -> Bundled:
    """Write the bundle of a token, of an entity, or of a delivery."""
    if file is None:
        raise InputError("`bundle` needs a file to write.", "Name one with -o, or only list its contents with --plan.")
    view, wanted = _understood(workspace, request)
    path = output_path(workspace, file)
    with scratch() as folder, replacing(path) as draft:
        maker = _gathered(workspace, view, wanted, folder)

        # Seals are made outside the store, so that someone who cannot write to it can still make a bundle.
        blobs = view.store.overlaid(folder / "seals").blobs
        if late := maker.openings.seal_the_rest(blobs):
            position, _ = workspace.note(view.store, SEAL, lambda run: record_seals(run, late, blobs))
            for opening in late:
                opening.run = position

        # Before it is written, so that the checkpoint in the bundle is signed by the key that signs the bundle.
        disclosure = _disclosure(maker, path.name, recipient)
        recorded, warnings = workspace.note(view.store, BUNDLE, lambda run: run.note(BUNDLE, "bundle", disclosure))
        if disclosure.withheld and recorded is None:
            raise StoreError("Withheld files are given out only if that can be recorded.", " ".join(warnings))
        key = maker.write(draft, blobs, _question(workspace, request))
        described = _described(maker, wanted)
    return replace(
        described,
        path=str(path),
        address=address_of_file(path),
        size=path.stat().st_size,
        key=key,
        delivery=recorded,
        warnings=warnings,
    )


def _disclosure(maker: Maker, target: str, recipient: str | None) -> Disclosure:
    cells = None
    if len(maker.contents.cells) <= FEW_CELLS and not maker.stored.discloses:
        cells = tuple(sorted(maker.contents.cells))
    return Disclosure(target, _captures_of(maker.contents), recipient, cells, maker.has_withheld_files)


def _understood(workspace: Workspace, request: BundleRequest) -> tuple[StoreView, Wanted]:
    if request.include_withheld and not request.whole_files:
        raise InputError("--include-withheld is for --whole-files.", "A withheld value itself is never proved.")
    view, wanted = _of_request(workspace, request)
    return view, wanted._replace(include_withheld=request.include_withheld, entity=request.entity)


def _of_request(workspace: Workspace, request: BundleRequest) -> tuple[StoreView, Wanted]:
    subject, delivery = request.subject, request.delivery
    looks_back = request.as_of or request.known_at
    is_a_token = meant_as_token(str(subject))
    if (subject is None and delivery is None) or (delivery and looks_back) or (request.fields and is_a_token):
        raise InputError(_USAGE, "Give one.")
    view = workspace.view(request.as_of, request.known_at)
    workspace.require_marks_built()
    if delivery is not None:
        return _of_delivery(view, request)
    if not is_a_token:
        view = about_entity(workspace, view, str(subject), *request.fields)
    fields = [view.field(name).name for name in request.fields] or list(view.fields)
    left_out = []
    if not (request.fields or request.whole_files or is_a_token):
        left_out = personal.of_entity(view, str(subject))
        fields = _without(fields, left_out, str(subject))
    return view.about(*fields), Wanted(subject, fields, whole_files=request.whole_files, left_out=left_out)


def _of_delivery(view: StoreView, request: BundleRequest) -> tuple[StoreView, Wanted]:
    run = find_run(view.store, str(request.delivery))
    if run.topic != DELIVERY:
        raise InputError(f"Run {run.position} is a {run.kind}, not a delivery.", "`muniment deliveries` lists them.")
    if run.subject in view.store.gone.replaced:
        problem = f"The record of the delivery in run {run.position} named someone who has been erased."
        raise InputError(problem, "It cannot go into a bundle. Bundle its entities or tokens, or export again.")
    made = view.blobs.get_json(str(run.subject), Delivery)
    then = StoreView.at(view.store, made.as_of, str(made.position)).of_kind(made.entity_kind)
    # The command line takes its first word for the subject, and a delivery needs none.
    named = [name.lower() for name in (request.subject, *request.fields) if name]
    for name in named:
        if name not in map(str.lower, made.fields):
            advice = f'"{name}" is no field of that delivery, which has {", ".join(made.fields)}.'
            raise InputError(_USAGE, advice)
    fields = [name for name in made.fields if name.lower() in named or not named]
    left_out = []
    if not (named or request.whole_files):
        left_out = personal.of_delivery(then.about(*fields), fields)
        fields = _without(fields, left_out, f"the delivery of run {run.position}")
    wanted = Wanted(fields=fields, delivery=(run, made), whole_files=request.whole_files, left_out=left_out)
    return then.about(*fields), wanted


def _without(fields: Sequence[str], left_out: Sequence[str], subject: str) -> list[str]:
    kept = [name for name in fields if name not in left_out]
    if left_out and not kept:
        raise InputError(
            f"Every value of {subject} rests on a personal cell.",
            f"To bundle one with those cells, name its field: {', '.join(left_out)}.",
        )
    return kept


def _question(workspace: Workspace, request: BundleRequest) -> Question:
    about = known_on = None
    if request.as_of is not None:
        about = clock.parse_day(request.as_of)
    if request.known_at is not None:
        known_on = workspace.view(known_at=request.known_at).as_of
    return Question(about, known_on)


def _gathered(workspace: Workspace, view: StoreView, wanted: Wanted, folder: Path) -> Maker:
    maker = Maker(view, wanted, folder, workspace.progress)
    if maker.contents.withheld and not (maker.contents.claims or wanted.delivery):
        raise SuppressedError(
            f"What was asked of {wanted.subject} is withheld, or its proof would hold what is.", "See `muniment why`."
        )
    if not (maker.contents.claims or maker.contents.decisions or wanted.delivery):
        raise InputError(
            f"There is no value to prove for {wanted.subject}, and a bundle cannot prove that there is none.",
            "`muniment why` says why. For an earlier value, bundle its token, or give --as-of.",
        )
    if not wanted.whole_files:
        _refuse_personal_keys(maker.contents)
    _refuse_false_quotations(maker.contents)
    return maker


def _refuse_personal_keys(contents: Contents) -> None:
    """A token is made from its record's key, so no proof can do without it.

    A build refuses most such keys. One may be from before its mark, or be marked in another source of the same file.
    """
    for needs in contents.sources.values():
        privacy, definition = privacy_of(needs.view), needs.source.definition
        if not privacy.reads_personal(needs.source, definition.match.key):
            continue
        in_key = names_of(definition, definition.match.identifying) & privacy.columns(needs.source)
        quoted = [definition.attributes[slot] for slot in definition.quoted(*needs.fields)]
        if not in_key <= names_of(definition, quoted):
            raise InputError(
                f"The keys of {definition.name} hold a personal cell, which these values do not rest on.",
                "Identify its records by other columns, or name the personal field too.",
            )


def _described(maker: Maker, wanted: Wanted) -> Bundled:
    return Bundled(
        path=None,
        address=None,
        size=None,
        values=maker.contents.values,
        claims=maker.contents.claims,
        key=None,
        contents=maker.enclosures(),
        left_out=list(maker.stored.left_out),
        discloses=list(maker.stored.discloses.values()),
        delivery=None,
        warnings=[],
        values_left_out=list(wanted.left_out),
        withheld=len(maker.contents.withheld),
    )


def _captures_of(contents: Contents) -> tuple[tuple[str, int], ...]:
    captures: set[tuple[str, int]] = set()
    for needs in contents.sources.values():
        captures.update((needs.source.name, needs.source.tables[t].capture) for t in needs.tables)
    return tuple(sorted(captures))


def _refuse_false_quotations(contents: Contents) -> None:
    """A worker's cells are sealed as it quoted them, so only the store's own pages can show that they are false."""
    for needs in contents.sources.values():
        source, blobs = needs.source, needs.view.blobs.unmasked
        if source.definition.traits.runs_rules:
            continue
        for t, wanted in needs.tables.items():
            fields = sorted(wanted.by_field)
            shape, where = Shape(slots=source.definition.slots(*fields)), among("position", pa.array(wanted.positions))
            rows = pa.concat_tables(read_table(blobs, source.definition, source.tables[t], t, shape, where))
            for (field, position), problem in misquotes(blobs, source, t, rows, fields, Findings()).items():
                if position in wanted.by_field[field]:
                    capture = f"{source.name}#{source.tables[t].capture + 1}"
                    raise DamageError(
                        f"No bundle was written, since it would not verify. {needs.view.scrubbed(problem)}",
                        f"Have the worker stamp that record again, or run `muniment withdraw {capture}`.",
                    )
