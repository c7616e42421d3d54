"""What a purge keeps an audit, or a grade, from checking."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import pyarrow as pa

from muniment.audit.paths import NO_CLAIM
from muniment.model import tokens
from muniment.model.reports import Problem
from muniment.resolve.find import gone_behind
from muniment.resolve.view import StoreView
from muniment.support.engine import Database

PURGED = "its evidence was purged"
_LOCATOR = r"regexp_replace(token, '^lin:([0-9a-f]{8})-[1-9][0-9]{0,14}([xc]?)-[0-9a-f]{64}$', 'lin:\1-1\2-')"
"""SQL for what decides whether a token may rest on a purged capture."""


def set_purged_apart(db: Database, view: StoreView) -> tuple[int, list[Problem]]:
    """Give PURGED as their problem to those of `cells` whose token `why` calls purged. Counts and describes them."""
    if not view.store.gone:
        return 0, []
    lost = db.rows(
        f"""SELECT {_LOCATOR} AS locator, field, min(token), count(*), min(concat(jurisdiction, '/', entity))
        FROM cells WHERE problem = '{NO_CLAIM}' AND locator <> token GROUP BY locator, field ORDER BY ALL"""
    )
    derived = _ever_derived(view) if lost else set()
    found = defaultdict[str, list[tuple[int, str]]](list)
    locators, fields = [], []
    for locator, field, text, count, entity in lost:
        token = tokens.parse(text)
        gone = gone_behind(view, token)
        if not gone:
            continue
        removal, source, capture = gone[0]
        # A token that points at a surviving capture can rest on a purged one only by way of its inputs.
        if capture.prefix == token.prefix or field in derived:
            found[f"{capture.name} of {source.name}, {removal.clause}"].append((count, f"{entity} {field}"))
            locators.append(locator)
            fields.append(field)
    if found:
        named = db.name(pa.table({"locator": locators, "field": fields}))
        db.rows(
            f"""UPDATE cells SET problem = '{PURGED}' FROM {named} purged
            WHERE problem = '{NO_CLAIM}' AND {_LOCATOR} = purged.locator AND cells.field = purged.field"""
        )
    total, problems = 0, []
    for what, groups in found.items():
        count, first = sum(count for count, _ in groups), min(cell for _, cell in groups)
        cells = f"{first} and {count - 1:,} more" if count > 1 else first
        problems.append(Problem(cells, f"its token may rest on {what}"))
        total += count
    return total, problems


def purges_of(view: StoreView, fields: Collection[str], sources: Collection[str] | None = None) -> list[str]:
    """Each purge of a capture whose source has one of these fields, or an input of one; in words, newest first."""
    known = [field for field in fields if field in view.fields]
    needed = view.joined(*known)
    needed.setdefault(view.kind, set()).update(view.closure(*known))
    kinds = {ref.name: ref.kind for ref in view.whole.sources if sources is None or ref.name in sources}
    found = []
    for removal in view.store.gone.removals:
        names = [name for name in removal.sources if kinds.get(name) in needed]
        bearing = [name for name in names if needed[kinds[name]] & view.source(name).definition.fields.keys()]
        if bearing:
            found.append(f"evidence of {', '.join(bearing)}, {removal.clause}")
    return found


def ungraded_by_purge(view: StoreView, fields: Collection[str], jurisdictions: Sequence[str]) -> list[str]:
    """Warnings for a table that has no tokens, and values that the evidence does not support."""
    sources = [ref.name for ref in view.whole.sources if ref.jurisdiction in jurisdictions]
    return [f"Values that were not reproduced may have come from {what}" for what in purges_of(view, fields, sources)]


def _ever_derived(view: StoreView) -> set[str]:
    found = set()
    for past in view.revisions():
        found |= {field.name for field in past.state.fields if field.across}
        for ref in past.state.sources:
            mappings = past.store.source(ref.address).definition.mappings
            found |= {mapping.rule.field for mapping in mappings if mapping.rule.derived}
    return found
