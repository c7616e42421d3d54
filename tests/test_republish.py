"""A later publish makes only the rows that may have changed, and leaves the table as a first publish would."""

import pytest

from muniment.postgres import rows

PROJECT = """
[fields]
zone = "text"
area = { type = "integer", prefer = "newest" }
owner = "text"
double = { type = "integer", derive = "area * 2", across = true }
[sources.roll]
releases = { 2020-01-01 = "a.csv" }
jurisdiction = "j"
key = "id"
link = "https://assessor.example/{key}"
fields = { zone = "zone", area = "area", owner = "owner" }
[sources.survey]
releases = { 2020-06-01 = "survey.csv" }
jurisdiction = "j"
key = "id"
effective = "day"
fields = { area = "area" }
[sources.far]
releases = { 2020-01-01 = "far.csv" }
jurisdiction = "k"
key = "id"
fields = { zone = "zone" }
"""
IDS = {str(n) for n in range(1, 21)}


def roll(ids, rezoned=()):
    return "id,zone,area,owner\n" + "".join(f"{n},r{n in rezoned:d},{n}0,Ann {n}\n" for n in ids)


@pytest.fixture
def republish(town, db, monkeypatch):
    """Publishes again, holds the table to a first publish, and returns the entities whose rows were made."""
    made, fingerprints = set(), rows.fingerprints
    monkeypatch.setattr(
        rows, "fingerprints", lambda some: made.update(some["entity"].to_pylist()) or fingerprints(some)
    )

    def republish(**options):
        made.clear()
        result = town.publish(db.dsn, "parcel", **options)
        db("DROP TABLE IF EXISTS fresh CASCADE")
        assert town.publish(db.dsn, "fresh", **options).rows == result.rows
        columns = ", ".join(name for (name,) in db("SELECT json_object_keys(to_json(f)) FROM (TABLE fresh LIMIT 1) f"))
        later, first = (db(f"SELECT {columns} FROM {name} ORDER BY 1, 2") for name in ("parcel", "fresh"))
        assert later == first
        return made

    return republish


@pytest.fixture
def published(town, db):
    town.write("muniment.toml", PROJECT)
    town.write("a.csv", roll(range(1, 21)))
    town.write("survey.csv", "id,area,day\n7,1,2020-06-01\n8,2,2022-01-01\n")
    town.write("far.csv", "id,zone\nfar,x\n")
    town.build()
    town.publish(db.dsn, "parcel", as_of="2020-12-01")
    return town


def test_releases_dates_and_decisions_reach_only_their_own_rows(published, republish):
    published.write("b.csv", roll(range(2, 22), rezoned=[3]))
    published.edit('"a.csv"', '"a.csv", 2021-01-01 = "b.csv"')
    published.build()
    assert republish(as_of="2020-12-01") == set()
    assert republish(as_of="2021-02-01") == {"3", "7", "21"}  # the roll is now newer than the survey of 7
    assert republish() == {"8"}
    correction = published.correct("4", "area", "5", reason="test")
    published.merge("5", "6", reason="test")
    assert republish() == {"4", "6"}
    published.revert(correction.run, reason="test")
    assert republish() == {"4"}


def test_a_repair_a_purge_and_other_columns_reach_all_that_they_may(published, republish):
    published.edit('{ zone = "zone", area', '{ zone = { from = "zone", null = ["r0"] }, area')
    published.build()
    assert republish() == IDS
    published.edit('owner = "text"', 'owner = { type = "text", personal = true }\nspare = "text"')
    published.build()
    assert republish() == IDS | {"far"}
    published.withdraw("far", reason="test")
    assert republish() == set()
    published.withdraw("survey", reason="test")
    published.purge("survey", reason="test", confirm=True)
    assert republish() == IDS


def test_every_edit_is_undone_and_ones_own_columns_are_none(published, republish, db):
    republish()
    db("ALTER TABLE parcel ADD note text; UPDATE parcel SET note = 'mine'")
    assert republish() == set()
    for edit in (
        "UPDATE parcel SET area = 300 - area WHERE entity IN ('14', '16')",
        "DELETE FROM parcel WHERE area = 90",
    ):
        db(edit)
        assert republish() == IDS | {"far"}
        assert republish() == set()


def test_a_triggers_edit_during_a_publish_is_undone_by_the_next(published, republish, db):
    db("CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.zone = 1; RETURN NEW; END'")
    db("CREATE TRIGGER meddle BEFORE UPDATE ON parcel FOR EACH ROW EXECUTE FUNCTION meddle()")
    assert published.publish(db.dsn, "parcel").updated == 1
    db("DROP TRIGGER meddle ON parcel")
    assert "8" in republish()


def test_a_new_member_reaches_the_aggregate_of_a_row_that_did_not_change(published, republish):
    sales = '[kinds.sale.fields]\nlot = { type = "text", refers = "entity" }\n[sources.deeds]\nkind = "sale"\n'
    sales += 'releases = { 2020-01-01 = "deeds.csv" }\njurisdiction = "j"\nkey = "id"\nfields = { lot = "lot" }\n'
    counted = 'sales = { type = "integer", derive = "count(*)", over = "sale.lot" }\n'
    published.edit("[sources.roll]", counted + sales + "[sources.roll]")
    published.write("deeds.csv", "id,lot\na,1\n")
    published.build()
    republish()
    published.write("more.csv", "id,lot\na,1\nb,2\n")
    published.edit('"deeds.csv"', '"deeds.csv", 2021-01-01 = "more.csv"')
    published.build()
    assert "2" in republish()
