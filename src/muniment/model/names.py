"""Column names match whatever their letter case and spacing, unless that is ambiguous."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from muniment.support.errors import InputError

Attribute = tuple[str, ...]
"""The names under which a source has published one column, the preferred one first."""
BOX = "(box)"
"""The attribute in which a PDF's reader gives a passage's place on its page."""
LABEL = " (label)"
"""After a coded column's name, the attribute that holds its code's label."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
"""A column's name in a link template."""


def fold(name: str) -> str:
    """A name without its letter case and spacing, for comparing."""
    return "".join(unicodedata.normalize("NFC", name).casefold().split())


def find_column(attribute: Attribute, columns: Sequence[str]) -> int | None:
    """The index of an attribute's column, or None. Raises InputError if a name could mean several."""
    for name in attribute:
        if name in columns:
            return columns.index(name)
        alike = [index for index, column in enumerate(columns) if fold(column) == fold(name)]
        if len(alike) > 1:
            choices = " or ".join(f'"{columns[index]}"' for index in alike)
            raise InputError(f'column "{name}" could mean {choices}.', "Write it exactly as one of them.")
        if alike:
            return alike[0]
    return None


def unnamed(index: int) -> str:
    """What a column without a name is called."""
    return f"(column {index + 1})"


def is_unnamed(name: str) -> bool:
    """Whether `unnamed` gave this name."""
    return name.startswith("(column ")


MAIN = "entity"
"""What is stored for the kind of entity that `[fields]` describes, whatever the project calls it."""
EVENTS = ("sale", "deed", "transfer", "transaction", "permit", "mortgage", "appeal", "inspection", "violation")
_AMOUNTS = ("price", "consideration", "amount", "amt", "prix", "preis", "precio", "prijs")
_YEAR_OF_SALE = re.compile(r"(year|yr)(.?of)?.?(sold|sale)|(sold|sale).?(year|yr)")
_ROW_NUMBERS = ("fid", "gid", "gmlid", "objectid", "objectid1", "ogcfid", "oid", "rowid", "cartodbid")


def field_name(kind: str, field: str) -> str:
    """How a report that covers several kinds names a field."""
    return field if kind == MAIN else f"{kind}.{field}"


def with_containers(paths: Iterable[str]) -> set[str]:
    """Some dotted paths, and the lists and objects that hold them: `sales.0.buyer` is in `sales.0` and in `sales`."""
    found: set[str] = set()
    for path in paths:
        steps = path.split(".")
        found.update(".".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    return found


def is_event(kind: str) -> bool:
    """Whether a kind is named for things that happen once, and stay true when their publisher no longer lists them."""
    return any(word.removesuffix("s") in EVENTS for word in kind.split("_"))


def names_an_amount(name: str) -> bool:
    """Whether a column or a field is named like the price of a sale."""
    return any(word in name.lower() for word in _AMOUNTS)


def year_and_month(columns: Iterable[str]) -> list[str]:
    """Two columns whose names differ only as `Yr Sold` and `Mo Sold` do, or else a sale's year alone, or none."""
    by_name = {column.lower(): column for column in columns}
    for name, column in by_name.items():
        for year, month in (("year", "month"), ("yr", "mo"), ("yr", "month"), ("year", "mo")):
            if year in name and name.replace(year, month) in by_name:
                return [column, by_name[name.replace(year, month)]]
    return [column for name, column in by_name.items() if _YEAR_OF_SALE.fullmatch(name)][:1]


def names_a_row_number(name: str) -> bool:
    """Whether a column is named as the numbers are that an export gives its rows afresh each time."""
    return re.sub("[^a-z0-9]", "", name.lower()) in _ROW_NUMBERS
