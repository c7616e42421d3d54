"""Which new rows of a release are standing sales that the publisher has *amended*, in price, day or parcel.

A sale without an id is identified by those very cells, so an amended one looks like a new one. What gives it away is
that the release no longer lists the old one, although it *covers* that day: it lists again most of the other sales of
that day, or of the nearest on each side that has any. A file of changes alone covers nothing, and so can only raise a
doubt. So can a release that covers the day from one side only, since its window may end there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from muniment.build.sale_days import Meanings, day_columns
from muniment.model.names import Attribute, names_an_amount
from muniment.model.state import SourceDefinition
from muniment.support.engine import Database

_NEAR_DAYS = 31
_NOMINAL = 100
"""Deeds for $0, $1 or $100 are so common that an equal price up to this says nothing."""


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
        # A price is left as text where some of its cells are no numbers.
        worded = [rule for rule in rules if rule.type == "text" and not names_an_amount(rule.field)]
        naming = {attribute for rule in worded for attribute in rule.attributes}
    return [attribute for attribute in match.content if attribute in naming]


class Listing(NamedTuple):
    """What a release seems to have done with the standing rows that it lacks."""

    alike: list[Resemblance]
    """A row may be in several."""
    displaced: list[int]
    """The standing rows that made room for a later sale of their parcel."""


class SaleRows(NamedTuple):
    """The standing rows, or the new ones."""

    meanings: Meanings
    days: pa.Array
    """Null where a row has none."""
    is_single: pa.Array
    """The other side has no row that means the same."""


def resemblances(definition: SourceDefinition, old: SaleRows, new: SaleRows) -> Listing:
    """Pairs of a standing row and a new one, both single."""
    dating = day_columns(definition, old.meanings, new.meanings)
    subject = [attribute for attribute in subject_of(definition) if attribute not in dating]
    if not (subject and old.is_single.true_count and new.is_single.true_count):
        return Listing([], [])
    others = [attribute for attribute in old.meanings if attribute not in (*subject, *dating)]
    with Database() as db:
        standing = _rows(db, old, subject, others)
        # Where no day identifies a sale, the number of its deed does. Few lots share that by chance, unlike a price.
        is_numbered = bool(others) and not dating
        db.rows(f"CREATE TEMP TABLE old AS SELECT *, {is_numbered} AS is_numbered FROM ({standing})")
        db.rows(f"CREATE TEMP TABLE listed AS {_rows(db, new, subject, others)}")
        db.rows("CREATE TEMP VIEW new AS FROM listed WHERE is_single")
        if old.days.null_count == len(old.days):
            return Listing([Resemblance(*row) for row in db.rows(_UNDATED)], [])
        judged = db.rows(_judged(has_slots=bool(definition.match.slots)))
    alike = [Resemblance(*pair) for *pair, _ in judged if pair[2] is not None]
    return Listing(alike, [row for row, *_, is_displaced in judged if is_displaced])


def _rows(db: Database, side: SaleRows, subject: Sequence[Attribute], others: Sequence[Attribute]) -> str:
    """SQL for each `row` with its `subject`, its `day`, and as `price` all of its other identifying `cells`."""
    names = {attribute: f"c{index}" for index, attribute in enumerate(side.meanings)}
    columns = {names[attribute]: meaning for attribute, meaning in side.meanings.items()}
    columns |= {"row": pa.arange(0, len(side.days)), "day": side.days, "is_single": side.is_single}
    together = f"concat_ws(chr(31), {', '.join(names[one] for one in subject)})"
    is_telling = " OR ".join(["false", *(f"TRY_CAST({names[one]} AS DOUBLE) > {_NOMINAL}" for one in others)])
    return f"""SELECT row, is_single, day, nullif(trim({together}, chr(31)), '') AS subject,
        [{", ".join(names[one] for one in others)}]::VARCHAR[] AS cells,
        coalesce(array_to_string(cells, chr(31)), '') AS price, coalesce({is_telling}, false) AS is_telling
        FROM {db.name(pa.table(columns))}"""


# Without days nothing shows what a release covers, so a pair that differs in one cell is never more than a doubt.
_UNDATED = """
    WITH unlisted AS (FROM old WHERE is_single AND len(cells) > 1)
    SELECT o.row, n.row, false, 1 FROM unlisted o JOIN new n USING (subject)
    WHERE len(list_filter(list_zip(o.cells, n.cells), lambda pair: pair[1] IS DISTINCT FROM pair[2])) = 1
    UNION ALL
    SELECT o.row, n.row, false, 0 FROM unlisted o JOIN new n USING (price)
    WHERE o.is_telling AND o.subject <> n.subject AND (SELECT avg(is_single::INT) FROM old) < 0.5"""

_UNLISTED = f"""
    -- The sales that may have been amended say nothing of what the release covers.
    witnesses AS (
        FROM old WHERE NOT is_single UNION ALL
        FROM (FROM old WHERE is_single) ANTI JOIN new USING (subject) ANTI JOIN new USING (day, price)),
    days AS (
        SELECT day, avg(is_single::INT) <= 0.5 AS is_relisted, count(*) AS sales, sum(is_single::INT) AS missing
        FROM witnesses WHERE day IS NOT NULL GROUP BY day),
    -- A file of changes may list a neighbour again, but not most of a month.
    months AS (
        SELECT *, 2 * sum(missing) OVER earlier <= sum(sales) OVER earlier
            OR 2 * sum(missing) OVER later <= sum(sales) OVER later AS is_among_relisted
        FROM days
        WINDOW earlier AS (ORDER BY day RANGE INTERVAL {_NEAR_DAYS} DAYS PRECEDING),
            later AS (ORDER BY day RANGE BETWEEN CURRENT ROW AND INTERVAL {_NEAR_DAYS} DAYS FOLLOWING)),
    coverage AS (
        SELECT own.day, before.is_relisted AS before, after.is_relisted AS after,
            coalesce(before.is_relisted AND before.is_among_relisted, true)
                AND coalesce(after.is_relisted AND after.is_among_relisted, true) AS is_surrounded
        FROM (SELECT DISTINCT day FROM old) own
        ASOF LEFT JOIN months before ON own.day >= before.day ASOF LEFT JOIN months after ON own.day <= after.day),
    unlisted AS (FROM old LEFT JOIN coverage USING (day) WHERE is_single)"""

_PAIRS = f"""
    candidates AS (
        SELECT o, n FROM unlisted o JOIN new n USING (subject, day) UNION
        SELECT o, n FROM unlisted o JOIN new n USING (subject, price) UNION
        SELECT o, n FROM (FROM unlisted WHERE before OR after) o JOIN new n USING (subject) UNION
        SELECT o, n FROM (FROM unlisted WHERE (before OR after) AND is_telling) o JOIN new n USING (day, price) UNION
        SELECT o, n FROM (FROM unlisted WHERE is_numbered) o JOIN new n USING (day, price)),
    pairs AS (
        SELECT o.row AS old_row, n.row AS new_row, o.is_telling, o.is_surrounded,
            o.subject IS NOT DISTINCT FROM n.subject AS same_subject,
            o.day IS NOT DISTINCT FROM n.day AS same_day,
            o.price = n.price AS same_price,
            coalesce(n.day > o.day, false) AS is_later,
            coalesce(n.day > newest, false) AS is_news,
            -- A wrong year, or a day that was blank, is as small a slip as a few days are.
            coalesce(abs(n.day - o.day) <= {_NEAR_DAYS}, true) AS is_days_apart,
            is_days_apart OR strftime(n.day, '%m%d') = strftime(o.day, '%m%d') AS is_near,
            -- With nothing listed before it, it may just have left a rolling window as a newer sale came in.
            coalesce(o.before OR (o.after AND NOT is_news), false) AS is_covered
        FROM candidates, (SELECT max(day) AS newest FROM old))"""


def _judged(*, has_slots: bool) -> str:
    """SQL for the members of each Resemblance, of which `is_sure` may be null, and whether the old row made room."""
    # A roll that has only each parcel's last sales drops one to make room for the next, whatever their prices.
    kept = "SELECT count(*) FROM (FROM old WHERE NOT is_single) SEMI JOIN new USING (subject)"
    dropped = "count(DISTINCT old_row) FILTER (NOT same_price)"
    resold = "SELECT count(*) FROM (SELECT subject FROM listed GROUP BY subject HAVING min(day) < max(day))"
    room = f"""SELECT {has_slots} OR {dropped} > ({kept}) + count(*) FILTER (same_price) AS makes_room,
            -- One may be a slip, and so may two in a file that has several sales for other parcels.
            {dropped} > greatest(1, least(2, ({resold}))) AS is_a_pattern
        FROM pairs WHERE is_covered AND is_later AND NOT is_near"""
    return f"""WITH {_UNLISTED}, {_PAIRS},
        judged AS (
            SELECT *, is_covered AND NOT (is_later AND makes_room) AS is_missed,
                CASE
                    WHEN same_subject AND same_day AND same_price THEN NULL  -- twins, which were found to differ
                    WHEN same_day THEN is_covered AND is_surrounded
                    WHEN is_missed AND same_price THEN
                        is_surrounded AND (is_days_apart OR ((is_near OR is_telling) AND NOT is_later))
                    WHEN is_missed AND is_near THEN false
                    WHEN same_price AND is_near AND NOT is_news THEN false
                END AS is_sure
            FROM pairs, ({room}))
        SELECT old_row, new_row, is_sure, 4 * same_subject::INT + 2 * same_day::INT + same_price::INT,
            same_subject AND is_later AND makes_room AND is_a_pattern
        FROM judged"""
