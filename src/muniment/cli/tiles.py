"""Commands about map tiles."""

import signal
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from muniment import Project
from muniment.cli import serve, show_tiles
from muniment.cli.shell import FILE, command, fields, limit
from muniment.model.tiles import Recorded, RolledUp, Stale, StampedTiles, TileDiff, TilesBuilt, Tilesets, TileWhy

tileset = click.argument("tileset")
zoom = click.option("--zoom", metavar="Z[-Z]", help="Which zooms, as 14 or 10-16.")
sources = click.option(
    "--source",
    "sources",
    metavar="NAME=PATH|NAME@VERSION",
    multiple=True,
    help="Or a source of the project. Repeatable.",
)
_MADE = [
    sources,
    click.option(
        "--style", "styles", metavar="NAME=PATH|NAME@VERSION", multiple=True, help="A source that is not data."
    ),
    click.option("--renderer", metavar="NAME@VERSION", required=True),
    click.option("--list", "lists", type=FILE, multiple=True, help="A file of Z/X/Y lines, or -. Repeatable."),
    click.option(
        "--meaning",
        type=click.Choice(["osm2pgsql", "imposm"]),
        help="With imposm, a line stands for the tiles below it too.",
    ),
    click.option("--bbox", metavar="W,S,E,N", help="In degrees, with --zoom."),
    click.option("--quadkey", "quadkeys", metavar="PREFIX", multiple=True, help="With --zoom. Repeatable."),
    click.option(
        "--archive", "--mbtiles", "--pmtiles", "--dir", type=FILE, help="An MBTiles, a PMTiles or a folder of tiles."
    ),
    zoom,
    click.option(
        "--budget", type=float, metavar="SHARE", help="Roll the coverage up, with at most this share of extra tiles."
    ),
    click.option("--grid", metavar="NAME|FILE", help="An OGC TileMatrixSet. Default: WebMercatorQuad."),
]


def made(function: Callable[..., Recorded]) -> Callable[..., Recorded]:
    return reduce(lambda inner, option: option(inner), reversed(_MADE), function)


@click.group()
def tiles() -> None:
    """Lineage for map tiles: record, why, stale, stamp, build, serve."""


@command(show_tiles.recorded)
@tileset
@click.argument("path", metavar="[ARCHIVE]", type=FILE, required=False)
@made
def record(project: Project, path: str | None, archive: str | None, **options: Any) -> Recorded:
    """Record tiles that any pipeline has made."""
    return project.tiles_record(archive=path or archive, **options)


@command(show_tiles.recorded, lambda result: int(bool(result.status)))
@tileset
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@made
def run(project: Project, **options: Any) -> Recorded:
    """Run a command, and record the tiles that it completes.

    It may append Z/X/Y lines to the file $MUNIMENT_TILES_DONE. If it fails or is killed, only those are recorded.
    """
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # and so the command ends too
    try:
        return project.tiles_run(output=sys.__stderr__, **options)
    finally:
        signal.signal(signal.SIGTERM, before)


@command(show_tiles.tilesets)
def listed(project: Project) -> Tilesets:
    """List the tilesets."""
    return project.tiles_list()


def _pixel(context: click.Context, option: click.Parameter, given: str | None) -> tuple[float, float] | None:
    try:
        x, y = map(float, (given or "0,0").split(","))
    except ValueError:
        raise click.BadParameter("Write X,Y.") from None
    return (x, y) if given else None


@command(show_tiles.why)
@tileset
@click.argument("tile", metavar="Z/X/Y")
@click.option("--served", metavar="RUN|FILE", help="What the user received: its X-Tile-Run, or the tile itself.")
@click.option("--pixel", metavar="X,Y", callback=_pixel, help="Of 256. Gives the values that were drawn there.")
@click.option("--field", help="With --pixel: only this field.")
def why(project: Project, **options: Any) -> TileWhy:
    """The run that built a tile, with its sources and its renderer."""
    return project.tiles_why(**options)


@command(show_tiles.stale)
@tileset
@click.option("-o", "--output", "file", type=FILE, help="Write them all: as an expiry list, or as FILE.geojson.")
@sources
@click.option("--renderer", metavar="NAME@VERSION", help="Count tiles of any other renderer too.")
@zoom
@limit
def stale(project: Project, **options: Any) -> Stale:
    """The tiles that were built from an older version of a source."""
    return project.tiles_stale(**options)


@command(show_tiles.diff)
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
def diff(project: Project, **options: Any) -> TileDiff:
    """What differs between two runs: data, style or renderer?"""
    return project.tiles_diff(**options)


@command(show_tiles.coverage)
@click.argument("run")
@click.option("--budget", type=float, default=0, metavar="SHARE", help="Allow this share of extra tiles, as 0.06.")
def coverage(project: Project, **options: Any) -> RolledUp:
    """A run's tiles as the fewest quadkey prefixes."""
    return project.tiles_coverage(**options)


@command(show_tiles.stamped)
@tileset
@click.argument("source", metavar="ARCHIVE|FOLDER|TILE", type=FILE)
@click.option("-o", "--output", "file", type=FILE, required=True, help="A new .pmtiles, .mbtiles, folder or tile.")
@click.option("--run", help="Stamp this run's tiles. Default: each unstamped tile, with its latest run.")
def stamp(project: Project, **options: Any) -> StampedTiles:
    """Put each tile's run into its bytes, in a new file."""
    return project.tiles_stamp(**options)


@command(show_tiles.built)
@tileset
@click.option("-o", "--output", "file", type=FILE, help="A .pmtiles or .mbtiles. Default: TILESET.pmtiles.")
@fields
@click.option("--geometry", metavar="FIELD", help="Default: the first field of that type.")
@zoom
@click.option("--full", is_flag=True, help="Draw every tile, not only the stale ones.")
def build(project: Project, **options: Any) -> TilesBuilt:
    """Draw the preferred values as stamped vector tiles.

    The first build's options are remembered. By default it draws every field, at zooms 12-16.
    """
    return project.tiles_build(**options)


for _command in (record, run, why, stale, diff, coverage, stamp, build):
    tiles.add_command(_command)
tiles.add_command(listed, "list")
tiles.add_command(serve.tiles, "serve")
