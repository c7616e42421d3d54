"""The guard against a key that does not identify a sale, such as its parcel's id. One sale would overwrite another."""

from collections.abc import Iterator

from msgspec.structs import replace

from muniment.model.names import is_event, names_an_amount
from muniment.model.rules import NUMERIC
from muniment.model.state import Source, Table
from muniment.resolve.live import latest_rows, stored_rows
from muniment.store.blobs import Blobs
from muniment.store.tables import Shape
from muniment.support.engine import Database
from muniment.support.errors import counted
from muniment.support.sql import quoted


def reused_keys(blobs: Blobs, earlier: Source, table: Table) -> Iterator[str]:
    """The objection that a new table gives some standing keys both another date and another price, if it does."""
    definition = earlier.definition
    if not (earlier.tables and definition.gathers_events and is_event(definition.kind)):
        return
    rules = [definition.fields[name].rule for name in definition.stated]
    days = [rule for rule in rules if rule.type in ("date", "timestamp")]
    if effective := definition.match.effective:
        days = [rule for rule in days if rule.attributes == effective.attributes] or days
    amounts = [rule for rule in rules if names_an_amount(rule.field)]
    prices = [rule for rule in amounts if rule.type in NUMERIC] or amounts
    if not (days and prices):
        return
    if not set(definition.match.content).isdisjoint((*days[0].attributes, *prices[0].attributes)):
        return  # a row in which both differ has another key

    fields = days[0].field, prices[0].field
    day, price = (quoted(f"{field}.value") for field in fields)
    shape = Shape.of(definition, *fields)
    with Database() as db:
        old = latest_rows(db, blobs, earlier, shape)
        new = stored_rows(db, blobs, replace(earlier, tables=(*earlier.tables, table)), [len(earlier.tables)], shape)
        differ = " AND ".join(f"o.{value} <> n.{value} AND '' NOT IN (o.{value}, n.{value})" for value in (day, price))
        # Of rows that share a key, one that is listed as it was has not been overwritten.
        reused = f"SELECT key FROM {old} o JOIN {new} n USING (key) GROUP BY key, o.position HAVING bool_and({differ})"
        [(count, example)] = db.rows(f"SELECT count(DISTINCT key), min(key) FROM ({reused})")
    if count:
        yield (
            f"both {fields[0]} and {fields[1]} change for {counted(count, 'key')}, such as {example}, so one "
            f"{definition.kind} may overwrite another; if the key is not a {definition.kind}'s own id, write "
            "key = { columns = […], repeats = true } with its parcel, date and price"
        )
