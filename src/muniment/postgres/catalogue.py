"""What stands beside the published tables of a schema: the record of publishes, and the field maps."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from muniment.deliver.provenance import attributes_of, of_slots
from muniment.deliver.withheld import PersonalColumns
from muniment.model.names import MAIN
from muniment.model.state import Source
from muniment.postgres import adopted_map
from muniment.postgres.checksum import Checksum
from muniment.postgres.connection import MARK, Connection, TableName
from muniment.resolve.privacy import privacy_of
from muniment.resolve.view import StoreView
from muniment.support.errors import InputError
from muniment.support.sql import quoted

PUBLISHES = "muniment_publishes"
_MAP_VERSIONS = "source_field_map_versions"
_OWN = (PUBLISHES, _MAP_VERSIONS, adopted_map.NAME)
_PERSONAL = "(personal)"
"""The member of a publish's `attributes` that has the columns which were personal then. No field has this name."""
_KIND = "(kind)"
"""The member that has the kind of entity, unless it is the main one."""
_CONTENTS = "(contents)"
OF_SLOTS = "(of slots)"
"""The member that has, by source, the columns that a record has only if it is of their slot."""
_MapLine = tuple[str, str | None, str | None, str | None]
"""A field, one of its attributes, its notes, and its rule's version."""
_Withheld = dict[str, set[tuple[str, str, str]]]
"""By a column of the history, each source and field with a text that must not stand there."""


class TableContents(NamedTuple):
    """What a publish left in its table."""

    recipe: str
    """A hash of all that made its rows, other than the state of the store and the day."""
    checksum: Checksum


class Publish(NamedTuple):
    """What the catalogue records of a publish: which state of which store the table was given."""

    store: str
    known_at: int
    root: str
    as_of: str
    fields: list[str]
    all_fields: bool
    personal: PersonalColumns | None
    """None if Muniment 0.1.0 made the publish, and so withheld no cell."""
    kind: str
    contents: TableContents | None
    """None if an earlier release of Muniment made the publish."""


def prepare(db: Connection, schema: str) -> None:
    """Wait for this publish's turn in the schema, which lasts until its transaction ends, and make the catalogue there.

    Raises InputError if there is no such schema, or if somebody else's table has one of the catalogue's names.
    """
    if not db.one("SELECT to_regnamespace($1)", quoted(schema)):
        raise InputError(f'{db.database} has no schema "{schema}".', "Create it, or name another.")
    take_turn(db, schema)
    found = {name: db.relation(TableName(schema, name)) for name in _OWN}
    adopts = has_adopted_map(db, schema)
    if adopts:
        del found[adopted_map.NAME]
    for name, relation in found.items():
        if relation and MARK not in relation.comment:
            advice = "It was not touched. Use another schema."
            if name == adopted_map.NAME:
                advice += f" A table with the columns {', '.join(adopted_map.COLUMNS)} could be shared."
            raise InputError(f"{schema}.{name} exists, and Muniment did not make it.", advice)
    if not any(found.values()):
        db.run(_script("catalogue.sql", schema))
        if not adopts:
            db.run(_script("field_map.sql", schema))


def take_turn(db: Connection, schema: str) -> None:
    """Wait until no other transaction is writing the schema's catalogue, and keep them out until this one ends."""
    waited = db.one("SELECT current_setting('lock_timeout')")
    db.run("SET LOCAL lock_timeout = 0")
    db.run("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"muniment {schema}")
    db.run("SELECT set_config('lock_timeout', $1, true)", waited)


def _script(name: str, schema: str) -> str:
    script = files(__package__).joinpath(name).read_text(encoding="utf-8").partition("\n")[2]
    # The schema goes in last, so that nothing in its name is taken for a placeholder.
    return script.replace("{mark}", MARK).replace("{schema}", quoted(schema))


def has_adopted_map(db: Connection, schema: str) -> bool:
    """Whether the schema's `source_field_map` is a table of the team's own."""
    relation = db.relation(TableName(schema, adopted_map.NAME))
    return bool(relation and adopted_map.is_adoptable(relation))


def last_publish(db: Connection, table: TableName) -> Publish | None:
    """The table's latest publish, or None if the catalogue has none."""
    publishes = TableName(table.schema, PUBLISHES)
    relation = db.relation(publishes)
    if not relation or MARK not in relation.comment:
        return None
    query = f"""SELECT store, known_at, root, as_of::text, fields, all_fields, attributes -> '{_PERSONAL}',
        coalesce(attributes ->> '{_KIND}', '{MAIN}'), attributes -> '{_CONTENTS}'
        FROM {publishes.sql} WHERE table_name = $1 ORDER BY id DESC LIMIT 1"""
    row = db.run(query, table.name).fetchone()
    if not row:
        return None
    publish = Publish(*row)
    return publish._replace(contents=msgspec.convert(publish.contents, TableContents | None))


def add_publish(
    db: Connection,
    table: TableName,
    view: StoreView,
    fields: list[str],
    personal: PersonalColumns,
    forced: Sequence[str],
    contents: TableContents,
    **cells: Any,
) -> None:
    """Record a publish. `forced` has the reasons for which it would have been held, and `cells` any other columns."""
    publishes = TableName(table.schema, PUBLISHES)
    if forced and _can_record_force(db, publishes):
        cells["forced"] = list(forced)
    attributes: dict[str, object] = {field: _attributes_by_source(view, field) for field in fields}
    if view.kind != MAIN:
        attributes[_KIND] = view.kind
    if slotted := {one.name: of_slots(one.definition) for one in view.sources() if one.definition.match.slots}:
        attributes[OF_SLOTS] = slotted  # the SQL that lists a record's cells leaves out those of other slots
    cells |= {
        "table_name": table.name,
        "store": view.store.id,
        "known_at": view.position,
        "as_of": view.as_of,
        "root": view.store.ledger.entry(view.position).root,
        "fields": fields,
        "attributes": msgspec.json.encode({**attributes, _PERSONAL: personal, _CONTENTS: contents}).decode(),
    }
    places = ", ".join(f"${number}" for number in range(1, len(cells) + 1))
    db.run(f"INSERT INTO {publishes.sql} ({', '.join(cells)}) VALUES ({places})", *cells.values())


def _attributes_by_source(view: StoreView, field: str) -> dict[str, list[str]]:
    stating = [source for source in view.sources() if field in source.definition.fields]
    return {source.name: sorted(attributes_of(source.definition, [field])) for source in stating}


def _can_record_force(db: Connection, publishes: TableName) -> bool:
    """A catalogue that 0.1.0 made lacks the column, and only its owner can add it. The delivery says so in any case."""
    relation = db.relation(publishes)
    assert relation
    if "forced" in relation.columns:
        return True
    if not db.owns(relation):
        return False
    db.run(f"ALTER TABLE {publishes.sql} ADD COLUMN forced text[]")
    return True


def write_field_maps(db: Connection, schema: str, view: StoreView) -> dict[str, int]:
    """Give a new version to each source whose map differs from its last one there. Returns each source's version."""
    history = TableName(schema, _MAP_VERSIONS).sql
    withheld = _withheld(view)
    for column, texts in withheld.items():
        _withhold(db, TableName(schema, _MAP_VERSIONS), view.store.id, column, texts)
    latest = _latest_maps(db, history, view.store.id)
    insert = f"INSERT INTO {history} VALUES ($1, $2, $3, $4, $5, $6, $7)"
    versions = {}
    for source in (source for own in view.kinds() for source in own.about().sources()):
        version, old_lines = latest.get(source.name, (0, set()))
        lines = _lines(source, withheld)
        if set(lines) != old_lines:
            version += 1
            for line in lines:
                if any("\0" in text for text in line if text):
                    problem = f"The map of {source.name}.{line[0]} holds a NUL, which PostgreSQL cannot."
                    raise InputError(problem, "Remove it.")
                db.run(insert, source.name, *line, version, view.store.id)
        versions[source.name] = version
    return versions


def write_adopted_map(db: Connection, schema: str, view: StoreView) -> list[str]:
    """Put the sources' rows in the team's own `source_field_map`, if the schema has one. Returns any warnings."""
    if not has_adopted_map(db, schema):
        return []
    sources = [source for own in view.kinds() for source in own.about().sources()]
    return adopted_map.write(db, schema, view.store.id, map_rows(view, sources))


def map_rows(view: StoreView, sources: Sequence[Source]) -> list[adopted_map.MapRow]:
    """What a team's own field map is to say of these sources."""
    withheld = _withheld(view)
    return [
        adopted_map.MapRow(source.name, field, attribute, notes)
        for source in sources
        for field, attribute, notes, _ in _lines(source, withheld)
    ]


def _withheld(view: StoreView) -> _Withheld:
    """Of every rule that has ever read personal cells, by today's marks.

    Its notes may name those that it masks, and its version would confirm a guess at a name that it has.
    """
    found: _Withheld = {"notes": set(), "rule_version": set()}
    for past in StoreView.at(view.store).revisions():
        privacy = privacy_of(past)
        for ref in past.whole.sources if privacy.has_marks else ():
            for field, mapping in view.store.source(ref.address).definition.fields.items():
                if mapping.notes and (ref.kind, field) in privacy.marks.secrets:
                    found["notes"].add((ref.name, field, mapping.notes))
                if privacy.withholds_rule(ref.kind, mapping.rule):
                    found["rule_version"].add((ref.name, field, mapping.version))
    return found


def _withhold(db: Connection, history: TableName, store: str, column: str, personal: set[tuple[str, str, str]]) -> None:
    """Blank those that were published before their field was marked. Nothing else in the history is ever changed.

    Raises InputError if there are any, and this role cannot do so.
    """
    query = f"SELECT DISTINCT source_key, our_field, {column} FROM {history.sql} WHERE store = $1"
    published = personal.intersection(map(tuple, db.run(query, store)))
    if not published:
        return
    relation = db.relation(history)
    assert relation
    if not db.owns(relation):
        source, field, _ = min(published)
        raise InputError(
            f"{history} has the {column} of {source}.{field}, which is now personal, and only its owner can blank it.",
            "Nothing was changed. Publish once as the role that owns it.",
        )
    # The table is locked against other writers until the commit, so none of them finds it unguarded.
    db.run(f"ALTER TABLE {history.sql} DISABLE TRIGGER append_only")
    blank = f"UPDATE {history.sql} SET {column} = NULL"
    for line in published:
        db.run(f"{blank} WHERE (store, source_key, our_field, {column}) = ($1, $2, $3, $4)", store, *line)
    db.run(f"ALTER TABLE {history.sql} ENABLE ALWAYS TRIGGER append_only")


def _latest_maps(db: Connection, history: str, store: str) -> dict[str, tuple[int, set[_MapLine]]]:
    """Each source's highest version in the database, with its lines."""
    latest: dict[str, tuple[int, set[_MapLine]]] = {}
    query = f"SELECT source_key, version, our_field, source_attr, notes, rule_version FROM {history} WHERE store = $1"
    for name, version, *line in db.run(f"{query} ORDER BY version DESC", store):
        highest, lines = latest.setdefault(name, (version, set()))
        if version == highest:
            lines.add(tuple(line))
    return latest


def _lines(source: Source, withheld: _Withheld) -> list[_MapLine]:
    definition = source.definition
    lines: list[_MapLine] = []
    for field in definition.stated:
        mapping = definition.fields[field]
        version = mapping.version if definition.traits.runs_rules else None
        if (source.name, field, version) in withheld["rule_version"]:
            version = None
        notes = None if (source.name, field, mapping.notes) in withheld["notes"] else mapping.notes
        attributes = sorted(attributes_of(definition, [field]))
        lines += [(field, attribute, notes, version) for attribute in attributes]
        if not attributes:
            lines.append((field, None, notes, version))
    return lines
