"""A connection to PostgreSQL. Its string is never stored or repeated, and whatever a user named stays a name."""

import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import psycopg
import pyarrow as pa
import pyarrow.csv as arrow_csv
from psycopg.conninfo import conninfo_to_dict

from muniment.support.errors import DatabaseError, InputError, LockedError, NotFoundError, suggest
from muniment.support.sql import quoted

MAX_NAME = 63
MARK = "Made by Muniment"
"""In the comment of everything that it makes in a database."""
_CHUNK = 4 << 20
_SETTINGS = {
    "TimeZone": "'UTC'",
    "DateStyle": "'ISO, YMD'",
    "extra_float_digits": 1,
    "standard_conforming_strings": "on",
    "row_security": "off",  # an error, where a policy would quietly hide rows
}


def checked_name(name: str, what: str) -> str:
    """Return the name, or raise InputError if PostgreSQL cannot have it. A long one would be cut short silently."""
    if not name or "\0" in name or len(name.encode()) > MAX_NAME:
        advice = f"A name there has 1 to {MAX_NAME} bytes, and no NUL."
        raise InputError(f"{what} {name!r} cannot be a name in PostgreSQL.", advice)
    return name


class TableName(NamedTuple):
    schema: str
    name: str

    @property
    def sql(self) -> str:
        """The name quoted for a statement."""
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    def beside(self, name: str) -> "TableName":
        """Another in its schema. A name that is too long ends in a hash."""
        if len(name.encode()) > MAX_NAME:
            start = name.encode()[: MAX_NAME - 9].decode(errors="ignore")
            name = f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        return TableName(self.schema, name)


class Relation(NamedTuple):
    """What PostgreSQL's catalogue says of a table or view."""

    oid: int
    kind: str
    comment: str
    columns: dict[str, str]
    """Each column's type, without its schema, length or precision."""


class Connection:
    """An open connection, with what Muniment asks of a database. `connect` gives one."""

    def __init__(self, raw: psycopg.Connection[Any], password: str) -> None:
        self._raw = raw
        self._password = password
        self.server = f"{raw.info.host}:{raw.info.port}"
        self.database = raw.info.dbname

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """PostgreSQL's errors become DatabaseError or LockedError, with no password."""
        try:
            yield
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected) as error:
            advice = "Nothing is half done. Run the same command again when that transaction has ended."
            problem = f"Another transaction holds what is needed: {_said(error, self._password)}."
            raise LockedError(problem, advice) from None
        except psycopg.Error as error:
            advice = "That transaction changed nothing. Mend it, and try again."
            raise DatabaseError(f"PostgreSQL refused: {_said(error, self._password)}.", advice) from None

    @contextmanager
    def transaction(self, *, read_only: bool = False, lock_timeout: float = 30) -> Iterator[None]:
        """A transaction in which values print the same for every role. A `read_only` one sees a single snapshot."""
        with self._raw.transaction():
            mode = "REPEATABLE READ, READ ONLY" if read_only else "READ COMMITTED"
            settings = _SETTINGS | {"lock_timeout": int(lock_timeout * 1000)}
            statements = [f"SET TRANSACTION ISOLATION LEVEL {mode}"]
            statements += [f"SET LOCAL {name} = {value}" for name, value in settings.items()]
            self.run("; ".join(statements))
            yield

    @contextmanager
    def savepoint(self, *, undo: bool = False) -> Iterator[None]:
        """An error inside undoes only what was done inside. With `undo`, so does success."""
        with self._raw.transaction(force_rollback=undo):
            yield

    def run(self, query: str, *parameters: object) -> psycopg.RawCursor[Any]:
        """Run a statement. Parameters are $1, $2, so that a % in a name means nothing."""
        return psycopg.RawCursor(self._raw).execute(query.encode(), parameters or None, prepare=False)

    def one(self, query: str, *parameters: object) -> Any:
        """The first cell of a query's first row, or None if it has no rows."""
        row = self.run(query, *parameters).fetchone()
        return row[0] if row else None

    def table(self, given: str, *, existing: bool = False) -> TableName:
        """The table that NAME or SCHEMA.NAME means, exactly as written. Without a schema, the search path decides.

        With `existing`, raises NotFoundError if it is not there.
        """
        schema, dot, name = given.partition(".")
        checked_name(name if dot else given, "The table")
        if dot:
            table = TableName(checked_name(schema, "The schema"), name)
        else:
            seen = """SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                WHERE c.oid = to_regclass($1)"""
            table = TableName(self.one(seen, quoted(given)) or self.default_schema(), given)
        if existing and not self.relation(table):
            names = self.run("SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1", table.schema)
            raise NotFoundError(f'{self.database} has no table "{table}".', suggest(table.name, (n for (n,) in names)))
        return table

    def default_schema(self) -> str:
        """The first schema of the search path that exists. Raises InputError if none does."""
        schema = self.one("SELECT current_schema()")
        if not schema:
            raise InputError("The search path names no schema that exists.", "Write the table as SCHEMA.NAME.")
        return str(schema)

    def relation(self, table: TableName) -> Relation | None:
        """The table or view of that name, or None."""
        about = "SELECT oid::bigint, relkind::text, coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class"
        found = self.run(f"{about} WHERE oid = to_regclass($1)", table.sql).fetchone()
        if not found:
            return None
        oid, kind, comment = found
        columns = self.run(
            """SELECT attname, regexp_replace(format_type(atttypid, NULL), '^.*\\.', '') FROM pg_attribute
            WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            oid,
        )
        return Relation(oid, kind, comment, dict(columns.fetchall()))

    def owns(self, relation: Relation) -> bool:
        """Whether this role has the rights of the relation's owner."""
        return bool(self.one("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::oid", relation.oid))

    def cluster(self) -> str:
        """PostgreSQL's own id for the server. Empty if this role may not ask."""
        if not self.one("SELECT has_function_privilege('pg_control_system()', 'execute')"):
            return ""
        return str(self.one("SELECT system_identifier::text FROM pg_control_system()"))

    def postgis(self) -> str | None:
        """The schema that PostGIS is installed in, or None."""
        schema = self.one("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'")
        return str(schema) if schema else None

    def copy_in(
        self, table: str, names: Sequence[str], chunks: Iterable[bytes | memoryview], *, freeze: bool = False
    ) -> None:
        """Load chunks of CSV into these columns. `freeze` is for a table that this transaction made."""
        options = "FORMAT csv, FREEZE" if freeze else "FORMAT csv"
        statement = f"COPY {table} ({', '.join(map(quoted, names))}) FROM STDIN ({options})"
        with self._raw.cursor().copy(statement.encode()) as copy:
            for chunk in chunks:
                copy.write(chunk)

    def copy_out(self, query: str, schema: pa.Schema) -> Iterator[pa.Table]:
        """Yield a query's rows, a few megabytes at a time."""
        waiting = bytearray()
        with self._raw.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode()) as copy:
            for row in copy:
                waiting += row
                if len(waiting) >= _CHUNK:
                    yield _parse(waiting, schema)
                    waiting = bytearray()
        if waiting:
            yield _parse(waiting, schema)


def as_csv(table: pa.Table) -> memoryview:
    """The rows in the form that `Connection.copy_in` takes."""
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False))
    return memoryview(sink.getvalue()).cast("B")


def _parse(data: bytearray, schema: pa.Schema) -> pa.Table:
    return arrow_csv.read_csv(
        io.BytesIO(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=schema.names),
        arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def options_of(dsn: str) -> dict[str, Any]:
    """Parse a connection string. Raises InputError, which does not repeat it, if it is not one.

    A password with a bare @ or / spills into the host or the database's name, which libpq's errors would repeat.
    """
    try:
        options: dict[str, Any] = conninfo_to_dict(re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", dsn))
        spilt = any("@" in str(options.get(name, "")) for name in ("host", "dbname"))
        if "\0" not in dsn and not spilt and re.fullmatch("[0-9,]*", str(options.get("port", ""))):
            return {"connect_timeout": 20, "application_name": "muniment"} | options | {"client_encoding": "UTF8"}
    except (psycopg.Error, UnicodeError):
        pass
    raise InputError(
        "That is not a PostgreSQL connection string.",
        "Write postgresql://USER@HOST/DATABASE, and put the password in PGPASSWORD or percent-encode it.",
    )


def _said(error: psycopg.Error, password: str) -> str:
    text = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split()).rstrip(".")
    if len(password) > 3:
        return text.replace(password, "[hidden]")
    return text


@contextmanager
def connect(dsn: str) -> Iterator[Connection]:
    """Connect for the length of a block, in which errors are those of `Connection.refusals`."""
    options = options_of(dsn)
    password = options.get("password", "")
    try:
        raw = psycopg.connect(autocommit=True, **options)
    except psycopg.Error as error:
        advice = "Check the host, the database, the user and the password."
        raise DatabaseError(f"Cannot connect to PostgreSQL: {_said(error, password)}.", advice) from None
    db = Connection(raw, password)
    with closing(raw), db.refusals():
        yield db


def as_text(column: str, kind: str) -> str:
    """SQL for a cell as near to canonical text as PostgreSQL comes."""
    if kind.startswith("timestamp"):
        return f"replace(to_json({column}) #>> '{{}}', '+00:00', 'Z')"
    return f"{column}::text"


def fingerprint(cells: Iterable[str]) -> str:
    """SQL for 64 bits of a hash over some texts. `rows.fingerprints` gives the same."""
    joined = f"array_to_string(ARRAY[{', '.join(cells)}], chr(31), chr(30))"
    return f"('x' || encode(substr(sha256(convert_to({joined}, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint"
