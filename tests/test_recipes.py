"""Every recipe, end to end, against a stand-in that has the county's column names."""

import re
import tomllib

import pytest
from samples import delimited
from standin import Dataset, Layer

from muniment import Project

SHAPE = {"rings": [[[-80, 30], [-80, 30.001], [-79.999, 30], [-80, 30]]]}
SALES = "SELECT parcel, sold, price FROM entities ORDER BY sold"
DAY = 1_710_392_400_000
# A name alone is a text column. After = comes a number, or @ for an Esri date.
COLUMNS = {
    "64uk-42ks": "bbl:1000010010.00000000 address zipcode zonedist1 landuse:01 lotarea:31260.00000 bldgarea:0 yearbuilt:1900.00000 unitsres=2 unitstotal=3 assessland=5 assesstot=9 latitude=40.7 longitude=-74.125",
    "EXTR_Parcel": "Major:123 Minor:45 CurrentZoning PresentUse SqFtLot:5000",
    "EXTR_ResBldg": "Major:000123 Minor:0045 BldgNbr:1 NbrLivingUnits:1 SqFtTotLiving:1800 YrBuilt:1950 Address BuildingNumber:12 Fraction: DirectionPrefix:NE StreetName:ELM StreetType:ST DirectionSuffix: ZipCode:98115",
    "EXTR_RPAcct_NoName": "AcctNbr:000123004507 BillYr:2025 Major:000123 Minor:0045 ApprLandVal:100 ApprImpsVal:200",
    "EXTR_RPSale": "ExciseTaxNbr:1 Major:123 Minor:45 DocumentDate:03/04/2024 SalePrice:500",
    "pabr-t5kh": "pin:01023000040000 year=2024 class zip_code lat=41.8 lon=-87.6",
    "3723-97qp": "pin:1023000040000 year:2024.0 prop_address_full prop_address_city_name prop_address_zipcode_1",
    "uzyt-m557": "pin:01023000040000 year=2024 certified_land=1 certified_tot=3",
    "x54s-btds": "pin:01023000040000 year=2024 card=1 pin_num_cards=1 char_hbath=1 char_yrblt=1950 char_bldg_sf=900 char_land_sf=3000 char_beds=2 char_fbath=1",
    "Parcel_Features": "PARCELID SITEADDRESS ZIPCD ACRES=0.125 CLASSDSCRP SALEDATE=@ SALEPRICE=5 RESFLRAREA_AG=900 RESYRBLT=1950 BEDRMS=2 BATHS=1 HBATHS=1 LNDVALUEBASE=1 BLDVALUEBASE=2 TOTVALUEBASE=3",
    "MD_ComparableSales": "FOLIO:0101000000020 TRUE_SITE_ADDR TRUE_SITE_CITY TRUE_SITE_ZIP_CODE DOR_DESC PRIMARY_ZONE BUILDING_HEATED_AREA=900 LOT_SIZE=3000 YEAR_BUILT=1950 LAND_VAL_CUR=1 BUILDING_VAL_CUR=2 TOTAL_VAL_CUR=3 ASSESSED_VAL_CUR=2 DOS_1:20100304 DOS_2:20210506 DOS_3:19990101 PRICE_1=100 PRICE_2=300 PRICE_3=50",
    "Property/Parcels": "REID SITE_ADDRESS CITY_DECODE ZIPNUM DEED_ACRES=1.5 DEED_DATE=@ LAND_VAL=1 BLDG_VAL=2 TOTAL_VALUE_ASSD=3 HEATEDAREA=900 YEAR_BUILT=1950 TOTSALPRICE=5 SALE_DATE=@ TYPE_USE_DECODE TOTUNITS=1",
    "TADParcels": "ACCOUNT:00000051 SITUS_ADDR CITY ZIPCODE LAND_SQFT=3000 LAND_VALUE=1 IMPR_VALUE=2 TOTAL_VALU=3 APPRAISEDV=2 LIVING_ARE=900 YEAR_BUILT=1950 BEDROOMS=2 BATHROOMS=1.5 DEED_DATE=@",
    "services/Parcels/MapServer": "PropID=101 Situs LandVal=1 ImprVal=2 TotVal=3 PropUse Acres=0.5 YrBlt:1950",
    "Tax_Parcels_2025": "ParcelID Address LUCode LivUnits=1 LandAcres=0.5 TotAssess=3 LandAssess=1 ImprAssess=2 TotAppr=8 LandAppr=3 ImprAppr=5",
    "Parcels_SaltLake_LIR": "PARCEL_ID PARCEL_ADD PARCEL_CITY PARCEL_ACRES=0.5 PROP_CLASS TOTAL_MKT_VALUE=3 LAND_MKT_VALUE=1 BLDG_SQFT=900 BUILT_YR=1950",
    "Hosted/Parcels": "apn situs_address=12 situs_fraction:1/2 situs_pre_dir:N situs_street:ELM situs_suffix:ST situs_post_dir: situs_suite:4 situs_community situs_zip asr_land=1 asr_impr=2 asr_total=3 acreage=0.5 total_lvg_area=900 bedrooms:003 unitqty=1 asr_landuse docdate:031424",
    "AnySales": "PARCEL_ID SALE_DATE=@ SALE_PRICE=5",
}  # fmt: skip


def row_of(columns):
    cells = [re.fullmatch(r"(\w+)([:=]?)(.*)", word).groups() for word in columns.split()]
    row = {
        name: text if mark == ":" else f"a {name}" if not mark else DAY if text == "@" else float(text)
        for name, mark, text in cells
    }
    return {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in row.items()}


def county(town, server, recipe):
    for piece, columns in COLUMNS.items():
        row = row_of(columns)
        if piece.startswith("EXTR"):
            town.write(f"{piece}.csv", delimited([row, row.values()]))
        elif re.fullmatch(r"\w{4}-\w{4}", piece):
            server.routes[piece] = Dataset([row])
        else:
            server.routes[piece] = Layer(
                [row | {"geometry": SHAPE}], types={name: "Date" for name in row if row[name] == DAY}
            )
    template = [f"{server.url}/AnySales/FeatureServer/0", "--jurisdiction", "j"] if recipe == "arcgis_sales" else []
    town.cli("add", "--recipe", recipe, "--mirror", server.url, *template)
    assert server.requests == []
    town.write(
        "muniment.toml",
        re.sub(
            r"\n(arcgis|socrata) =", r"\nrequests_per_second = 2000\g<0>", (town.folder / "muniment.toml").read_text()
        ),
    )
    sources = tomllib.loads((town.folder / "muniment.toml").read_text())["sources"].values()
    assert all(source.get("arcgis", source.get("socrata", server.url)).startswith(server.url) for source in sources)
    return town


@pytest.mark.parametrize("recipe", [recipe.name for recipe in Project().recipes().recipes])
def test_every_recipe_builds_with_all_of_its_fields(town, server, recipe):
    built = county(town, server, recipe).json("build")
    assert (built["warnings"], town.quarantine().count) == ([], 0)
    if recipe == "arcgis_sales":  # it has no parcels
        town.write("roll.csv", "PARCEL_ID\na PARCEL_ID\n")
        town.add("roll.csv")
    entities = town.sql("FROM entities")["entity"].to_pylist()
    assert len(entities) == (2 if recipe == "king_wa" else 1)  # its parcel, and its tax account
    answers = {name: one for entity in entities for name, one in town.show(entity).fields.items() if one.value}
    [fields] = [one.fields for one in town.recipes().recipes if one.name == recipe]
    assert set(fields) - set(answers) == ({"floor_area"} if recipe == "nyc_pluto" else set())
    assert all(answer.link or answer.over for name, answer in answers.items() if name != "parcel_id")
    assert {source["check"] for source in town.json("sources", "--check")["sources"]} == {"passed"}
    assert town.replay_all().ok


def test_the_recipes_that_are_promised(town):
    names = "arcgis_sales bexar_tx cook_il franklin_oh fulton_ga king_wa miami_dade nyc_pluto saltlake_ut sandiego_ca tarrant_tx wake_nc"
    assert [recipe["name"] for recipe in town.json("recipes")["recipes"]] == names.split()
    assert "Did you mean" in town.cli("add", "--recipe", "wake", status=2).stderr
    assert "template" in town.cli("add", "--recipe", "arcgis_sales", status=2).stderr


def sales(town):
    return [list(row.values()) for row in town.of_kind("sale").sql_rows(SALES).rows]


@pytest.mark.parametrize(
    ("recipe", "parcel", "day", "price"),
    [
        ("wake_nc", "a REID", "2024-03-14", "5"),
        ("franklin_oh", "a PARCELID", "2024-03-14", "5"),
        ("king_wa", "0001230045", "2024-03-04", "500"),
    ],
)
def test_a_sale_is_an_entity_that_gives_its_parcel_a_last_sale(town, server, recipe, parcel, day, price):
    county(town, server, recipe).build()
    assert (sales(town), len(server.pages()) <= 1) == ([[parcel, day, price]], True)
    assert [town.why(parcel, name).value for name in ("sale_date", "sale_price")] == [day, price]


def test_a_project_whose_sources_state_a_sale_price_keeps_it(town, server):
    town.write("roll.csv", "PIN,sale_price\n7,100\n")
    town.add("roll.csv")
    county(town, server, "wake_nc").build()
    assert (town.why("7", "sale_price").value, town.why("a REID", "last_sale_price").value) == ("100", "5")


def test_three_sale_slots_are_fetched_once_and_the_newest_wins(town, server):
    county(town, server, "miami_dade").build()
    assert [sale[1:] for sale in sales(town)] == [["1999-01-01", "50"], ["2010-03-04", "100"], ["2021-05-06", "300"]]
    assert (town.why("0101000000020", "sale_price").value, len(server.pages())) == ("300", 1)
    assert [town.why("0101000000020", name).value for name in ("market_value", "assessed_value")] == ["3", "2"]


def test_joined_extracts_name_their_own_file(town, server):
    county(town, server, "king_wa").build()
    fields = town.show("0001230045").fields
    assert [fields[name].capture.name for name in ("zoning", "year_built")] == ["EXTR_Parcel.csv", "EXTR_ResBldg.csv"]


def test_sources_check_finds_a_renamed_column_and_writes_nothing(town, server):
    county(town, server, "wake_nc")
    assert town.json("sources", "--check", status=3)["sources"][0]["last_capture"] is None
    town.build()
    files, asked = town.files(), len(server.requests)
    assert "wake_nc" in town.cli("sources").stdout
    assert len(server.requests) == asked
    next(f for f in server.routes["Property/Parcels"].metadata["fields"] if f["name"] == "HEATEDAREA")["name"] = (
        "HEATED_AREA"
    )
    screen = town.cli("sources", "--check", status=1).stdout
    assert ('"HEATEDAREA". Did you mean "HEATED_AREA"' in screen, "lin:" in screen, town.files()) == (True, True, files)


@pytest.mark.parametrize(
    ("recipe", "layer", "change", "field", "value"),
    [
        ("sandiego_ca", "Hosted/Parcels", "docdate = '061567'", "deed_date", "1967-06-15"),
        ("sandiego_ca", "Hosted/Parcels", "docdate = '11205'", "deed_date", "2005-01-12"),
        ("sandiego_ca", "Hosted/Parcels", "docdate = '000000'", "deed_date", None),
        ("sandiego_ca", "Hosted/Parcels", "acreage = 0.0", "lot_area", None),
        ("sandiego_ca", "Hosted/Parcels", "situs_post_dir = ' '", "address", "12 1/2 N ELM ST #4"),
        ("sandiego_ca", "Hosted/Parcels", "situs_fraction = NULL, situs_suite = ''", "address", "12 N ELM ST"),
        ("sandiego_ca", "Hosted/Parcels", "situs_address = 0", "address", None),
        ("sandiego_ca", "Hosted/Parcels", "total_lvg_area = 99999", "floor_area", None),
        ("sandiego_ca", "Hosted/Parcels", "bedrooms = '000'", "bedrooms", None),
        ("tarrant_tx", "TADParcels", "BEDROOMS = 0", "bedrooms", None),
        ("tarrant_tx", "TADParcels", "BATHROOMS = 0.0", "bathrooms", None),
        ("tarrant_tx", "TADParcels", "IMPR_VALUE = 0", "market_improvement_value", "0"),
        ("tarrant_tx", "TADParcels", "IMPR_VALUE = 0, TOTAL_VALU = 0", "market_improvement_value", None),
        ("franklin_oh", "Parcel_Features", "BATHS = 2", "bathrooms", "2.5"),
        ("franklin_oh", "Parcel_Features", "BATHS = 0, HBATHS = NULL", "bathrooms", None),
        ("nyc_pluto", "64uk-42ks", "unitsres = 0", "units", "0"),
        ("cook_il", "x54s-btds", "pin_num_cards = 2", "floor_area", None),
        ("cook_il", "x54s-btds", "char_fbath = 2", "bathrooms", "2.5"),
        ("miami_dade", "MD_ComparableSales", "TRUE_SITE_ZIP_CODE = '33101-0000'", "postal_code", "33101"),
        ("miami_dade", "MD_ComparableSales", "YEAR_BUILT = 9999", "year_built", None),
        (
            "miami_dade",
            "MD_ComparableSales",
            "LAND_VAL_CUR = 0, BUILDING_VAL_CUR = 0",
            "market_improvement_value",
            None,
        ),
        ("miami_dade", "MD_ComparableSales", "DOS_2 = DOS_1, DOS_3 = '00000000', PRICE_1 = 900", "sale_price", "900"),
    ],
)
def test_recipes_read_the_placeholders_and_short_forms_of_rolls(town, server, recipe, layer, change, field, value):
    county(town, server, recipe)
    server.routes[layer].run(f"UPDATE t SET {change}")
    town.build()
    [entity] = town.column(field)
    assert (town.why(entity, field).value, town.quarantine().count) == (value, 0)


def test_a_parcel_with_several_tax_accounts_is_worth_their_sum(town, server):
    county(town, server, "king_wa")
    accounts = """\
        AcctNbr,Major,Minor,BillYr,ApprLandVal,ApprImpsVal
        000123004507,000123,0045,2025,20000,30000
        000123004580,000123,0045,2024,1,1
        000123004580,000123,0045,2025,900000,50000
    """
    town.write("EXTR_RPAcct_NoName.csv", accounts)
    town.build()
    query = re.search("SELECT .*", (town.folder / "muniment.toml").read_text())[0]
    assert [list(row.values()) for row in town.sql(query).to_pylist()] == [["0001230045", 1_000_000]]
    assert [town.why("0001230045", name).value for name in ("market_value", "address")] == [None, "12 NE ELM ST"]


def test_the_oldest_of_a_parcels_buildings_speaks_for_it(town, server):
    county(town, server, "saltlake_ut")
    cottage = row_of(COLUMNS["Parcels_SaltLake_LIR"]) | {"BLDG_SQFT": 400, "BUILT_YR": 2021, "geometry": SHAPE}
    server.routes["Parcels_SaltLake_LIR"].insert([cottage])
    town.build()
    assert [town.why("a PARCEL_ID", name).value for name in ("year_built", "building_floor_area")] == ["1950", "900"]


def test_each_recipe_says_what_it_was_checked_against(town):
    screen = town.cli("recipes").stdout
    assert "No live service was contacted" in screen
    for recipe in town.json("recipes")["recipes"]:
        assert (bool(recipe["checked_against"]), recipe["checked_live"]) == (recipe["name"] != "arcgis_sales", False)
        assert all(f"{one['repository']}: {one['file']}" in screen for one in recipe["checked_against"])
        assert all(one["doubt"] in screen for one in recipe["unconfirmed"])
