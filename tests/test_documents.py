"""PDFs, listing pages and fixed-width rolls."""

import hashlib

import pytest
from samples import listing, pdf
from standin import Reply

from muniment import InputError

PATTERN = r"pattern = 'Lot (?P<id>\d+) is zoned (?P<zone>\w+)'"


def test_a_passage_is_located_by_page_and_box(town):
    data = pdf(["Preamble"], [], ["Lot 1 is zoned R1.", "Whereas Lot 2 is", "zoned C2."])
    assert "pages without text, which were not read: 2" in town.roll(data, settings=PATTERN).build().warnings[0]
    answer = town.why("2", "zone")
    assert (answer.value, answer.locator["page"], answer.capture.address[7:]) == (
        "C2",
        3,
        hashlib.sha256(data).hexdigest(),
    )
    left, bottom, _, top = map(int, answer.locator["box"].split())
    assert (left, bottom, top) == pytest.approx((109, 660, 669), abs=2)
    assert town.replay(answer.token).ok


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (pdf([], []), PATTERN, "roll.csv: it is a scan without text"),
        (pdf(["Nothing here"]), PATTERN, "matches nothing"),
        (pdf(["Lot 1 is zoned R1"])[:200], PATTERN, "cannot be opened"),
        (pdf(["Lot 1"]), "", "Give the source a `pattern`"),
        (pdf(["Lot 1"]), "pattern = 'Lot (.)'", "no named group"),
    ],
    ids=range(5),
)
def test_a_pdf_that_gives_no_records_says_why(town, data, settings, message):
    with pytest.raises(InputError, match=message):
        town.roll(data, settings=settings).build()


def test_the_ordinance(town, shared):
    pattern = (
        r"CRAFTS SECTION FROM MIXED-\s*USE \d \(\s*(?P<old>MX\d)\) DISTRICT TO MIXED-\s*USE \d \(\s*(?P<new>MX\d)\)"
    )
    path = shared / "data/pdf/coral_gables_ordinance_2024-19.pdf"
    town.cli("add", path, "--pattern", rf"BLOCK (?P<block>\d+), {pattern}", "--key", "block", "--jurisdiction", "j")
    fields = town.show("29").fields
    assert [(fields[name].value, fields[name].locator["page"]) for name in ("old", "new")] == [("MX1", 1), ("MX3", 1)]
    assert town.replay_all().ok


AGENT = {
    "@id": "#agent",
    "@type": "RealEstateAgent",
    "name": "Creek Realty",
    "telephone": "555-0100",
    "address": "1 Office Park",
}
HOUSE = {
    "@type": "House",
    "address": {"streetAddress": "10 Mill St"},
    "floorSize": {"value": 1076.39, "unitCode": "FTK"},
}
OFFER = {
    "@type": "Offer",
    "price": "529000.00",
    "priceCurrency": "USD",
    "availability": "https://schema.org/InStock",
    "seller": {"@id": "#agent"},
}
FIELDS = (
    'price = { type = "decimal", unit = "USD" }\narea = { type = "decimal", unit = "m^2", places = 0 }\nabout = "text"'
)
MAPPING = """
price = { from = "price", unit = { from = "currency" } }
area = { from = "floor_size", unit = { from = "floor_size_unit" } }
about = { sql = "concat_ws('|', street, status, contact_name, contact_phone)" }
"""


@pytest.mark.parametrize(
    "documents",
    [
        [AGENT, OFFER | {"itemOffered": HOUSE}],
        [{"@graph": [AGENT, HOUSE | {"offers": [OFFER]}]}],
        [
            [
                AGENT | {"makesOffer": {"@id": "#o"}},
                {"@type": "RealEstateListing", "mainEntity": HOUSE, "offers": OFFER | {"@id": "#o"}},
            ]
        ],
    ],
)
def test_an_offer_is_a_record_wherever_the_page_puts_it(town, documents):
    town.roll(listing(*documents), FIELDS, MAPPING).edit('key = "id"', 'key = "url"')
    town.build()
    values = [answer.value for answer in town.show("j/https://homes.example/1").fields.values()]
    assert values == ["529000", "100", "10 Mill St|InStock|Creek Realty|555-0100"]


def test_pages_in_a_folder_or_at_addresses_are_one_capture(town, server):
    pages = {
        name: listing(OFFER | {"sku": name, "price": price, "itemOffered": HOUSE})
        for name, price in (("a", 1), ("b", 2))
    }
    for name, data in pages.items():
        town.write(f"saved/{name}.html", data)
        server.routes[f"/homes/{name}"] = Reply(data, headers={"Content-Type": "text/html"})
    town.roll(b"", FIELDS, MAPPING).edit('key = "id"', 'key = "identifier"')
    for place in ('path = "saved"', f'url = ["{server.url}/homes/a", "{server.url}/homes/b"]'):
        town.edit('path = "saved"' if "url" in place else 'path = "roll.csv"', place)
        town.build()
        assert (town.column("price"), town.replay_all().ok) == ({"a": "1", "b": "2"}, True)
    town.evidence(town.why("b", "price").token, town.folder / "page")
    assert (town.folder / "page").read_bytes() == pages["b"]
    server.routes["/homes/b"] = Reply(listing(OFFER | {"sku": "b", "price": 3}), headers={"Content-Type": "text/html"})
    town.build(refresh=True)
    assert town.why("b", "price").file.canonical_url == "https://homes.example/1"
    server.routes["/homes/b"] = Reply(listing(AGENT), headers={"Content-Type": "text/html"})
    town.build(refresh=True)
    assert (town.column("price"), town.replay_all().ok) == ({"a": "1"}, True)
    server.routes["/homes/b"] = Reply(b"<html>Gone</html>", headers={"Content-Type": "text/html"})
    town.build(refresh=True)
    assert [item.reason for item in town.quarantine().items] == ["it is a web page without a schema.org offer"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_fixed_width(town, encoding):
    text = "ROLL 2024\r\n001Peña  R1 \r\n\r\n002Oak\r\n003\tElm  R3\r\n\x1a"
    settings = "skip_lines = 1\nlayout = { id = [1, 3], owner = [4, 9], zone = [10, 12] }"
    town.roll(
        text.encode(encoding), 'zone = "text"\nowner = "text"', 'zone = "zone"\nowner = "owner"', settings
    ).build()
    assert (town.column("owner"), town.column("zone")) == ({"001": "Peña", "002": "Oak"}, {"001": "R1", "002": None})
    assert (town.why("002", "owner").locator, town.quarantine().items[0].locator) == ({"line": 4}, {"line": 5})
    assert town.replay_all().ok
