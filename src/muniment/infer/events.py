"""What is particular to a table of things that happened, such as sales: their day, their amount and their slots."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from muniment.infer import names
from muniment.infer.names import KeyRank
from muniment.model.added import ColumnChoice
from muniment.model.names import EVENTS, names_an_amount
from muniment.model.rules import NUMERIC

_OF_AN_EVENT = {*EVENTS, "sold", "doc", "document", "instrument", "excise", "recording"}
_OF_THE_FILE = re.compile(r"(?i)collect|scrap|updat|modif|edit|load|extract|export|retriev|publish|creat|as.?of|^run")
_SLOT_NUMBER = re.compile(r"(?<![0-9])0?[1-9](?![0-9])")


def _is_about_it(column: str) -> bool:
    return any(word.startswith(tuple(_OF_AN_EVENT)) for word in names.words_of(column))


def could_identify(column: str) -> bool:
    """A parcel's id, an address or a bare `id` may be unique in this file, and come again in the next."""
    return _is_about_it(column) and not names.names_a_date(column) and not names_an_amount(column)


def subject_columns(columns: Iterable[str]) -> list[str]:
    """What an event is about, in a project that does not have that yet: the column most like a parcel's id, or `id`."""
    return sorted((one for one in columns if names.key_rank(one) <= KeyRank.PLAIN_ID), key=names.key_rank)[:1]


def _the_one(columns: list[str]) -> str | None:
    if len(columns) > 1:
        columns = list(filter(_is_about_it, columns))
    return columns[0] if len(columns) == 1 else None


def day_column(columns: Mapping[str, ColumnChoice]) -> str | None:
    """The column that says when it happened, if there is no doubt. It is text if many cells are no dates."""
    dates, of_the_file = _dates(columns), dates_of_the_file(columns)
    own = [name for name in columns if _is_about_it(name) and (name in dates or names.names_a_date(name))]
    return _the_one(own or [name for name in dates if name not in of_the_file])


def dates_of_the_file(columns: Mapping[str, ColumnChoice]) -> list[str]:
    """Those that say when a row was copied or changed, and so differ in the next release."""
    return [name for name in _dates(columns) if _OF_THE_FILE.search(name)]


def _dates(columns: Mapping[str, ColumnChoice]) -> list[str]:
    return [name for name, choice in columns.items() if {choice.type, choice.nearly} & {"date", "timestamp"}]


def amount_column(columns: Mapping[str, ColumnChoice]) -> str | None:
    """The column of its price, if there is no doubt."""
    numbers = [name for name, choice in columns.items() if (choice.nearly or choice.type) in NUMERIC]
    return _the_one(list(filter(names_an_amount, numbers)))


def slotted(columns: Iterable[str]) -> list[str]:
    """Names such as `PRICE_{slot}` or `Sale {slot} Date`, if a price and something else both come several times."""
    numbers = defaultdict(set)
    for column in columns:
        for number in _SLOT_NUMBER.finditer(column):
            numbers[f"{column[: number.end() - 1]}{{slot}}{column[number.end() :]}"].add(number[0])
    for name, own in numbers.items():
        alike = [other for other in numbers if numbers[other] == own]
        if names_an_amount(name) and len(own) > 1 and len(alike) > 1:
            return alike
    return []
