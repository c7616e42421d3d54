"""`tiles`: lineage for map tiles."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

import click

from muniment import Project
from muniment.cli import complete
from muniment.cli.commands.serve import host, port, serve_until_stopped
from muniment.cli.commands.why import amount, why_lines
from muniment.cli.options import FILE, known_at, limit
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid, more, sections
from muniment.model import clock
from muniment.model.canonical import short
from muniment.model.tiles import (
    Changed,
    Recorded,
    RolledUp,
    Stale,
    StampedTiles,
    TileDiff,
    TileRunInfo,
    TilesBuilt,
    Tilesets,
    TileWhy,
)
from muniment.support.errors import counted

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
    click.option("--all", "everything", is_flag=True, help="Every tile of the archive was made again, changed or not."),
    click.option("--only-changed", is_flag=True, help="These tiles are all that the new versions touch."),
    click.option(
        "--since",
        metavar="NAME@VERSION",
        multiple=True,
        help="What they changed from. Needed unless a version is the very next.",
    ),
    click.option("--grid", metavar="NAME|FILE", help="An OGC TileMatrixSet. Default: WebMercatorQuad."),
]


def _made_options(function: Callable[..., Recorded]) -> Callable[..., Recorded]:
    for option in reversed(_MADE):
        function = option(function)
    return function


@click.group()
def tiles() -> None:
    """Lineage for map tiles: record, why, stale, stamp, build, serve."""


def _version(version: str | None) -> str:
    if version is None:
        return "none"
    if version.startswith("sha256:"):
        return f"sha256:{short(version)}…"
    return version


def _coverage(run: TileRunInfo) -> str:
    tiles = counted(run.tiles, "tile")
    if run.zooms:
        tiles += f" at zoom {', '.join(map(str, run.zooms))}"
    if not run.over_coverage:
        return f"{tiles}, exact"
    return f"{tiles}, rolled up, with {run.over_coverage:.2%} over-coverage"


def _changes(changes: Sequence[Changed]) -> Iterator[str]:
    return grid([[one.kind, one.name, f"{_version(one.before)} → {_version(one.after)}"] for one in changes])


def _record_lines(result: Recorded) -> Iterator[str]:
    yield f"Recorded as run {result.position} ({result.run}): {_coverage(result)}."
    if result.partial:
        yield f"It is partial: {result.partial}."
    if said := result.only_changed:
        where = f" at zoom {', '.join(map(str, said.zooms))}" if said.zooms else ""
        for step in said.steps:
            before, after = _version(step.before), _version(step.after)
            yield f"Every other tile{where} that was good for {step.name} {before} is good for {after}."
    yield from (f"warning: {warning}" for warning in result.warnings)


@command(
    _record_lines,
    examples=["tiles record base --list expired.txt --source osm=planet.pbf --renderer mapnik@4.0.2"],
    group=tiles,
)
@tileset
@click.argument("path", metavar="[ARCHIVE]", type=FILE, required=False)
@_made_options
def record(project: Project, path: str | None, archive: str | None, **options: Any) -> Recorded:
    """Record tiles that any pipeline has made."""
    return project.tiles_record(archive=path or archive, **options)


@command(
    _record_lines,
    lambda result: int(bool(result.status)),
    examples=["tiles run base --source osm=planet.pbf --renderer mapnik@4.0.2 -- ./render.sh"],
    group=tiles,
)
@tileset
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@_made_options
def run(project: Project, **options: Any) -> Recorded:
    """Run a command, and record the tiles that it completes.

    It may append Z/X/Y lines to the file $MUNIMENT_TILES_DONE. If it fails or is killed, only those are recorded.
    """
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # and so the command ends too
    try:
        return project.tiles_run(output=sys.__stderr__, **options)
    finally:
        signal.signal(signal.SIGTERM, before)


def _list_lines(result: Tilesets) -> Iterator[str]:
    rows = [[one.name, one.runs, clock.in_words(one.last.time), one.last.renderer, one.path] for one in result.tilesets]
    if rows:
        yield from grid([["tileset", "runs", "last", "renderer", "archive"], *rows])
    else:
        yield "No tiles are recorded."


@command(_list_lines, examples=["tiles list --json"], group=tiles, name="list")
def listed(project: Project) -> Tilesets:
    """List the tilesets."""
    return project.tiles_list()


def _pixel(context: click.Context, option: click.Parameter, given: str | None) -> tuple[float, float] | None:
    if not given:
        return None
    try:
        x, y = map(float, given.split(","))
    except ValueError:
        raise click.BadParameter("Write X,Y.") from None
    return x, y


def _tile_lines(answer: TileWhy) -> Iterator[str]:
    verb = "was" if answer.exact else "may have been"
    yield from (f"{answer.tileset}  {answer.tile}  {verb} built by run {answer.position} ({answer.run})", "")
    received = []
    if served := answer.served:
        lag = "the latest"
        if served.runs_behind:
            lag = f"{counted(served.runs_behind, 'run')} and {timedelta(seconds=served.seconds_behind)} behind"
        received = [
            f"run {served.run.position} ({served.run.run}), of {clock.in_words(served.run.time)}: {lag}",
            *_changes(served.changes),
        ]
    used = []
    for one in answer.sources:
        version = _version(one.version)
        if one.name in answer.good_for:
            version = f"drawn from {version}, good for {_version(answer.good_for[one.name])}"
        used.append([one.name, one.kind, version, one.path])
    yield from sections(
        {
            "when": [f"{clock.in_words(answer.time)}, by {answer.actor}"],
            "sources": grid(used),
            "renderer": [answer.renderer],
            "coverage": [_coverage(answer), answer.partial and f"the run is partial: {answer.partial}"],
            "values": [answer.as_of and f"those of --known-at {answer.known_at} --as-of {answer.as_of}"],
            "served": received,
        }
    )
    if len(answer.values) == 1:
        yield from ("", *why_lines(answer.values[0]))
    elif answer.values:
        rows = [[one.entity, one.field, amount(one), one.token] for one in answer.values]
        yield from ("", *grid(rows, "  "))


@command(_tile_lines, examples=["tiles why base 14/4823/6160 --served received.png"], group=tiles)
@tileset
@click.argument("tile", metavar="Z/X/Y")
@click.option("--served", metavar="RUN|FILE", help="What the user received: its X-Tile-Run, or the tile itself.")
@click.option("--pixel", metavar="X,Y", callback=_pixel, help="Of 256. Gives the values that were drawn there.")
@click.option("--field", help="With --pixel: only this field.")
@known_at
def why(project: Project, **options: Any) -> TileWhy:
    """The run that built a tile, with its sources and its renderer."""
    return project.tiles_why(**options)


def _stale_lines(result: Stale) -> Iterator[str]:
    because = f", from changes to {result.entities:,} of its entities" if result.entities else ""
    verb = "is" if result.count == 1 else "are"
    yield f"{counted(result.count, 'tile')} of {result.tileset} {verb} stale{because}."
    yield from (f"  {line}" for line in islice(_changes(result.outdated), SCREENFUL))
    yield from (f"warning: {warning}" for warning in result.warnings)
    if result.path:
        yield f"Wrote them to {result.path}."
    elif result.count:
        yield from ("", *result.tiles, *more(len(result.tiles), result.count))


@command(_stale_lines, examples=["tiles stale base -o redo.txt"], group=tiles)
@tileset
@click.option("-o", "--output", "file", type=FILE, help="Write them all: as an expiry list, or as FILE.geojson.")
@sources
@click.option("--renderer", metavar="NAME@VERSION", help="Count tiles of any other renderer too.")
@zoom
@limit
def stale(project: Project, **options: Any) -> Stale:
    """The tiles that were built from an older version of a source."""
    return project.tiles_stale(**options)


def _diff_lines(result: TileDiff) -> Iterator[str]:
    yield f"From run {result.before} to run {result.after}: {' and '.join(result.causes) or 'nothing'} changed."
    yield from (f"  {line}" for line in _changes(result.changes))


@command(_diff_lines, examples=["tiles diff 3 5"], group=tiles)
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
def diff(project: Project, **options: Any) -> TileDiff:
    """What differs between two runs: data, style or renderer?"""
    return project.tiles_diff(**options)


def _coverage_lines(result: RolledUp) -> Iterator[str]:
    what = "intervals" if result.intervals else "prefixes"
    made = f"of which {result.tiles:,} were made: {result.over_coverage:.2%} over-coverage"
    yield f"{result.count:,} {what} cover {counted(result.covered, 'tile')}, {made}."
    rows = [[f"zoom {zoom}", prefix or "(all)"] for zoom, own in result.prefixes.items() for prefix in own]
    rows += [
        [f"zoom {zoom}", "row {}, columns {} to {}".format(*row)]
        for zoom, own in result.intervals.items()
        for row in own
    ]
    yield from grid(rows[:SCREENFUL], "  ")
    if rows[SCREENFUL:]:
        yield "… and more; --json lists them."


@command(_coverage_lines, examples=["tiles coverage 3 --budget 0.06"], group=tiles)
@click.argument("run")
@click.option("--budget", type=float, default=0, metavar="SHARE", help="Allow this share of extra tiles, as 0.06.")
def coverage(project: Project, **options: Any) -> RolledUp:
    """A run's tiles as the fewest quadkey prefixes."""
    return project.tiles_coverage(**options)


def _stamp_lines(result: StampedTiles) -> Iterator[str]:
    counts = f"{result.stamped:,} stamped, {result.kept:,} as before"
    yield f"Wrote {counted(result.tiles, 'tile')} to {result.path}: {counts}."
    if result.uncovered:
        yield f"warning: no run covers {result.uncovered:,}, so they have no stamp."
    if result.unstampable:
        yield f"warning: the format of {counted(result.unstampable, 'image')} has no place for a stamp."


@command(_stamp_lines, examples=["tiles stamp base plain.mbtiles -o stamped.pmtiles"], group=tiles)
@tileset
@click.argument("source", metavar="ARCHIVE|FOLDER|TILE", type=FILE)
@click.option("-o", "--output", "file", type=FILE, required=True, help="A new .pmtiles, .mbtiles, folder or tile.")
@click.option("--run", help="Stamp this run's tiles. Default: each unstamped tile, with its latest run.")
def stamp(project: Project, **options: Any) -> StampedTiles:
    """Put each tile's run into its bytes, in a new file."""
    return project.tiles_stamp(**options)


def _build_lines(result: TilesBuilt) -> Iterator[str]:
    if not result.run:
        yield f"No tile of {result.path} is stale."
        return
    rest = f"The other {result.kept:,} keep their bytes."
    if result.whole:
        rest = f"All were drawn, since {result.whole}."
    yield f"Drew {counted(result.tiles, 'tile')} of {result.path}, from {result.entities:,} entities. {rest}"
    yield f"Whoever gets them can read: {', '.join(['entity', *result.fields])}."
    if result.left_out:
        yield f"Left out as personal: {', '.join(result.left_out)}. Replace any copy of the earlier tiles."
    if result.left_out or not result.fields:
        yield "To choose the fields that they hold, name each with --field."
    yield f"Recorded as run {result.position} ({result.run})."


@command(_build_lines, examples=["tiles build parcels --field zoning --zoom 12-16"], group=tiles, kinds=True)
@tileset
@click.option("-o", "--output", "file", type=FILE, help="A .pmtiles or .mbtiles. Default: TILESET.pmtiles.")
@click.option(
    "--field",
    "fields",
    metavar="FIELD",
    multiple=True,
    shell_complete=complete.fields,
    help="A field for the tiles to hold, which anyone who gets them can read. Repeatable.",
)
@click.option("--geometry", metavar="FIELD", help="Default: the first field of that type.")
@zoom
@click.option("--full", is_flag=True, help="Draw every tile, not only the stale ones.")
def build(project: Project, **options: Any) -> TilesBuilt:
    """Draw the preferred values as stamped vector tiles.

    The first build's options are remembered. By default it draws only shapes and ids, at zooms 12-16.
    """
    return project.tiles_build(**options)


@command(lambda _: (), examples=["tiles serve parcels.pmtiles"], group=tiles)
@click.argument("archive", type=FILE)
@host
@port
@click.option("--cors", "origins", metavar="ORIGIN", multiple=True, help="Let pages of this origin read the tiles.")
def serve(project: Project, archive: str, host: str, port: int, origins: tuple[str, ...]) -> None:
    """Serve an archive or a folder, with X-Tile-Run and ETags."""
    from muniment.web import TileServer

    serve_until_stopped(TileServer(archive), host, port, "The tiles are described", "tiles.json", origins=origins)
