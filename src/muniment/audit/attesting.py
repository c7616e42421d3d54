"""Attesting a file or a dataframe from end to end: read it, grade it, and record the result."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from muniment.audit import attest as steps
from muniment.audit.purges import ungraded_by_purge
from muniment.deliver.columns_of import kind_of_table
from muniment.deliver.export import write_graded
from muniment.deliver.files import address_of_file
from muniment.deliver.saving import output_path
from muniment.model.deliveries import ATTESTATION, Attestation
from muniment.model.layout import ReadOptions
from muniment.model.reports import Attested
from muniment.resolve.view import StoreView
from muniment.resolve.workspace import Day, StrPath, Workspace
from muniment.support import frames
from muniment.support.errors import InputError, counted


def attest(
    workspace: Workspace,
    table: Any,
    key: str,
    output: StrPath | None,
    *,
    source: str | None = None,
    jurisdiction: str | None = None,
    columns: Mapping[str, str] | None = None,
    fields: Sequence[str] = (),
    as_of: Day = None,
    limit: int | None = 100,
    trust: bool = False,
    **options: Any,
) -> tuple[Attested, pa.Table]:
    """Returns the report, and a table with the token and the grade of each cell. `options` say how to read a file."""
    view = workspace.view(as_of)
    renamed = columns or {}
    target = None if output is None else output_path(workspace, output)

    def of_its_kind(name: str, names: Sequence[str]) -> StoreView:
        if source:
            return _kind_of_source(workspace, view, source)
        unexplained = [column for column in names if column != key and column not in renamed]
        return kind_of_table(workspace, view, name, [] if fields else unexplained, [*fields, *renamed.values()])

    if isinstance(table, str | PathLike):
        hints = [key, *renamed, *(field for own in view.kinds() for field in own.fields)]
        given = steps.from_file(Path(table), hints, ReadOptions(**options))
        view = of_its_kind(given.name, given.names)
        key, graded = steps.columns_of(view, given.name, given.names, key, renamed, fields)
        address = address_of_file(Path(table))
    else:
        view = of_its_kind("The table", frames.names_of(table))
        key, graded = steps.columns_of(view, "The table", frames.names_of(table), key, renamed, fields)
        needed = frames.names_of(table) if target else list(dict.fromkeys([key, *graded]))
        given = steps.from_frame(table, needed)
        address = None

    graded_fields = list(graded.values())
    competitors = steps.competitors_of(view, source, jurisdiction, list(dict.fromkeys(graded_fields)))
    trusted = workspace.trusting(trust)
    remade = steps.require_replay(
        view, competitors.sources, graded_fields, trusted, workspace.progress, joins=not source
    )
    tally, grades = steps.grade(competitors, given, key, graded, limit, remade)
    if target:
        write_graded(given.cells.drop_columns("(n)"), grades, target)

    names = tuple(one.name for one in competitors.sources)
    subject = Attestation(
        given.name,
        position=view.position,
        as_of=view.as_of,
        sources=names,
        by_column=tally.by_column,
        address=address,
        entity_kind=view.kind,
    )
    run, warnings = workspace.note(view.store, ATTESTATION, lambda run: run.note(ATTESTATION, "attest", subject))
    counts = tally.by_column.values()
    reproduced = sum(one.reproduced for one in counts)
    declared = sum(one.declared for one in counts)
    contradicted = sum(one.contradicted for one in counts)
    if tally.rows and not tally.known:
        warnings.append(f"No id in {key} is known to {', '.join(names)}. Look for lost leading zeros.")
    if withheld := sum(one.withheld for one in counts):
        warnings.append(f"The evidence for {counted(withheld, 'value')} is withheld, so there is no grade.")
    if tally.outranked:
        warnings.append(f"{tally.outranked:,} values have a claim that loses to another, or to a correction.")
    if declared or contradicted:
        warnings += ungraded_by_purge(view, graded_fields, [competitors.jurisdiction])
    report = Attested(
        ok=bool(reproduced) and not (declared or contradicted),
        rows=tally.rows,
        reproduced=reproduced,
        declared=declared,
        contradicted=contradicted,
        blank=sum(one.blank for one in counts),
        by_column=tally.by_column,
        cells=tally.samples,
        ungraded=[name for name in given.names if name != key and name not in graded],
        run=run,
        warnings=warnings,
    )
    return report, grades


def _kind_of_source(workspace: Workspace, view: StoreView, source: str) -> StoreView:
    own = view.of_kind(view.source(source).definition.kind)
    if workspace.kind and own.kind != view.kind:
        problem = f"{source} is a source of the kind {own.kind_name}, not {view.kind_name}."
        raise InputError(problem, "Leave out --kind, or name another source.")
    return own
