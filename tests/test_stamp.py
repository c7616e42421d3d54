"""Workers and dataframe jobs."""

import datetime as dt
import gc
import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import Town
from hypothesis import given
from hypothesis import strategies as st

from muniment import Field, InputError, NotFoundError, Rule
from muniment.model import state
from muniment.rules import types
from muniment.rules.stamped_values import converters
from muniment.support.columns import texts

FIELDS = {"zone": "ZONE", "acres": Field("ACRES", "decimal", "acre")}
NAMES = {"R1": "Residential"}
DSN = "postgresql://app:not-for-the-store@db/land"


def tidy(zone):
    return zone.strip().upper()


def named(zone):
    return NAMES.get(tidy(zone))


@pytest.fixture
def store(tmp_path):
    return Town(tmp_path, store=tmp_path / ".muniment", actor="worker")


def load(store, rows, *, rule=tidy, whole=False, size=100, headers=None, **options):
    """Rows of id, zone and acres, in pages. Returns each row's provenance."""
    found = []
    with store.run() as run:
        source = run.source("county", jurisdiction="j", fields=FIELDS, **options)
        for start in range(0, len(rows), size):
            features = [{"ID": a, "ZONE": b, "ACRES": c, "OWNER": "private"} for a, b, c in rows[start : start + size]]
            url = f"https://county.example/q?offset={start}"
            page = source.capture(json.dumps(features).encode(), url=url, headers=headers)
            for number, raw in enumerate(features, 1):
                record = page.record(raw["ID"], raw, feature=number)
                record.stamp("zone", rule(raw["ZONE"]), rule)
                record.stamp("acres", raw["ACRES"])
                found.append(record.provenance)
        if whole:
            source.complete()
    return found


def test_a_stamp_gives_the_columns_of_an_upsert_and_a_token_that_explains_itself(store):
    first, second = load(store, [("1", " r1", 0.25), ("2", "c2", None)], size=1)
    assert (second["acres_token"], second["source_key"]) == (None, "county")
    assert second["source_url"] == "https://county.example/q"
    assert json.loads(first["raw_source"]) == {"ZONE": " r1", "ACRES": "0.25"}
    assert dt.datetime.now(dt.UTC) - first["fetched_at"] < dt.timedelta(hours=1)
    answer = store.why(second["zone_token"])
    assert (answer.entity, answer.value, answer.raw, answer.basis) == ("j/2", "C2", {"ZONE": "c2"}, "replayable")
    assert (answer.locator, answer.rule.name, answer.status) == ({"page": 2, "feature": 1}, "tidy", "preferred")
    store.evidence(answer.token, store.folder / "page")
    assert json.loads((store.folder / "page").read_bytes())[0]["ZONE"] == "c2"
    assert store.tokens("zone") == {"1": first["zone_token"], "2": second["zone_token"]}
    assert store.verify().ok


def test_the_token_is_the_hash_that_the_docs_describe(store):
    [row] = load(store, [("1", "é\x1fé", 1)])
    answer = store.why(row["zone_token"])

    def encode(*items):
        return b"".join(b"%d:%b" % (len(item.encode()), item.encode()) for item in items)

    context = hashlib.sha256(
        encode("muniment stamp 1", "county", answer.file.address, "0", answer.rule.version, "zone")
    )
    digest = hashlib.sha256(context.hexdigest().encode() + encode("1", "É\x1fÉ", answer.rule.version[7:23], "é\x1fé"))
    assert answer.token == f"lin:{answer.file.address[7:15]}-1-{digest.hexdigest()}"


def test_a_declared_claim_is_never_shown_or_counted_as_replayed(store):
    [row] = load(store, [("1", "r1", None)], rule=lambda zone: zone.upper())
    for arguments in ([row["zone_token"]], ["--all"], ["--sample", 5]):
        result = store.json("replay", *arguments, status=3)
        assert (result["result"], result["reproduced"], result["ok"]) == ("declared", 0, False)
    assert "declared by a worker" in store.cli("why", "1", "zone").stdout
    assert store.audit(fields=["zone"]).declared == 1
    assert store.sql("SELECT DISTINCT basis FROM claims")["basis"].to_pylist() == ["declared"]


def test_replay_catches_raw_text_that_is_not_in_the_bytes(store, monkeypatch):
    monkeypatch.setattr("muniment.stamp.run.require_true_quotes", lambda _: None)  # as in an earlier release
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(b"ID,ZONE,ACRES\n1,R1,1.50\n2,C2,2\n")
        honest = page.record("1", {"ZONE": "R1", "ACRES": 1.5}, line=2).stamp("acres", 1.5)
        invented = page.record("2", {"ZONE": "M1", "ACRES": 2}, line=3).stamp("zone", "M1")
    assert store.replay(honest).result == "reproduced"
    for result in (store.replay(invented), store.replay_all()):
        assert 'quoted ZONE as "M1", and data line 3 has "C2"' in result.failures[0].problem


def test_a_run_commits_whole_or_not_at_all(store):
    load(store, [("1", "r1", 1)])
    with pytest.raises(KeyError), store.run() as run:
        record = run.source("county").capture(b"x").record("2", {"ZONE": "c2"}, line=1)
        token = record.stamp("zone", "C2")
        raise KeyError
    assert (store.column("zone"), len(store.log().runs)) == ({"1": "R1"}, 1)
    with pytest.raises(NotFoundError):
        store.why(token)
    with pytest.raises(InputError, match="has ended"):
        record.stamp("zone", "C3")


def test_an_unchanged_value_keeps_its_token_and_a_retry_records_nothing(store):
    a = load(store, [("1", "r1", 1), ("2", "c2", 2), ("3", "m1", 3)], whole=True, size=2)
    assert (
        load(store, [("1", "r1", 1), ("2", "c2", 2), ("3", "m1", 3)], whole=True, size=2)[2]["zone_token"]
        == a[2]["zone_token"]
    )
    assert len(store.log().runs) == 1
    b = load(store, [("3", "m1", 3), ("1", "r2", 1)], whole=True)
    assert (b[0]["zone_token"], b[1]["acres_token"]) == (a[2]["zone_token"], a[0]["acres_token"])
    assert store.why("2", "zone").reason == "vanished"
    again = load(store, [("1", "r1", 1), ("2", "c2", 2), ("3", "m1", 3)], whole=True, size=2, headers={"Age": "0"})
    assert len({rows[n]["zone_token"] for rows, n in ((a, 0), (b, 1), (again, 0))}) == 3
    assert store.diff().values_by_cause == {"source": 3}


def test_stamping_again_with_a_mended_rule_is_a_repair(store):
    load(store, [("1", "r1", 1)])
    store.export(store.folder / "out.csv", recipient="bank")
    load(store, [("1", "r1", 1)], rule=named)
    assert store.diff().by_cause == {"rule": 1}
    [delivery] = store.impact("tidy").deliveries
    assert (delivery.recipient, delivery.samples[0].was, delivery.samples[0].now) == ("bank", "R1", "Residential")


def test_one_steps_token_is_the_next_ones_input(store):
    def work():
        with store.run() as run:
            fields = FIELDS | {"m2": Field(type="decimal", unit="m^2")}
            record = (
                run.source("county", jurisdiction="j", fields=fields)
                .capture(b"a")
                .record("1", {"ZONE": "r1", "ACRES": 2}, line=1)
            )
            code = record.stamp("zone", "R1", tidy)
            name = record.stamp("zone", "Residential", Rule("name", named, {"names": NAMES}), [code])
            area = record.stamp("m2", 8093.7, "convert", [record.stamp("acres", 2)])
            other = run.source("model", jurisdiction="j", fields={"score": Field(type="float")}).capture({"run": 1})
            return code, name, area, other.record("1", {}, place="$").stamp("score", 0.5, "score", [name, area])

    code, name, area, score = handed = work()
    answer = store.why(score)
    assert [item.token for item in answer.inputs] == [name, area]
    assert [(item.token, item.value) for item in answer.inputs[0].inputs] == [(code, "R1")]
    assert (store.why(code).status, store.replay(code).result, answer.file.verbatim) == ("interim", "declared", False)
    assert [file.name for file in store.why(name).rule.evidence] == ["named.py", "names"]
    assert set(store.impact("tidy").by_field) == {"zone", "score"}
    assert work() == handed


def test_an_input_that_names_no_claim_stops_the_run(store):
    [row] = load(store, [("1", "r1", 1)])
    forged = row["zone_token"][:-4] + "0000"
    with pytest.raises(InputError, match="name no claim"), store.run() as run:
        run.source("county").capture(b"b").record("1", {"ZONE": "x"}, line=1).stamp("zone", "X", inputs=[forged])
    assert store.column("zone") == {"1": "R1"}


def test_parsed_data_is_canonical_and_labelled(store):
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture([{"b": 1.0, "ZONE": "R1"}])
        token = page.record("1", {"ZONE": "R1"}, feature=1).stamp("zone", "R1")
    assert page.address == "sha256:" + hashlib.sha256(b'[{"ZONE":"R1","b":1}]').hexdigest()
    assert "not verbatim" in store.cli("why", token).stdout
    assert run.result.warnings == ["county: no record had the mapped attribute ACRES."]


def test_no_credential_reaches_the_store(store):
    request = httpx.Request(
        "POST",
        "https://me:pw1@county.example/proxy;jsessionid=pw5?https://gis.example/q?token=pw2&f=json",
        data={"password": "pw3", "where": "1=1"},
    )
    response = httpx.Response(200, content=b"[]", headers={"Set-Cookie": "pw4", "ETag": "7"}, request=request)

    def connected(zone):
        return zone if DSN else None

    with store.run() as run:
        record = (
            run.source("county", jurisdiction="j", fields=FIELDS).capture(response).record("1", {"ZONE": "R"}, line=1)
        )
        token = record.stamp("zone", "R", connected)
    file = store.why(token).file
    assert (file.method, file.headers, file.body) == ("POST", {"etag": "7"}, "password=[hidden]&where=1%3D1")
    assert not [
        secret for secret in (b"pw1", b"pw2", b"pw3", b"pw4", b"pw5", b"not-for-the") if secret in store.unpacked()
    ]


def test_a_rules_version_follows_its_code_its_helpers_and_its_data(monkeypatch, tmp_path):
    def measured():
        return Rule("name", named, [tmp_path / "table.csv"]).files

    (tmp_path / "table.csv").write_text("a")
    seen = [measured(), measured()]
    assert b"def tidy" in seen[0][0][1]
    monkeypatch.setitem(NAMES, "R2", "Dense")
    seen.append(measured())
    monkeypatch.setitem(globals(), "tidy", str.upper)
    seen.append(measured())
    (tmp_path / "table.csv").write_text("b")
    assert len({str(files) for files in [*seen, measured()]}) == 4


@pytest.mark.parametrize("seed", range(3))
def test_every_token_that_was_handed_out_resolves(store, seed, monkeypatch):
    """Whatever overlaps, arrives late, repeats a key or is withdrawn meanwhile."""
    monkeypatch.setattr("muniment.stamp.standing._ROWS_PER_LOOKUP", 2)
    rng, handed = random.Random(seed), {}

    def work(depth):
        with store.run() as run:
            fields = {"zone": rng.choice(["ZONE", "ZONE", ["ZONE", "SUFFIX"]])}
            source = run.source(
                "county", jurisdiction="j", fields=fields, published=rng.choice([None, "2024-01-01", "2025-01-01"])
            )
            for _ in range(rng.randint(1, 2)):
                rows = [{"ID": rng.choice("123"), "ZONE": rng.choice("ab")} for _ in range(rng.randint(1, 3))]
                page = source.capture(rows)
                for number, raw in enumerate(rows, 1):
                    token = page.record(raw["ID"], raw, feature=number).stamp("zone", raw["ZONE"])
                    assert handed.setdefault(token, (f"j/{raw['ID']}", raw["ZONE"])) == (f"j/{raw['ID']}", raw["ZONE"])
            if rng.random() < 0.5:
                source.complete()
            if depth and rng.random() < 0.5:
                work(0)
            elif depth > 1 and rng.random() < 0.4:
                numbers = store.sql("SELECT number FROM captures WHERE status = 'accepted'")["number"].to_pylist()
                store.withdraw(f"county#{rng.choice(numbers)}", reason="test")

    for round_ in range(5):
        work(round_ + 1)
    logged = set(store.sql("SELECT token FROM audit_log")["token"].to_pylist())
    assert set(handed) <= logged
    for token, claim in rng.sample(sorted(handed.items()), 4):
        assert (store.why(token).entity, store.why(token).value) == claim
    assert (store.verify().ok, store.replay_all().failures) == (True, [])


def test_records_may_be_kept_and_stamped_late_from_several_threads(store, monkeypatch):
    monkeypatch.setattr("muniment.stamp.sheet._PART_ROWS", 7)
    monkeypatch.setattr("muniment.stamp.sheet._HELD_ROWS", 3)
    with store.run() as run, ThreadPoolExecutor(4) as pool:
        source = run.source("county", jurisdiction="j", fields=FIELDS)

        def work(number):
            page = source.capture(b"page %d" % number)
            records = [page.record(f"{number}-{n}", {"ZONE": "r"}, line=30 - n) for n in range(20)]
            return [record for record in records if record.stamp("acres", 1) and number % 2]

        kept = [record for records in pool.map(work, range(6)) for record in records]
        gc.collect()
        tokens = [record.stamp("zone", "R") for record in kept]
    assert sorted(filter(None, store.tokens("zone").values())) == sorted(tokens)
    assert len(store.column("acres")) == 120


def test_a_worker_and_a_project_share_a_store(example):
    with example.run() as run:
        page = run.source("permits", jurisdiction="alder-creek", fields={"floor_area": "m2"}).capture(b"m2\n150.25\n")
        token = page.record("01-014", {"m2": "150.25"}, line=2).stamp("floor_area", 150.25)
    assert (example.why("01-014", "floor_area").token, example.why(token).value) == (token, "150.2")
    assert example.why("01-014", "coverage").basis == "replayable"
    assert example.replay(example.why("01-014", "coverage").token).result == "reproduced"
    assert example.audit(fields=["coverage"]).declared == 1
    assert (example.build().held, example.build().run) == ([], None)
    with pytest.raises(InputError, match="is built from"), example.run() as run:
        run.source("survey", jurisdiction="alder-creek", fields={"year_built": "y"})
    with pytest.raises(InputError, match="is a decimal in m"), example.run() as run:
        run.source("other", jurisdiction="alder-creek", fields={"lot_area": Field("a", "decimal", "acre")})


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda page: page.record("1", {}), "needs one locator"),
        (lambda page: page.record("1", {}, feature=0), "from 1"),
        (lambda page: [page.record(key, {}, line=1) for key in "12"], "already has a record"),
        (lambda page: page.record("1", {}, line=1).stamp("zoen", "R"), 'Did you mean "zone"'),
        (lambda page: page.record("1", {}, line=1).stamp("zone", "R", inputs=["R1"]), "is not a token"),
    ],
)
def test_mistakes_are_named(store, act, message):
    with pytest.raises(InputError, match=message), store.run() as run:
        act(run.source("county", jurisdiction="j", fields=FIELDS).capture(b"x"))


@given(
    st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**25), 10**25) | st.decimals(-1e9, 1e9, places=4)
)
def test_a_number_is_stamped_as_a_rule_would_write_it(number):
    for kind in ("integer", "decimal", "float"):
        expected = types.parse(texts([f"{Decimal(str(number)):f}"]), kind, "point").values[0].as_py()
        if expected:
            quickest, general = converters(state.FieldDefinition("x", kind))
            assert quickest.get(type(number), general)(number) == general(number) == expected


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def test_a_table_comes_back_as_its_own_kind_with_provenance(store, make):
    store.write("roll.csv", "PIN,ZONE,ACRES,OWNER\n007,r1,0.50,x\n008,c2,,y\n009,m1,1,z\n")
    table = make({"pin": ["008", "007"], "zone": ["C2", "R1"], "acres": [float("nan"), 0.5], "m2": [None, 2023.4]})
    if make is pd.DataFrame:
        table.index = [5, 5]
    with store.run() as run:
        source = run.source("county", jurisdiction="j", fields=FIELDS | {"m2": Field(type="float")})
        page = source.capture(store.folder / "roll.csv")
        done = page.stamp_table(table, key="pin", rules={"zone": tidy}, inputs={"m2": ["acres"]})
    assert type(done) is type(table)
    rows = pa.table(done).to_pylist()
    assert (rows[0]["acres_token"], json.loads(rows[1]["raw_source"])) == (None, {"ZONE": "r1", "ACRES": "0.50"})
    answer = store.why(rows[1]["m2_token"])
    assert (answer.entity, answer.locator, answer.inputs[0].token) == ("j/007", {"line": 2}, rows[1]["acres_token"])
    assert store.table(fields=["zone"])["zone_token"].to_pylist() == [rows[1]["zone_token"], rows[0]["zone_token"]]


@pytest.mark.parametrize(
    ("pins", "message"), [([7], "leading zeros"), (["008"], "several rows have"), (["007", "007"], "In the table")]
)
def test_a_row_that_cannot_be_placed_in_the_bytes_is_refused(store, pins, message):
    with pytest.raises(InputError, match=message), store.run() as run:
        page = run.source("county", jurisdiction="j", fields={"zone": "ZONE"}).capture(
            b"PIN,ZONE\n007,a\n008,b\n008,c\n"
        )
        page.stamp_table(pa.table({"pin": pins, "zone": ["A"] * len(pins)}), key="pin")


def test_a_repair_of_old_bytes_stays_in_their_place_and_one_with_news_is_still_found(store):
    def stamp(zones, rule, fetched_at=None):
        with store.run() as run:
            page = run.source("county", jurisdiction="j", fields={"zone": "Z"}).capture(zones, fetched_at=fetched_at)
            for key, zone in zones.items():
                page.record(key, {"Z": zone}, place=key).stamp("zone", rule(zone), rule)

    stamp({"1": "a", "2": "b"}, str.strip, "2024-01-01T08:00Z")
    stamp({"1": "c", "2": "b"}, str.strip, "2024-01-01T09:00Z")
    store.export(store.folder / "out.csv")
    stamp({"1": "a", "2": "b"}, tidy, "2024-01-01T08:00Z")
    assert store.column("zone") == {"1": "c", "2": "b"}
    stamp({"1": "d", "2": "b", "3": "e"}, tidy)
    assert [(cell.was, cell.now) for cell in store.deliveries().deliveries[0].samples] == [("b", "B")]


def test_a_workers_table_is_audited_by_its_tokens(store, db):
    db("CREATE TABLE lot (pin text, acres numeric, acres_token text)")
    for pin, acres in enumerate((1 / 3, 0.5, 2)):
        db("INSERT INTO lot VALUES (%s, %s, %s)", str(pin), acres, load(store, [(pin, "r", acres)])[0]["acres_token"])
    load(store, [(2, "r", 3)])
    db("UPDATE lot SET acres = 0.6 WHERE pin = '1'")
    result = store.audit_table(db.dsn, "lot", key="pin")
    assert ([problem.what for problem in result.failures], result.outdated) == (["j/1 acres"], 1)
