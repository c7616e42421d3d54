"""Whether a release covers a standing record's day so plainly that it would list the record, if that were true."""

import pyarrow as pa
import pyarrow.compute as pc

from muniment.support.columns import whole
from muniment.support.engine import compute

_MONTH = "INTERVAL 31 DAYS"
_BY_DAY = "PARTITION BY list ORDER BY day"
_MOST, _NEARLY_ALL = 2 / 3, 0.9
_FEW = 3


def sides_covered(tables: pa.Array, days: pa.Array, is_listed: pa.Array, new_days: pa.Array) -> pa.Array:
    """For each standing record, on how many sides of its day the release lists most of the others: 0, 1 or 2.

    `tables` says where each was last listed. The others are those of its own table, so one that an earlier release
    dropped is not missed again. One that came in a file of changes has few of those. It is judged by all that were
    listed before it, unless the release lacks all of its table, and that has more than a few: it is another town's.
    """
    given = {"row": pa.arange(0, len(days)), "t": tables, "day": days, "is_listed": is_listed}
    given["last_day"] = pa.repeat(pc.max(new_days), len(days))
    is_of_this_town = f"bool_or(is_listed) OR count(*) <= {_FEW}"
    query = f"""
        SELECT greatest(0, own.sides, CASE WHEN is_of_this_town AND t >= every.oldest THEN every.sides END) AS sides
        FROM given
        JOIN (SELECT t, {is_of_this_town} AS is_of_this_town FROM given GROUP BY t) USING (t)
        LEFT JOIN ({_sides("t", _MOST)}) own ON own.list = given.t AND own.day = given.day
        LEFT JOIN ({_sides("NULL::INT", _NEARLY_ALL)}) every ON every.day = given.day
        ORDER BY row"""
    return whole(compute(given, query)["sides"])


def _sides(grouping: str, share: float) -> str:
    """SQL for each `list` and `day`: its covered `sides`, and the `oldest` table of the records listed around it."""
    # A release says nothing of the days before the first that it lists again, nor of those after its own last.
    days = f"""
        SELECT {grouping} AS list, day, last_day, sum(is_listed::INT) AS listed, count(*) AS sales,
            min(t) FILTER (is_listed) AS oldest
        FROM given WHERE day <= last_day GROUP BY list, day, last_day
        QUALIFY sum(listed) OVER ({_BY_DAY}) > 0"""
    earlier = _listed(f"{_MONTH} PRECEDING AND INTERVAL 1 DAY PRECEDING", nearest="lag")
    later = _listed(f"INTERVAL 1 DAY FOLLOWING AND {_MONTH} FOLLOWING", nearest="lead")
    # A window ends between days, so a day whose other sales are listed is covered even at the window's end.
    own_day = f"listed > 1 AND listed / sales >= {share}"
    return f"""
        SELECT list, day, min(oldest) OVER ({_BY_DAY} ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING) AS oldest,
            coalesce({earlier} >= {share}, {own_day})::INT
                + coalesce({later} >= {share}, day < last_day OR {own_day})::INT AS sides
        FROM ({days})"""


def _listed(frame: str, nearest: str) -> str:
    """SQL for the share that is listed of the month on one side of a day, or else of the nearest day there."""
    month = f"OVER ({_BY_DAY} RANGE BETWEEN {frame})"
    return f"coalesce(sum(listed) {month} / sum(sales) {month}, {nearest}(listed / sales) OVER ({_BY_DAY}))"
