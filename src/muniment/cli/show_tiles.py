"""Answers about tiles, as lines of text."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice

from muniment.cli import show_claims
from muniment.cli.shell import SCREENFUL, counted, grid, more, sections, time
from muniment.model import tiles as t
from muniment.model.canonical import short


def _version(version: str | None) -> str:
    return "none" if version is None else f"sha256:{short(version)}…" if version.startswith("sha256:") else version


def _coverage(run: t.TileRunInfo) -> str:
    zooms = f" at zoom {', '.join(map(str, run.zooms))}" * bool(run.zooms)
    extent = "exact" if run.exact else f"rolled up, with {run.over_coverage:.2%} over-coverage"
    return f"{counted(run.tiles, 'tile')}{zooms}, {extent}"


def _changes(changes: Sequence[t.Changed]) -> Iterator[str]:
    return grid([[one.kind, one.name, f"{_version(one.before)} → {_version(one.after)}"] for one in changes])


def recorded(result: t.Recorded) -> Iterator[str]:
    yield f"Recorded as run {result.position} ({result.run}): {_coverage(result)}."
    if result.partial:
        yield f"It is partial: {result.partial}."
    yield from (f"warning: {warning}" for warning in result.warnings)


def why(answer: t.TileWhy) -> Iterator[str]:
    verb = "was" if answer.exact else "may have been"
    yield from (f"{answer.tileset}  {answer.tile}  {verb} built by run {answer.position} ({answer.run})", "")
    served, received = answer.served, list[str]()
    if served:
        lag = (
            f"{counted(served.runs_behind, 'run')} and {timedelta(seconds=served.seconds_behind)} behind"
            if served.runs_behind
            else "the latest"
        )
        received = [
            f"run {served.run.position} ({served.run.run}), of {time(served.run.time)}: {lag}",
            *_changes(served.changes),
        ]
    yield from sections(
        {
            "when": [f"{time(answer.time)}, by {answer.actor}"],
            "sources": grid([[one.name, one.kind, _version(one.version), one.path] for one in answer.sources]),
            "renderer": [answer.renderer],
            "coverage": [_coverage(answer), answer.partial and f"the run is partial: {answer.partial}"],
            "values": [answer.as_of and f"those of --known-at {answer.known_at} --as-of {answer.as_of}"],
            "served": received,
        }
    )
    if len(answer.values) == 1:
        yield from ("", *show_claims.why(answer.values[0]))
    elif answer.values:
        yield from (
            "",
            *grid([[one.entity, one.field, show_claims.amount(one), one.token] for one in answer.values], "  "),
        )


def stale(result: t.Stale) -> Iterator[str]:
    because = f", from changes to {result.entities:,} of its entities" if result.entities else ""
    yield f"{result.count:,} tiles of {result.tileset} are stale{because}."
    yield from (f"  {line}" for line in islice(_changes(result.outdated), SCREENFUL))
    yield from (f"warning: {warning}" for warning in result.warnings)
    if result.path:
        yield f"Wrote them to {result.path}."
    elif result.count:
        yield from ("", *result.tiles, *more(len(result.tiles), result.count))


def diff(result: t.TileDiff) -> Iterator[str]:
    yield f"From run {result.before} to run {result.after}: {' and '.join(result.causes) or 'nothing'} changed."
    yield from (f"  {line}" for line in _changes(result.changes))


def coverage(result: t.RolledUp) -> Iterator[str]:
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


def stamped(result: t.StampedTiles) -> Iterator[str]:
    counts = f"{result.stamped:,} stamped, {result.kept:,} as before"
    yield f"Wrote {counted(result.tiles, 'tile')} to {result.path}: {counts}."
    if result.uncovered:
        yield f"warning: no run covers {result.uncovered:,}, so they have no stamp."
    if result.unstampable:
        yield f"warning: {result.unstampable:,} are images with no place for a stamp."


def built(result: t.TilesBuilt) -> Iterator[str]:
    if not result.run:
        yield f"No tile of {result.path} is stale."
        return
    rest = f"All were drawn, since {result.whole}." if result.whole else f"The other {result.kept:,} keep their bytes."
    yield f"Drew {counted(result.tiles, 'tile')} of {result.path}, from {result.entities:,} entities. {rest}"
    yield f"Whoever gets them can read: {', '.join(['entity', *result.fields])}."
    yield f"Recorded as run {result.position} ({result.run})."


def tilesets(result: t.Tilesets) -> Iterator[str]:
    rows = [[one.name, one.runs, time(one.last.time), one.last.renderer, one.path] for one in result.tilesets]
    yield from grid([["tileset", "runs", "last", "renderer", "archive"], *rows]) if rows else ["No tiles are recorded."]
