"""The references that `add` found for a source of another kind: as columns to write, and as a report."""

from msgspec.structs import replace

from muniment.infer import example, names
from muniment.infer.relatives import Relatives
from muniment.infer.source import Inferred
from muniment.model.added import AddedReference, Choices, ColumnChoice
from muniment.model.names import MAIN, fold
from muniment.project.load import FILE
from muniment.project.settings import ProjectSettings
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError


def within(found: Inferred, project: ProjectSettings, kind: str) -> Inferred:
    """Only what the project file still has, since it may be ahead of the store.

    Raises InputError if the new kind is plainly the main one, which has no name yet.
    """
    is_new = not project.fields_by_kind[kind]
    if is_new and project.kind == MAIN and MAIN in found.references and names.key_rank(kind) == names.KeyRank.PARCEL_ID:
        advice = f'Leave out --kind. To call them that, write `kind = "{kind}"` at the top of {FILE}.'
        raise InputError(f"The project already has these {kind}s, as its main kind.", advice)
    declared = project.fields_by_kind
    referrers = []
    for one in found.referrers:
        field = declared.get(one.kind, {}).get(one.field)
        if field and field.type == "text" and field.refers in (None, kind):
            referrers.append(one)
    references = {other: spelling for other, spelling in found.references.items() if other in declared}
    return found._replace(references=references, referrers=referrers)


def columns_of(found: Inferred, project: ProjectSettings) -> dict[str, ColumnChoice]:
    """The source's columns, with its references marked. One that is put together comes first, named for its kind."""
    columns = dict(found.columns)
    for kind, spelling in found.references.items():
        refers = project.name_of(kind)
        if not spelling.sql:
            columns[spelling.columns[0]] = ColumnChoice("text", refers=refers)
            continue
        name = refers
        while name == MAIN or fold(name) in map(fold, columns):
            name += "_id"
        columns = {name: ColumnChoice("text", refers=refers, sql=spelling.sql)} | columns
    return columns


def with_references(choices: Choices, view: StoreView, project: ProjectSettings, found: Inferred) -> Choices:
    """The choices, with how each reference fares now that it is built, and with fields that could use it."""
    kind = project.sources[choices.source].kind
    relatives = Relatives(view, choices.jurisdiction, kind)
    declared = project.fields_by_kind
    references, to_paste = [], dict[str, list[str]]()

    def note(own: str, field: str, other: str, sql: str | None = None) -> None:
        stated, dangling = relatives.count(own, field)
        references.append(AddedReference(project.name_of(own), field, project.name_of(other), stated, dangling, sql))

    def taken(other: str) -> set[str]:
        return {name.lower() for name in declared[other]}

    for other, spelling in found.references.items():
        field = next(name for name in choices.fields if declared[kind][name].refers == other)
        note(kind, field, other, spelling.sql)
        lasting = {name: one for name, one in choices.fields.items() if one.column not in found.of_this_file}
        to_paste[_heading(other)] = example.aggregates(kind, field, lasting, taken(other))
    for one in found.referrers:
        note(one.kind, one.field, kind)
        if lines := example.followed_field(one.field, choices.fields, choices.key, taken(one.kind)):
            to_paste.setdefault(_heading(one.kind), []).extend(lines)
    return replace(choices, references=references, to_paste=to_paste)


def _heading(kind: str) -> str:
    return "fields" if kind == MAIN else f"kinds.{kind}.fields"
