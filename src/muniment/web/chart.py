"""A small chart of amounts of money through time, such as a parcel's sales, laid out for an SVG."""

from datetime import date
from typing import NamedTuple

from muniment.model.withheld import WITHHELD
from muniment.web.referrers import Referrers

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 356, 26, 112
_LABEL_WIDTH, _LABEL_HEIGHT = 76, 14


class Point(NamedTuple):
    """One entity's mark. It is `labelled` unless its label would run into another's."""

    x: float
    y: float
    day: str
    value: str
    labelled: bool


def chart(found: Referrers) -> list[Point]:
    """The listed entities that have both a date and an amount, earliest first. Empty unless they span some time.

    Heights are measured from zero.
    """
    if not (found.dated_by and found.amount):
        return []
    pairs = []
    for one in found.listed:
        day, value = one.values[found.dated_by], one.values[found.amount]
        if day and value and WITHHELD not in (day, value) and float(value) >= 0:
            pairs.append((day, value))
    pairs.sort()
    days = [date.fromisoformat(day[:10]).toordinal() for day, _ in pairs]
    highest = max((float(value) for _, value in pairs), default=0)
    if len(set(days)) < 2 or not highest:
        return []

    points: list[Point] = []
    for ordinal, (day, value) in reversed(list(zip(days, pairs, strict=True))):  # the latest keep their labels
        x = _LEFT + (_RIGHT - _LEFT) * (ordinal - days[0]) / (days[-1] - days[0])
        y = _BOTTOM - (_BOTTOM - _TOP) * float(value) / highest
        labels = (other for other in points if other.labelled)
        is_crowded = any(abs(other.x - x) < _LABEL_WIDTH and abs(other.y - y) < _LABEL_HEIGHT for other in labels)
        points.append(Point(round(x, 1), round(y, 1), day, value, labelled=not is_crowded))
    return points[::-1]
