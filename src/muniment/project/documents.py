"""`[documents.NAME]`: what the project's citations quote.

A document is captured, dated, held and withdrawn as any source is, so it becomes a source that states nothing.
"""

from datetime import date
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from muniment.project.settings import ProjectSettings, Settings, SourceSettings, Text
from muniment.support.errors import InputError, suggest


class DocumentSettings(Settings, frozen=True, kw_only=True):
    jurisdiction: Text
    path: Text | None = None
    url: Text | None = None
    releases: dict[date, Text] = {}
    token_env: Text | None = None
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 60
    encoding: Text | None = None
    licence: str | None = None
    public: bool = True
    expect: Text | None = None


def as_source(document: DocumentSettings) -> SourceSettings:
    """Its reader gives a row for each page, and its filter keeps none of them, so that no page becomes an entity."""
    if sum(map(bool, (document.path, document.releases, document.url))) != 1:
        raise InputError("it needs `path`, `releases` or `url`.", "Give exactly one of them.")
    return SourceSettings(**asdict(document), document=True, key="page", where="page IS NULL")


def check_citations(source: SourceSettings, project: ProjectSettings) -> None:
    """Raise InputError if a source cites what it cannot."""
    if any("cite" in rule.kinds for rule in (source.place, source.address) if rule):
        raise InputError("a `place` or `address` has no `cite`.", "Cite the fields that it states.")
    cited = {field: rule.kinds["cite"].document for field, rule in source.fields.items() if "cite" in rule.kinds}
    if not cited:
        if source.read_by:
            raise InputError("`read_by` names the reader of citations, and no field has `cite`.", "Remove it.")
        return
    documents = {name: one for name, one in project.sources.items() if one.document}
    for field, name in cited.items():
        if name not in documents:
            advice = suggest(name, documents) if documents else f"Declare it under [documents.{name}]."
            raise InputError(f'{field} cites "{name}", which is no document.', advice)
        if documents[name].jurisdiction != source.jurisdiction:
            problem = f'{field} cites {name}, which is of the jurisdiction "{documents[name].jurisdiction}".'
            raise InputError(problem, "Declare the document in this jurisdiction too, under another name.")
    if source.mode != "snapshot" or source.effective:
        problem = "the editions of its document date what it cites, so it has no `effective` and is a snapshot."
        raise InputError(problem, "Remove `effective` and `mode`. To date the table itself, list it under `releases`.")
    if source.slots or source.pattern or any(rule.geocode for rule in source.rules):
        problem = "`cite` does not go with `slots`, `pattern` or `geocode`."
        raise InputError(problem, "Put the cited fields in a source of their own.")
