"""A line of JSON gives the same cells whether it is read with its like, a column at a time, or by itself."""

import random

import pytest

from muniment.model.layout import Layout
from muniment.read import json_lines
from muniment.read.crs_names import DEGREES
from muniment.read.json_columns import Flattener, sheet_of

KEYS = ['"id"', '"a"', '"b"', '"a.b"', '""', '"é"', '"\\u0061"', '"q\\""', '"type"', '"coordinates"']
USUAL = ['"x"', '""', '"null"', '" {[ "', '"ü, 1.5"', "null", "true", "7", "-0", "1.10", "1E5", "0.5e-3", "1" * 30]
RARE = [
    '"\\n\\"\\\\"',
    '"\\ud83d\\ude00"',
    '"\\ud83d"',
    '"\\u0000"',
    '"\t"',
    '"Point"',
    "[1, 2.0]",
    '[ "\\u00e9" ]',
    "{}",
]
BROKEN = [
    "NaN",
    "01",
    "1.",
    ".5",
    "+1",
    "-",
    "1e",
    "tru",
    '"\\x"',
    '"\\u12"',
    "[1,]",
    "[1 2]",
    '[{"k":1,"k":2}]',
    "'x'",
]


def an_object(rng, keys, oddness, depth=0):
    members = []
    for key in [*rng.sample(keys, rng.randint(0, len(keys))), *rng.choices(KEYS, k=rng.random() < oddness)]:
        value = rng.choice(RARE + BROKEN if rng.random() < oddness else USUAL)
        if depth < 2 and rng.random() < (0.9 if key == '"a"' else oddness):
            value = an_object(rng, keys, oddness, depth + 1)
        members.append(key + rng.choice([":", " : "]) + value)
    return "{" + ", ".join(members) + "}"


def whole(sheet):
    rows = []
    for batch in sheet.batches(range(len(sheet.columns))):
        rows += zip(*(column.to_pylist() for column in (batch.positions, batch.faults, *batch.cells)), strict=True)
    return sheet.columns, sheet.column_traits, sheet.virtual, rows


def test_random_lines_give_what_they_give_one_by_one(monkeypatch):
    monkeypatch.setattr(json_lines, "_FIRST_LINES", 1)
    monkeypatch.setattr(json_lines, "_LINES", 4)
    for seed in range(150):
        rng = random.Random(seed)
        keys, oddness = rng.sample(KEYS, 3), rng.choice([0, 0.03, 0.2])
        lines = [an_object(rng, keys, oddness) + rng.choice(["\n", "\r\n"]) for _ in range(24)]
        lines.insert(rng.randrange(24), rng.choice(["\n", "[1]\n", '{"id": 1} x\n', '\x1e{"id": 1}\n', '{"id":\n']))
        expected = sheet_of(Layout(), json_lines.records_of(enumerate(lines, 1)), (), DEGREES)
        assert whole(json_lines.sheet_of_lines(Layout(), iter(lines), (), DEGREES)) == whole(expected), seed


def test_only_the_first_and_the_odd_lines_are_read_one_by_one(read, monkeypatch):
    alone, chunk = [], Flattener.chunk
    monkeypatch.setattr(Flattener, "chunk", lambda self, some: alone.extend(some) or chunk(self, some))
    lines = [f'{{"id": {n}, "price": {n}.50, "at": {{"street": "O\\u0027Hare"}}, "tags": [1, 2]}}' for n in range(300)]
    lines[200], lines[250] = '{"id": 200', '{"id": 250, "new": null}'
    found = read("\n".join(lines).encode(), "a.jsonl")
    assert found[300] == {"id": "299", "price": "299.50", "at.street": "O'Hare", "tags": "[1,2]", "new": ""}
    assert found[201].startswith("not valid JSON")
    assert [position for position, _ in alone] == [*range(1, 101), 201, 251]


@pytest.mark.parametrize("line", ['{"id": 1, "id": 2}', '{"id": 1, "at": {"x": 1, "\\u0078": 1}}'])
def test_a_key_given_twice_is_found_among_many_sound_lines(read, line):
    found = read(('{"id": 1, "at": {"x": 1}}\n' * 150 + line).encode(), "a.jsonl")
    assert (found[150], found[151]) == ({"id": "1", "at.x": "1"}, "an object gives the same key twice")
