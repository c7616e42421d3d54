import pytest

from muniment import InputError

FIELDS = """
price = { type = "decimal", unit = "USD", places = 2 }
area = { type = "decimal", unit = "m^2", places = 1 }
rate = { type = "decimal", unit = "USD/m^2", places = 2, derive = "price / area" }
"""
MAPPING = """
price = { from = "price", unit = { from = "currency" }, rates = { table = "rates.csv" } }
area = { from = "area", unit = { from = "unit" } }
"""
RATES = "date,currency,rate\n2024-03-01,EUR,1.08\n2024-03-15,EUR,1.1\n2024-03-01,GBP,1.25\n"


def test_each_record_converts_by_its_own_unit_and_date(town):
    town.write("rates.csv", RATES)
    rows = """\
        id,day,price,currency,area,unit
        1,2024-03-14,100,EUR,100,SQFT
        2,2024-03-15,100,€,10,MTK
        3,2024-03-15,100,usd,10,
        4,2024-02-01,100,EUR,10,litres
        5,2024-09-01,100,GBP,1,Acres
        6,2024-03-15,100,CHF,10,9^9^9
        7,2024-03-15,€100,GBP,10,m²
        """
    town.roll(rows, FIELDS, MAPPING, 'effective = "day"').build()
    assert list(town.column("price").values()) == ["108.00", "110.00", "100.00", None, None, None, None]
    assert list(town.column("area").values()) == ["9.3", "10.0", None, None, "4046.9", None, "10.0"]
    assert list(town.column("rate").values()) == ["11.61", "11.00", *[None] * 5]
    assert town.quarantine().count == 7
    rate = town.why("2", "price").rule.rate
    assert (rate.name, rate.locator, rate.detail) == ("rates.csv", {"line": 3}, "1 EUR = 1.1 on 2024-03-15")
    assert "rates.csv line 2, 1 EUR = 1.08 on 2024-03-01" in town.cli("why", "1", "price").stdout
    assert town.why("3", "price").rule.rate is None
    assert town.impact("rates.csv").by_field.keys() == {"price", "rate"}
    (town.folder / "rates.csv").unlink()
    assert town.replay_all().ok


def test_without_a_date_of_its_own_a_record_converts_on_its_publication_date(town):
    town.write("rates.csv", RATES)
    town.roll("id,price\n1,100\n", FIELDS, 'price = { from = "price", unit = "EUR", rates = { table = "rates.csv" } }')
    with pytest.raises(InputError, match="on which date to convert"):
        town.build()
    town.edit(
        'path = "roll.csv"', 'releases = { 2024-03-02 = "roll.csv", 2024-03-09 = "roll.csv", 2024-03-20 = "roll.csv" }'
    )
    town.build()
    spans = town.history("1", "price").history
    assert [(span.value, span.last_confirmed) for span in spans] == [("108.00", "2024-03-09"), ("110.00", "2024-03-20")]
    assert all(town.replay(span.token).ok for span in spans)


def test_another_currency_without_rates_is_refused(town):
    with pytest.raises(InputError, match=r"EUR cannot be converted to USD\. .*`rates`"):
        town.roll("id,price\n1,100\n", FIELDS, 'price = { from = "price", unit = "EUR" }').build()


def test_two_rates_for_one_day_are_an_error(town):
    town.write("rates.csv", RATES + "2024-03-01,EUR,1.09\n")
    with pytest.raises(InputError, match="two rates on 2024-03-01, at line 2 and line 5"):
        town.roll(
            "id,day,price,currency,area,unit\n1,2024-03-14,1,EUR,1,m2\n", FIELDS, MAPPING, 'effective = "day"'
        ).build()


def test_a_rate_in_a_file_of_semicolons_is_not_taken_for_thousands(town):
    town.write("rates.csv", "date;currency;rate\n2024-03-01;GBP;1,250\n2024-03-01;XAG;125\n")
    town.roll("id,day,price,currency,area,unit\n1,2024-03-02,100,GBP,1,m2\n", FIELDS, MAPPING, 'effective = "day"')
    with pytest.raises(InputError, match=r'rates\.csv.*"1,250" can be read two ways'):
        town.build()
    town.edit("1,250", "1,2500", "rates.csv")
    town.build()
    assert town.column("price") == {"1": "125.00"}
