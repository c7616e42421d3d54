"""One command runs on a machine whose clock is wrong."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from muniment import MunimentError
from muniment.model import clock

TODAY = clock.day_of(clock.now())


@pytest.fixture
def off_by(monkeypatch):
    @contextmanager
    def off_by(**offset):
        with monkeypatch.context() as patched:
            patched.setattr(clock, "now", lambda: clock.stamp(datetime.now(UTC) + timedelta(**offset)))
            yield

    return off_by


def roll(town, zone):
    return town.roll(f"id,zone\n1,{zone}\n").build()


@pytest.mark.parametrize("first", [True, False], ids=["the first run", "a later run"])
def test_the_ledger_is_carried_on_after_a_fast_clock(town, off_by, first):
    if not first:
        roll(town, "R1")
    with off_by(days=3650):
        roll(town, "R2")
    assert town.column("zone") == {"1": "R2"}
    assert "ahead of this machine's clock" in town.cli("status", status=3).stdout
    assert "ahead of this machine's clock" in roll(town, "R3").warnings[0]
    assert (town.column("zone"), roll(town, "R4").warnings, town.column("zone")) == ({"1": "R3"}, [], {"1": "R4"})
    assert [clock.day_of(run.time) == TODAY for run in town.log().runs[:3]] == [True, True, False]
    assert town.why("1", "zone", known_at=TODAY).value == "R4"
    assert town.status().ok and town.verify().ok and town.replay_all().ok
    with off_by(days=4000):
        assert town.column("zone") == {"1": "R4"}


def test_a_build_with_nothing_else_to_do_carries_the_ledger_on(town, off_by):
    roll(town, "R1")
    with off_by(days=3650):
        town.export(town.folder / "out.csv")
    assert (town.status().ok, town.build().position, town.status().ok, town.build().run) == (False, 3, True, None)


def test_a_future_release_waits_whatever_the_ledger_says(town, off_by):
    town.roll("id,zone\n1,R1\n").write("next.csv", "id,zone\n1,R2\n")
    soon = datetime.now(UTC).date() + timedelta(days=400)
    town.edit('path = "roll.csv"', f'releases = {{ 2020-01-01 = "roll.csv", {soon} = "next.csv" }}')
    with off_by(days=3650):
        town.build()
    assert town.column("zone") == town.column("zone", known_at=1) == {"1": "R1"}
    assert "ahead of this machine's clock" in town.export(town.folder / "out.csv").warnings[0]
    assert "R2" not in (town.folder / "out.csv").read_text()


@pytest.mark.parametrize("collected_fast", [False, True])
def test_retention_rests_on_no_time_ahead_of_this_machine(town, off_by, collected_fast):
    town.roll("id,zone\n1,R1\n").edit("[fields]", "retain_years = 7\n[fields]")
    with off_by(days=3650 * collected_fast):
        town.build()
    with off_by(days=3650):
        town.withdraw("roll", reason="The licence ended")
    for _ in range(2):
        with pytest.raises(MunimentError, match=f"kept until {int(TODAY[:4]) + 7}"):
            town.purge("roll", reason="Tidying", confirm=True)
        town.build()
    with off_by(days=2600):
        assert town.purge("roll", reason="Tidying", confirm=True).run


def test_a_correction_made_under_a_fast_clock_lapses_with_the_next_release(town, off_by):
    roll(town, "R1")
    with off_by(days=3650):
        town.correct("1", "zone", "R7", reason="Deed")
    assert town.column("zone") == {"1": "R7"}
    roll(town, "R2")
    assert (town.column("zone"), len(town.review().lapsed)) == ({"1": "R2"}, 1)


@pytest.mark.parametrize("slow", [{"seconds": -30}, {"days": -3}, {"days": -9000}], ids=str)
def test_a_slow_clock_does_not_put_a_new_file_under_an_old_one(town, off_by, slow):
    roll(town, "R1")
    with off_by(**slow):
        built = roll(town, "R2")
        assert town.column("zone") == {"1": "R2"}
    assert (town.column("zone"), bool(built.warnings)) == ({"1": "R2"}, "days" in slow)
    assert (roll(town, "R3").warnings, town.column("zone"), town.verify().ok) == ([], {"1": "R3"}, True)


@pytest.mark.parametrize("command", ["export", "build"])
@pytest.mark.parametrize("before", ["nothing", "a long pause", "a fast clock"])
def test_one_slow_clock_does_not_outvote_the_runs_of_several_days(town, off_by, command, before):
    if before == "a long pause":
        town.roll("id,zone\n1,\n").build()
    for day in (1, 2, 3):
        with off_by(days=100 + day):
            roll(town, f"R{day}")
    if before == "a fast clock":
        for day in (3650, 103):
            with off_by(days=day):
                town.export(town.folder / "out.csv")
    with off_by(days=70):
        done = roll(town, "R4") if command == "build" else town.export(town.folder / "out.csv")
    assert "seems to be slow" in done.warnings[0]
    with off_by(days=104):
        days = [str(datetime.now(UTC).date() + timedelta(days=day)) for day in (100, 101, 102)]
        assert [town.column("zone", as_of=day).get("1") for day in days] == [None, "R1", "R2"]


def test_a_clock_that_was_fast_for_a_week_is_still_known_for_what_it_is(town, off_by):
    roll(town, "R1")
    for day in (1, 7):
        with off_by(days=3650 + day):
            roll(town, f"C{day}")
    roll(town, "R2")
    assert (clock.day_of(town.log().runs[0].time), town.column("zone")) == (TODAY, {"1": "R2"})
