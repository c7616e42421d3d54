"""The delivered values that an erasure has destroyed. They have no path, and that is no fault."""

import pyarrow as pa

from muniment.audit.paths import NO_CLAIM
from muniment.model import tokens
from muniment.model.reports import Problem
from muniment.resolve.erased import as_suppression, erasure_behind
from muniment.resolve.suppression import Place, Suppression
from muniment.resolve.view import StoreView
from muniment.support.engine import Database


def take_erased_out(db: Database, view: StoreView) -> list[Problem]:
    """Take out of `cells` each value that was erased, and say of each by whom."""
    erasures = view.store.gone.erasures
    if not erasures:
        return []
    lost = db.rows(f"SELECT n, jurisdiction, entity, field, token FROM cells WHERE problem = '{NO_CLAIM}' ORDER BY n")
    suppressions = [Suppression(view, [as_suppression(view, one.erasure)]) for one in erasures] if lost else []
    erased_ids: dict[tuple[str, str], list[set[str]]] = {}
    # Where a record's key was a hash of what is erased, its other values have lost their tokens too.
    has_hashed_keys = any(not one.definition.match.key for past in view.revisions() for one in past.sources())
    found: dict[int, Problem] = {}
    for number, jurisdiction, entity, field, token in lost:
        if not tokens.is_token(token):
            continue
        if (jurisdiction, field) not in erased_ids:
            erased_ids[jurisdiction, field] = [own.ids(Place(view.kind, jurisdiction), field) for own in suppressions]
        pairs = zip(erasures, erased_ids[jurisdiction, field], strict=True)
        erasure = next((one for one, ids in pairs if entity in ids), None)
        is_across = field in view.fields and view.fields[field].across
        if not erasure and (is_across or has_hashed_keys):
            erasure = erasure_behind(view, tokens.parse(token))
        if erasure:
            found[number] = Problem(f"{jurisdiction}/{entity} {field}", f"it was {erasure.clause}")
    if found:
        db.rows(f"DELETE FROM cells WHERE n IN (FROM {db.name(pa.table({'n': list(found)}))})")
    return list(found.values())
