"""A worker gets the guarantees that a build has: quarantine, guards, causes, its place in history, and proof."""

import json
import re
import zipfile
from datetime import datetime
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
from conftest import Town

from muniment import Field, InputError, NotFoundError, ProtectedError, Rule, UnapprovedError
from muniment.bundle.verify import quotes_fairly
from muniment.model.rules import RuleDefinition
from muniment.model.state import Mapping
from muniment.resolve.privacy import privacy_of
from muniment.rules.evaluate import Evaluator
from muniment.stamp.checks import ValueCheck
from muniment.stamp.protocol import serve
from muniment.support.columns import RefusedError, blanks, texts

FIELDS = {"zone": "ZONE", "acres": Field("ACRES", "decimal")}


@pytest.fixture
def store(tmp_path):
    return Town(tmp_path, store=tmp_path / ".muniment", actor="worker")


def roll(rows):
    return "".join(f"{','.join(row)}\n" for row in [("ID", "ZONE", "ACRES"), *rows]).encode()


def lots(count, zone="R1"):
    return [(str(number), zone, "1") for number in range(count)]


def load(store, rows, *, whole=False, rule=None, make=None, guards=None, **page_options):
    """Stamp rows of id, zone and acres as one file. Returns the run's result, and the records."""
    records = []
    with store.run() as run:
        source = run.source("county", jurisdiction="j", fields=FIELDS, guards=guards)
        page = source.capture(roll(rows), name="roll.csv", **page_options)
        for line, (key, zone, acres) in enumerate(rows, 2):
            records.append(page.record(key, {"ZONE": zone, "ACRES": acres}, line=line))
            records[-1].stamp("zone", (make or rule or str)(zone), rule)
            records[-1].stamp("acres", acres)
        if whole:
            source.complete()
    return run.result, records


def test_a_bad_value_or_record_goes_to_quarantine_and_the_run_goes_on(store):
    result, (bad, keyless, good) = load(store, [("1", "R1", "N/A"), (" ", "R2", "2"), ("3", "R3", "3.0")])
    assert (bad.values, bad.quarantined) == ({"zone": "R1", "acres": None}, {"acres": "not a number"})
    assert (keyless.rejected, keyless.provenance["zone_token"]) == ("its entity is blank", None)
    assert (good.rejected, good.values["acres"], result.quarantined) == (None, "3", {"county": 2})
    answer = store.why("1", "acres")
    assert (answer.reason, answer.silent[0].detail) == ("quarantined", "not a number")
    assert [(item.locator, item.reason, item.raw) for item in store.quarantine().items] == [
        ({"line": 3}, "its entity is blank", {}),
        ({"line": 2}, "not a number", {"ACRES": "N/A"}),
    ]
    assert (store.verify().ok, store.replay_all().failures) == (True, [])
    load(store, [("1", "R1", "1"), ("3", "R3", "3.0")], whole=True)
    assert (store.quarantine().items, store.column("acres")) == ([], {"1": "1", "3": "3"})


def test_whatever_is_wrong_with_the_data_has_a_reason(store):
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS | {"m2": Field(type="float")}).capture(b"\0")
        page.record("1", {}, place="a", effective="soon").stamp("zone", "R1")
        record = page.record("2", {"ZONE": "?", "ACRES": "x"}, place="b")
        first = record.stamp("zone", "R1")
        record.refuse("zone", "no such zone as lin:1")
        record.stamp("m2", 0, "convert", [record.stamp("acres", "x")])
        page.record("3", {"ZONE": "?"}, place="c").stamp("zone", "\ud800")
    assert "its effective date is not" in store.why("1", "zone").silent[0].detail
    assert record.quarantined == {
        "zone": "no such zone as lin:1",
        "acres": "not a number",
        "m2": "none of its inputs has a value",
    }
    assert (store.why(first).status, store.reasons()["3"]) == ("interim", "it holds half of a surrogate pair")


def test_a_fields_check_runs_for_a_worker_and_for_a_table(town):
    town.roll("id,n\n9,5\n", 'acres = { type = "decimal", check = "value > 0" }', 'acres = "n"').build()
    frame = pd.DataFrame({"ID": ["1", "2"], "acres": [-1.5, 2.5]})
    with town.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(
            roll([("1", "", "-1.5"), ("2", "", "2.5")])
        )
        done = page.stamp_table(frame, key="ID")
    assert (done["acres"].isna().tolist(), done["acres_token"].isna().tolist()) == ([True, False], [True, False])
    assert (town.reasons(), town.column("acres")["2"]) == ({"1": "fails the check: value > 0"}, "2.5")


@pytest.mark.parametrize("check", ["value BETWEEN -2 AND 2.5 OR value IN (7)", "value - 3 > 1", "value % 2 = 0"])
def test_a_check_of_one_value_at_a_time_answers_as_a_build_does(check):
    step = Mapping(RuleDefinition(1, "stamp", "x", "decimal", check=check), "")
    values = ["-3", "-2", "-1", "2.5", "2.50000000000000001", "3.5", "6", "7", "8", "9", "0." + "1" * 30]
    expected = Evaluator(None, step).run([texts(values), blanks(len(values))], len(values)).reasons.to_pylist()
    one_by_one, found = ValueCheck(None, step), []
    for value in values:
        try:
            found.append(one_by_one(value) and None)
        except RefusedError as refusal:
            found.append(str(refusal))
    assert found == expected


def test_the_bytes_of_a_failed_run_are_kept(store, caplog):
    load(store, lots(1))
    with pytest.raises(KeyError), store.run() as run:
        for content in (b"first page", b"second page"):
            run.source("county").capture(content)
        raise KeyError
    [address] = re.findall(r"muniment evidence (\w+)", caplog.text)
    assert (address in store.status().sources[0].next_step, len(store.log().runs)) == (True, 1)
    store.store_copy(store.folder / "copy")
    Town(store.folder, store=store.folder / "copy").evidence(address, store.folder / "pages.zip")
    assert zipfile.ZipFile(store.folder / "pages.zip").read("page-00002.json") == b"second page"


def test_keys_that_vanish_together_do_not_end_until_a_person_accepts_it(store):
    load(store, lots(20), whole=True)
    result, [record] = load(store, lots(1, "C2"), whole=True)
    assert "19 of 20 keys vanish" in result.held[0].reasons[0] and "muniment accept county" in result.warnings[0]
    assert (len(store.column("zone")), store.why(record.tokens["zone"]).status) == (20, "preferred")
    assert load(store, lots(1, "C2"), whole=True)[0].run is None
    load(store, lots(2, "C2"), whole=True)
    assert (len(store.review().held), store.status().sources[0].state) == (1, "held")
    store.accept("county", reason="The county was split")
    assert (store.column("zone"), store.review().held, store.status().ok) == ({"0": "C2", "1": "C2"}, [], True)
    assert (store.why(record.tokens["zone"]).status, store.replay_all().failures) == ("preferred", [])


def test_a_hold_is_lifted_by_a_sound_run_or_as_partial_and_a_guard_can_be_set(store):
    load(store, lots(3))
    load(store, lots(1), whole=True)
    store.accept("county", reason="Only a part", partial=True)
    assert (len(store.column("zone")), store.review().held) == (3, [])
    assert load(store, lots(1, "C2"), whole=True)[0].held
    load(store, lots(3, "M1"), whole=True)
    assert store.status().ok
    assert not load(store, lots(1, "M2"), whole=True, guards={"vanished": 1})[0].held
    with pytest.raises(InputError, match=r"`guards` are wrong.*vanishd"):
        load(store, lots(1), guards={"vanishd": 1})


def test_a_field_that_goes_blank_holds_the_run_and_stops_the_worker(store):
    load(store, lots(3), whole=True)
    for _ in range(2):
        with pytest.raises(UnapprovedError, match="zone is blank or quarantined in 3 of 3"):
            load(store, lots(3, ""), whole=True)
    assert (set(store.column("zone").values()), len(store.review().held)) == ({"R1"}, 1)
    store.accept("county", reason="Zoning was abolished")
    result, records = load(store, lots(3, ""), whole=True)
    assert (result.run, store.why("0", "zone").value) == (None, None)
    assert store.why("0", "acres").token == records[0].tokens["acres"]


def test_a_held_run_is_stamped_again_under_a_looser_guard(store):
    load(store, lots(3), whole=True)
    rows = [(key, "", "2") for key, _, _ in lots(3)]
    with pytest.raises(UnapprovedError):
        load(store, rows, whole=True)
    _, records = load(store, rows, whole=True, guards={"blank_rise": 2})
    assert (store.why("0", "acres").token, store.review().held) == (records[0].tokens["acres"], [])


def taxed(zone):
    return json.loads(Path("tax.json").read_text()).get(zone)


def test_another_value_from_the_same_text_and_rule_is_drift(store, monkeypatch):
    monkeypatch.chdir(store.folder)
    rows = [("1", "R1", "1"), ("2", "C2", "1")]
    store.write("tax.json", '{"R1": "low", "C2": "high"}')
    load(store, rows, rule=taxed)
    store.write("tax.json", '{"R1": "none"}')
    result, _ = load(store, rows, rule=taxed)
    assert "2 of its values drifted, such as zone of 1" in result.warnings[0]
    assert store.diff().by_cause == {"drift": 2} and "`tables`" in store.cli("diff").stdout

    store.write("tax.json", '{"R1": "some"}')
    load(store, [("1", "R1", "5"), ("2", "C2", "1")], rule=taxed)
    assert {change.field: change.causes for change in store.diff().changes} == {"zone": ["drift"], "acres": ["source"]}
    store.write("tax.json", '{"C2": "high"}')
    load(store, [("1", "R1", "5"), ("2", "C2", "1")], rule=Rule("taxed", taxed, ["tax.json"]), make=taxed)
    assert store.diff().by_cause == {"rule": 2}


@pytest.mark.parametrize("again", [{}, {"url": "https://county.example/roll"}], ids=["as a file", "with its url"])
def test_stored_bytes_keep_their_place_when_they_are_stamped_again(store, again):
    january, june = [("1", "r1", "1"), ("2", "c2", "2")], [("1", "m1", "1")]
    load(store, january, url="https://county.example/roll", fetched_at="2024-01-05")
    load(store, june, fetched_at="2024-06-05")
    result, records = load(store, january, rule=str.upper, **again)
    assert "its bytes of 2024-01-05" in result.warnings[0]
    assert (store.column("zone"), store.diff().values_by_cause) == ({"1": "m1", "2": "C2"}, {"rule": 1})
    assert store.why("1", "zone", as_of="2024-02-01").token == records[0].tokens["zone"]
    assert store.why(records[1].tokens["zone"]).file.url == "https://county.example/roll"
    assert store.why(records[1].tokens["acres"]).value == "2"
    retry, _ = load(store, january, rule=str.upper, **again)
    assert (records[0].fetched_at.month, retry.run, "give `fetched_at`" in retry.warnings[0]) == (1, None, True)
    load(store, january, rule=str.upper, make=str.title, **again)
    assert store.column("zone")["1"] == "m1"


def test_bytes_that_come_back_are_news_and_those_of_a_failed_run_are_not(store):
    with pytest.raises(ZeroDivisionError):
        load(store, lots(1, "OLD"), make=lambda _: 1 / 0, fetched_at="2024-01-05")
    for zone in "ABA":
        load(store, lots(1, zone), url="https://county.example/roll", headers={"ETag": zone})
    load(store, lots(1, "OLD"))
    assert (store.column("zone"), store.column("zone", as_of="2024-02-01")) == ({"0": "A"}, {"0": "OLD"})


def test_a_replaced_page_is_refused_among_others_unless_it_was_fetched_again(store):
    def pages(*zones, **options):
        with store.run() as run:
            source = run.source("county", jurisdiction="j", fields=FIELDS)
            found = [
                (key, zone, source.capture(roll([(key, zone, "")]), **options))
                for key, zone in zip("12", zones, strict=True)
            ]
            return [page.record(key, {"ZONE": zone}, line=2).stamp("zone", zone) for key, zone, page in found]

    pages("A", "B")
    pages("C", "D")
    for mixed in ("AD", "AD", "CB"):  # the refused run's own pages do not make a capture of them
        with pytest.raises(InputError, match="stored pages of several captures"):
            pages(*mixed)
    assert store.column("zone") == {"1": "C", "2": "D"}
    for _ in range(2):
        with pytest.raises(InputError, match=r"stored pages of county#1 .* replaced"):
            pages("A", "E")
    assert [store.why(token).value for token in pages("C", "E")] == ["C", "E"]
    pages("A", "F", headers={})
    assert store.column("zone") == {"1": "A", "2": "F"}


def test_some_of_a_captures_stored_pages_are_not_all_of_its_records(store):
    def pages(keys, *, whole):
        with store.run() as run:
            source = run.source("county", jurisdiction="j", fields=FIELDS)
            for key in keys:
                source.capture(roll([(key, "R1", "")])).record(key, {"ZONE": "R1"}, line=2).stamp("zone", "R1")
            if whole:
                source.complete()

    pages("123", whole=True)
    for _ in range(2):  # neither the refused run nor a partial repair makes a capture of them
        with pytest.raises(InputError, match="lack 1 of their capture's"):
            pages("12", whole=True)
        pages("12", whole=False)
    pages("123", whole=True)
    assert store.column("zone") == dict.fromkeys("123", "R1")


def test_repairs_that_share_a_first_page_record_nothing_when_they_are_repeated(store):
    def stamp(month, rule, fetched_at=None):
        rows = [("1", "same", ""), ("2", month, "")]
        with store.run() as run:
            source = run.source("county", jurisdiction="j", fields={"zone": "ZONE"})
            pages = [source.capture(roll([row]), fetched_at=fetched_at) for row in rows]
            for page, (key, zone, _) in zip(pages, rows, strict=True):
                token = page.record(key, {"ZONE": zone}, line=2).stamp("zone", rule(zone), rule)
        assert store.why(token).value == rule(month)
        return run.result.position

    stamp("jan", str.lower, "2024-01-05")
    stamp("jun", str.lower, "2024-06-05")
    assert [stamp(month, str.upper) for month in ("jan", "jan", "jun", "jan", "jun")] == [3, None, 4, None, None]
    assert store.column("zone") == {"1": "SAME", "2": "JUN"}


def test_old_pages_keep_their_place_though_the_first_is_also_a_later_captures(store):
    def pages(zone, rule, fetched_at=None):
        with store.run() as run:
            source = run.source("county", jurisdiction="j", fields=FIELDS)
            for key, text in (("1", "same"), ("2", zone)):
                page = source.capture(roll([(key, text, "")]), name=f"{text}.csv", fetched_at=fetched_at)
                token = page.record(key, {"ZONE": text}, line=2).stamp("zone", rule(text), rule)
        return token

    pages("january", str.lower, "2024-01-05")
    pages("june", str.lower, "2024-06-05")
    assert store.history("2", "zone").history[0].ended.detail == "june.csv says june"
    token = pages("january", str.upper)
    assert (store.why("2", "zone").value, store.why("2", "zone", as_of="2024-02-01").token) == ("june", token)


def test_a_withdrawal_takes_a_captures_repairs_and_is_not_undone_by_another(store):
    load(store, lots(1, "jan"), fetched_at="2024-01-05")
    load(store, lots(1, "jun"), fetched_at="2024-06-05")
    load(store, lots(1, "jun"), rule=str.title)
    store.withdraw("county#3", reason="A bad repair")
    assert store.column("zone") == {"0": "jun"}
    load(store, lots(1, "jun"), rule=str.upper)
    store.withdraw("county@2024-06-05", reason="A bad file")
    for _ in range(2):
        with pytest.raises(InputError, match="which was withdrawn"):
            load(store, lots(1, "jun"))
    assert store.column("zone") == {"0": "jan"}
    assert "were withdrawn as county#2" in load(store, lots(1, "jun"), fetched_at="2024-07-05")[0].warnings[0]


def test_accept_takes_the_later_of_two_held_runs(store):
    for count, month in ((30, 1), (1, 2), (18, 3)):
        load(store, lots(count), whole=True, fetched_at=f"2024-0{month}-05")
    store.accept("county", reason="The drop in March is real")
    assert (len(store.column("zone", as_of="2024-02-15")), len(store.column("zone"))) == (30, 18)


def test_a_value_that_comes_from_a_blank_is_drift(store):
    load(store, lots(1), rule="table", make=lambda _: None)
    assert "1 of its values drifted" in load(store, lots(1), rule="table", make=str)[0].warnings[0]


def test_a_field_that_cites_a_personal_claim_is_personal(store):
    fields = {"zone": "Z", "owner": Field("O", personal=True), "surname": Field(), "initial": Field()}
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=fields).capture(b"page")
        record = page.record("1", {"Z": "R1", "O": "Ann ZQNAME"}, place="a")
        zone, owner = record.stamp("zone", "R1"), record.stamp("owner", "Ann ZQNAME")
        surname = record.stamp("surname", "ZQNAME", "last", [owner])
        record.stamp("initial", "ZQ", "first", [surname])
        other = run.source("mail", jurisdiction="j", fields={"greeting": Field(), "use": Field()}).capture(b"other")
        record = other.record("1", {}, place="a")
        record.stamp("greeting", "Dear ZQNAME", "greet", [surname])
        record.stamp("use", "homes", "use", [zone])
    assert set(privacy_of(store._workspace.view()).secrets) == {"owner", "surname", "initial", "greeting"}
    store.bundle("1", file=store.folder / "b.zip")
    store.cli("export", store.folder / "p.json", "--format", "prov", "--of", "1")
    with zipfile.ZipFile(store.folder / "b.zip") as bundle:
        for text in (bundle.read("data/claims.jsonl"), (store.folder / "p.json").read_bytes()):
            assert b"homes" in text and b"ZQNAME" not in text and b'"ZQ"' not in text


@pytest.mark.parametrize("raw", [{"ZONE": ""}, {"ZONE": None}, {}])
def test_a_blank_is_not_quoted_from_a_cell_that_has_text(store, raw):
    with pytest.raises(InputError, match=r'quoted ZONE as "", and data line 2 has "R1"'), store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(roll(lots(1)))
        page.record("0", raw, line=2).stamp("zone", raw.get("ZONE"))


def test_a_field_that_is_neither_quoted_nor_stamped_is_not_called_blank(store):
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(roll(lots(2)))
        page.record("0", {"ZONE": "R1"}, line=2).stamp("zone", "R1")
        page.record("1", {"ACRES": "1"}, line=3).stamp("acres", "1")
    [silence] = store.why("1", "zone").silent
    assert (silence.raw, "neither quoted nor stamped" in silence.detail, store.reasons()) == ({}, True, {})
    assert (store.column("zone"), store.replay_all().reproduced) == ({"0": "R1", "1": None}, 2)
    load(store, lots(2))
    assert "source" not in store.diff().values_by_cause and store.verify().ok


def test_milliseconds_are_a_date_where_the_page_says_so(store):
    def stamp(kind):
        fields = [{"name": "SOLD", "type": kind}]
        content = json.dumps({"fields": fields, "features": [{"attributes": {"SOLD": 1710374400000}}]})
        with store.run() as run:
            source = run.source("county", jurisdiction="j", fields={"sold": Field("SOLD", "date")})
            record = source.capture(content.encode()).record("1", {"SOLD": 1710374400000}, feature=1)
            record.stamp("sold", 1710374400000)
        return record.values["sold"]

    assert stamp("esriFieldTypeDate") == "2024-03-14"
    assert (store.replay_all().reproduced, store.why("1", "sold").basis) == (1, "replayable")
    assert stamp("esriFieldTypeDouble") is None


@pytest.mark.parametrize("by_protocol", [False, True])
def test_a_check_is_run_on_many_values_at_once(town, monkeypatch, by_protocol):
    town.roll("id,n\n9,6\n", 'acres = { type = "decimal", check = "value % 2 = 0" }', 'acres = "n"').build()
    asked, learn = [], ValueCheck.learn
    monkeypatch.setattr(ValueCheck, "learn", lambda check, values: asked.append(1) or learn(check, values))
    rows = [(str(number), "R1", str(number)) for number in range(100)]
    if by_protocol:  # its values are not those of the page
        path = town.write("page.csv", roll(rows).decode())
        calls = [
            {"call": "source", "name": "county", "jurisdiction": "j", "fields": {"acres": "ACRES"}},
            {"call": "capture", "source": "county", "path": str(path)},
        ]
        for number in range(100):
            record = {"call": "record", "page": 1, "entity": number, "raw": {"ACRES": number}, "line": number + 2}
            calls.append(record | {"stamps": [{"field": "acres", "value": number + 1000, "rule": "add"}]})
        lines = "".join(f"{json.dumps(call)}\n" for call in [*calls, {"call": "commit"}])
        result = serve(town.run(), BytesIO(lines.encode()), BytesIO())
    else:
        result, _ = load(town, rows)
    assert result.quarantined == {"county": 50} and len(asked) < 10


def test_a_number_is_quoted_by_its_double(store):
    numbers = ["642763.94384765625", "1322.48966871562516", "1.2345678901234568E17", "1.0E22"]
    content = ("[" + ", ".join(f'{{"ACRES": {number}}}' for number in numbers) + "]").encode()
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(content)
        for number, raw in enumerate(json.loads(content), 1):
            page.record(number, raw, feature=number).stamp("acres", raw["ACRES"])
        other = run.source("county").capture(b'[{"ACRES": 1.2345678901234568E17}]')
        other.record("9", {"ACRES": 123456789012345680}, feature=1).stamp("acres", 123456789012345680)  # as JavaScript
    assert store.replay_all().reproduced == 5


def test_a_malformed_url_is_refused_and_the_bytes_of_a_killed_run_can_be_had(store):
    with store.run() as run:
        source = run.source("county", jurisdiction="j", fields=FIELDS)
        for option, url in (("url", "not a url"), ("loaded_url", "http://["), ("canonical_url", "https:///lot/7")):
            with pytest.raises(InputError, match=f"`{option}` is not a well-formed URL"):
                source.capture(b"page", **{option: url})
        # The store is now as a kill would leave it.
        store.evidence(source.capture(b"page").address[:19], store.folder / "page")
    assert (store.folder / "page").read_bytes() == b"page"


def test_a_false_quotation_is_refused_at_commit(store):
    def quote(zone, line):
        with store.run() as run:
            page = run.source("county", jurisdiction="j", fields=FIELDS).capture(content, name="roll.csv")
            page.record("1", {"ZONE": zone}, line=line).stamp("zone", zone)

    content = b'ID,ZONE,ACRES\n1,R1,"two\nlines"\n2,C2,1\n'
    with pytest.raises(InputError, match=r'quoted ZONE as "R1", and roll.csv line 4 has "C2"'):
        quote("R1", 4)
    with pytest.raises(InputError, match="line 9 has no record"):
        quote("C2", 9)
    quote("R1", 3)  # where the csv module's line_num puts it
    assert (len(store.log().runs), store.replay_all().result) == (1, "reproduced")


def test_a_quotation_may_be_written_as_the_workers_parser_gave_it(store):
    raw = {"SOLD": datetime(2024, 1, 2, 3, 4), "PRICES": [1.5, "é"]}
    with store.run() as run:
        source = run.source("sales", jurisdiction="j", fields={"sale": list(raw)})
        page = source.capture(rb'[{"SOLD": "2024-01-02 03:04:00.000", "PRICES": [1.50, "\u00e9"]}]')
        token = page.record("1", raw, feature=1).stamp("sale", "sold", "summary")
    assert store.replay(token).failures == []


NAMES = {"R1": "Residential"}
PASSWORD = "not-for-the-store"


def tidy(zone):
    return re.sub("-", "", zone).upper()


def named(zone):
    return NAMES[tidy(zone)]


def square_feet(acres):
    return Decimal(str(acres * 43_560))


def test_a_stamp_replays_if_it_has_no_rule_or_a_stored_function_of_its_cells(store, monkeypatch):
    def secretive(zone):
        return PASSWORD and zone

    monkeypatch.chdir(store.folder)
    store.write("tax.json", '{"r-1": "low"}')
    stamps = {
        "plain": ("ZONE", "r-1", None),
        "name": ("ZONE", "Residential", Rule("named", named, {"names": NAMES})),
        "tax": ("ZONE", "low", Rule("taxed", taxed, ["tax.json"])),
        "sqft": ("ACRES", 21780.0, square_feet),
        "altered": ("ZONE", "R1", None),
        "untabled": ("ZONE", "low", taxed),
        "secret": ("ZONE", "r-1", secretive),
        "false": ("ZONE", "C2", tidy),
    }
    fields = {field: Field(name, "decimal" if name == "ACRES" else "text") for field, (name, _, _) in stamps.items()}
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=fields).capture(b'[{"ZONE": "r-1", "ACRES": 0.50}]')
        record = page.record("1", {"ZONE": "r-1", "ACRES": 0.5}, feature=1)
        tokens = {field: record.stamp(field, value, rule) for field, (_, value, rule) in stamps.items()}
    (store.folder / "tax.json").unlink()

    assert store.json("replay", tokens["plain"])["result"] == "reproduced"
    untrusted = store.replay(tokens["name"])
    assert (untrusted.result, store.replay(tokens["name"], trust=True).result) == ("declared", "reproduced")
    store.evidence(re.search(r"evidence (\w+)", untrusted.notes[0])[1], store.folder / "code.py")
    assert "def tidy" in (store.folder / "code.py").read_text()
    for result in (store.replay_all(trust=True), store.replay_sample(8, trust=True)):
        assert (result.reproduced, result.failures) == (4, [])
        assert sorted(note.split(":")[0] for note in result.notes) == sorted(f"county.{x}" for x in list(stamps)[4:])
    audited = store.audit(fields=["plain", "sqft", "altered"])
    assert (audited.with_path, audited.declared) == (3, 2)
    bases = {field: store.why(token).basis for field, token in tokens.items()}
    assert [field for field in stamps if bases[field] == "declared"] == ["altered", "secret"]
    rows = store.sql_rows("SELECT field, basis FROM claims").rows
    assert {row["field"]: row["basis"] for row in rows} == bases
    assert "as it was published" in store.cli("why", "1", "plain").stdout
    table = pd.DataFrame({"id": ["1"], "plain": ["r-1"], "name": ["Residential"], "altered": ["R1"]})
    graded = [store.attest(table, key="id", trust=trust) for trust in (False, True)]
    assert [(one.reproduced, one.declared) for one in graded] == [(1, 2), (2, 1)]
    store.bundle("1", ["plain", "altered"], file=store.folder / "1.zip", whole_files=True)
    bundled = store.replay_bundle(store.folder / "1.zip")
    assert (bundled.reproduced, bundled.declared) == (1, 1)
    assert PASSWORD.encode() not in store.unpacked() and store.verify().ok


def test_a_large_run_keeps_the_tokens_that_a_small_one_does(store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("muniment.build.stamped._LARGE", 1)
        patched.setattr("muniment.support.columns.PART_ROWS", 2)
        _, first = load(store, lots(3))
        _, again = load(store, [("9", "M1", "9"), ("2", "R1", "N/A"), ("0", "C2", "1")])
    assert again[1].tokens["zone"] == first[2].tokens["zone"]
    for field in FIELDS:
        assert [store.tokens(field)[key] for key in "920"] == [record.tokens[field] for record in again]
    assert store.replay_all().failures == []


def test_a_complete_run_in_any_order_changes_only_what_differs(store):
    rows = [(key, "R1", key) for key in "31542"]
    _, first = load(store, rows, whole=True)
    load(store, [rows[4], ("1", "C2", "1"), rows[0], rows[2]], whole=True)
    assert [(change.entity, change.field) for change in store.diff().changes] == [
        ("j/1", "zone"),
        ("j/4", "zone"),
        ("j/4", "acres"),
    ]
    assert store.tokens("acres")["2"] == first[4].tokens["acres"]


def test_a_table_comes_back_with_the_values_that_its_tokens_name(town):
    town.roll("id,n\n9,5\n", 'acres = { type = "decimal", places = 1 }', 'acres = "n"').build()
    frame = pd.DataFrame({"ID": ["1"], "zone": [" R2 "], "acres": [1.26]})
    with town.run() as run:
        page = run.source("county", jurisdiction="j", fields=FIELDS).capture(roll([("1", "R2", "1.26")]))
        done = page.stamp_table(frame, key="ID")
    assert (done["zone"][0], done["acres"][0]) == ("R2", 1.3)


def test_an_attribute_may_be_an_object_in_one_record_and_null_in_another(store):
    records = [{"id": 1, "hoa": {"fee": 5}}, {"id": 2, "hoa": None}]
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields={"fee": "hoa"}).capture(json.dumps(records).encode())
        for number, raw in enumerate(records, 1):
            page.record(str(number), raw, feature=number).stamp("fee", raw["hoa"] and "5", "fee")
    assert store.column("fee")["1"] == "5"


def stamp_raw(store, content, raw, fields):
    """Stamp each field as its attribute is in `raw`, of a page's first record."""
    with store.run() as run:
        page = run.source("county", jurisdiction="j", fields=fields).capture(content, headers={})
        record = page.record("1", raw, feature=1)
        for name, field in fields.items():
            record.stamp(name, raw[field if isinstance(field, str) else field.attribute])
    return record


@pytest.mark.parametrize("wrapped", [b"[%s]", b'{"features": [{"attributes": %s}]}'])
def test_an_object_and_an_attribute_that_the_page_lacks_are_checked_too(store, wrapped):
    content = wrapped % b'{"Z": "a", "O": {"k": 1.50, "in": {"l": [2.50], "n": null}}}'
    true = {"Z": "a", "O": {"in": {"l": [2.5], "n": None}, "k": 1.5}, "Y": None}
    fields = {"zone": "Z", "hoa": "O", "why": "Y"}
    for false in ({"O": true["O"] | {"k": 2}}, {"O": {"k": 1.5}}, {"O": None}, {"Y": "made up"}, {"Y": {"k": 1}}):
        with pytest.raises(InputError, match=f"quoted {min(false)} as"):
            stamp_raw(store, content, true | false, fields)
    stamp_raw(store, content, true, fields)
    assert (store.replay_all().reproduced, store.why("1", "hoa").basis) == (2, "replayable")


def test_a_number_that_a_double_rounded_goes_to_quarantine_unless_its_field_is_a_float(store):
    content = b'[{"A": 12345678901234567.89, "B": 0.10000000000000000001}]'
    fields = {"a": Field("A", "decimal"), "b": Field("B", "decimal"), "near": Field("A", "float")}
    record = stamp_raw(store, content, json.loads(content)[0], fields)
    assert (list(record.quarantined), "parse_float=Decimal" in record.quarantined["a"]) == (["a", "b"], True)
    assert (store.replay_all().reproduced, store.why("1", "near").raw) == (1, {"A": "12345678901234567.89"})
    record = stamp_raw(store, content, json.loads(content, parse_float=Decimal)[0], fields)
    assert (record.values["a"], store.replay(record.tokens["b"]).result) == ("12345678901234567.89", "reproduced")


def test_only_a_doubles_own_digits_pass_for_it_and_any_other_rounding_costs_only_its_field(store):
    numbers = [
        "90071992547409.93",
        "7.0368744177664090e13",
        "900719925474099.35",
        "1.0000000000000001",
        "1e400",
        "1e-400",
    ]
    cells = [*numbers, "[1.50,[90071992547409.93]]", '{"a":{"b":90071992547409.93,"c":[1e400]},"d":"x"}']
    content = "[{" + "".join(f'"N{at}": {cell}, ' for at, cell in enumerate(cells)) + '"OK": 9.4299999999999997}]'
    fields = {f"n{at}": Field(f"N{at}", "decimal" if cell in numbers else "text") for at, cell in enumerate(cells)}
    raw = json.loads(content)[0]
    record = stamp_raw(store, content.encode(), raw, fields | {"ok": Field("OK", "decimal")})
    assert record.values == dict.fromkeys(fields) | {"ok": "9.43"}
    assert all("rounded" in record.quarantined[field] for field in fields)
    assert store.replay_all().reproduced == 1
    for cell, quote in (("90071992547409.93", "90071992547409.94"), ("90071992547409.94", "90071992547409.93")):
        assert not quotes_fairly(quote, cell)
        with pytest.raises(InputError, match="quoted N0 as"):
            stamp_raw(store, f'[{{"N0": {cell}}}]'.encode(), {"N0": quote}, {"n0": fields["n0"]})


def test_decimals_in_parsed_data_are_numbers(store):
    raw = {"L": [Decimal("1.5")], "O": {"k": (Decimal("90071992547409.93"),)}}
    record = stamp_raw(store, [raw], raw, {"fees": "L", "hoa": "O"})
    assert record.values == {"fees": "[1.5]", "hoa": '{"k":[90071992547409.93]}'}
    assert store.replay_all().reproduced == 2


def test_a_table_of_doubles_replays_and_keeps_out_what_they_rounded(store):
    content = b'[{"ID": 1, "ACRES": 9.4299999999999997}, {"ID": 2, "ACRES": 12345678901234567.89}]'
    frame = pd.DataFrame(json.loads(content)).rename(columns={"ACRES": "acres"})
    with store.run() as run:
        source = run.source("county", jurisdiction="j", fields={"acres": FIELDS["acres"]})
        done = source.capture(content).stamp_table(frame, key="ID")
    assert (done["acres"].isna().tolist(), store.why("1", "acres").value) == ([False, True], "9.43")
    assert (store.replay_all().reproduced, store.why("1", "acres").basis) == (1, "replayable")


def test_text_that_a_parser_has_rewritten_is_not_called_replayable(store):
    token = stamp_raw(store, b'[{"LOT": 12.10}]', {"LOT": 12.1}, {"lot": "LOT"}).tokens["lot"]
    assert (store.why(token).basis, store.replay(token).result) == ("declared", "declared")


def test_the_bytes_of_a_failed_run_go_only_with_its_own_source(store):
    load(store, lots(1))
    addresses = {}
    for name in ("county", "other"):
        with pytest.raises(KeyError), store.run() as run:
            addresses[name] = run.source(name, jurisdiction="j", fields=FIELDS).capture(name.encode()).address
            raise KeyError
    store.withdraw("county", reason="Not ours")
    for purged, kept in (("county", ["other"]), ("other", [])):
        store.purge(purged, reason="Ordered", confirm=True)
        for name in kept:
            store.evidence(addresses[name], store.folder / "page")
        with pytest.raises(NotFoundError):
            store.evidence(addresses[purged], store.folder / "gone")
    assert store.verify().ok


def test_a_purge_never_takes_the_same_bytes_from_another_sources_failed_run(store):
    load(store, lots(1))
    addresses = {}
    for name, content in (("county", b"shared"), ("other", b"shared"), ("third", roll(lots(1)))):
        with pytest.raises(KeyError), store.run() as run:
            addresses[name] = run.source(name, jurisdiction="j", fields=FIELDS).capture(content, headers={}).address
            raise KeyError
    store.withdraw("county", reason="Not ours")
    with pytest.raises(ProtectedError, match="name third#failed too"):
        store.purge("county", reason="Ordered", confirm=True)
    store.purge(["county", "third#failed"], reason="Ordered", confirm=True)
    store.evidence(addresses["other"], store.folder / "page")
    assert (store.folder / "page").read_bytes() == b"shared" and store.verify().ok
    assert not list(store.folder.rglob(addresses["third"].removeprefix("sha256:") + "*"))


def test_a_repair_does_not_bring_back_a_hold_that_a_later_run_ended(store):
    for rows, month in ((lots(30), 1), (lots(1), 2), (lots(30, "R2"), 3)):
        load(store, rows, whole=True, fetched_at=f"2024-0{month}-05")
    load(store, lots(1), whole=True, rule="mended", make=str.lower)
    assert store.review().held == []
