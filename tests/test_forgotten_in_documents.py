"""A suppressed or erased name in a cited document, or in the sentence around what a PDF's pattern matched."""

import pytest
from people import NAME, NEIGHBOUR, names_the_person
from samples import pdf
from test_erasure import erase, is_in_the_store, stands

from muniment import ErasedError, SuppressedError

FIELDS = '[fields]\nowner = { type = "text", personal = true }\nheight = { type = "decimal", unit = "ft" }\n'
CITING = """
[documents.minutes]
jurisdiction = "j"
releases = { 2010-01-01 = "2010.pdf" }
[sources.permits]
path = "permits.csv"
jurisdiction = "j"
key = "id"
fields.owner = "owner"
fields.height = { from = "ft", cite = { document = "minutes", quote = "quote" } }
"""
PATTERN = r"""
[sources.minutes]
path = "2010.pdf"
jurisdiction = "j"
key = "id"
pattern = 'Lot (?P<id>\d+) of (?P<owner>[A-Z ]+) may rise to (?P<ft>\d+)'
fields = { owner = "owner", height = "ft" }
"""


def minutes(name, feet=20):
    return pdf(
        [
            "Section 1 Village District",
            f"Lot 1 of {name} may rise to 10 feet, and Lot 2 of {NEIGHBOUR} may rise to {feet} feet.",
        ],
        ["Section 2 Rural District", "Lot 3 may rise to 30 feet."],
    )


def built(town, sources, name=NAME):
    town.write("muniment.toml", FIELDS + sources)
    town.write("2010.pdf", minutes(name))
    rows = [f"1,{NAME},10,rise to 10 feet", f"2,{NEIGHBOUR},20,rise to 20 feet", "3,,30,rise to 30 feet"]
    town.write("permits.csv", "\n".join(["id,owner,ft,quote", *rows, "4,,11,Lot 1 of X may rise to 11 feet", ""]))
    town.build()


def amend(town, name):
    town.write("2024.pdf", minutes(name, feet=25))
    town.edit('"2010.pdf" }', '"2010.pdf", 2024-01-01 = "2024.pdf" }')
    town.build()


def shows_the_name(*answers):
    return names_the_person(repr(answers).encode())


def bundled(town, entity):
    file = town.folder / f"{entity}.zip"
    town.bundle(entity, "height", file=file)
    assert town.verify_bundle(file).problems == []
    return file.read_bytes()


def test_a_passage_that_names_them_is_withheld(town):
    built(town, CITING)
    before = town.why("2", "height")
    assert shows_the_name(before) and shows_the_name(town.quarantine())
    town.suppress("1", reason="Request 7")
    answer = town.why("2", "height")
    assert (answer.token, answer.citation.sentence) == (before.token, "(withheld)")
    assert not shows_the_name(answer, town.quarantine())
    other = town.why("3", "height").citation
    assert (other.sentence, other.pictured) == ("Lot 3 may rise to 30 feet.", False)
    assert not names_the_person(bundled(town, "3"))
    with pytest.raises(SuppressedError):
        bundled(town, "2")
    with pytest.raises(SuppressedError):
        town.evidence("minutes", town.folder / "minutes.txt", text=True)
    amend(town, NAME)
    assert town.review().amended and not shows_the_name(town.review())


def test_an_erasure_waits_for_a_document_that_names_them(town):
    built(town, CITING)
    [owed] = erase(town).owed
    assert "Withdraw minutes#1, permits#1" in owed
    assert not shows_the_name(town.why("2", "height"))
    for source in ("permits#1", "minutes#1"):
        town.withdraw(source, reason="Request 7")
    town.purge(["permits#1", "minutes#1"], reason="Request 7", confirm=True)
    assert erase(town).owed == []
    assert not is_in_the_store(town)


def test_a_source_that_cites_can_be_erased_from(town):
    built(town, CITING, name="THE APPLICANT")
    before = [town.why(entity, "height").token for entity in "123"]
    assert erase(town).owed == []
    assert [town.replay(token).result for token in before] == ["reproduced"] * 3
    town.build()
    bundled(town, "2")
    amend(town, "THE APPLICANT")
    assert town.why("3", "height").token == before[2]
    assert not is_in_the_store(town)
    stands(town)


def test_a_neighbour_is_explained_without_the_sentence_of_a_pattern(town):
    built(town, PATTERN)
    assert shows_the_name(town.why("2", "height"))
    town.suppress("1", reason="Request 7")
    answer = town.why("2", "height")
    assert (answer.value, answer.citation) == ("20", None)
    assert not names_the_person(bundled(town, "2"))
    erase(town)
    assert town.why("2", "height").token == answer.token
    assert not is_in_the_store(town)
    with pytest.raises(ErasedError):
        town.evidence("minutes", town.folder / "minutes.txt", text=True)
