"""What is marked personal, and that tiles, lineage and stored errors give away nothing unasked."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from standin import Layer, Reply

from muniment import Field, InputError
from muniment.infer.personal import named_as_personal
from muniment.project import load, recipes

# A star is on each column that is personal.
HEADERS = [
    "PIN *OWNER1 *OwnerName *OWNERNME2 OWNER_TYPE OwnerOccupied owner_id Ownership homeowner_exemption TOWN",
    "SITE_ADDR CITY ZIP STREET_NAME DISTRICT_NAME NAME postal_code *MAIL_ADDR *mail_zip_code *PSTLADDRES mailed_tot",
    "*TAXPAYER *GRANTOR_1 *GRANTEE *BuyerName *seller BuyerFinancing *ListAgentFullName *C/O mobile_home *Phone",
    "*Propriétaire *prénom *propietario *Eigentümer *Käufer *eigenaar nom_commune Straße straatnaam",
    "*OWNER *ADDR1 *ADDR2 DEED_BOOK SITE_ADDRESS CITY ZIPNUM",
    "Situs *Owner *AddrLn1 *AddrCity *AddrSt *Zip LandVal",
    "PARCEL *Owner Address City",
    "GID NAME_1 NAME_2",
    "*FEE_OWNER ADU_OWNER_REQD *FIDU_NAME *num_tel num_owners",
    "PARCEL *NAME1 *NAME2 *MAILING_ADDRESS",
    "loc_st_nam *primary_ow *street_add *city_state sewer_flow",
    "situs *dra_own_name *dra_address1 *dra_city dra_book dra_state",
    "Площа *Власник *Орендар",
]
ROLL = "PIN,Owner,Zone,Remarks,Reach\n1,Ann Ash,R1,ann@example.org,(802) 555-0101\n2,Bo Birch,R2,none,(802) 555-0102\n"
MARKED = """
[fields]
owner = {{ type = "text", personal = true }}
zone = "text"

[sources.roll]
jurisdiction = "town"
path = "roll.csv"
fields = {{ owner = "Owner", zone = "Zone" }}
{identity}
"""


def personal(town):
    return {name for name, field in load.load(town.folder).fields.items() if field.personal}


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_says_which_columns_are_personal(header):
    starred = {name[1:] for name in header.split() if name.startswith("*")}
    assert named_as_personal(header.replace("*", "").split()) == starred


@pytest.mark.parametrize("options", [[], ["--text"]])
def test_add_marks_names_and_contacts_and_says_so(town, options):
    town.write("roll.csv", ROLL)
    assert "personal   owner, remarks, reach\n" in town.cli("add", "roll.csv", *options).stdout
    assert personal(town) == {"owner", "remarks", "reach"}


@pytest.mark.parametrize(
    ("declared", "marked"),
    [
        ('owner = "text" # kept', True),
        ('owner = { type = "text", required = true } # kept', True),
        ('owner.type = "text" # kept\nother = "text"', True),
        ('other = "text"\n[fields.owner]\ntype = "text" # kept', True),
        ('owner = { type = "text", personal = false } # kept', False),
    ],
)
def test_add_marks_a_field_that_it_joins_unless_the_file_says_otherwise(town, declared, marked):
    town.write("muniment.toml", f"[fields]\n{declared}\n")
    town.write("roll.csv", ROLL)
    owner = town.json("add", "roll.csv")["choices"]["fields"]["owner"]
    assert (owner["joined"], owner["looks_personal"], owner["personal"]) == (True, True, marked)
    assert personal(town) - {"remarks", "reach"} == ({"owner"} if marked else set())
    assert "# kept" in (town.folder / "muniment.toml").read_text()


def test_add_goes_by_cells_where_names_mislead(town):
    given = ["Mark", "Fred", "Maria", "Xu", "Oona", "Ravi", "Ines", "Tove", "Ade", "Kai", "Lior", "Noor"]
    rows = [f"{n},{name} Ash,{name} Ash Road,{'AB'[n % 2]},Firm {n},Firm {n},NH" for n, name in enumerate(given)]
    town.write("roll.csv", "\n".join(["PIN,Label,Road,OWNER_TY_2,Grantor,Copy,mail_state", *rows, ""]))
    town.add("roll.csv", key="PIN")
    assert personal(town) == {"label", "grantor", "copy", "mail_state"}


@pytest.mark.parametrize(("different", "marked"), [(3, set()), (30, {"ownership"})])
def test_add_marks_an_ownership_that_names_owners_and_not_one_that_names_tenures(town, different, marked):
    rows = "".join(f"{n},Holding {n % different}\n" for n in range(30))
    town.cli("add", town.write("sites.csv", f"pin,ownership\n{rows}"), "--key", "pin")
    assert personal(town) == marked


def test_add_marks_people_inside_a_list(town):
    people = ["Mary Ash", "John Birch", "Linda Cole"]
    records = [
        {"pin": f"A{n}", "parties": [{"ownerName": "ACME"}], "held": [name], "uses": [{"name": "Shop", "floors": 2}]}
        for n, name in enumerate(people)
    ]
    town.write("roll.json", json.dumps(records))
    town.cli("add", town.folder / "roll.json")
    assert personal(town) == {"parties", "held"}


@pytest.mark.parametrize("identity", ["key = []", 'entity = "PIN"'])
def test_without_a_key_no_token_can_confirm_a_guess_at_a_personal_or_unmapped_cell(town, identity):
    town.write("muniment.toml", MARKED.format(identity=identity))
    tokens = []
    for roll in (ROLL, ROLL.replace("Ann Ash", "Cy Cole").replace("none", "some")):
        town.write("roll.csv", roll)
        town.build()
        tokens.append(town.sql_rows("SELECT zone_token FROM entities ORDER BY zone").rows)
    assert tokens[0] == tokens[1]
    assert town.sql_rows("SELECT owner FROM entities WHERE zone = 'R1'").rows == [{"owner": "Cy Cole"}]


@pytest.mark.parametrize(
    "identity", ['key = "owner"', 'entity = "Owner"', 'key = { columns = ["PIN", "Owner"], repeats = true }']
)
def test_an_id_that_is_made_from_a_personal_cell_is_refused(town, identity):
    town.write("muniment.toml", MARKED.format(identity=identity))
    town.write("roll.csv", ROLL)
    with pytest.raises(InputError, match='its ids are made from "Owner", which the personal field owner reads'):
        town.build()


def test_so_is_a_records_key(town):
    town.write("muniment.toml", MARKED.format(identity='key = ["PIN", "Owner"]\nentity = "PIN"'))
    town.write("roll.csv", ROLL)
    with pytest.raises(InputError, match='its keys are made from "Owner", which the personal field owner reads'):
        town.build()


def test_twins_are_numbered_neither_by_their_places_nor_by_the_alphabet(town):
    town.write("muniment.toml", MARKED.format(identity='key = { columns = ["PIN"], repeats = true }'))
    names = ["Ash", "Birch", "Cole", "Dunn", "Eady", "Fox"]
    rows = [f"1,{name},R2\n" for name in names]
    numbered = []
    for in_order in (rows, rows[::-1]):
        town.write("roll.csv", "PIN,Owner,Zone\n" + "".join(in_order))
        shutil.rmtree(town.folder / ".muniment", ignore_errors=True)
        town.build()
        numbered.append([name for _, name in sorted(town.column("owner").items())])
    assert numbered[0] == numbered[1] != names


def test_add_finds_the_header_below_the_placeholders_of_pandas(town):
    town.write("roll.csv", "Unnamed: 0,Unnamed: 1,Unnamed: 2\npin,owner,value\n1,Ann Ash,10\n2,Bo Birch,20\n")
    town.add("roll.csv", key=[])
    assert personal(town) == {"owner"}
    assert sorted(town.column("value").values()) == ["10", "20"]


def test_add_takes_a_personal_key_only_when_told(town):
    town.write("roll.csv", "Owner,Zone\nAnn Ash,R1\nBo Birch,R1\nCy Cedar,R1\n")
    with pytest.raises(InputError, match=r"Owner: 3 distinct .*looks personal"):
        town.add("roll.csv")
    assert "looks personal, but is in the key" in town.cli("add", "roll.csv", "--key", "Owner").stdout


@pytest.mark.parametrize("name", recipes.names())
def test_no_recipe_maps_a_personal_column_to_an_unmarked_field(name):
    url = "http://127.0.0.1/arcgis/rest/services/a/FeatureServer/0" if name == "arcgis_sales" else None
    project = load.parse(recipes.with_recipe("", name, url, "j", None))
    for source in project.sources.values():
        for field, rule in source.fields.items():
            declared = project.fields_by_kind[source.kind][field]
            assert declared.personal or not named_as_personal([str(getattr(rule, "column", rule))])


def test_marking_changes_no_token_and_the_build_says_what_changed(town):
    town.roll("id,zone\n1,R1\n2,R2\n").build()
    tokens = town.tokens("zone")
    town.edit('zone = "text"', 'zone = { type = "text", personal = true }')
    town.edit('key = "id"', 'key = "id"\npublic = true')
    said = "The field zone becomes personal.\nThe source roll becomes public.\n"
    assert said in town.cli("build", "--plan").stdout
    assert said in town.cli("build").stdout
    assert town.tokens("zone") == tokens
    town.edit("personal = true", "personal = false")
    assert town.build().privacy == ["The field zone stops being personal."]
    assert town.tokens("zone") == tokens and town.verify().ok


def test_a_worker_keeps_the_projects_marks_and_a_build_keeps_the_workers(town):
    town.roll("id,zone\n1,R1\n", fields='zone = "text"\nowner = { type = "text", personal = true }\nagent = "text"')
    town.build()

    def work(agent):
        with town.run() as run:
            source = run.source("site", jurisdiction="j", fields={"owner": "O", "agent": agent})
            record = source.capture(b"page").record("1", {"O": "Ann", "A": "Bo"}, line=1)
            tokens = record.stamp("owner", "Ann"), record.stamp("agent", "Bo")
        town.build()
        view = town._workspace.view()
        return tokens, {name for name, field in view.fields.items() if field.personal}, view.source("site").definition

    tokens, marked, definition = work("A")
    assert (marked, definition.personal) == ({"owner"}, ("owner",))
    for agent in (Field("A", personal=True), "A"):
        again, marked, definition = work(agent)
        assert (again, marked, definition.personal) == (tokens, {"owner", "agent"}, ("agent", "owner"))
    assert work(Field("A", personal=False))[:2] == (tokens, {"owner"})
    assert town.verify().ok


def test_a_workers_raw_source_holds_no_cell_that_its_row_does_not_deliver(town):
    fields = {"zone": "Z", "agent": "A", "owner": Field("O", personal=True), "is_trust": "O"}
    with town.run() as run:
        page = run.source("site", jurisdiction="j", fields=fields).capture(b"page")
        record = page.record("1", {"Z": "R1", "A": "AGENTMARK", "O": "OWNERMARK"}, line=1)
        record.stamp("zone", "R1")
        record.stamp("agent", None)
        record.stamp("is_trust", "no")
        assert json.loads(record.raw_source) == {"Z": "R1"}
        record.stamp("owner", "OWNERMARK")
        assert json.loads(record.raw_source) == {"Z": "R1", "O": "OWNERMARK"}


def all_of(archive):
    """Every byte of an MBTiles, and of each tile unpacked."""
    with closing(sqlite3.connect(archive)) as db:
        tiles = [data for (data,) in db.execute("SELECT tile_data FROM tiles")]
    return archive.read_bytes() + b"".join(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data for data in tiles)


def test_tiles_hold_only_what_was_named_and_lose_a_field_that_becomes_personal(town):
    town.roll(
        "id,zone,owner,shape\n1,ZONEMARK,OWNERMARK,POINT (-72 43)\n",
        fields='zone = "text"\nowner = "text"\nshape = "geometry"',
        mapping='zone = "zone"\nowner = "owner"\nshape = { from = "shape", crs = "EPSG:4326" }',
    ).build()
    archive = town.folder / "lots.mbtiles"
    assert town.tiles_build("lots", archive, zoom=12).fields == []
    assert b"j/1" in all_of(archive) and b"MARK" not in all_of(archive)
    town.tiles_build("lots", fields=["zone", "owner"])
    assert b"OWNERMARK" in all_of(archive)

    town.edit('owner = "text"', 'owner = { type = "text", personal = true }')
    town.build()
    assert "now personal (owner)" in town.tiles_stale("lots").warnings[0]
    assert "Left out as personal: owner." in town.cli("tiles", "build", "lots").stdout
    assert b"ZONEMARK" in all_of(archive) and b"OWNERMARK" not in all_of(archive)

    town.tiles_build("lots", fields=["zone", "owner"])
    assert town.tiles_build("lots").fields == ["zone", "owner"]


def exported(town, *options):
    town.cli("export", town.folder / "out.json", "--format", *options)
    return (town.folder / "out.json").read_text()


def test_prov_and_openlineage_hold_no_cell_that_was_not_asked_about(town):
    town.roll(
        "id,zone,owner,note\n1,R1,OWNERMARK,NOTEMARK\n2,OTHERMARK,MASKEDMARK,x\n3,R3,THIRDMARK,y\n",
        fields="""zone = "text"
            owner = { type = "text", personal = true }
            trust = { type = "boolean", derive = "owner LIKE '%TRUST'" }
            pair = { type = "integer", derive = "length(owner || zone)", across = true }
            city = "boolean" """,
        mapping="""zone = "zone"
            owner = { from = "owner", null = ["MASKEDMARK"] }
            city = { sql = "owner = 'CITY'" }""",
        settings='link = "https://roll.example/{key}?name={owner}"',
    ).build()
    whole = exported(town, "prov", "--of", "1")
    assert "MARK" not in whole and "R1" in whole and town.why("1", "zone").token in whole
    assert not [field for field in ("owner", "trust", "city") if town.why("1", field).token[-64:] in whole]
    for asked in (["1", "--field", "owner"], [town.why("1", "owner").token]):
        own = exported(town, "prov", "--of", *asked)
        assert "OWNERMARK" in own and town.why("1", "owner").token in own and "MARK" not in own.replace("OWNERMARK", "")

    town.correct("1", "owner", "FIXEDMARK", reason="REASONMARK")
    assert "MARK" not in exported(town, "prov", "--of", "1")
    assert "REASONMARK" in exported(town, "prov", "--of", "1", "--field", "owner")
    rows = "1,zone,R9,R1,NOTEMARK\n3,owner,ROWMARK,THIRDMARK,NOTEMARK\n"
    table = town.write("fixes.csv", "entity,field,value,expected,note\n" + rows)
    town.cli("correct", "--table", table, "--reason", "A survey")
    whole = exported(town, "prov", "--of", "1")
    assert "MARK" not in whole and "R9" in whole
    town.export(town.folder / "all.csv")
    events = exported(town, "openlineage")
    assert "MARK" not in events and '"owner"' in events


def test_prov_withholds_both_sides_of_a_match_by_a_personal_address(town):
    town.roll(
        "id,post\n1,12 POSTMARK ST\n",
        fields='post = { type = "text", personal = true }\nzone = "text"',
        mapping='post = "post"',
    )
    town.write("more.csv", "at,zone\n12 POSTMARK ST,R1\n")
    more = """[sources.more]
        path = "more.csv"
        jurisdiction = "j"
        key = "at"
        address = { from = "at", to = "post" }
        fields = { zone = "zone" }
        """
    town.edit("[sources.roll.fields]", more + "[sources.roll.fields]")
    town.build()
    assert "POSTMARK" in repr(town.why("1", "zone"))
    document = exported(town, "prov", "--of", "1")
    assert "R1" in document and "postmark" not in document.lower()


def service(town, server):
    server.routes["/0"] = Layer([{"id": f"p{number}", "zone": "R1", "owner": "x"} for number in range(4)], cap=2)
    settings = f"""arcgis = "{server.url}/FeatureServer/0"
        filter = "owner <> 'FILTERMARK'"
        token_env = "LAYER_TOKEN"
        requests_per_second = 1000"""
    town.roll("", settings=settings).edit('path = "roll.csv"', "")
    town.build()


def test_prov_holds_no_request_for_a_page(town, server, monkeypatch):
    monkeypatch.setenv("LAYER_TOKEN", "TOKENMARK")
    service(town, server)
    request = town.why("p3", "zone").file.url
    assert "FILTERMARK" in request and "OBJECTID" in request
    document = exported(town, "prov", "--of", "p3")
    assert "MARK" not in document + exported(town, "openlineage") and "OBJECTID" not in document
    assert town.why("p3", "zone").link in document


def test_an_attempt_keeps_a_servers_status_and_not_its_words(town, server, monkeypatch):
    monkeypatch.setenv("LAYER_TOKEN", "TOKENMARK")
    service(town, server)
    server.interfere = lambda request: Reply({"error": {"code": 400, "message": "Cannot convert 'CELLMARK' to int"}})
    assert "CELLMARK" in town.cli("build", "--refresh", status=3).stdout
    stored = "".join(path.read_text() for path in town.files() if "attempts" in path.parts)
    assert "answered 400" in stored and "MARK" not in stored


@pytest.mark.parametrize(
    ("name", "sound", "broken"),
    [
        ("a.json", '[{"id": 1, "zone": "R1"}]', '[{"id": 1, "zone": "R1", "owner": "Ann "CELLMARK" Ash"}]'),
        ("a.jsonl", '{"id": 1, "zone": "R1"}\n', '{"id": 1, "zone": "R1", "owner": CELLMARK}\n'),
        ("a.csv", "id,zone,owner\n1,R1,x\n", 'id,zone,owner\n1,R1,"CELLMARK\n2,R2,CELLMARK\n'),
        ("a.csv", "id,zone,owner\n1,R1,x\n", "1,R1,CELLMARK\n2,R2,CELLMARK\n"),
    ],
)
def test_why_a_file_is_held_quotes_no_unmapped_cell(town, name, sound, broken):
    town.roll(sound, name=name).build()
    town.write(name, broken)
    held = town.json("build", status=3)["held"]
    assert held[0]["reasons"] and "MARK" not in json.dumps(held) + repr(town.status())
