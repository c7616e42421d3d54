import pytest

from muniment import InputError


@pytest.fixture
def coded(town):
    town.write("helpers/names.py", "SUFFIX = '!'\n")
    town.write("prefix.txt", "zone ")
    town.write(
        "rules.py",
        """
        from pathlib import Path
        from helpers.names import SUFFIX

        def label(zone_code):
            print("noise")
            return Path(__file__).with_name("prefix.txt").read_text() + {"R1": "one"}[zone_code] + SUFFIX

        def half(record):
            return int(record["Lot"]) / 8
        """,
    )
    mapping = 'zone = { python = "rules.py:label" }\narea = { python = "rules.py:half" }'
    return town.roll("id,Zone Code,lot\n1,R1,9\n2,R9,\n3,,\n", 'zone = "text"\narea = "decimal"', mapping)


def test_inputs_come_from_the_function_and_errors_go_to_quarantine(coded):
    assert coded.json("build")["sources"]["roll"]["quarantined"] == 1
    assert coded.column("zone") == {"1": "zone one!", "2": None, "3": None}
    assert (coded.why("1", "area").value, coded.why("1", "area").raw) == ("1.125", {"lot": "9"})
    assert coded.reasons() == {"2": "KeyError: 'R9'"}


@pytest.mark.parametrize(
    ("name", "old", "value"), [("helpers/names.py", "!", "zone one?"), ("prefix.txt", " ", "zone?one!")]
)
def test_editing_what_it_reads_changes_the_version_and_old_code_needs_trust(coded, name, old, value):
    coded.build()
    before = coded.why("1", "zone")
    assert coded.replay(before.token).ok
    coded.edit(old, "?", name)
    coded.build()
    after = coded.why("1", "zone")
    assert (after.value, after.rule.version != before.rule.version) == (value, True)
    assert coded.json("replay", before.token, status=3)["result"] == "unchecked"
    assert coded.json("replay", "--all", status=3)["unchecked"]
    assert coded.json("replay", before.token, "--trust")["value"] == "zone one!"
    assert coded.replay_all(trust=True).ok


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def label(zone:", "not valid Python"),
        ("def other(zone): pass", "defines no function label"),
        ("import no_such_module\ndef label(zone): pass", "rules.py line 1: ModuleNotFoundError"),
        ("import os\ndef label(zone): os._exit(1)", "its process died"),
        ("def label(zone): return open('FOLDER' + '/roll.' + 'csv').read()", "its version does not cover"),
    ],
)
def test_a_broken_rule_stops_the_build(town, code, message):
    town.write("rules.py", code.replace("FOLDER", str(town.folder)))
    with pytest.raises(InputError, match=message):
        town.roll("id,zone\n1,R1\n", mapping='zone = { python = "rules.py:label" }').build()
