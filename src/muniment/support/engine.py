"""DuckDB, shut in: it sees the Arrow data that it is handed, and no file, network or extension."""

import atexit
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, Self

import duckdb
import pyarrow as pa

from muniment.support.errors import InputError, MunimentError, OutOfMemoryError, StoreError

_BATCH_ROWS = 32_768
_MEMORY = "2GB"
_MOST_IDLE = 4
MEMORY = "MUNIMENT_MEMORY"
_SIZE = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([MGT])(?:(i?)B)?", re.IGNORECASE)


def first_line(error: Exception) -> str:
    """DuckDB's own words, without the statement that it appends."""
    return str(error).split("\n\nLINE")[0].split("\n")[0].rstrip(".!") + "."


def _limit(usual: str) -> str:
    """How much memory one query may use. What does not fit goes to disk, where the query allows that."""
    given = os.environ.get(MEMORY, "").strip()
    if not given:
        return usual
    size = _SIZE.fullmatch(given)
    if not size or not float(size[1]):
        raise InputError(f'${MEMORY} is "{given}", which is no amount of memory.', "Write it like 8GB or 500MB.")
    amount, prefix, binary = size.groups(default="")
    return f"{amount}{prefix.upper()}{binary.lower()}B"


def _shortage(error: Exception, limit: str) -> StoreError | None:
    """What ran out, if anything did. Through Arrow, DuckDB's errors keep their words and lose their class."""
    said = first_line(error)
    if isinstance(error, duckdb.IOException) or said.startswith(("IO Error", "Out of Memory Error: failed to offload")):
        return StoreError(said, "Free some disk space, or point TMPDIR at a larger disk, and try again.")
    is_duckdbs = said.startswith("Out of Memory Error")
    if is_duckdbs and " used)" in said:
        return OutOfMemoryError(
            f"A query needs more memory than the {limit} that Muniment allows it.",
            f"Set ${MEMORY} to more, up to about half of this machine's memory, as in {MEMORY}=8GB. Then try again.",
        )
    if is_duckdbs or isinstance(error, MemoryError):
        return OutOfMemoryError.of_machine()
    return None


class _LazyTables:
    """Tables that are made only if, and each time, a query scans them."""

    def __init__(self, schema: pa.Schema, tables: Callable[[], Iterable[pa.Table]], failures: list[Exception]) -> None:
        self._schema = schema
        self._tables = tables
        self._failures = failures

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        # On DuckDB's threads Python's thread-local data dies after every batch, and pyproj then uses freed memory.
        own = ThreadPoolExecutor(1)
        try:
            tables = own.submit(lambda: iter(self._tables())).result()
            while (table := own.submit(next, tables, None).result()) is not None:
                yield from table.to_batches(_BATCH_ROWS)
        except MunimentError as error:
            self._failures.append(error)
            raise
        except MemoryError:
            self._failures.append(OutOfMemoryError.of_machine())
            raise
        finally:
            own.shutdown(wait=False)


class _Instance:
    def __init__(self, memory: str, threads: int | None = None) -> None:
        self._spill = tempfile.TemporaryDirectory(prefix="muniment-", ignore_cleanup_errors=True)
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "ieee_floating_point_ops": False,
            "memory_limit": memory,
            "temp_directory": self._spill.name,
        }
        if threads:
            config["threads"] = threads
        self.connection = duckdb.connect(config=config)
        self.connection.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
        )
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.connection.close()
        self._spill.cleanup()


_IDLE = defaultdict[str, list[_Instance]](list)
"""Starting an instance takes longer than most queries. What a `Database` makes is temporary, and goes with it."""


class Database:
    """A DuckDB with memory of its own, for a `with` block. Running out of memory or disk raises StoreError."""

    def __init__(self, *, memory: str = _MEMORY, reuse: bool = True) -> None:
        """Without `reuse`, DuckDB is stopped afterwards. Only then does it give back all of its memory."""
        self._reuse = reuse
        self._memory = _limit(memory)
        self._idle = _IDLE[self._memory]
        try:
            self._instance = self._idle.pop()
        except IndexError:
            self._instance = _Instance(self._memory)
        self.connection = self._instance.connection.cursor()
        self._numbers = count()
        self._failures: list[Exception] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.connection.close()
        if failure or not self._reuse or len(self._idle) >= _MOST_IDLE:
            self._instance.close()
        else:
            self._idle.append(self._instance)

    def name(self, table: pa.Table) -> str:
        """Make a table visible to SQL, under the name returned."""
        name = f"_given_{next(self._numbers)}"
        self.connection.register(name, table)
        return name

    def stream(self, schema: pa.Schema, tables: Callable[[], Iterable[pa.Table]]) -> str:
        """Like `name`, for tables that are made each time a query scans them."""
        return self.name(_LazyTables(schema, tables, self._failures))

    def table(self, query: str) -> pa.Table:
        """A query's whole result."""
        with self._own_errors():
            return self.connection.sql(query).to_arrow_table()

    def batches(self, query: str, size: int = _BATCH_ROWS) -> Iterator[pa.Table]:
        """A query's result in pieces. The first is empty, so that the columns are always known."""
        with self._own_errors():
            reader = self.connection.sql(query).to_arrow_reader(size)
            yield reader.schema.empty_table()
            for batch in reader:
                yield pa.Table.from_batches([batch])

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Run a statement, and return its rows as Python values."""
        with self._own_errors():
            return self.connection.execute(query).fetchall()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError, MemoryError) as error:
            if self._failures:
                raise self._failures.pop() from None
            if shortage := _shortage(error, self._memory):
                raise shortage from None
            raise


def compute(columns: dict[str, pa.Array], query: str) -> pa.Table:
    """A query on some columns, which it knows as `given`. It runs on the caller's thread; any thread may call."""
    memory = _limit(_MEMORY)
    try:
        with _shared(memory).connection.cursor() as cursor:
            cursor.register("given", pa.table(columns))
            return cursor.sql(query).to_arrow_table()
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if shortage := _shortage(error, memory):  # or it would be taken for a fault of the rule, or of a cell
            raise shortage from None
        raise


@cache
def _shared(memory: str) -> _Instance:
    return _Instance(memory, threads=1)
