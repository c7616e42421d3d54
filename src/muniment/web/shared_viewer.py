"""The project as a shared explorer has it. It answers the questions that are written here, and refuses any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from muniment.explain.describe import describe_purged
from muniment.explain.every_kind import kind_shown, kinds_asked
from muniment.explain.search import address_field, hits_of_token, search_kinds, token_in
from muniment.explain.secrecy import WithheldError, secrecy_of
from muniment.explain.shading import Shading, shape_field
from muniment.explain.withholding import Withholding
from muniment.model import answers as a
from muniment.model import overviews as o
from muniment.model import reports as r
from muniment.model import tokens
from muniment.model.names import MAIN
from muniment.model.tiles import Tileset, TileWhy
from muniment.model.withheld import WITHHELD
from muniment.resolve.asking import about_entity
from muniment.resolve.find import find_entity, gone_behind
from muniment.resolve.locators import FoundClaim, claims_named
from muniment.resolve.marks import Secret
from muniment.resolve.view import StoreView, find_run
from muniment.support.errors import InputError, MunimentError, NotFoundError, PurgedError
from muniment.web.referrers import NamedEntity, Referrers, named, referrers
from muniment.web.tiles import TileServer
from muniment.web.viewer import SKETCH, Viewer, drawing_of

ASK_THE_KEEPER = "This explorer is shared. Ask whoever keeps the project."
_WITHOUT_CELLS = (
    "heavy",
    "fields",
    "fields_by_kind",
    "pinned",
    "recent_runs",
    "kind_drawn",
    "tiles_list",
    "tiles_log",
    "tiles_of_run",
)
"""The members of `Viewer` that hold only names, counts and versions."""
_TYPED = ("decision", "correction", "document", "reply", "code")
"""The things in a bundle that may name anyone, whatever field they are about."""


@contextmanager
def _discreetly() -> Iterator[None]:
    """An error from a reader or a rule may quote any cell. That something was not found quotes only the question."""
    try:
        yield
    except PurgedError:
        raise PurgedError("That rested on evidence that has since been purged or erased.", ASK_THE_KEEPER) from None
    except (NotFoundError, WithheldError):
        raise
    except MunimentError:
        raise MunimentError("That could not be answered, and the cause is withheld.", ASK_THE_KEEPER) from None


class SharedViewer:
    """It stands in for a `Viewer` during one request. Its public methods are that class's, and take the same."""

    shared = True

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._view = StoreView.at(viewer._workspace.store_to_ask())
        """Of the main kind, whichever the viewer is of."""
        self._secrecy = secrecy_of(self._view)
        self._withhold = Withholding(self._secrecy)
        if self._secrecy.unshareable:
            raise WithheldError(
                f"Everything is withheld: the ids or dates of {min(self._secrecy.unshareable)} are personal cells.",
                "They are on every page, so this project can be shared only with `muniment serve --show-everything`.",
            )

    def __getattr__(self, name: str) -> Any:
        if name not in _WITHOUT_CELLS:
            _refuse("That")
        return getattr(self._viewer, name)

    def within(self, kind: str | None) -> "SharedViewer":
        return SharedViewer(self._viewer.within(kind))

    def about(self, entity: str, field: str | None, kind: str | None, **when: str | None) -> "SharedViewer":
        return SharedViewer(self._viewer.about(entity, field, kind, **when))

    def search(self, text: str, *, limit: int | None = None) -> o.Hits:
        if token := token_in(text):
            return hits_of_token(self.why(token), limit, names_kinds=bool(self._view.whole.kinds))
        views = self._viewer._kinds_asked()
        secret = [view for view in views if self._withholds_addresses(view)]
        found = search_kinds(views, text, limit, lambda view: view not in secret)
        unnamed = set(map(kind_shown, secret))
        hits = [replace(hit, address=WITHHELD) if hit.kind in unnamed else hit for hit in found.hits]
        return replace(found, hits=hits)

    def _withholds_addresses(self, view: StoreView) -> bool:
        return self._secrecy.of_field(view.kind, address_field(view.fields) or "") is Secret.VALUE

    def show(self, entity: str, **when: str) -> a.Shown:
        self._check(entity, None, when)
        with _discreetly():
            return self._withhold.shown(self._viewer.show(entity, **when))

    def why(self, subject: str, field: str | None = None, *, entity: str | None = None, **when: str) -> a.Why:
        if field is not None:
            self._check(subject, field, when)
        else:
            self._check(None, None, when)
            try:
                self._claim(subject)
            except PurgedError:
                return self._withhold.why(describe_purged(self._view, subject))
        with _discreetly():
            return self._withhold.why(self._viewer.why(subject, field, entity=entity, **when))

    def history(self, entity: str, field: str | None = None, *, known_at: str | None = None) -> a.History:
        kind = self._check(entity, field, {"known_at": known_at}).kind
        with _discreetly():
            return self._withhold.history(self._viewer.history(entity, field, known_at=known_at), kind)

    def referrers(self, entity: str, by: str | None, window: slice, **when: str) -> list[Referrers]:
        view = self._check(entity, None, when)
        with _discreetly():
            return referrers(view, entity, by, window, self._secrecy.has_plain_values)

    def named(self, referred: a.Referred, **when: str) -> NamedEntity:
        view = self._viewer.of_kind(referred.kind)._workspace.view(when.get("as_of"), when.get("known_at"))
        with _discreetly():
            return named(view, str(referred.entity), self._secrecy.has_plain_values)

    @_discreetly()
    def arrivals(self, run: int) -> list[o.Arrival]:
        return list(map(self._withhold.arrival, self._viewer.arrivals(run)))

    def conflicts(self, field: str | None, *, other_records: bool, limit: int, **when: str) -> a.Conflicts:
        self._check(None, field, when)
        with _discreetly():
            found = self._viewer.conflicts(field, other_records=other_records, limit=limit, **when)
            return self._withhold.conflicts(found)

    def quarantine(self, source: str | None, field: str | None, *, limit: int) -> a.Quarantine:
        self._check(None, field, {})
        with _discreetly():
            return self._withhold.quarantine(self._viewer.quarantine(source, field, limit=limit))

    def diff_runs(self, before: str | None, after: str | None, *, limit: int, **only: str | None) -> a.Diff:
        for run in filter(None, (before, after)):
            find_run(self._view.store, run)
        with _discreetly():
            return self._withhold.diff(self._viewer.diff_runs(before, after, limit=limit, **only))

    @_discreetly()
    def health(self) -> o.Health:
        return self._withhold.health(self._viewer.health())

    def log(self, *, limit: int, known_at: str | None = None) -> r.Log:
        self._check(None, None, {"known_at": known_at})
        with _discreetly():
            return self._withhold.log(self._viewer.log(limit=limit, known_at=known_at))

    @_discreetly()
    def replay(self, token: str) -> r.Replayed:
        self._claim(token)
        return self._withhold.replayed(self._viewer.replay(token))

    @_discreetly()
    def excerpts_of(self, claim: a.Why) -> o.Excerpts:
        if not claim.capture or claim.token == WITHHELD:
            return o.Excerpts(None, None)
        found = self._claim(str(claim.token))
        # What is left of the answer is enough to find its record and its row.
        return self._withhold.excerpts(self._viewer.excerpts_of(claim), found.view, found.claim)

    def withholds(self, field: str) -> bool:
        return self._secrecy.of_field(self._viewer._workspace.view().kind, field) is Secret.VALUE

    def offers_file(self, claim: a.Why) -> bool:
        if not claim.capture or claim.token == WITHHELD:
            return False
        return self._secrecy.is_public(str(claim.source), claim.capture.address)

    @_discreetly()
    def pdf_page(self, token: str, edition: str | None = None) -> bytes:
        answer = self.why(token)
        if cited := answer.citation:
            is_offered = self._secrecy.is_public(cited.document, edition or cited.address)
        else:  # its table may be public, and the document that it cites not
            is_offered = self.offers_file(answer) and "box" in (answer.locator or {})
        if not is_offered:
            _refuse("The page")
        return self._viewer.pdf_page(token, edition)

    @_discreetly()
    def evidence(self, token: str, file: Path) -> r.Written:
        if not self.offers_file(self.why(token)):
            _refuse("The file")
        return self._viewer.evidence(token, file)

    def offers_bundle(self, answer: a.Why) -> bool:
        """A bundle has all that a value rests on or competes with, so none of that may be withheld."""
        fields = [(answer.kind, answer.field)]
        view = self._view.of_kind(answer.kind if answer.kind in self._view.whole.kinds else MAIN)
        if answer.field in view.fields:
            fields += [(view.kind, name) for name in view.closure(answer.field)]
            fields += [(kind, name) for kind, names in view.joined(answer.field).items() for name in names]
        if not all(self._secrecy.is_plain(kind, name) for kind, name in fields):
            return False
        members = answer.over.members if answer.over else []
        if WITHHELD in (answer.token, answer.capture and answer.capture.name, *(one.file for one in members)):
            return False
        if answer.decisions or answer.retired or answer.formerly or (answer.rule and answer.rule.reply):
            return False
        met = answer.match.claims if answer.match else []
        return all(map(self.offers_bundle, [*answer.inputs, *answer.competing, *met]))

    def bundle(
        self,
        subject: str,
        field: str | None,
        *,
        file: Path | None = None,
        plan: bool = False,
        entity: str | None = None,
        **when: Any,
    ) -> r.Bundled:
        """An entity's bundle leaves out the values that are not offered."""
        fields, left_out = [], []
        if field or tokens.meant_as_token(subject):
            asked = self.why(subject, field or None, entity=entity, **when)
            is_offered = self.offers_bundle(asked)
            if is_offered and (asked.shared_by or not asked.entity):
                raise InputError("That token does not say which entity is meant.", "Open its page, and choose one.")
            proved = [asked]
        else:
            answers = self.show(subject, **when).fields
            fields = [name for name, answer in answers.items() if self.offers_bundle(answer)]
            left_out = [name for name, answer in answers.items() if answer.token and name not in fields]
            is_offered = bool(fields)
            proved = [answers[name] for name in fields]
        if not is_offered:
            _refuse("That bundle")
        if not any(answer.token or answer.competing for answer in proved):
            raise InputError("There is no value to prove that may be shared.", "Look back to a day that had one.")
        with _discreetly():
            planned = self._viewer.bundle(subject, field or fields, plan=True, entity=entity, **when)
            if any(item.personal or item.kind in _TYPED for item in planned.contents):
                _refuse("That bundle")
            if plan:
                return replace(planned, values_left_out=left_out)
            return self._viewer.bundle(subject, field or fields, file=file, entity=entity, **when)

    def shading(self, field: str, by: o.ShadeBy) -> Shading:
        name = self._viewer._workspace.view().field(field).name
        if by == "value" and self.withholds(name):
            _refuse(f"Each value of {field}")
        with _discreetly():
            return self._viewer.shading(field, by)

    def drawn(self) -> list[Tileset]:
        return [one for one in self._viewer.drawn() if not self._draws_secrets(one)]

    def tile_server(self, tileset: str) -> TileServer:
        if tileset == SKETCH and self.withholds(shape_field(self._viewer._workspace.view())):
            _refuse("The map")
        if any(one.name == tileset and self._draws_secrets(one) for one in self._viewer.drawn()):
            _refuse(f"The tileset {tileset}")
        return self._viewer.tile_server(tileset)

    def tiles_why(self, tileset: str, tile: tuple[int, int, int]) -> TileWhy:
        return self._viewer.tiles_why(tileset, tile)  # with no pixel, it has no values

    def _draws_secrets(self, tileset: Tileset) -> bool:
        """By its last run, and by the archive's own word, since an older file may have been put in its place."""
        drawing = drawing_of(self._view, tileset)
        layers = self._viewer.tile_server(tileset.name).describe("").get("vector_layers", [])
        names = [drawing.geometry, *drawing.fields, *(name for one in layers for name in one["fields"])]
        return not all(self._secrecy.has_plain_values(drawing.kind, name) for name in names)

    def _claim(self, token: str) -> FoundClaim:
        """A claim that has no secret. One that has is answered as if it did not exist, or a guess could be tested."""
        found = next(claims_named(self._view, token), None)
        if found and not self._secrecy.of_claim(found.view, found.claim):
            return found
        if gone_behind(self._view, tokens.parse(token)):
            raise PurgedError("That token may rest on evidence that has been purged or erased.")
        raise NotFoundError("That token names no claim, or one that is withheld.", ASK_THE_KEEPER)

    def _check(self, entity: str | None, field: str | None, when: dict[str, Any]) -> StoreView:
        """The view that is asked. Raises what is wrong with the question itself, which `_discreetly` would withhold."""
        workspace = self._viewer._workspace
        view = workspace.view(when.get("as_of"), when.get("known_at"))
        if entity is not None:
            view = about_entity(workspace, view, entity, field)
        elif field:
            view = kinds_asked(view, alone=workspace.keeps_to_one_kind, field=field)[0]
        if field:
            view.field(field)
        if entity is not None:
            find_entity(view.about(), entity, [])
        return view


def _refuse(what: str) -> NoReturn:
    raise WithheldError(f"{what} is withheld.", ASK_THE_KEEPER)
