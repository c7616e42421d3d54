"""A bundle's own script against real builds: it agrees with every honest value and quotation, and with no false one."""

import json
import random
import shutil

import pytest

from muniment.bundle import verify


def checked(town, *subject):
    town.cli("bundle", *subject, "-o", town.folder / "b.zip")
    return reread(town)


def reread(town):
    shutil.rmtree(town.folder / "bag", ignore_errors=True)
    shutil.unpack_archive(town.folder / "b.zip", town.folder / "bag")
    bundle = verify.Bundle(town.folder / "bag")
    bundle.check()
    return bundle


def random_formula(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "n", "a", "b", "n", "8", "0.1", "3", "12.5"])
    return f"({random_formula(rng, depth - 1)} {rng.choice('+-*/')} {random_formula(rng, rng.randrange(depth))})"


def random_row(rng, key):
    def number():
        return f"{rng.uniform(-5000, 5000):,.{rng.choice([1, 2, 5, 12])}f}"

    day, month, year = rng.randint(1, 28), rng.randint(1, 12), rng.randint(1900, 2030)
    comma = number().translate(str.maketrans(",.", ".,"))
    flag = rng.choice(["Y", "no", "TRUE", "0"])
    cells = [key, number(), comma, rng.randint(-99, 9999), f"{rng.random():.17e}", flag]
    return "\t".join(map(str, [*cells, f"{month}/{day}/{year}", f"{day}.{month}.{year}"]))


def test_random_values_and_formulas_are_made_again_and_any_other_value_fails(town):
    rng = random.Random(1)
    fields = [
        'a = "decimal"\nb = "decimal"\nn = "integer"\nx = "float"\nflag = "boolean"\nus = "date"\neu = "date"',
        'area = { type = "decimal", unit = "m^2" }\nlot = { type = "integer", unit = "acre" }',
        'acres = { type = "decimal", unit = "acre", derive = "area + area" }',
        'more = { type = "boolean", derive = "a * 2 >= b - n" }\nsame = { type = "boolean", derive = "n <> 7" }',
        'gap = { type = "decimal", derive = "abs(a - b) + greatest(n, 0.5)" }',
        'real = { type = "float", derive = "a + n" }\ntiny = { type = "decimal", derive = "a * b / 1024" }',
    ]
    for n in range(16):
        setting = rng.choice(["", "", ", places = 2", ", places = 0", ", across = true"])
        fields.append(f'f{n} = {{ type = "decimal", derive = "-a + {random_formula(rng, 2)}"{setting} }}')
    mapping = [f'{name} = "{name}"' for name in ("a", "b", "n", "x", "flag", "us", "eu")]
    mapping += ['area = { from = "a", unit = "sq ft" }', 'lot = { from = "b", unit = "m^2" }']
    rows = ["id\ta\tb\tn\tx\tflag\tus\teu", *(random_row(rng, key) for key in range(20))]
    town.roll("\n".join(rows), "\n".join(fields), "\n".join(mapping), name="roll.tsv").build()
    bundle = checked(town, "--delivery", town.export(town.folder / "out.csv").delivery)
    assert (bundle.problems, list(bundle.unchecked)) == ([], [])
    assert bundle.counts["rules"] == bundle.counts["tokens"] > 550

    claims = json.loads(bundle.text("data/claims.jsonl").splitlines()[0])["claims"]
    proven = {claim["token"]: claim for claim in claims}
    for claim in claims:
        with pytest.raises(verify.FailedError, match="its rule gives another"):
            bundle.check_claim(claim | {"value": claim["value"] + "1"}, proven, {})


@pytest.mark.parametrize(
    "expression", ["a--1", "a // 2", "a % 2", "a ^ 2", "a * 1e3", "abs(a) / 3", "round(a)", "a::INT", "exit(a)", "_1"]
)
def test_a_formula_that_python_would_read_otherwise_is_not_checked(expression):
    rule = {"type": "decimal", "expression": expression, "inputs": [{"field": "a", "type": "decimal"}]}
    with pytest.raises(verify.UnreadError):
        verify.value_from_inputs(rule, ["7"])


FEATURES = [{"type": "Feature", "geometry": None, "properties": {"N": n}} for n in (7, 1.5)]
PAGES = {
    "csv": (b'P,N\n"a\nb",7\n2,1.50\n', {"line": 4}),
    "lines": (b'{"N": 7}\n{"N": 1.50}\n', {"line": 2}),
    "list": (b'[{"N": 7}, {"n2": 0, "N": 1.50}]', {"feature": 2}),
    "arcgis": (b'{"features": [{"attributes": {"N": 7}}, {"attributes": {"N": 1.50}}]}', {"feature": 2}),
    "geojson": (json.dumps({"type": "FeatureCollection", "features": FEATURES}).encode(), {"feature": 2}),
}


@pytest.mark.parametrize("kind", PAGES)
def test_a_false_quotation_fails_as_it_does_in_replay(town, kind, monkeypatch):
    monkeypatch.setattr("muniment.stamp.run.require_true_quotes", lambda _: None)  # as in an earlier release
    data, place = PAGES[kind]
    town.roll("id,zone\n1,R1\n").build()
    with town.run() as run:
        true, false = (
            run.source(name, jurisdiction="j", fields={name: "N"})
            .capture(data)
            .record("1", {"N": n}, **place)
            .stamp(name, "x")
            for name, n in (("fair", 1.5), ("unfair", 7))
        )
    honest = checked(town, true, "--whole-files")
    assert (honest.problems, honest.counts["cells"]) == ([], 1)
    assert "would not verify" in town.cli("bundle", false, "-o", town.folder / "b.zip", status=1).stderr
    with monkeypatch.context() as patch:  # as a dishonest keeper could
        patch.setattr("muniment.bundle.bundling._refuse_false_quotations", lambda *_: None)
        patch.setattr(verify.Bundle, "check_quotations", lambda *_: None)
        town.cli("bundle", false, "--whole-files", "-o", town.folder / "b.zip")
    [(token, problem)] = reread(town).problems
    assert token == false and problem.startswith('the worker quoted N as "7", and its page has "1.5')
    town.cli("replay", false, status=1)


@pytest.mark.parametrize(
    ("data", "layout"),
    [
        (b"Roll of 2024\nP,N\n1,a\n", {}),
        (b"P,N\n1,a,b\n", {}),
        (b'P,N\n1, "a"\n', {}),
        (b"P;Q,N\n1;2,a\n", {}),
        (b"P,N\n1,\xe9\n", {}),
        (b"P,N\n1,a\n", {"counts": "record"}),
        (b"<html>\n<p>N</p>\n", {}),
        (b"", {}),
        (b'{"N": "a", "earlier": [{"N": "b"}]}', {"counts": "feature"}),
        (b'[{"N": "a", "properties": {"N": null}}]', {"counts": "feature"}),
    ],
)
def test_a_page_that_could_be_read_in_another_way_is_not_checked(data, layout):
    with pytest.raises(verify.UnreadError):
        verify.workers_column(data, layout, "N")
