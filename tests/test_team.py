"""Several checkouts of one project, and one store."""

import shutil

import pytest
from conftest import Town
from standin import Reply
from test_network import remote

from muniment import MunimentError

R2, R9, R5 = (f"id,zone,area\n1,{zone},10\n2,C1,20\n" for zone in ("R2", "R9", "R5"))


def clone(town, actor):
    """As git would: the files, and nothing that this machine has noted of the folder."""
    return Town(shutil.copytree(town.folder, town.folder.with_name(actor)), actor=actor)


def pull(town, other):
    shutil.copytree(other.folder, town.folder, dirs_exist_ok=True)


def said(town):
    captures = town.sql_rows("SELECT address FROM captures WHERE status = 'accepted' ORDER BY number").rows
    return [town.sql_rows("SELECT zone FROM entities WHERE entity = '1'").rows[0]["zone"], len(captures)]


@pytest.fixture
def ann(tmp_path):
    ann = Town(tmp_path / "ann", actor="ann").roll(
        R2, 'zone = "text"\narea = "integer"', 'zone = "zone"\narea = "area"'
    )
    ann.write("muniment.toml", 'store = "../store"\n' + (ann.folder / "muniment.toml").read_text())
    ann.build()
    return ann


@pytest.fixture(params=["has built", "fresh clone"])
def bob(ann, request):
    bob = clone(ann, "bob")
    if request.param == "has built":
        assert bob.build().run is None
    return bob


def test_a_checkout_with_the_old_file_is_held_until_it_pulls(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    screen = bob.cli("build", status=3).stdout
    assert "would undo run 2" in screen and "run 2, by ann" in screen and "git pull" in screen
    assert (bob.build().run, said(bob), ann.status().sources[0].state) == (None, ["R9", 2], "held")
    pull(bob, ann)
    assert (bob.build().held, said(bob), ann.status().ok) == ([], ["R9", 2], True)


def test_the_old_file_can_be_accepted(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    bob.build()
    bob.accept("roll", reason="The county went back")
    assert (said(bob), bob.build().held) == (["R2", 3], [])
    assert ann.build().held and said(ann) == ["R2", 3]


def test_a_checkout_that_has_had_the_new_file_may_put_the_old_one_back(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    pull(bob, ann)
    assert bob.build().run is None
    bob.write("roll.csv", R2)
    built = bob.build()
    assert (built.held, said(bob)) == ([], ["R2", 3]) and "an earlier file again" in built.warnings[0]


def test_a_file_that_nobody_has_loaded_goes_in_from_any_checkout(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    bob.write("roll.csv", R5)
    assert (bob.build().held, said(bob)) == ([], ["R5", 3])
    assert ann.build().held and said(ann) == ["R5", 3]


def test_a_held_old_file_does_not_make_a_checkout_up_to_date(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    for _ in range(2):
        assert bob.build().held
        assert not ann.build().held
    assert said(ann) == ["R9", 2]


def test_a_checkout_that_is_behind_does_not_bring_back_a_withdrawn_file(ann, bob):
    ann.write("roll.csv", R9)
    ann.build()
    ann.withdraw("roll#2", reason="Published by mistake")
    assert (bob.build().run, ann.build().run, said(ann)) == (None, None, ["R2", 1])


def test_a_checkout_from_before_the_releases_had_dates_is_held(ann, bob):
    ann.write("next.csv", R9)
    ann.edit('path = "roll.csv"', 'releases = { 2024-01-01 = "roll.csv", 2025-01-01 = "next.csv" }')
    ann.build()
    assert bob.build().held and said(bob) == ["R9", 2]


def test_a_colleagues_held_file_still_waits_after_another_checkout_builds(ann):
    bob = clone(ann, "bob")
    bob.build()
    ann.write("roll.csv", "id,zone,area\n7,R1,1\n")
    assert ann.build().held and bob.build().held
    bob.accept("roll", reason="The town was renumbered")
    assert bob.column("zone") == {"7": "R1"}


def test_a_moved_project_with_its_own_store_may_put_a_file_back(town):
    town.roll(R2).build()
    town.roll(R9).build()
    moved = Town(town.folder.rename(town.folder.with_name("moved")))
    assert (moved.roll(R2).build().held, said(moved)) == ([], ["R2", 3])


EDITS = {
    "a rule": ('zone = "zone"', 'zone = { sql = "lower(zone)" }', "sources.roll.fields.zone"),
    "a type": ('area = "integer"', 'area = "decimal"', "fields.area"),
    "a filter": ('key = "id"', 'key = "id"\nwhere = "id <> \'2\'"', "sources.roll"),
    "a guard": ('key = "id"', 'key = "id"\nguards = { vanished = 0.01 }', "sources.roll"),
    "a derived field": ("[fields]", '[fields]\ntwice = { type = "integer", derive = "area * 2" }', "fields.twice"),
    "one across": ("[fields]", '[fields]\nx = { type = "integer", derive = "area * 2", across = true }', "fields.x"),
}


@pytest.mark.parametrize(("old", "new", "place"), EDITS.values(), ids=EDITS)
def test_a_stale_project_file_does_not_undo_a_colleagues_edit(ann, bob, old, new, place):
    ann.edit(old, new)
    ann.build()
    bob.edit('area = "area"', 'area = { from = "area", null = ["20"] }')
    [held] = bob.json("build", status=3)["held"]
    assert place in held["reasons"][0] and "run 2, by ann" in held["reasons"][0] and "--undo 2" in held["advice"]
    assert len(ann.log().runs) == 2
    assert bob.json("build", "--plan", status=3)["plan"]["values"] >= 1
    bob.edit(old, new)
    assert (bob.build().position, bob.status().ok) == (3, True)


def behind_on_a_lookup_table(ann):
    """A clone from before Ann changed one line of the table."""
    ann.write("zones.csv", "code,name\nR2,Homes\nC1,Shops\n")
    ann.edit(
        'zone = "zone"', 'zone = { from = "zone", lookup = { table = "zones.csv", match = "code", take = "name" } }'
    )
    ann.build()
    bob = clone(ann, "bob")
    ann.edit("Homes", "Houses", "zones.csv")
    ann.build()
    return bob


def test_a_stale_lookup_table_is_held_even_where_the_same_rule_was_edited(ann):
    bob = behind_on_a_lookup_table(ann)
    bob.edit('from = "zone",', 'from = "zone", null = ["C1"],')
    assert bob.build().held and bob.column("zone")["1"] == "Houses"
    assert (bob.build(undo=3).held, bob.column("zone")) == ([], {"1": "Homes", "2": None})


@pytest.mark.parametrize(("line", "held"), [("Shops", True), ("Homes", False)])
def test_an_old_lookup_table_is_held_if_another_line_was_edited(ann, line, held):
    bob = behind_on_a_lookup_table(ann)
    bob.edit(line, "Mine", "zones.csv")
    assert (bool(bob.build().held), bob.column("zone")["1"]) == (held, "Houses" if held else "Mine")


def test_an_old_file_with_one_cell_mended_is_held_and_the_new_one_so_mended_is_not(ann, bob):
    def release(changed):
        return "id,zone,area\n" + "".join(f"{key},R{1 + (key <= changed)},{key}0\n" for key in range(1, 20))

    ann.write("roll.csv", release(0))
    ann.build()
    pull(bob, ann)
    for changed in (3, 5):
        ann.write("roll.csv", release(changed))
        ann.build()
    bob.edit(",190", ",191", "roll.csv")
    assert "would undo run 4" in bob.build().held[0].reasons[0]
    bob.write("roll.csv", release(5).replace(",190", ",191"))
    assert (bob.build().held, bob.column("zone")["1"], bob.column("area")["19"]) == ([], "R2", "191")


def test_fresh_clones_may_mend_a_new_row_of_a_table_and_follow_a_short_release_with_a_sound_one(ann):
    rows = [f"{key},R2,{key}0\n" for key in range(1, 100)]
    ann.edit(
        'zone = "zone"', 'zone = { from = "zone", lookup = { table = "zones.csv", match = "code", take = "name" } }'
    )
    nights = [("", rows), ("L1,lnae\n", [*rows[:92], "200,R2,1\n"]), ("L1,lane\n", [*rows, "200,R2,1\n"])]
    for night, (added, release) in enumerate(nights):
        ann.write("zones.csv", f"code,name\nR2,Homes\nC1,Shops\n{added}")
        ann.write("roll.csv", "id,zone,area\n" + "".join(release))
        assert clone(ann, f"night{night}").build().held == []


def test_a_stale_order_of_sources_is_held(ann):
    roll = "[sources.roll]" + (ann.folder / "muniment.toml").read_text().split("[sources.roll]")[1]
    survey = roll.replace("roll", "survey")
    ann.write("survey.csv", R9)
    ann.edit(roll, roll + survey)
    ann.build()
    bob = clone(ann, "bob")
    ann.edit(roll + survey, survey + roll)
    ann.build()
    assert "the order of the sources of j" in bob.build().held[0].reasons[0]
    assert bob.column("zone")["1"] == "R9"


def test_a_stale_project_file_does_not_fetch_from_the_old_address(ann, server):
    server.routes |= {"/old": Reply(R2.encode()), "/new": Reply(R9.encode())}
    ann.edit('path = "roll.csv"', f'url = "{server.url}/old"')
    ann.build()
    bob = clone(ann, "bob")
    ann.edit("/old", "/new")
    ann.build()
    server.requests.clear()
    assert bob.build(refresh=True).held and not server.requests
    assert (said(bob)[0], ann.status().sources[0].state) == ("R9", "held")


def test_add_from_a_stale_checkout_changes_nothing(ann, bob):
    ann.edit(*EDITS["a rule"][:2])
    ann.build()
    before = (bob.folder / "muniment.toml").read_text()
    with pytest.raises(MunimentError, match="by ann"):
        bob.add(bob.write("owners.csv", "id,owner\n1,A\n2,B\n"), key="id")
    assert (bob.folder / "muniment.toml").read_text() == before


def test_a_checkout_may_undo_what_it_has_built(ann, bob):
    old, new, _ = EDITS["a rule"]
    ann.edit(old, new)
    ann.build()
    pull(bob, ann)
    bob.build()
    bob.edit(new, old)
    assert (bob.build().held, said(bob)[0]) == ([], "R2")


def test_a_fresh_clone_with_the_latest_edit_may_undo_an_older_one(ann):
    for name in ("a rule", "a guard"):
        ann.edit(*EDITS[name][:2])
        ann.build()
    bob = clone(ann, "bob")
    bob.edit(*EDITS["a rule"][1::-1])
    assert (bob.build().held, said(bob)[0]) == ([], "R2")


def test_a_service_that_goes_back_is_believed_in_any_checkout(town, server):
    remote(town, "url", f"{server.url}/roll.csv")
    town.write("muniment.toml", 'store = "../store"\n' + (town.folder / "muniment.toml").read_text())
    bob = clone(town, "bob")
    for checkout, body in ((town, R2), (town, R9), (bob, R2)):
        server.routes["/roll.csv"] = Reply(body.encode())
        assert not checkout.build(refresh=True).held
    assert said(town) == ["R2", 3]


def test_an_earlier_fetch_does_not_land_on_a_rivals_later_one(town, server):
    remote(town, "url", f"{server.url}/roll.csv")
    town.write("muniment.toml", 'store = "../store"\n' + (town.folder / "muniment.toml").read_text())
    server.routes["/roll.csv"] = Reply(R2.encode())
    town.build()
    bob = clone(town, "bob")

    def overtake(request):
        server.interfere, server.routes["/roll.csv"] = lambda request: None, Reply(R5.encode())
        bob.build(refresh=True)
        return Reply(R9.encode())

    server.interfere = overtake
    town.build(refresh=True)
    assert said(town) == ["R5", 2]


@pytest.mark.parametrize("command", ["build", "export out.csv", "correct 1 zone R7 --reason Deed"])
def test_writing_with_a_key_that_the_store_does_not_know_says_so_at_once(ann, machine, monkeypatch, command):
    monkeypatch.chdir(ann.folder)
    machine("container")
    ann.write("roll.csv", R9)
    [warning] = ann.json(*command.split())["warnings"]
    assert f"key add {ann.key_show().key}" in warning and "MUNIMENT_SIGNING_KEY" in warning


def test_a_key_that_was_added_or_rotated_is_known(ann, machine, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("MUNIMENT_HOME", str(ann.folder.parent / "homes/night"))
        key = ann.key_show().key
    ann.key_add(key, reason="The night job")
    machine("night")
    assert ann.correct("1", "zone", "R7", reason="Deed").warnings == []
    ann.key_rotate(reason="Yearly")
    assert ann.correct("1", "zone", "R8", reason="Deed").warnings == []
