"""Seeded property tests of what tokens and selection promise."""

import hashlib
import json
import random
import re

import pytest
from conftest import Town
from samples import delimited

from muniment import NotFoundError

TEXTS = ["a", "b", "1:a", "a1:", "é€", "x,y", 'q"', "l\nm", " a"]
LOOSE = "guards = { vanished = 1, blank_rise = 2 }"


def digest(context, items):
    """The token's hash, written from docs/tokens.md alone."""

    def encode(items):
        return b"".join(str(len(item.encode())).encode() + b":" + item.encode() for item in items)

    return hashlib.sha256(hashlib.sha256(encode(context)).hexdigest().encode() + encode(items)).hexdigest()


@pytest.mark.parametrize("seed", range(4))
def test_a_token_is_the_documented_hash_on_any_machine(tmp_path, seed):
    rng = random.Random(seed)
    data = delimited([["id", "a", "b"], *([f"k{n}", rng.choice(TEXTS), rng.choice(TEXTS)] for n in range(8))])
    fields = 'z = "text"\nboth = { type = "text", derive = "z || y" }\ny = "text"'
    towns = [
        Town(tmp_path / name, actor=name).roll(data, fields, 'z = "a"\ny = { sql = "b || a" }', name=f"{name}.csv")
        for name in ("here", "there")
    ]
    for town in towns:
        town.build()
    town, address = towns[0], "sha256:" + hashlib.sha256(data).hexdigest()
    assert town.sql("FROM entities").equals(towns[1].sql("FROM entities"))
    definitions = {row["field"]: row["definition"] for row in town.sql("FROM field_map").to_pylist()}
    for field in ("z", "y", "both"):
        version = "sha256:" + hashlib.sha256(definitions[field].encode()).hexdigest()
        for entity, token in town.tokens(field).items():
            answer = town.why(entity, field)
            if field == "both":
                context = ["muniment derived 1", version, field]
                items = [answer.value, town.why(entity, "y").token, town.why(entity, "z").token]
            else:
                context = ["muniment claim 1", "roll", address, "0", "delimited/2", version, field]
                raw = [answer.raw[names[0]] for names in json.loads(definitions[field])["attributes"]]
                items = [entity, *raw, answer.value]
            assert token == answer.token == f"lin:{address[7:15]}-{answer.locator['line']}-{digest(context, items)}"
            assert re.fullmatch(r"lin:[\w-]{,96}", token)


def test_a_token_with_any_character_changed_is_refused(town):
    town.roll("id,zone\n1,R1\n1,R1\n2,R1\n").build()
    token = town.why("1", "zone").token
    for place in range(4, len(token)):
        with pytest.raises(NotFoundError):
            town.why(token[:place] + ("3" if token[place] != "3" else "4") + token[place + 1 :])


@pytest.mark.parametrize("seed", range(6))
def test_a_value_keeps_its_token_for_just_as_long_as_it_is_unbroken(tmp_path, seed):
    rng = random.Random(seed)
    state, releases = {f"k{n}": ["a", "a"] for n in range(12)}, {}
    for month in range(1, 7):
        for key in rng.sample(sorted(state), 3):
            state[key] = [rng.choice(["a", "b", ""]), rng.choice([state[key][1], "a", "b"])]
        rows = [[key, *cells, rng.random()] for key, cells in state.items() if rng.random() > 0.1]
        rng.shuffle(rows)
        releases[f"2024-0{month}-01"] = rows if month != 5 else releases["2024-02-01"]
    files = {
        day: delimited([["id", "x", "y", "noise"], *rows], delimiter=";,"[len(rows) % 2])
        for day, rows in releases.items()
    }

    def load(town, order):
        town.roll(b"", 'x = "text"\ny = "text"', 'x = "x"\ny = "y"', LOOSE).edit('path = "roll.csv"', "releases = { }")
        for days in order:
            for day in days:
                town.write(f"{day}.csv", files[day])
                town.edit("releases = {", f'releases = {{ {day} = "{day}.csv",')
            town.write("muniment.toml", (town.folder / "muniment.toml").read_text().replace(", }", " }"))
            assert not town.build().held
        return {(day, field): town.tokens(field, as_of=day) for day in releases for field in "xy"}

    tokens = load(Town(tmp_path / "at once"), [releases])
    assert load(Town(tmp_path / "late"), [[day] for day in rng.sample(sorted(releases), 6)]) == tokens
    for index, field in enumerate("xy", 1):
        starts, names = {}, {}
        for day, rows in releases.items():
            starts = {(row[0], row[index]): starts.get((row[0], row[index]), day) for row in rows if row[index]}
            assert {key for key, token in tokens[day, field].items() if token} == {key for key, _ in starts}
            for (key, _), start in starts.items():
                token = tokens[day, field][key]
                assert names.setdefault((key, start), token) == token
                assert token[4:12] == hashlib.sha256(files[start]).hexdigest()[:8]
        assert len(set(names.values())) == len(names)


@pytest.mark.parametrize("seed", range(6))
def test_selection_is_total_and_ignores_row_and_load_order(tmp_path, seed):
    rng = random.Random(seed)
    prefer = ['"newest"', '"confidence"', '["c", "b"]'][seed % 3]
    choices = ("pq", "123", ["2020-01-01", "2021-01-01"], ["0.5", "1"], ["9", "10", "10.0", ""])
    rows = {name: [[rng.choice(options) for options in choices] for _ in range(7)] for name in "abc"}

    def winners(town, loads):
        for loaded in loads:
            text = f'[fields]\nx = {{ type = "decimal", prefer = {prefer if len(loaded) == 3 else "[]"} }}\n'
            for name in sorted(loaded):
                town.write(f"{name}.csv", delimited([["k", "e", "d", "c", "x"], *rows[name]]))
                text += f'[sources.{name}]\npath = "{name}.csv"\njurisdiction = "j"\nkey = "k"\nentity = "e"\n'
                text += 'effective = "d"\nconfidence = "c"\nfields = { x = "x" }\n'
            town.write("muniment.toml", text)
            town.build()
        answers = {entity: town.why(entity, "x") for entity in town.tokens("x")}
        assert {entity: answer.token for entity, answer in answers.items()} == town.tokens("x")
        return {
            entity: (a.source, a.match.key, a.raw["x"], a.selection.criterion)
            for entity, a in answers.items()
            if a.token
        }

    def lead(row):
        key, _, day, confidence, value = row
        return -int(day[:4]), -float(confidence), key, float(value or "inf"), value

    def rank(name, key, _, day, confidence, value):
        first = [0, -float(confidence), "cba".index(name)][seed % 3]
        return first, -int(day[:4]), -float(confidence), key, float(value), name, value

    found = winners(Town(tmp_path / "one"), ["abc"])
    for entity, winner in found.items():
        own = {name: [row for row in rows[name] if row[1] == entity] for name in rows}
        leads = {name: min(own[name], key=lead) for name in rows if own[name]}
        best = min(rank(name, *row) for name, row in leads.items() if row[4])
        assert winner[:3] == (best[5], best[3], best[6])
    for name in rows:
        rng.shuffle(rows[name])
    assert winners(Town(tmp_path / "two"), ["c", "cb", "cba"]) == found


@pytest.mark.parametrize("seed", range(3))
def test_the_counts_after_small_changes_are_those_of_the_last_file_alone(tmp_path, seed):
    rng, rows = random.Random(seed), {str(key): "1" for key in range(60)}

    def built(name):
        town = Town(tmp_path / name).roll(
            delimited([["id", "zone"], *rows.items()]), 'zone = "integer"', settings=LOOSE
        )
        report = town.build().sources["roll"]
        return report.records, report.claims, report.quarantined, town.health().sources[0].completeness

    for step in range(5):
        assert built("series") == built(f"alone{step}")
        rows |= {str(rng.randrange(66)): rng.choice(["", "x", "2", "3"]) for _ in range(4)}
        del rows[rng.choice(sorted(rows))]


LIVES = {"k00": "-a-b-a-", "k10": "a-a--a-", "k11": "aa----a", "k50": "ab-bba2", "k51": "a2a--_a", "k99": "aaa----"}
"""What each release says of a key: nothing, a zone, a blank, or two rows."""


def test_a_roll_in_key_order_changes_just_as_one_in_any_other_order(tmp_path):
    zones, answers = {"-": [], "_": [""], "2": ["a", "b"], "a": ["a"], "b": ["b"]}, []
    for reverse in (False, True):
        town = Town(tmp_path / str(reverse)).roll("", settings="guards = { vanished = 0.04, min_records = 1 }")
        answers.append(steps := [])
        for release in range(7):
            roll = {f"k{n}": ["a"] for n in range(10, 90)} | {key: zones[life[release]] for key, life in LIVES.items()}
            rows = sorted(((key, zone) for key in roll for zone in roll[key]), reverse=reverse)
            town.write("roll.csv", delimited([("id", "zone"), *rows]))
            steps.append(town.diff(town.build().position).by_field)
            assert town.column("zone") == {key: min(own) or None for key, own in roll.items() if own}
        assert town.replay_all().ok
    assert answers[0] == answers[1]
