"""The project as the explorer has it: the same API, which here records nothing and runs no stored Python."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Semaphore
from typing import Annotated, NamedTuple, Self

from fastapi import Depends, Query

from muniment.api import Project
from muniment.explain.arrivals import arrivals
from muniment.explain.excerpt import page_of
from muniment.explain.shading import Shading, shading, shape_field
from muniment.model.answers import Referred, Why
from muniment.model.captures import Capture
from muniment.model.names import MAIN
from muniment.model.overviews import Arrival, Excerpts, ShadeBy
from muniment.model.rules import Code
from muniment.model.runs import Run
from muniment.model.state import FieldDefinition
from muniment.model.tiles import ZOOMS, Drawing, Tileset
from muniment.model.typed_dates import usual_form
from muniment.resolve.find import find_entity, kind_meant, kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Workspace
from muniment.store import Store
from muniment.store.transaction import Transaction
from muniment.support.errors import InputError, NotFoundError, suggest
from muniment.tiles.build import sketch
from muniment.tiles.drawn import withheld_in
from muniment.tiles.runs import find_tile_run, rests_on_purged
from muniment.web.referrers import NamedEntity, Referrers, named, referrers
from muniment.web.tiles import TileServer

SKETCH, MOST_SKETCHED = "-", 250_000
_RECENT_RUNS = 20


class _Sketch(NamedTuple):
    server: TileServer
    folder: object
    """It is removed when this is forgotten."""


class _VisitorsWorkspace(Workspace):
    """It records nothing, and runs no stored Python."""

    def of_its_kind(self, view: StoreView) -> StoreView:
        """A link has today's name for the main kind, which an earlier run may have called otherwise."""
        if self.kind == MAIN or (self.kind and self.kind == StoreView.at(view.store).whole.kind):
            return view.of_kind(MAIN)
        return super().of_its_kind(view)

    def trusting(self, trust: bool) -> Callable[[Code], bool]:
        return lambda code: False

    def note(
        self, store: Store, topic: str, note: Callable[[Transaction], Run], id: str | None = None
    ) -> tuple[int | None, list[str]]:
        return None, []


class Viewer(Project):
    """A `Project` for visitors, with the further questions that pages and maps ask."""

    shared = False

    def __init__(self, project: Project) -> None:
        super().__init__(project.folder)
        self._workspace = _VisitorsWorkspace(self.folder, project._workspace.given_store)
        self.heavy = Semaphore(2)
        """For work that reads whole files or tables, so that many visitors cannot exhaust the memory."""

    @property
    def fields(self) -> dict[str, FieldDefinition]:
        """The fields as the latest run has them."""
        return self._workspace.view().fields

    def fields_by_kind(self, known_at: str | None = None) -> dict[str, dict[str, FieldDefinition]]:
        """Each kind's fields, as they are or as they were at a time or run. The main kind comes first."""
        return {view.kind_name: view.fields for view in self._workspace.view(None, known_at).kinds()}

    def within(self, kind: str | None) -> Self:
        """The project for questions about one kind or, if a link names none, about any."""
        return self.of_kind(kind) if kind else self

    def about(self, entity: str, field: str | None, kind: str | None, **when: str | None) -> Self:
        """The project for questions about one entity: of the kind that a link names, or else of the one that has it.

        Where several have it the main kind is meant, so that a link outlasts the adding of a kind.
        """
        if kind:
            return self.of_kind(kind)
        view, fields = self._workspace.view(when.get("as_of"), when.get("known_at")), [field] if field else []
        if not view.whole.kinds:
            return self
        try:
            return self.of_kind(kind_meant(view, entity, fields).kind)
        except InputError as several:
            with suppress(NotFoundError):
                if view in kinds_with(view, fields) and find_entity(view.about(), entity, []):
                    return self.of_kind(MAIN)
            raise InputError(several.problem, "Add kind=NAME to the link.") from None

    def referrers(self, entity: str, by: str | None, window: slice, **when: str) -> list[Referrers]:
        """The entities whose references lead to one: by each reference, or only `by` the one written KIND.FIELD."""
        view = self._workspace.view(when.get("as_of"), when.get("known_at"))
        return referrers(view, entity, by, window, lambda kind, field: True)

    def named(self, referred: Referred, **when: str) -> NamedEntity:
        """The entity that a reference leads to, with the values that sources state of it."""
        view = self.of_kind(referred.kind)._workspace.view(when.get("as_of"), when.get("known_at"))
        return named(view, str(referred.entity), lambda kind, field: True)

    def pinned(self, **when: str) -> dict[str, str]:
        """The same question, as a day and a run, so that no later run or day changes its answer."""
        view = self._workspace.view(when.get("as_of"), when.get("known_at"))
        return {"as_of": view.as_of, "known_at": str(view.position)}

    def recent_runs(self) -> list[tuple[int, str, str]]:
        """The number, kind and time of each of the last few runs, newest first."""
        view = self._workspace.view()
        runs = map(view.run, range(view.position, max(view.position - _RECENT_RUNS, 0), -1))
        return [(run.position, run.kind, run.time) for run in runs]

    def arrivals(self, run: int) -> list[Arrival]:
        """The releases that a run brought."""
        return arrivals(self._workspace.view(), run)

    def releases(self, source: str) -> list[Capture]:
        """A source's captures whose bytes the store has, newest first."""
        captures = [capture for capture in self._workspace.view().source(source).captures if not capture.is_gone]
        return sorted(captures, key=lambda capture: capture.order, reverse=True)

    def units_of(self, source: str) -> dict[str, str | None]:
        """The unit of each field that a source gives."""
        fields = self._workspace.view().source(source).definition.fields
        return {name: mapping.rule.unit for name, mapping in fields.items()}

    def release_counts(self) -> dict[str, int]:
        """The sources that have releases to compare, and how many."""
        sources = (one for one in self._workspace.view().every_source() if not one.definition.options.document)
        counts = {source.name: sum(not capture.is_gone for capture in source.captures) for source in sources}
        return {name: count for name, count in counts.items() if count > 1}

    def excerpts_of(self, claim: Why) -> Excerpts:
        """A claim's published record and lookup row. Both are None for a claim that no capture made."""
        if not claim.capture:
            return Excerpts(None, None)
        return self.excerpts(claim)

    def withholds(self, field: str) -> bool:
        """Whether this visitor is not shown a field's values."""
        return False

    def offers_file(self, claim: Why) -> bool:
        """Whether this visitor may have the whole file that a claim rests on."""
        mask, file = self._workspace.view().blobs.mask, claim.file or claim.capture
        return not (mask and file and mask.has_file(file.address))

    def offers_bundle(self, answer: Why) -> bool:
        """Whether this visitor may have a value's bundle."""
        return answer.reason != "withheld"

    def pdf_page(self, token: str, edition: str | None = None) -> bytes:
        """A PNG of the page that a token's value came from. Raises NotFoundError if that was no PDF."""
        found = page_of(self._workspace.view(), self.why(token), edition)
        if not found:
            raise NotFoundError("That value did not come from a PDF.")
        return found

    def shading(self, field: str, by: ShadeBy) -> Shading:
        """The shade that each entity gets on a map of this field."""
        view = self._workspace.view()
        name = view.field(field).name
        return view.recent(("shading", name, by), lambda: shading(view, name, by))

    def drawn(self) -> list[Tileset]:
        """The tilesets of entities whose archives are on this machine, and hold nothing since purged or suppressed."""
        view = self._workspace.view()

        def sound(run: int) -> bool:
            entered = find_tile_run(view.store, str(run))
            drawn = entered.made.drawn
            if drawn and withheld_in(view, drawn.drawing) not in (None, drawn.withheld):
                return False
            return not rests_on_purged(view, entered)

        here = (one for one in self.tiles_list().tilesets if one.path and (self.folder / one.path).is_file())
        return [one for one in here if view.recent(("sound", one.last.run), partial(sound, one.last.position))]

    def kind_drawn(self, tileset: str) -> str | None:
        """The name of the kind that a tileset was drawn from. None if it is not one of `drawn`."""
        view = self._workspace.view()
        for one in self.drawn():
            if one.name == tileset:
                return view.of_kind(drawing_of(view, one).kind).kind_name
        return None

    def tile_server(self, tileset: str) -> TileServer:
        """A server for a tileset's archive or, for SKETCH, for shapes that are drawn on request."""
        view = self._workspace.view()
        paths = {one.name: self.folder / str(one.path) for one in self.drawn()}
        if tileset == SKETCH:
            return view.recent("sketch", lambda: _sketch(view)).server
        if tileset not in paths:
            raise NotFoundError(f'No archive of "{tileset}" is here.', suggest(tileset, paths))
        return view.blobs.recent(paths[tileset], lambda: TileServer(paths[tileset]))


def drawing_of(view: StoreView, tileset: Tileset) -> Drawing:
    """How the last run drew a tileset of entities."""
    drawn = find_tile_run(view.store, str(tileset.last.position)).made.drawn
    assert drawn
    return drawn.drawing


def _sketch(view: StoreView) -> _Sketch:
    """So that there is a map before any tileset has been built."""
    shape = shape_field(view)
    folder = tempfile.TemporaryDirectory(prefix="muniment-", ignore_cleanup_errors=True)
    if sum(source.populated([shape])[1] for source in view.sources()) > MOST_SKETCHED:
        raise InputError("There are too many shapes to draw on request.", "Run `muniment tiles build parcels`.")
    path = sketch(view, Drawing(shape, (), ZOOMS[0] - 2, ZOOMS[1], view.kind), Path(folder.name))
    if not path:
        raise NotFoundError("No entity has a shape, so there is nothing to draw.")
    return _Sketch(TileServer(path), folder)


async def _when(as_of: str = "", known_at: str = "") -> dict[str, str]:
    """A date in the world, and a time or run of the ledger. Both default to now."""
    when = {name: given for name, given in (("as_of", as_of), ("known_at", known_at)) if given.strip()}
    for name, given in when.items():
        with suppress(InputError):  # it is raised again by the question, where a page can ask which was meant
            when[name] = usual_form(given)
    return when


When = Annotated[dict[str, str], Depends(_when)]
Kind = Annotated[str | None, Query(description="The kind of entity, in a project that has several.")]
