"""Which new rows of a release are standing sales that the publisher has *amended*, in price, day or parcel.

A sale without an id is identified by those very cells, so an amended one looks like a new one. What gives it away is
that the release no longer lists the old one, although it *covers* that day: it lists again most of the other sales of
that day, or of the nearest that has any. A file of changes alone covers nothing, and so can only raise a doubt.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from muniment.build.meanings import mostly_days
from muniment.model.names import Attribute
from muniment.model.state import SourceDefinition
from muniment.support.engine import Database

_NEAR_DAYS = 31
_NOMINAL = 100
"""Deeds for $0, $1 or $100 are so common that an equal price up to this says nothing."""

Meanings = Mapping[Attribute, pa.Array]


class Resemblance(NamedTuple):
    """A standing row and a new one, by their indexes, that may be one sale."""

    old: int
    new: int
    is_sure: bool
    strength: int
    """A pair that agrees in more has a higher one."""


def subject_of(definition: SourceDefinition) -> list[Attribute]:
    """The identifying columns that say what a record is about, such as a sale's parcel.

    There are none where nothing would be counted twice: in a snapshot, or among the records of one entity.
    """
    if definition.mode != "updates" or not definition.match.by_key:
        return []
    match, rules = definition.match, [mapping.rule for mapping in definition.mappings]
    naming = {attribute for rule in rules if rule.is_id for attribute in rule.attributes}
    if naming.isdisjoint(match.content):
        naming = {attribute for rule in rules if rule.type == "text" for attribute in rule.attributes}
    return [attribute for attribute in match.content if attribute in naming]


def resemblances(
    definition: SourceDefinition, old: Meanings, new: Meanings, relisted: pa.Array, unknown: pa.Array
) -> list[Resemblance]:
    """Pairs of a standing row that is not `relisted` and a new one that is `unknown`. A row may be in several."""
    day = _day_column(definition, old, new)
    subject = [attribute for attribute in subject_of(definition) if attribute != day]
    if not (day and subject and unknown.true_count and relisted.false_count):
        return []
    with Database() as db:
        db.rows(f"CREATE TEMP TABLE old AS {_rows(db, old, subject, day, relisted)}")
        db.rows(f"CREATE TEMP TABLE new AS FROM ({_rows(db, new, subject, day, unknown)}) WHERE marked")
        return [Resemblance(*row) for row in db.rows(_judged(has_slots=bool(definition.match.slots)))]


def _day_column(definition: SourceDefinition, old: Meanings, new: Meanings) -> Attribute | None:
    effective = definition.match.effective
    preferred = [attribute for attribute in old if effective and attribute in effective.attributes]
    return next((one for one in (*preferred, *old) if mostly_days(old[one]) or mostly_days(new[one])), None)


def _rows(db: Database, meanings: Meanings, subject: Sequence[Attribute], day: Attribute, marked: pa.Array) -> str:
    """SQL for each `row` with its `subject`, its `day`, and as `price` all of its other identifying cells."""
    columns = {f"c{index}": meaning for index, meaning in enumerate(meanings.values())}
    names = dict(zip(meanings, columns, strict=True))
    given = db.name(pa.table(columns | {"row": pa.arange(0, len(marked)), "marked": marked}))
    others = [name for attribute, name in names.items() if attribute not in (*subject, day)]
    together = f"concat_ws(chr(31), {', '.join(names[one] for one in subject)})"
    is_telling = " OR ".join(["false", *(f"TRY_CAST({name} AS DOUBLE) > {_NOMINAL}" for name in others)])
    return f"""SELECT row, marked, TRY_CAST(left({names[day]}, 10) AS DATE) AS day,
        nullif(trim({together}, chr(31)), '') AS subject,
        concat_ws(chr(31), '', {", ".join(others) or "''"}) AS price, coalesce({is_telling}, false) AS is_telling
        FROM {given}"""


_UNLISTED = """
    -- The sales that may have been amended say nothing of what the release covers.
    witnesses AS (
        FROM old WHERE marked UNION ALL
        FROM (FROM old WHERE NOT marked) ANTI JOIN new USING (subject) ANTI JOIN new USING (day, price)),
    days AS (SELECT day, avg(marked::INT) >= 0.5 AS is_relisted FROM witnesses WHERE day IS NOT NULL GROUP BY day),
    coverage AS (
        SELECT own.day, before.is_relisted AS before, after.is_relisted AS after
        FROM (SELECT DISTINCT day FROM old) own
        ASOF LEFT JOIN days before ON own.day >= before.day ASOF LEFT JOIN days after ON own.day <= after.day),
    unlisted AS (FROM old LEFT JOIN coverage USING (day) WHERE NOT marked)"""

_PAIRS = f"""
    candidates AS (
        SELECT o, n FROM unlisted o JOIN new n USING (subject, day) UNION
        SELECT o, n FROM unlisted o JOIN new n USING (subject, price) UNION
        SELECT o, n FROM (FROM unlisted WHERE before OR after) o JOIN new n USING (subject) UNION
        SELECT o, n FROM (FROM unlisted WHERE (before OR after) AND is_telling) o JOIN new n USING (day, price)),
    pairs AS (
        SELECT o.row AS old_row, n.row AS new_row, o.is_telling,
            o.subject IS NOT DISTINCT FROM n.subject AS same_subject,
            o.day IS NOT DISTINCT FROM n.day AS same_day,
            o.price = n.price AS same_price,
            coalesce(n.day > o.day, false) AS is_later,
            coalesce(n.day > newest, false) AS is_news,
            -- A wrong year, or a day that was blank, is as small a slip as a few days are.
            coalesce(abs(n.day - o.day) <= {_NEAR_DAYS} OR strftime(n.day, '%m%d') = strftime(o.day, '%m%d'), true)
                AS is_near,
            -- With nothing listed before it, it may just have left a rolling window as a newer sale came in.
            coalesce(o.before OR (o.after AND NOT is_news), false) AS is_covered
        FROM candidates, (SELECT max(day) AS newest FROM old))"""


def _judged(*, has_slots: bool) -> str:
    """SQL for the members of each Resemblance, from the tables `old` and `new`."""
    # A roll that has only each parcel's last sales drops one to make room for the next, whatever their prices.
    kept = "SELECT count(*) FROM (FROM old WHERE marked) SEMI JOIN new USING (subject)"
    dropped = "count(DISTINCT old_row) FILTER (NOT same_price)"
    room = f"""SELECT {has_slots} OR {dropped} > ({kept}) + count(*) FILTER (same_price) AS makes_room
        FROM pairs WHERE is_covered AND is_later AND NOT is_near"""
    return f"""WITH {_UNLISTED}, {_PAIRS},
        judged AS (
            SELECT *, is_covered AND NOT (is_later AND makes_room) AS is_missed,
                CASE
                    WHEN same_subject AND same_day AND same_price THEN NULL  -- twins, which were found to differ
                    WHEN same_day THEN is_covered
                    WHEN is_missed AND same_price THEN is_near OR (is_telling AND NOT is_later)
                    WHEN is_missed AND is_near THEN false
                    WHEN same_price AND is_near AND NOT is_news THEN false
                END AS is_sure
            FROM pairs, ({room}))
        SELECT old_row, new_row, is_sure, 4 * same_subject::INT + 2 * same_day::INT + same_price::INT
        FROM judged WHERE is_sure IS NOT NULL"""
