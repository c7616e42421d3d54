"""The match rule: which records count, and each one's key, entity, date and confidence."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.names import Attribute, fold
from muniment.model.rules import MatchRule, Term
from muniment.model.state import Convention
from muniment.rules import dates, expressions, keys, types
from muniment.support.columns import (
    NO_TEXT,
    Cells,
    blanks,
    filled,
    joined,
    null_if_blank,
    texts,
    trimmed,
    without_zero_fraction,
)

Attributes = Mapping[Attribute, pa.Array]
_TOTALS = texts(
    spelling(word + colon)
    for word in ("total", "totals", "grand total", "subtotal")
    for colon in ("", ":")
    for spelling in (str.lower, str.upper, str.title, str.capitalize)
)


def identify(rule: MatchRule, cells: Attributes, faults: pa.Array, content: pa.Array | None) -> dict[str, pa.Array]:
    """First pass over a part. `effective` and `confidence` are still as written, and `kept` is what `where` says.

    `content` is the key of a record that all of its cells identify. `entity` is null where it is the key.
    """
    rows = len(faults)
    none = pa.nulls(rows, pa.string())
    found = {"key": content, "entity": none, "effective": none, "confidence": none, "kept": pa.repeat(True, rows)}
    reasons = [faults]
    if rule.where:
        passed = _evaluate(rule.where, cells, rows)
        # A record that cannot be judged is kept, so that it goes to quarantine and is not lost.
        unjudged = pc.or_(passed.reasons.is_valid(), faults.is_valid())
        found["kept"] = pc.or_(pc.equal(passed.values, "true"), unjudged)
        reasons.append(passed.reasons)
    if rule.content:
        found["key"], reason = _key_of_content(rule.content, cells, rows)
        reasons.append(reason)
    for name, term in (("key", rule.key), ("entity", rule.entity)):
        if term:
            ids = _identifier(term, cells, rows, rule.engine)
            ids = ids.refuse(pc.invert(filled(ids.values)), f"its {name} is blank")
            ids = ids.refuse(pc.is_in(ids.values, _TOTALS), keys.TOTALS)
            if rule.engine > 1:
                ids = keys.refuse_totals(ids)
            found[name] = ids.values
            reasons.append(ids.reasons)
    for name, term in (("effective", rule.effective), ("confidence", rule.confidence)):
        if term:
            found[name], reason = _evaluate(term, cells, rows)
            reasons.append(reason)
    return found | {"reason": _first(reasons)}


def finish(rule: MatchRule, found: dict[str, pa.Array], conventions: Mapping[str, Convention]) -> dict[str, pa.Array]:
    """Second pass, once the whole capture has shown how it writes dates and numbers."""
    done, reasons = dict(found), [found["reason"]]
    if rule.effective:
        convention = conventions["effective"]
        calendar = dates.calendar_of(rule.engine, rule.pivot_year, convention.zone, convention.wall_clock)
        days = types.parse(found["effective"], "date", convention.values, rule.effective_format, calendar=calendar)
        done["effective"] = null_if_blank(days.values)
        reasons.append(joined("its effective date is unusable: ", days.reasons))
    if rule.confidence:
        numbers = types.parse(found["confidence"], "float", conventions["confidence"].values)
        done["confidence"] = pc.fill_null(null_if_blank(numbers.values), "0")
        reasons.append(joined("its confidence is unusable: ", numbers.reasons))
    return done | {"reason": _first(reasons)}


def content_keys(columns: Sequence[str], cells: Sequence[pa.Array], rows: int) -> pa.Array:
    """A key from all of a record's attributes, whatever their order, case, padding, and blank columns beside them."""
    pieces = [blanks(rows)]
    named = zip(map(fold, columns), map(trimmed, cells), strict=True)
    for name, column in sorted(named, key=lambda pair: pair[0]):
        piece = joined(f"{len(name.encode())}:{name}", pc.binary_length(column).cast(pa.string()), ":", column)
        pieces.append(pc.if_else(filled(column), piece, ""))
    records = joined(*pieces).cast(pa.binary()).to_pylist()
    return texts("#" + hashlib.sha256(record).hexdigest()[:32] for record in records)


def _key_of_content(content: Sequence[Attribute], cells: Attributes, rows: int) -> Cells:
    """A column goes by its oldest name, so that a record keeps its key when the publisher renames one."""
    columns = {fold(attribute[-1]): without_zero_fraction(trimmed(cells[attribute])) for attribute in content}
    found = Cells.of(content_keys(list(columns), list(columns.values()), rows))
    for column in columns.values():
        found = found.refuse(keys.totals_among_figures(column), keys.TOTALS)
    any_filled = reduce(pc.or_, map(filled, columns.values()))
    found = found.refuse(pc.invert(any_filled), "the columns that identify it are all blank")
    return found.refuse(keys.without_figures(list(columns.values())), keys.NO_FIGURES)


def _first(reasons: Sequence[pa.Array]) -> pa.Array:
    """For each record, the first reason that it has."""
    stated = [reason for reason in reasons if reason.null_count < len(reason)]
    return reduce(pc.coalesce, stated, reasons[0])


def _evaluate(term: Term, cells: Attributes, rows: int) -> Cells:
    columns = [trimmed(cells[attribute]) for attribute in term.attributes]
    if term.expression is None:
        return Cells.of(columns[0])
    result = expressions.parse(term.expression).run(columns, ["text"] * len(columns), rows, exact_floats=True)
    return result._replace(values=trimmed(result.values))


def _identifier(term: Term, cells: Attributes, rows: int, engine: int) -> Cells:
    """Each record's key or entity. One that a spreadsheet has rounded is refused."""
    if engine == 1:
        return _as_written(term, cells, rows)
    if term.expression is None:
        cells = {attribute: keys.without_formula(trimmed(cells[attribute])) for attribute in term.attributes}
    ids = _as_written(term, cells, rows)
    # An expression may mend a rounded id, or choose another column, so only its result is judged.
    judged = list(cells.values()) if term.expression is None else [ids.values]
    for part in judged:
        reasons = keys.refuse_rounded(part).reasons
        ids = ids.refuse(reasons.is_valid(), reasons)
    return ids


def _as_written(term: Term, cells: Attributes, rows: int) -> Cells:
    """Several columns are joined with colons, and a colon in one of them is escaped."""
    if term.expression is not None or len(term.attributes) == 1:
        result = _evaluate(term, cells, rows)
        return result._replace(values=without_zero_fraction(result.values))
    parts = [without_zero_fraction(trimmed(cells[attribute])) for attribute in term.attributes]
    escaped = [pc.replace_substring(pc.replace_substring(part, "%", "%25"), ":", "%3A") for part in parts]
    usable = reduce(pc.or_, map(filled, parts))
    together = pc.binary_join_element_wise(*escaped, ":")
    return Cells.of(pc.fill_null(pc.if_else(usable, together, NO_TEXT), ""))
