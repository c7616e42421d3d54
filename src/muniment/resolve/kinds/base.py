"""What can be asked about the claims of any source, one at a time and as SQL."""

from abc import ABC, abstractmethod
from collections import abc
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from muniment.model.captures import Exchange
from muniment.model.layout import TABLE_SPAN
from muniment.model.state import Mapping, Source
from muniment.resolve.records import Record
from muniment.store.blobs import Blobs
from muniment.store.tables import Filter, raw_columns
from muniment.support.columns import texts
from muniment.support.sql import quoted

Where = dict[str, int | str]
"""A record's place in its capture, such as {"line": 12}."""
Rows = abc.Mapping[str, pa.Array]
"""Columns by name, as `store.tables` reads them."""
_LENGTHS = texts(f"{length}:" for length in range(256))


class Identity(NamedTuple):
    """A claim's token, the rule that it names, and any tokens that it cites."""

    token: str
    mapping: Mapping
    cited: Sequence[str] = ()


class Carried(NamedTuple):
    """What a bundle carries of a claim, beside its key and value, so that its token can be made again."""

    raw: tuple[str, ...]
    step: str | None = None


class Wording(NamedTuple):
    """For each of some claims, its step, with any tokens that it cites, and the raw text that it quotes."""

    step: pa.Array
    quoted: pa.Array


def encoded_sql(items: Sequence[str]) -> str:
    """Arguments for SQL's `concat` that encode these expressions as `tokens.encode` does."""
    return ", ".join(f"strlen({item}), ':', {item}" for item in items)


def encoded_columns(items: Sequence[pa.Array]) -> list[str | pa.Array]:
    """Arguments for `columns.joined` that encode these columns as `tokens.encode` does."""
    pieces = []
    for item in items:
        lengths = pc.binary_length(item)
        if (pc.max(lengths).as_py() or 0) < len(_LENGTHS):
            pieces += [_LENGTHS.take(lengths), item]
        else:
            pieces += [lengths.cast(pa.string()), ":", item]
    return pieces


def of_tables(tables: pa.DictionaryArray, text_of: Callable[[int], str]) -> str | pa.Array:
    """An argument for `columns.joined`: the text that goes with each of these indexes of tables."""
    found = [text_of(t) for t in tables.dictionary.to_pylist()]
    if len(set(found)) == 1:
        return found[0]
    return texts(found).take(tables.indices)


class ClaimKind(ABC):
    """How the records of one source make claims. The SQL is over rows of the shape that `store.tables` reads."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.definition = source.definition

    # One claim at a time.

    @abstractmethod
    def identify(self, record: Record, field: str, inputs: Sequence[str]) -> Identity:
        """The token and rule of a record's claim. `inputs` are the tokens of the fields that it is derived from."""

    @abstractmethod
    def raw_text(self, record: Record, field: str, mapping: Mapping) -> dict[str, str]:
        """The published text that a claim rests on, by the publisher's names for it."""

    @abstractmethod
    def locator(self, record: Record) -> Where:
        """Where a record is in its capture."""

    @abstractmethod
    def page(self, exchanges: Sequence[Exchange], where: Where, file_name: str) -> Exchange | None:
        """Which of a capture's replies holds the record at this place, in the file of this name."""

    @abstractmethod
    def matched_by(self) -> str:
        """In words, how a record names its entity."""

    @abstractmethod
    def carry(self, record: Record, field: str, mapping: Mapping) -> Carried:
        """What a bundle needs of a claim. `restore` is the way back."""

    @abstractmethod
    def restore(self, blobs: Blobs, field: str, origin: int, value: str, carried: Carried) -> dict[str, str]:
        """The cells, other than its value and origin, from which `identify` makes a bundled claim's token."""

    # A column at a time.

    @abstractmethod
    def hashed_texts(
        self, field: str, rows: Rows, key: pa.Array, tables: pa.DictionaryArray, inputs: Sequence[pa.Array]
    ) -> pa.Array:
        """What each row's token is the hash of, given its encoded key, its first table and its inputs' tokens."""

    @abstractmethod
    def digest_sql(self, field: str, inputs: Sequence[str]) -> str:
        """The hash in each row's token. `inputs` are SQL for its inputs' tokens."""

    @abstractmethod
    def basis_sql(self, field: str, t: str) -> str:
        """Whether each row's claim can be made again. `t` is SQL for the table in which it was first stated."""

    @abstractmethod
    def rule_sql(self, field: str) -> str:
        """The columns `rule`, `rule_version` and `table_versions`, and `cited` if its claims can cite."""

    @abstractmethod
    def rests_on_sql(self, field: str, is_meant: Callable[[Mapping], bool]) -> str | None:
        """A condition for the rows whose claim passed through a rule that is meant. None if no row's can have."""

    def wording(self, field: str, column: Callable[[str], pa.Array]) -> Wording | None:
        """Of the rows whose columns `column` gives by name. None where the source's definition says it for all."""
        return None

    # Citations: tokens that a claim gives as its inputs. By default there are none.

    def citing_sql(self, field: str) -> str | None:
        """A condition for the rows whose claim cites a token. None if no row's can."""
        return None

    def cited_by(self, record: Record) -> Iterable[str]:
        """The tokens that a record's claims cite."""
        return ()

    def ever_cited(self, blobs: Blobs) -> Iterable[str]:
        """The tokens that any of the source's claims has cited."""
        return ()

    # Interim claims: those that a later step of the same record replaced. By default there are none.

    def interim_slots(self) -> list[int]:
        """The attributes that hold a row's interim claims."""
        return []

    def interim_records(self, blobs: Blobs, record: Record) -> Iterable[tuple[str, Record]]:
        """For each of a record's interim claims, its field, and the record as it was at that step."""
        return ()

    def interim_tokens(self, blobs: Blobs, t: int, where: Filter) -> Iterable[tuple[str, str]]:
        """The field and token of each interim claim of some rows of table `t`."""
        return ()

    # For subclasses.

    def _cells(self, record: Record, field: str) -> list[str]:
        return [str(record.cells[name]) for name in raw_columns(self.definition, field)]

    def _cells_sql(self, field: str) -> list[str]:
        return [quoted(name) for name in raw_columns(self.definition, field)]

    def _named_cells(self, field: str, cells: Iterable[str]) -> dict[str, str]:
        return dict(zip(raw_columns(self.definition, field), cells, strict=False))

    @staticmethod
    def _first_stated(record: Record, field: str) -> tuple[int, int]:
        return divmod(record.origin(field), TABLE_SPAN)
