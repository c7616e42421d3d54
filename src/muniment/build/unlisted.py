"""Whether a release covers a standing record's day so plainly that it would list the record, if that were true."""

import pyarrow as pa
import pyarrow.compute as pc

from muniment.support.columns import whole
from muniment.support.engine import compute

_MONTH = "INTERVAL 31 DAYS"

# A release says nothing of the days before the first that it lists again, nor of those after its own last.
_DAYS = """
    SELECT t, day, last_day, sum(is_listed::INT) AS listed, count(*) AS sales
    FROM given WHERE day <= last_day GROUP BY t, day, last_day
    QUALIFY sum(listed) OVER (PARTITION BY t ORDER BY day) > 0"""


def _is_covered(frame: str, nearest: str, otherwise: str) -> str:
    """SQL for whether two in three are listed of the month on one side of a day, or else of the nearest day there."""
    month = f"OVER (PARTITION BY t ORDER BY day RANGE BETWEEN {frame})"
    share = f"sum(listed) {month} / sum(sales) {month}, {nearest}(listed / sales) OVER (PARTITION BY t ORDER BY day)"
    return f"coalesce(coalesce({share}) >= 2 / 3, {otherwise})"


def sides_covered(tables: pa.Array, days: pa.Array, is_listed: pa.Array, new_days: pa.Array) -> pa.Array:
    """For each standing record, on how many sides of its day the release lists most of the others: 0, 1 or 2.

    `tables` says where each was last listed, and only records of one table speak for each other. So one that an
    earlier release dropped is not missed again, and nor is one that came in a file of changes.
    """
    before = _is_covered(f"{_MONTH} PRECEDING AND INTERVAL 1 DAY PRECEDING", "lag", otherwise="false")
    after = _is_covered(f"INTERVAL 1 DAY FOLLOWING AND {_MONTH} FOLLOWING", "lead", otherwise="day < last_day")
    sides = f"SELECT t, day, ({before})::INT + ({after})::INT AS sides FROM ({_DAYS})"
    given = {"row": pa.arange(0, len(days)), "t": tables, "day": days, "is_listed": is_listed}
    given["last_day"] = pa.repeat(pc.max(new_days), len(days))
    query = f"SELECT coalesce(sides, 0) AS sides FROM given LEFT JOIN ({sides}) USING (t, day) ORDER BY row"
    return whole(compute(given, query)["sides"])
