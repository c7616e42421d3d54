"""The day of each record without an id, from the cells that identify it. A month or a year counts as its first day."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.build.meanings import mostly_days, mostly_like
from muniment.model.names import Attribute, year_and_month
from muniment.model.state import SourceDefinition
from muniment.support.columns import whole
from muniment.support.engine import compute

Meanings = Mapping[Attribute, pa.Array]
_YEAR, _MONTH = r"(1[6-9]|20)\d\d", r"(0?[1-9]|1[0-2])"
_MONTH_OF_A_YEAR = rf"^({_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}|[A-Z]{{3,9}}\.?[- ]{_YEAR})$"
_READ = r"""
    SELECT coalesce(
        TRY_CAST(left(day, 10) AS DATE),
        try_strptime(regexp_replace(short, '[/ ]', '-'), ['%Y-%m', '%m-%Y', '%b-%Y', '%Y-%b', '%Y'])::DATE) AS day
    FROM (SELECT day, regexp_replace(day, '([A-Z]{3})[A-Z]*\.?', '\1') AS short FROM given)"""


def day_columns(definition: SourceDefinition, old: Meanings, new: Meanings) -> list[Attribute]:
    """The identifying column that gives a day or a month, or else those of a year and any month. There may be none."""
    effective = definition.match.effective
    preferred = [attribute for attribute in old if effective and attribute in effective.attributes]
    for attribute in (*preferred, *old):
        if mostly_days(old[attribute]) or mostly_days(new[attribute]):
            return [attribute]
    for attribute in old:
        if mostly_like(old[attribute], _MONTH_OF_A_YEAR):
            return [attribute]
    by_name = {attribute[0]: attribute for attribute in old}
    return [by_name[name] for name in year_and_month(by_name)]


def days_of(definition: SourceDefinition, rows: Sequence[pa.Table], meanings: Sequence[Meanings]) -> list[pa.Array]:
    """For the standing rows and the new ones, each one's day: from what identifies it, or else `effective`."""
    dating, days = day_columns(definition, *meanings), []
    for table, meaning in zip(rows, meanings, strict=True):
        written = table["effective"]
        if dating:
            written = pc.binary_join_element_wise(*(meaning[one].cast(pa.string()) for one in dating), "-")
        days.append(whole(compute({"day": written}, _READ)["day"]))
    return days
