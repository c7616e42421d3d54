"""Projects that are deep or wide. Work that doubled with each step of a derivation would never end here."""

import csv
import zipfile

import pytest

from muniment.resolve import contenders

STEPS = 40


@pytest.mark.parametrize("across", ["false", "true"])
def test_fields_that_each_use_the_two_before_them(town, across):
    fields = ['f0 = "integer"', 'f1 = "integer"', 'owner = { type = "text", personal = true }']
    for n in range(2, STEPS + 1):
        fields.append(f'f{n} = {{ type = "integer", derive = "f{n - 1} + f{n - 2}", across = {across} }}')
    town.roll("id,a,b,owner\n1,0,1,Ann\n2,5,,Bo\n", "\n".join(fields), 'f0 = "a"\nf1 = "b"\nowner = "owner"').build()
    last = f"f{STEPS}"

    answer = town.why("1", last)
    assert answer.value == "102334155"  # the 40th of Fibonacci's numbers
    town.export(town.folder / "out.csv")
    one, two = csv.DictReader((town.folder / "out.csv").read_text().splitlines())
    assert (one[f"{last}_token"], two[f"{last}_token"]) == (answer.token, "")
    assert town.replay(answer.token).result == "reproduced"
    assert town.export_prov(town.folder / "prov.json", answer.token)

    town.bundle("1", last, file=town.folder / "proof.zip")
    assert town.verify_bundle(town.folder / "proof.zip").ok
    with zipfile.ZipFile(town.folder / "proof.zip") as bundle:
        report = bundle.read(next(name for name in bundle.namelist() if name.endswith(".html"))).decode()
    assert report.count("as is told above") == STEPS - 3

    # In JSON each calculation has its inputs where it first comes. Inputs are in order of name.
    first, second = town.json("why", "1", last)["inputs"]
    repeated, new = second["inputs"]
    assert (first["field"], len(first["inputs"])) == ("f38", 2)
    assert (repeated["field"], repeated["inputs"], new["token"], new["inputs"]) == ("f37", [], first["token"], [])


def test_sql_gives_the_token_of_a_field_that_is_derived_from_derived_ones(town):
    derived = {"b": "a + 1", "c": "a + b", "d": "b + c"}
    fields = [f'{name} = {{ type = "integer", derive = "{formula}" }}' for name, formula in derived.items()]
    town.roll("id,a\n1,1\n", "\n".join(['a = "integer"', *fields]), 'a = "a"').build()
    token = town.why("1", "d").token
    for view in ("claims", "audit_log"):
        assert town.sql_rows(f"SELECT value FROM {view} WHERE token = '{token}'").rows == [{"value": "5"}]


def test_a_wide_table_that_is_sorted_in_passes_is_the_same(example, monkeypatch):
    example.export(example.folder / "at once.csv")
    for name, value in (("_NARROW", 0), ("_CELLS_OF_A_PASS", 0), ("_LEAST_COLUMNS", 7)):
        monkeypatch.setattr(contenders, name, value)
    monkeypatch.setattr("muniment.resolve.preferred.BATCH_ROWS", 6)
    example.export(example.folder / "in passes.csv")
    at_once = (example.folder / "at once.csv").read_text()
    assert at_once.count("\n") > 4 and (example.folder / "in passes.csv").read_text() == at_once
