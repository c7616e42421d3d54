"""No command and no route shows a suppressed name. Both lists come from the product, so a new one has to be added."""

import inspect
import re
import shlex
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner
from conftest import Town
from fastapi.testclient import TestClient
from people import NAME, NEIGHBOUR, SURNAME, names_the_person, roll, small_town, unpacked, whole_town
from standin import Server

from muniment.cli import app
from muniment.deliver.views import VIEWS
from muniment.web.app import ROUTERS, explorer

ASKED = {
    "build": ["--plan"],
    "impact": ["roll.owner"],
    "status": [""],
    "deliveries": [""],
    "sources": ["--check"],
    "export": [f"out/a.{ending}" for ending in ("csv", "parquet")]
    + ["out/b.csv --known-at 1 --as-of 2024-06-01", "out/d.csv --kind sale"]
    + [
        "out/e.json --format prov --of 1 --field owner --field label --field area",
        "out/f.json --format prov --of {old}",
    ],
    "sql": [f"'FROM {name}'" for name in VIEWS],
    "attest": ["guess.csv --key id --jurisdiction j -o out/graded.csv"],
    "why": ["1 owner", "1 born", "1 area", "1 address", "D1 buyer", "{old}", "{across}", "{corrected}", "{sale}"],
    "show": ["1", "D1", "1 --known-at 1 --as-of 2024-06-01"],
    "search": ["elm", "{old}"],
    "history": ["1", "D1"],
    "diff": ["1 4", "roll#3"],
    "conflicts": ["--other-records"],
    "quarantine": [""],
    "review": [""],
    "log": [""],
    "verify": [""],
    "replay": ["{old}", "{area}", "--sample 40"],
    "audit": ["guess.csv --field owner"],
    "bundle": [
        "1 area -o out/a.zip",
        "1 owner -o out/b.zip",
        "1 address -o out/c.zip",
        "{old} -o out/d.zip",
        "2 area --whole-files -o out/e.zip",
        "--delivery {delivery} owner area -o out/f.zip",
    ],
    "evidence": [
        "{old} -o out/a",
        "{area} -o out/b",
        "lots#1 -o out/c",
        "service#1 -o out/d",
        "worker#1 -o out/e",
        "roll#3 -o out/f",
        "{document} -o out/g",
    ],
    "correct": ["1 owner X --expect Y --reason r"],
    "withdraw": ["roll#2 --plan --reason r"],
}
ELSEWHERE = {"publish", "backfill", "tiles", "serve", "suppress", "erase"}
"""They have tests of their own."""
WITHOUT_VALUES = {"demo", "add", "recipes", "stamp", "checkpoint", "store", "key", "mend", "retain", "dismiss", "hold"}
WITHOUT_VALUES |= {"accept", "match", "unmatch", "merge", "split", "revert", "purge"}
"""They take values in, or they print only ids and counts."""


@pytest.fixture(scope="module")
def suppressed(tmp_path_factory):
    """The town after the suppression, with a held release, and tokens and names from before."""
    with closing(Server()) as server:
        town = whole_town(Town(tmp_path_factory.mktemp("people")), server)
        known = {
            "old": town.why("1", "owner", as_of="2024-06-01", known_at=1).token,
            "across": town.why("1", "label").token,
            "corrected": town.why("1", "owner").token,
            "sale": town.why("D1", "buyer").token,
            "area": town.why("1", "area", known_at=1).token,
            "other": town.why("2", "owner", as_of="2024-06-01", known_at=1).token,
            "document": town.why("1", "address").decisions[0].evidence[0].address,
            "delivery": town.export(town.folder / "before.csv").delivery,
        }
        town.write("guess.csv", f"jurisdiction,entity,id,owner,owner_token\nj,1,1,SMITH,{known['old']}\n")
        town.write("roll_2026.csv", roll(f"{NAME} TRUST").split(b"\r\n2,")[0])
        town.edit('"roll_2025.csv"', '"roll_2025.csv", 2026-01-01 = "roll_2026.csv"')
        assert town.build().held
        town.suppress("1", reason=f"Judge {SURNAME.title()} asked")
        town.edit('"upper(owner)"', '"lower(owner)"')
        (town.folder / "out").mkdir()
        yield town, known


def test_every_command_is_accounted_for():
    assert set(app.commands) == ASKED.keys() | ELSEWHERE | WITHOUT_VALUES


@pytest.mark.parametrize("command", ASKED)
def test_no_command_shows_the_name_or_its_tokens(suppressed, command, monkeypatch):
    town, known = suppressed
    monkeypatch.chdir(town.folder)
    for line in ASKED[command]:
        words = [command, *shlex.split(line.format(**known)), "--json"]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        is_refused = "error: " in result.output or "Usage: " in result.output
        assert not is_refused or "withheld" in result.output, result.output
        outputs = [result.output.encode()]
        for path in (town.folder / "out").iterdir():
            outputs.append(unpacked(path.read_bytes()))
            path.unlink()
        assert not any(map(names_the_person, outputs)), line
        secret = [known[name] for name in ("old", "across", "corrected", "sale") if f"{{{name}}}" not in line]
        assert not [token for token in secret for output in outputs if token.encode() in output], line


def requests_to(route, values):
    """A request for each value of the parameter that has most."""
    values = values | {"by": ["sale.parcel" if "referrers" in route.path else "value"]}
    parameters = [name for name in inspect.signature(route.endpoint).parameters if name in values]
    for turn in range(max([len(values[name]) for name in parameters], default=1)):
        given = {name: values[name][turn % len(values[name])] for name in parameters}
        path = re.sub(r"\{(\w+)[^}]*\}", lambda found, given=given: str(given.pop(found[1])), route.path)
        yield path, given


def test_no_route_shows_the_name_even_to_one_who_is_shown_everything(suppressed):
    town, known = suppressed
    values = {
        "entity": ["j/1"],
        "subject": ["j/1"],
        "field": ["owner"],
        "token": [known["old"], known["area"]],
        "q": ["elm"],
        "run": [3],
        "tileset": ["-"],
        **dict.fromkeys(("z", "x", "y", "zoom"), (0,)),
    }
    client, statuses = TestClient(explorer(town, show_everything_to="anyone")), set()
    for route in (route for router in ROUTERS for route in router.routes):
        for path, parameters in requests_to(route, values):
            reply = client.get(path, params=parameters)
            statuses.add(reply.status_code)
            assert reply.status_code < 500 and not names_the_person(reply.content), reply.url
    assert {200, 403} <= statuses
    assert "(withheld)" in client.get("/v/owner/j/1").text
    assert NEIGHBOUR in client.get(f"/t/{known['other']}").text


def test_the_next_tile_build_removes_it(town):
    small_town(town).build()
    archive = town.folder / "lots.mbtiles"

    def tiles():
        with closing(sqlite3.connect(archive)) as db:
            return b"".join(unpacked(data) for (data,) in db.execute("SELECT tile_data FROM tiles"))

    town.tiles_build("lots", archive, fields=["owner", "born"], zoom="14")
    assert names_the_person(tiles())
    [carrier] = town.suppress("1", reason="Asked").carriers
    assert (carrier.kind, carrier.target) == ("tiles", "lots.mbtiles")
    client = TestClient(explorer(town, show_everything_to="anyone"))
    assert client.get("/api/tiles/lots/14/8192/8191").status_code == 404
    town.tiles_build("lots")
    assert not names_the_person(tiles()) and b"(withheld)" in tiles() and NEIGHBOUR.encode() in tiles()
    assert client.get("/api/tiles/lots/14/8192/8191").status_code == 200
    assert town.tiles_build("lots").run is None
