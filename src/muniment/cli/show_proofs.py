"""Verification, checkpoints, bundles and purges, as lines of text."""

from collections.abc import Iterator

from muniment.cli.shell import SCREENFUL, counted, grid, problems, time
from muniment.cli.show_deliveries import recorded
from muniment.explain.words import clipped
from muniment.model import reports as r
from muniment.model.canonical import short


def status(result: r.Verified) -> int:
    return 1 if result.problems else 3 if result.unchecked else 0


def verified(result: r.Verified) -> Iterator[str]:
    counts = f"{counted(result.runs, 'run')} and {result.blobs:,} {'blobs' if result.root else 'files'}"
    if result.problems:
        yield f"FAILED: {len(result.problems):,} problem{'s' * (len(result.problems) > 1)} in {counts}."
    else:
        yield f"COULD NOT CHECK everything in {counts}." if result.unchecked else f"Verified {counts}."
    if behind := result.behind:
        yield f"This copy is {counted(behind.runs, 'run')} behind {behind.place}. Write nothing to it, or it will fork."
        yield f'To bring it up to date: muniment store copy "{behind.place}" "{behind.copy}"'
    yield from problems(result.problems, "failed")
    yield from problems(result.unchecked, "unchecked")
    if any(item.problem.startswith("sha256:") for item in result.problems):
        yield "`muniment mend FILE...` restores a capture from its original file, and makes tables again."
    if not result.problems:
        rows = [["root", result.root]] * bool(result.root)
        rows += [
            ["signed by", signer.key + f"  (retired in run {signer.retired})" * bool(signer.retired)]
            for signer in result.signers
        ]
        dated = ((one, f", timestamped {time(one.timestamp)}" if one.timestamp else "") for one in result.compared)
        rows += [["extends", f"{one.name}, of run {one.size}{stamp}"] for one, stamp in dated]
        if result.root and not result.compared:
            rows.append(["extends", "nothing: no checkpoint was given, and this machine had seen none that it extends"])
        yield from ("", *grid(rows, "  "), "", "This does not prove:", *(f"  - {limit}" for limit in result.not_proven))


def kept(result: r.Kept) -> Iterator[str]:
    if not result.path:
        yield from result.checkpoint.splitlines()
        return
    yield f"Wrote the checkpoint of run {result.size} to {result.path}. Keep it out of the writers' reach."
    if result.timestamp:
        yield f"Its timestamp, of {time(result.timestamp)}, is {result.path}.tsr."
    yield f"Signed by {result.key}"


def key(result: r.KeyInfo) -> Iterator[str]:
    yield result.key
    yield from (f"Recorded as run {run}." for run in result.runs)


def probed(result: r.Probed) -> Iterator[str]:
    words = {"enforced": "yes", "failed": "NO", "absent": "no", "unchecked": "unknown"}
    yield from (
        result.store,
        "",
        *grid([[words[probe.result], probe.promise, probe.detail] for probe in result.probes], "  "),
    )


def copied(result: r.Copied) -> Iterator[str]:
    counts = f"{counted(result.runs, 'run')} and {counted(result.blobs, 'blob')}"
    yield f"Copied {counts} from {result.source} to {result.target}."
    if result.removed:
        yield f"Removed {counted(result.removed, 'blob')} that had been purged."
    yield from (f"  not removed  {what}" for what in result.remaining[:SCREENFUL])
    yield from verified(result.verified)


def bundled(result: r.Bundled) -> Iterator[str]:
    yield f"Wrote the evidence for {counted(result.values, 'value')} to {result.path} ({result.size / 1e6:,.1f} MB)."
    if result.discloses:
        others = counted(sum(one.other_records for one in result.discloses), "other record")
        rows = [
            [one.source, one.file, one.other_records, one.licence or "no licence is stated"] for one in result.discloses
        ]
        yield from ("", f"Its source files also disclose {others}:", *grid(rows, "  "))
    if unmapped := list(dict.fromkeys(name for one in result.discloses for name in one.unmapped_columns)):
        yield f"And these unmapped columns: {clipped(', '.join(unmapped), 400)}"
    yield from ("", "Its reader opens report.html, and checks it with:", f"  python3 verify.py --key {result.key}")
    yield from recorded(result.delivery, result.warnings)


def purge_plan(result: r.Purged) -> Iterator[str]:
    yield f"{'Purged' if result.run else 'This would destroy'} {counted(len(result.captures), 'capture')}:"
    rows = [
        [f"{one.source}#{one.number}", one.date, one.name, one.size, f"sha256:{short(one.address)}…"]
        for one in result.captures
    ]
    yield from grid(rows, "  ")
    yield f"In all {counted(result.blobs, 'blob')}: their bytes, the tables made from them, and whatever no run names."
    if result.shared_pages:
        yield f"{result.shared_pages:,} pages stay, since surviving captures have the same bytes."
    if result.unanswered:
        yield f"What earlier runs said of these can no longer be asked or bundled: {', '.join(result.unanswered)}."
    if result.deliveries:
        yield from ["", "Others may hold copies:", *(f"  {one}" for one in result.deliveries)]


def purged(result: r.Purged) -> Iterator[str]:
    yield from (*purge_plan(result), "")
    yield f"Recorded as run {result.run}." if result.run else "Nothing was removed. To go ahead, add --yes."
    if result.remaining:
        yield f"NOT REMOVED: {counted(len(result.remaining), 'blob')}. Run this again when their locks have ended."
        yield from (f"  {what}" for what in result.remaining[:SCREENFUL])
