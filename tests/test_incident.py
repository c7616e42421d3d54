"""Time, history, diff, repair, impact, conflicts and the audit, on the example town."""

import csv

import pytest

from muniment import NotFoundError
from muniment.rules.evaluate import Evaluator


def release(town, *edits):
    text = (town.folder / "roll_2025.csv").read_text()
    for old, new in edits:
        text = text.replace(old, new)
    town.write("roll_2026.csv", text)
    town.edit('"roll_2025.csv"', '"roll_2025.csv", 2026-01-13 = "roll_2026.csv"')


def causes(diff):
    return {
        (change.entity.partition("/")[2], change.field): change.causes
        for change in diff.changes
        if change.kind == "value"
    }


def test_as_of_asks_about_the_world_and_known_at_about_us(example):
    first = example.log().runs[0]
    example.edit("R1,Village residential", "R1,Old village", "districts.csv")
    example.build()

    def district(*flags):
        return example.json("why", "01-014", "district", *flags)["value"]

    assert district() == district("--as-of", "2025-01-14") == "Village centre"
    assert district("--as-of", "2025-01-13") == "Old village"
    for known in (1, first.id, first.id[:8] if not first.id[:8].isdigit() else 1, first.time):
        assert district("--as-of", "2025-01-13", "--known-at", known) == "Village residential"
    flags = "--as-of", "2024-12-31", "--known-at", 1
    assert example.json("show", "01-014", *flags)["fields"]["district"]["value"] == "Village residential"
    assert example.json("conflicts", *flags)["by_field"] == {"year_built": 2}
    example.cli("export", example.folder / "then.csv", *flags)
    assert "Village residential" in (example.folder / "then.csv").read_text()
    assert example.why("01-014", "zoning", as_of="2023-01-01").reason == "not-yet-effective"
    with pytest.raises(NotFoundError, match="Nothing was known"):
        example.why("01-014", "zoning", known_at="2001-01-01")


def test_history_says_why_each_value_ended(example):
    release(example, ("10 Mill Street,VC", "10 Mill Street,"))
    example.build()
    example.edit('zoning = "ZONE"', 'zoning = { sql = "lower(ZONE)" }')
    example.build()
    found = example.json("history", "01-014", "zoning")["history"]
    assert sorted((span["value"], span["first_stated"], span["ended"]["reason"]) for span in found) == [
        ("R1", "2024-01-15", "replaced"),
        ("VC", "2025-01-14", "blank"),
        ("r1", "2024-01-15", "replaced"),
        ("vc", "2025-01-14", "blank"),
    ]
    old, new = sorted(example.history("01-011", "zoning").history, key=lambda span: span.preferred)
    assert (old.ended.reason, old.ended.run, new.ended, new.last_confirmed) == ("rule", 3, None, "2026-01-13")
    assert "its rule was changed" in example.cli("why", old.token).stdout


def test_diff_tells_the_county_from_us_in_one_run(example):
    release(example, ("$412,000", "$500,000"), ("40 Orchard Road,R2", "40 Orchard Road,LI"))
    example.edit("LI,Light industry", "LI,Industry", "districts.csv")
    example.edit('["survey", "assessor"]', '["assessor", "survey"]')
    example.build()
    diff = example.diff()
    assert causes(diff) == {
        ("01-011", "assessed_value"): ["source"],
        ("03-020", "zoning"): ["source"],
        ("03-020", "district"): ["source", "rule"],
        ("02-001", "district"): ["rule"],
        ("02-002", "district"): ["rule"],
        ("01-011", "year_built"): ["selection"],
        ("01-014", "year_built"): ["selection"],
        ("01-014", "floor_area"): ["source"],
        ("01-014", "coverage"): ["source"],
        ("03-020", "floor_area"): ["source"],
    }
    change = next(change for change in diff.changes if change.field == "zoning")
    assert (change.before.published, change.after.published) == ("2024-01-15", "2026-01-13")
    assert (example.why(change.before.token).value, example.why(change.after.token).value) == ("R2", "LI")
    assert (diff.values, diff.by_field["district"].tokens_only) == (10, 5)
    assert causes(example.diff(2, 1)) == causes(diff)
    assert example.json("diff", 1, 2, "--limit", 1)["by_cause"] == diff.by_cause


def test_diff_skips_runs_that_changed_nothing_and_sees_a_changed_match(example):
    example.edit('entity = "parcel"', """entity = { sql = "replace(parcel, '03-020', '03-021')" }""")
    example.build()
    example.edit("Invented data", "Made-up data")
    example.build()
    diff = example.diff()
    assert (diff.before, diff.after, diff.by_cause.keys()) == (1, 2, {"match"})
    assert example.diff(3).changes == []


def test_a_plan_writes_nothing_and_a_repair_runs_only_what_depends_on_it(example, monkeypatch):
    old = example.why("01-014", "price_per_m2")
    example.edit('price = "offer.price"', 'price = { from = "offer.price", null = ["374500"] }')
    for name in ("listings.jsonl", "roll_2024.csv"):
        (example.folder / name).unlink()
    files = {path: path.read_bytes() for path in example.files()}
    planned = example.json("build", "--plan")
    assert {path: path.read_bytes() for path in example.files()} == files
    assert planned["run"] is None
    assert planned["plan"]["by_field"] == {
        "price": {"values": 1, "tokens_only": 1, "derived_from": []},
        "price_per_m2": {"values": 1, "tokens_only": 1, "derived_from": ["price"]},
    }
    assert "374500 → —" in example.cli("build", "--plan").stdout
    ran, run = set(), Evaluator.run
    monkeypatch.setattr(Evaluator, "run", lambda self, *given: ran.add(self.rule.field) or run(self, *given))
    example.build()
    assert ran == {"price", "price_per_m2"}
    assert (example.why(old.token).status, example.replay(old.token).ok) == ("ended", True)


def test_a_plan_makes_no_store(town):
    assert town.roll("id,zone\n1,R1\n").build(plan=True).plan.values == 1
    assert not (town.folder / ".muniment").exists()


@pytest.mark.parametrize(
    ("target", "kind", "fields"),
    [
        ("districts.csv", "table", {"district": (10, 8)}),
        ("listings.floor_area", "rule", {"floor_area": (2, 2), "price_per_m2": (2, 2), "coverage": (2, 2)}),
        ("survey", "source", {"year_built": (3, 3)}),
        (
            "assessor@2025-01-14",
            "capture",
            {
                "zoning": (2, 2),
                "district": (2, 2),
                "floor_area": (1, 1),
                "year_built": (1, 1),
                "assessed_value": (2, 2),
                "coverage": (1, 1),
            },
        ),
    ],
)
def test_impact(example, target, kind, fields):
    impact = example.impact(target)
    assert (impact.kind, {name: (f.claims, f.preferred) for name, f in impact.by_field.items()}) == (kind, fields)
    assert len(impact.values) == impact.preferred


def test_impact_of_an_old_version(example):
    version = example.why("01-014", "district").rule.version
    example.edit("Village centre", "Centre", "districts.csv")
    example.build()
    impact = example.json("impact", "#" + version[7:15])
    assert (impact["claims"], impact["preferred"]) == (10, 0)


@pytest.mark.parametrize(("tolerance", "entities"), [(None, 2), ("0.1", 2), ("0.2", 1), ("5%", 1), ("10%", 0)])
def test_conflicts_with_a_tolerance(example, tolerance, entities):
    found = example.conflicts("floor_area", tolerance=tolerance)
    assert found.count == len(found.conflicts) == entities
    for conflict in found.conflicts:
        assert (conflict.winner.source, conflict.selection.criterion, conflict.losers[0].source) == (
            "listings",
            "newest",
            "assessor",
        )


def tampered(town, change):
    path = town.folder / "out.csv"
    town.export(path)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    change(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda rows: rows[0].update(zoning="R9"), 'its token says "VC"'),
        (lambda rows: rows[0].update(zoning_token=rows[1]["zoning_token"]), "belongs to alder-creek/01-012"),
        (lambda rows: rows[0].update(zoning_token=rows[0]["address_token"], zoning=rows[0]["address"]), "no claim"),
        (lambda rows: rows[0].update(zoning_token=""), "no token"),
        (lambda rows: rows[0].update(lot_area="728.5"), 'its token says "728.4"'),
    ],
)
def test_a_token_being_present_is_not_a_path(example, change, problem):
    path = tampered(example, change)
    audit = example.json("audit", path, status=1)
    assert (audit["lineage_completeness"], audit["field_completeness"], audit["sampled"]) == (15 / 16, 1, 16)
    assert problem in audit["failures"][0]["problem"]
    assert audit["interval"] == pytest.approx([0.7167, 0.9889], abs=1e-4)
    example.cli("audit", path, "--min", 0.9)


def test_an_old_export_still_passes_after_repairs_and_decisions(example):
    example.correct("01-011", "lot_area", "700", reason="survey")
    example.merge("01-015", "01-012", reason="one lot")
    example.match("listings:L-2231", "03-021", reason="wrong lot")
    fields = list(example.show("01-011").fields)
    path = tampered(example, lambda rows: None)
    for run in (2, 3, 4):
        example.revert(run, reason="mistake")
    example.edit("places = 1, required", "places = 0, required")
    example.build()
    audit = example.audit(path, fields=fields)
    assert (audit.ok, audit.attested, audit.by_source["(across records)"].with_path) == (True, 1, 7)
    path = tampered(
        example, lambda rows: rows[0].update(coverage=rows[1]["coverage"], coverage_token=rows[1]["coverage_token"])
    )
    assert len(example.audit(path, fields=fields).failures) == 1


def test_the_audit_reaches_the_bytes(example):
    digits = example.why("01-014", "zoning").capture.address[7:]
    (example.folder / ".muniment/blobs" / digits[:2] / f"{digits}.zst").unlink()
    audit = example.audit()
    assert (audit.by_field["zoning"].with_path, audit.by_field["lot_area"].with_path, audit.ok) == (6, 8, False)


def test_samples_are_seeded_and_nothing_sampled_is_not_a_pass(example):
    assert example.audit(sample=5, seed=3) == example.audit(sample=5, seed=3)
    assert example.audit(sample=5).sampled == 5
    assert example.json("audit", "--sample", 0, status=1)["lineage_completeness"] is None
    example.edit(", required = true", "")
    example.build()
    assert "not a pass" in example.cli("audit", status=1).stdout


def test_dating_a_file_keeps_the_undated_ones_before_it(town):
    town.roll("id,zone\nA,R1\nB,R1\n").build()
    town.write("roll.csv", "id,zone\nA,C2\nB,R1\n")
    town.build()
    tokens = town.tokens("zone")
    town.edit('path = "roll.csv"', 'releases = { 2020-01-01 = "roll.csv" }')
    town.build()
    assert (town.column("zone"), town.tokens("zone")) == ({"A": "C2", "B": "R1"}, tokens)


def test_a_source_can_move_to_another_jurisdiction(town):
    town.roll("id,zone\nA,R1\n").build()
    token = town.why("A", "zone").token
    town.edit('jurisdiction = "j"', 'jurisdiction = "k"')
    town.build()
    assert {(change.entity, *change.causes) for change in town.diff().changes} == {("j/A", "match"), ("k/A", "match")}
    assert [span.value for span in town.history("j/A", "zone").history] == ["R1"]
    assert town.why(token).value == "R1"


def test_a_row_that_turns_ragged_ends_its_claims_in_quarantine(town):
    town.roll("id,zone\nA,R1\nB,R1\nC,R1\n").build()
    token = town.why("A", "zone").token
    town.write("roll.csv", "id,zone\nA,R1,x\nB,R1\nC,R1\n")
    town.build()
    assert (town.why("A", "zone").reason, town.why(token).ended.reason) == ("quarantined", "quarantined")


def test_questions_are_answered_while_the_project_file_is_broken(town):
    town.roll("id,zone\nA,R1\n").build()
    town.edit("[fields]", "[fields")
    assert town.json("why", "A", "zone")["value"] == "R1"
