"""The ways by which an erased or suppressed name could come back, other than its own cells."""

import json

import pyarrow as pa
import pytest
from people import NAME, SURNAME
from test_erasure import FIRST, OTHERS, erase, is_in_the_store, roll, stands

from muniment import Field, InputError, MunimentError
from muniment.model.withheld import WITHHELD
from muniment.resolve.telling_words import TellingWords
from muniment.resolve.view import StoreView
from muniment.store import Store, objects_at

ROWS = [{"id": "7001", "owner": NAME, "area": "10"}, {"id": "7002", "owner": "OTHER, ANN", "area": "20"}]


def work(town, *, skip=False, url="http://127.0.0.1/q", html=False, rows=ROWS):
    """Stamp one page, and return its records by id."""
    records, content = {}, json.dumps(rows)
    if html:
        content = "<html>" + "".join(f"<p>{' '.join(row.values())}</p>" for row in rows)
    with town.run() as run:
        source = run.source("w", jurisdiction="j", fields={"owner": Field("owner", personal=True), "area": "area"})
        page = source.capture(content.encode(), url=url)
        for number, row in enumerate(rows, 1):
            if not (skip and row["owner"] == NAME):
                where = {"place": f"p {number}"} if html else {"feature": number}
                record = records[row["id"]] = page.record(row["id"], row, **where)
                record.stamp("owner", row["owner"])
                record.stamp("area", row["area"])
    return records


def is_named_by(answer):
    return SURNAME in repr(answer).upper()


def test_a_new_key_is_followed_or_refused(town):
    roll(town, FIRST)
    erase(town)
    with pytest.raises(InputError, match='by "notes", which was erased'):
        roll(town, FIRST, settings='key = "notes"')
    roll(town, FIRST, settings='key = "area"')
    roll(town, FIRST, [*FIRST, "7,NEW,70,x"], settings='key = "area"')
    assert not is_in_the_store(town)


@pytest.mark.parametrize("html", [False, True])
def test_a_record_that_a_worker_skips_is_erased_from_its_page(town, html):
    work(town, html=html)
    work(town, skip=True, html=html, rows=ROWS[::-1])
    erase(town, "7001")
    assert not is_in_the_store(town)
    rows = [ROWS[0], ROWS[1] | {"area": "21"}]
    work(town, skip=True, html=html, rows=rows, url=f"http://127.0.0.1/{SURNAME}")
    assert not is_in_the_store(town)
    assert town.why("7002", "area").value == "21"
    stands(town)


def test_a_worker_is_not_handed_an_erased_value(town):
    work(town)
    erase(town, "7001")
    erased, other = work(town).values()
    assert (erased.values, erased.tokens["owner"]) == ({"owner": None, "area": "10"}, None)
    assert not is_named_by(erased.provenance)
    assert town.why("7001", "area").token == erased.tokens["area"]
    assert other.values["owner"] == "OTHER, ANN"
    with town.run() as run:
        page = run.source("w").capture(json.dumps(ROWS).encode(), name="rows.json")
        table = page.stamp_table(pa.Table.from_pylist(ROWS), key="id")
    assert table["owner"].to_pylist() == [None, "OTHER, ANN"]
    assert not is_in_the_store(town)


@pytest.mark.parametrize("path", [f"/q?who=x%2C{SURNAME}", f"/owners/{SURNAME.lower()}-1.json"])
def test_a_name_in_a_workers_url(town, path):
    work(town, url=f"http://127.0.0.1{path}")
    town.suppress("7001", reason="Request 7")
    assert not is_named_by([town.why("7002", "area"), town.log()])
    assert not is_named_by(erase(town, "7001"))
    assert not is_in_the_store(town)
    stands(town)


def test_a_neighbours_document_and_a_recipient(town, tmp_path):
    roll(town, FIRST)
    town.write("letter.txt", f"The boundary was agreed with {NAME}.")
    town.write("survey.txt", "The lot is 31 feet wide.")
    with pytest.raises(InputError, match="one path"):
        town.correct("2", "area", "21", reason="A letter", evidence=[town.folder / "letter.txt"])
    town.correct("2", "area", "21", reason="A letter", evidence=town.folder / "letter.txt")
    town.correct("3", "area", "31", reason="A survey", evidence=town.folder / "survey.txt")
    town.export(tmp_path / "sent.csv", recipient=f"{SURNAME.title()}'s lawyer")
    town.suppress("1", reason="Request 7")
    letter = town.why("2", "area").decisions[0].evidence[0]
    with pytest.raises(MunimentError, match="withheld"):
        town.evidence(letter.address, tmp_path / "letter")
    erased = erase(town)
    assert erased.destroyed.documents == 1
    assert "lawyer" in erased.receipt
    assert not is_named_by([erased, erase(town)])
    assert not is_in_the_store(town)
    town.bundle("2", "area", file=tmp_path / "proof.zip")
    assert town.verify_bundle(tmp_path / "proof.zip").ok
    stands(town)


@pytest.mark.parametrize(
    ("text", "tells"),
    [("Mrs Muller rang", True), ("the Müllers' fence", True), ("Wu Li rang", True), ("Li rang", False)],
)
def test_a_name_as_people_type_it(text, tells):
    assert TellingWords(["MÜLLER, JO", "LI, WU"]).are_in(text) is tells


def test_a_short_name_leaves_a_neighbours_reason(town):
    roll(town, ['1,"LI, WU",10,', *OTHERS])
    town.correct("2", "area", "21", reason="Wu Li rang")
    town.suppress("1", reason="Request 7")
    assert town.why("2", "area").decisions[0].reason == WITHHELD
    erased = erase(town, reason="Wu Li asked")
    assert "Wu" not in erased.receipt.partition("Reason:")[2].splitlines()[0]
    assert "Wu" not in town.why("2", "area").decisions[0].reason


def test_later_releases_count_no_more_values_than_cells(town):
    roll(town, FIRST)
    erase(town)
    roll(town, FIRST, [*FIRST[:-1], "6,OWNER 6,61,"], [*FIRST[:-1], "6,OWNER 6,62,"])
    counts = town.audit(fields=["owner"]).by_source["roll"]
    assert counts.populated <= counts.cells


def test_one_mend_reaches_what_a_damaged_blob_hid(town, tmp_path):
    roll(town, FIRST)
    town.store_copy(tmp_path / "copy")
    store = Store(objects_at(str(town.folder / ".muniment"), cached=False))
    [ref] = StoreView.at(store).whole.sources
    for address in (store.source(ref.address).tables[0].seal.secrets, ref.address):
        digits = address.removeprefix("sha256:")
        [path] = (town.folder / ".muniment/blobs").glob(f"*/{digits}*")
        path.unlink()
    mended = town.mend([tmp_path / "copy"])
    assert (len(mended.mended), mended.remaining) == (2, [])
