"""Knowing that the nightly job works."""

import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from standin import Reply
from test_explorer import visit
from test_network import remote
from test_team import clone

from muniment import InputError
from muniment.model import clock
from muniment.store import Store
from muniment.store.folder import Folder

CSV = b"id,zone\n1,R1\n2,R2\n"


@pytest.fixture
def calendar(monkeypatch):
    """Time starts at an early hour of today, and moves when `pass_` is called."""

    class Calendar:
        now = datetime.now(UTC).replace(hour=2)

        def pass_(self, **time):
            self.now += timedelta(**time)

    monkeypatch.setattr(clock, "now", lambda: clock.stamp(calendar.now))
    return (calendar := Calendar())


@pytest.fixture
def feed(town, server, calendar):
    server.routes["/roll.csv"] = Reply(CSV)
    remote(town, "url", f"{server.url}/roll.csv", 'expect = "7 days"').build()
    return town


def states(town, status):
    return {one["name"]: one["state"] for one in town.json("status", status=status)["sources"]}


def test_a_failed_fetch_shows_everywhere_and_to_everyone(feed, server, place, machine, tmp_path):
    feed.at(place).build()
    del server.routes["/roll.csv"]
    feed.cli("build", "--refresh", status=3)
    machine("colleague")
    colleague = clone(feed, "bob")
    colleague.cli("build")
    assert states(colleague, 3) == {"roll": "failed"}
    for command, status in (("status", 3), ("review", 0), ("sources", 0), ("log", 0)):
        assert re.search(r"FAILED  roll\n.*404", colleague.cli(command, status=status).stdout), command
    assert any("roll is failing" in warning for warning in colleague.export(tmp_path / "out.csv").warnings)
    server.routes["/roll.csv"] = Reply(CSV)
    assert (colleague.build(refresh=True).run, states(feed, 0)) == (None, {"roll": "ok"})
    outcomes = feed.sql_rows("SELECT outcome, actor FROM attempts WHERE source = 'roll' ORDER BY number").rows
    assert [row["outcome"] for row in outcomes] == ["new", "failed", "unchanged"] and outcomes[-1]["actor"] == "bob"


def test_the_health_page_shows_a_failure_that_came_after_it_was_first_drawn(feed, server):
    client = visit(feed)
    assert "Nothing needs a person" in client.get("/health").text
    del server.routes["/roll.csv"]
    feed.build(refresh=True)
    assert re.search("needs a person.*404", client.get("/health").text, re.DOTALL)


def test_a_dead_job_is_told_from_a_quiet_publisher(feed, calendar):
    calendar.pass_(days=7, hours=5)
    assert states(feed, 0) == {"roll": "ok"}
    calendar.pass_(days=1)
    assert "nightly job" in feed.cli("status", status=3).stdout
    feed.build(refresh=True)
    [roll] = feed.status().sources
    assert (roll.state, roll.outcome, "Ask its publisher" in roll.next_step) == ("late", "unchanged", True)


def test_a_release_is_late_by_its_own_date(town):
    town.roll(CSV, settings='expect = "1 year"').edit('path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv" }')
    town.build()
    assert states(town, 3) == {"roll": "late"}
    assert "roll is late" in town.export(town.folder / "out.csv").warnings[0]


@pytest.mark.parametrize("expect", ["weekly", "7", "0 days", "1.5 days", "99999999999 years"])
def test_expect_must_be_a_length_of_time(town, expect):
    with pytest.raises(InputError, match=r'sources.roll: `expect` .* like "7 days"'):
        town.roll(CSV, settings=f'expect = "{expect}"').build()


def test_a_nightly_job_that_stops_at_an_error_is_seen_but_a_slip_while_editing_is_not(feed):
    feed.edit('zone = "zone"', 'zone = "zoning"')
    feed.cli("build", status=2)
    assert states(feed, 0) == {"roll": "ok"}
    feed.cli("build", "--refresh", status=2)
    assert states(feed, 3) == {"roll": "failed"}


@pytest.mark.parametrize("slip", ['expct = "3 days"', "[sources", "<<<<<<< HEAD"])
def test_a_project_file_that_cannot_be_read_fails_the_nightly_job_for_all_to_see(feed, slip):
    monitor = type(feed)(store=feed.folder / ".muniment")
    feed.edit('key = "id"', f'key = "id"\n{slip}')
    feed.cli("build", "--refresh", status=2)
    assert [one.state for one in monitor.status().sources] == ["failed"]


@pytest.mark.parametrize("slip", [b"<<<<<<< HEAD\n", b"retain_years = 5y\n", b"# Caf\xe9\n"])
def test_a_slip_above_the_line_that_names_the_store_is_seen_too(feed, slip):
    monitor = type(feed)(store=feed.folder / ".muniment")
    feed.write("muniment.toml", slip + b'store = ".muniment"\n' + (feed.folder / "muniment.toml").read_bytes())
    feed.cli("build", "--refresh", status=2)
    assert [one.state for one in monitor.status().sources] == ["failed"]


def test_only_a_refresh_shows_that_the_job_is_alive(town, calendar):
    town.roll(CSV).build(refresh=True)
    night = clock.now()
    calendar.pass_(days=3)
    town.build()
    town.build("roll", refresh=True)
    assert (town.status().last_refresh, town.status().sources[0].last_attempt) == (night, clock.now())
    calendar.pass_(days=3650)
    town.build(refresh=True)
    calendar.pass_(days=-3650)
    assert town.status().last_refresh is None


def test_a_publish_that_is_held_or_fails_needs_a_person_until_one_works(town, db):
    town.roll(CSV, settings="guards = { vanished = 1 }").build()
    town.publish(db.dsn, "parcel")
    town.cli("publish", db.dsn, "--table", "parcel", "--as-of", "2020-01-01", status=3)
    assert town.status().ok
    db("ALTER TABLE parcel ADD CHECK (zone <> 'SECRET')")
    for content, status, state in ((b"id,zone\n1,SECRET\n2,R2\n", 2, "failed"), (b"id,zone\n1,R1\n", 3, "held")):
        town.write("roll.csv", content)
        town.build()
        town.cli("publish", db.dsn, "--table", "parcel", status=status)
        screen = town.cli("status", status=3).stdout
        assert f"{state.upper()}  publish to" in screen and "SECRET" not in screen
    town.publish(db.dsn, "parcel", force=True)
    assert town.status().ok


def test_a_table_is_the_same_under_another_name_for_its_server_and_a_trial_can_be_dismissed(town, db):
    town.roll(CSV).build()
    town.publish(db.dsn.replace("127.0.0.1", "localhost"), "parcel")
    trial = town.publish(db.dsn, "scratch").delivery
    town.correct("1", "zone", "R7", reason="Deed")
    town.publish(db.dsn, "parcel")
    assert [one.run for one in town.status().deliveries] == [trial]
    town.cli("dismiss", 1, "--reason", "It is no delivery", status=2)
    town.cli("dismiss", trial, "--reason", "It was dropped")
    assert town.status().ok


def test_an_export_without_a_retired_field_replaces_one_that_had_it(town):
    town.roll(CSV, 'zone = "text"\ncode = "text"', 'zone = "zone"\ncode = "zone"').build()
    town.export(town.folder / "out.csv")
    town.roll(CSV).build()
    assert not town.status().ok
    town.export(town.folder / "out.csv")
    assert town.status().ok


def test_a_worker_that_fails_is_seen_until_it_works(town):
    def work(fail):
        with town.run() as run:
            source = run.source("feed", jurisdiction="j", fields={"zone": "ZONE"}, expect="1 day")
            source.capture(b"1,R1").record("1", {"ZONE": "R1"}, line=1).stamp("zone", "R1")
            if fail:
                raise KeyError("a secret cell")

    work(fail=False)
    with pytest.raises(KeyError):
        work(fail=True)
    assert town.status().sources[0].problems == ["its worker stopped with KeyError"]
    work(fail=False)
    assert states(town, 0) == {"feed": "ok"}


def test_sources_come_worst_first_and_a_delivery_warns_only_of_its_own(town, server):
    def source(name, where, more=""):
        return f'[sources.{name}]\n{where}\njurisdiction = "j"\nkey = "id"\nfields = {{ {name} = "zone" }}\n{more}\n'

    town.write("a.csv", CSV)
    town.write("d.csv", CSV)
    fields = "[fields]\n" + "".join(f'{name} = "text"\n' for name in "abcd")
    late = source("b", 'releases = { 2020-01-01 = "a.csv" }', 'expect = "2 weeks"')
    sources = (
        source("a", 'path = "a.csv"') + late + source("c", f'url = "{server.url}"') + source("d", 'path = "d.csv"')
    )
    town.write("muniment.toml", fields + sources)
    town.build()
    town.write("d.csv", "id,zone\n")
    town.build()
    assert list(states(town, 3).items()) == [("d", "held"), ("c", "failed"), ("b", "late"), ("a", "ok")]
    assert [one.next_step is None for one in town.status().sources] == [False, False, False, True]
    assert town.export(town.folder / "out.csv", fields=["a"]).warnings == []
    assert [warning[:9] for warning in town.export(town.folder / "out.csv").warnings] == [
        "d is held",
        "c is fail",
        "b is late",
    ]
    town.withdraw("c", reason="It is gone")
    assert "c" not in states(town, 3)


def test_a_source_that_left_the_project_file_is_held_until_that_is_decided(town):
    town.roll(CSV).write("next.csv", CSV)
    town.edit('path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv", 2021-01-01 = "next.csv" }')
    town.build()
    town.edit('2020-01-01 = "roll.csv", ', "")
    town.build()
    assert states(town, 3) == {"roll": "held"}
    town.withdraw("roll@2020-01-01", reason="Wrong year")
    assert states(town, 0) == {"roll": "ok"}


def test_a_lapse_and_a_repaired_delivery_need_a_person_until_they_are_dealt_with(town):
    town.roll(CSV).build()
    town.export(town.folder / "monday.csv", recipient="First Bank")
    made = town.correct("1", "zone", "R7", reason="Deed")
    town.export(town.folder / "other.csv", recipient="Second Bank")
    assert [one["recipient"] for one in town.json("status", status=3)["deliveries"]] == ["First Bank"]
    town.export(town.folder / "tuesday.csv", recipient="First Bank")
    assert town.status().ok
    town.roll(CSV.replace(b"R1", b"R3")).build()
    assert "LAPSED  1 decision" in town.cli("status", status=3).stdout
    for recipient in ("First Bank", "Second Bank"):
        town.export(town.folder / "later.csv", recipient=recipient)
    town.revert(made.position, reason="The county agrees")
    assert town.status().ok


def test_records_without_an_entity_are_counted_as_review_lists_them(demo):
    def counted():
        status, review = demo.status(), demo.review()
        assert (status.unassigned, status.unmatched) == (len(review.unassigned), len(review.unmatched))
        return status.unassigned

    before = counted()
    demo.unmatch("assessor:01-014", reason="It is another lot")
    demo.split("02-001", ["02-001A", "02-001B"], reason="Plat 88")
    assert counted() > before + 1
    demo.cli("status", status=3)


def test_prometheus_reads_the_metrics(feed, server):
    del server.routes["/roll.csv"]
    feed.build(refresh=True)
    families = text_string_to_metric_families(feed.cli("status", "--format", "prometheus", status=3).stdout)
    samples = {(one.name, one.labels.get("state")): one.value for family in families for one in family.samples}
    assert [samples["muniment_source_state", state] for state in ("ok", "late", "failed", "held")] == [0, 0, 1, 0]
    assert samples["muniment_needs_person", None] == 1
    assert samples["muniment_source_last_attempt_timestamp_seconds", None] == int(
        datetime.fromisoformat(clock.now()).timestamp()
    )


def test_a_year_of_unchanged_nights_adds_no_run_and_no_reading(feed, server, calendar, monkeypatch):
    feed.write("old.csv", CSV)
    feed.edit("[sources.roll]", '[sources.old]\npath = "old.csv"\njurisdiction = "k"\nkey = "id"\n[sources.roll]')
    feed.build()
    (feed.folder / "old.csv").unlink()
    opened, reads, real = [], [], Folder.open
    monkeypatch.setattr(Folder, "open", lambda self, key: opened.append(key) or real(self, key))
    for _ in range(100):
        calendar.pass_(days=1)
        feed.build(refresh=True)
        opened.clear()
        status = type(feed)(feed.folder).status()
        reads.append(len(opened))
    assert len(feed.log().runs) == 2 and max(reads[64:]) == max(reads[32:64])
    assert {one.name: one.outcome for one in status.sources} == {"roll": "unchanged", "old": "new"}


def test_a_copy_of_the_store_has_its_attempts(feed, server, tmp_path):
    del server.routes["/roll.csv"]
    feed.build(refresh=True)
    feed.store_copy(tmp_path / "copy")
    assert type(feed)(store=tmp_path / "copy").status().sources[0].state == "failed"


@pytest.mark.parametrize("way", ["url", "path"])
def test_thirty_nights(town, server, db, calendar, way):
    """The job runs from one checkout. By day a colleague builds and publishes from another, and seldom pulls."""
    chance, truth = random.Random(16), {f"P{number}": 400_000 + number for number in range(100)}

    def text(values):
        return ("id,value\n" + "".join(f"{key},{value}\n" for key, value in values.items())).encode()

    def publish(checkout):
        warnings = checkout.publish(db.dsn, "parcel").warnings
        assert dict(db("SELECT entity, value FROM parcel")) == right
        return warnings

    rules = {"fields": 'value = "integer"', "mapping": 'value = "value"', "settings": 'expect = "3 days"'}
    server.routes["/roll.csv"] = Reply(text(truth))
    remote(town, "url", f"{server.url}/roll.csv", **rules) if way == "url" else town.roll(text(truth), **rules)
    town.write("muniment.toml", 'store = "../store"\n' + (town.folder / "muniment.toml").read_text())
    town.build()
    colleague, right, quiet, waiting = clone(town, "bob"), dict(truth), 0, False
    colleague.build()
    nights = ["unchanged"] * 5 + ["changed", "truncated", "down"] * 6 + ["unchanged"] * 7
    chance.shuffle(nights)
    seen = set()
    for night in nights:
        calendar.pass_(days=1)
        if night == "changed":
            truth |= {key: chance.randrange(10**5, 10**6) for key in chance.sample(sorted(truth), 5)}
            del truth[chance.choice(sorted(truth))]
        body = text(truth)
        if night == "truncated":
            body = body[: body.rindex(b"\n", 0, len(body) - chance.randrange(90)) - chance.randrange(1, 6)]
        server.routes["/roll.csv"] = Reply(b"Gone", 404) if night == "down" else Reply(body)
        if way == "path":  # as curl would save it
            town.write("roll.csv", b"<html>Gone</html>" if night == "down" else body)
        town.cli("build", "--refresh", status=3 if night in ("truncated", "down") else 0)
        quiet, right = (0, dict(truth)) if night == "changed" else (quiet + 1, right)
        waiting = night == "truncated" or (night == "down" and way == "path")
        expected = "held" if waiting else "failed" if night == "down" else "late" if quiet > 3 else "ok"
        assert bool(publish(town)) == (expected != "ok")
        assert states(colleague, 0 if expected == "ok" else 3) == {"roll": expected}
        seen.add(expected)
        if night != "truncated" and not waiting and chance.random() < 0.2:
            colleague.write("roll.csv", (town.folder / "roll.csv").read_bytes())
        colleague.build()
        publish(colleague)
    assert seen >= {"ok", "late", "held"} and town.verify().ok
    assert town.sql_rows("SELECT count(*) AS n FROM captures WHERE status = 'accepted'").rows == [{"n": 7}]


def test_a_correction_in_one_county_is_looked_for_in_no_other(town, monkeypatch):
    counties = [
        f'[sources.c{n}]\npath = "roll.csv"\njurisdiction = "c{n}"\nkey = "id"\nfields.zone = "zone"\n' for n in "123"
    ]
    town.write("roll.csv", CSV)
    town.write("muniment.toml", '[fields]\nzone = "text"\n' + "".join(counties))
    town.build()
    town.export(town.folder / "out.csv")
    town.correct("c2/1", "zone", "R7", reason="Deed")
    read, real = set(), Store.source
    monkeypatch.setattr(Store, "source", lambda *given: read.add((found := real(*given)).name) or found)
    assert ([one.repaired for one in type(town)(town.folder).status().deliveries], read) == ([1], {"c2"})
