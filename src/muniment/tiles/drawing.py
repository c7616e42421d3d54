"""What `tiles build` is to draw: what the user asked for, and otherwise what the tileset's last build drew.

Tiles are public, so they hold no field that was not named, and no personal field that was not named as such.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from muniment.deliver.saving import output_path
from muniment.model.names import MAIN
from muniment.model.tiles import ZOOMS, Drawing, TilesBuilt
from muniment.resolve.find import kinds_with
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import StrPath, Workspace, as_shown
from muniment.support.errors import InputError
from muniment.tiles.build import build, marked_since
from muniment.tiles.lists import parse_zooms
from muniment.tiles.runs import runs_of
from muniment.tiles.sources import checked_name


def build_tileset(
    workspace: Workspace,
    tileset: str,
    file: StrPath | None = None,
    *,
    fields: Sequence[str] = (),
    geometry: str | None = None,
    zoom: Any = None,
    full: bool = False,
) -> TilesBuilt:
    """Settle the fields, zooms and file, and draw."""
    view = StoreView.at(as_shown(workspace.store_to_write(create=False)))
    workspace.require_marks_built()
    last = next(runs_of(view.store, checked_name(tileset, "tileset")), None)
    left_out: list[str] = []
    if last is None:
        view = _kind_to_draw(workspace, view, [*fields, *filter(None, [geometry])])
        drawing = _drawing(view, None, fields, geometry, zoom)
        usual = workspace.folder / f"{tileset}.pmtiles"
    elif last.made.drawn:
        remembered = last.made.drawn.drawing
        view = workspace.of_its_kind(view.of_kind(remembered.kind))
        if view.kind != remembered.kind:
            drawn_kind = view.of_kind(remembered.kind).kind_name
            raise InputError(f"{tileset} is drawn from the kind {drawn_kind}.", "Build under another name.")
        if not fields:
            left_out = marked_since(view, last.made.drawn)
        kept = tuple(name for name in remembered.fields if name not in left_out)
        drawing = _drawing(view, replace(remembered, fields=kept), fields, geometry, zoom)
        usual = workspace.folder / last.made.drawn.path
    else:
        raise InputError(f"{tileset} is made by another pipeline.", "Build under another name.")
    path = output_path(workspace, file or usual).absolute()
    built = build(view, tileset, drawing, path, workspace.folder, full, workspace.actor, workspace.progress)
    return replace(built, left_out=left_out)


def _kind_to_draw(workspace: Workspace, view: StoreView, fields: Sequence[str]) -> StoreView:
    """The one that was named; or else, of those with shapes and these fields, the main kind or the only one."""
    if workspace.kind:
        return workspace.of_its_kind(view)
    able = [own for own in kinds_with(view, fields) if any(field.type == "geometry" for field in own.state.fields)]
    if len(able) > 1 and able[0].kind != MAIN:
        choices = ", ".join(own.kind_name for own in able)
        raise InputError(f"Several kinds have shapes: {choices}.", "Say which, with --kind.")
    return able[0] if able else view


def _drawing(view: StoreView, last: Drawing | None, fields: Sequence[str], geometry: str | None, zoom: Any) -> Drawing:
    shapes = [name for name, field in view.fields.items() if field.type == "geometry"]
    shape = shapes[0] if shapes else ""
    if geometry:
        shape = view.field(geometry).name
    elif last and last.geometry in shapes:
        shape = last.geometry

    if fields:
        names = [view.field(name).name for name in fields]
    elif last:
        names = [name for name in last.fields if name in view.fields]
    else:
        names = []

    usual_zooms = (last.minzoom, last.maxzoom) if last else ZOOMS
    zooms = parse_zooms(zoom) or usual_zooms
    if shape not in shapes:
        raise InputError("Tiles need a field of type geometry.", "Map the shapes in muniment.toml, and build.")
    has_gap = zoom is not None and zooms[-1] - zooms[0] >= len(zooms)
    if has_gap or not 0 <= zooms[0] <= zooms[-1] <= 20:
        raise InputError("Tiles are drawn at one unbroken range of zooms, within 0 to 20.", "Write it as 12-16.")
    attributes = dict.fromkeys(name for name in names if name not in shapes)
    return Drawing(shape, tuple(attributes), zooms[0], zooms[-1], view.kind)
