"""Plans and diffs for a pull request, as a Markdown parser reads them."""

import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

MARKDOWN = ("--format", "markdown")
AWKWARD = [
    "a|b",
    r"a\|b\\|c",
    "ends with \\",
    "`one` ``two`` ```",
    "`",
    "two\nlines\r\n# and a heading",
    "<img src=x> </table> <!-- &amp;",
    "[a](https://example.com) ![b](c) www.example.com me@example.com",
    "@octocat #123 GH-7 a/b#4 deadbeef :smile:",
    "**b** _i_ ~~s~~ $x$ [^1]",
]
OURS = {"heading", "paragraph", "bullet_list", "list_item", "table", "thead", "tbody", "tr", "th", "td", "inline"}


def parsed(text):
    """The headings, each table's rows, and all that is in code. Anything that GitHub would act on fails."""
    headings, rows, codes = [], [], []
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        assert re.sub("_open|_close", "", token.type) in OURS
        if token.type == "tr_open":
            rows.append([])
        if token.type != "inline":
            continue
        for child in token.children:
            assert child.type in ("text", "code_inline", "strong_open", "strong_close")
            if child.type == "code_inline":
                codes.append(child.content)
            else:
                assert not re.search(r"[@#<>&$|`\\\[]|www\.|://|GH-|:\w+:|[0-9a-f]{7}", child.content)
        said = "".join(child.content for child in token.children)
        if before.type == "heading_open":
            headings.append(said)
        elif before.type in ("td_open", "th_open"):
            rows[-1].append(said)
    return headings, rows, codes


def table(*rows):
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def shown(text):
    return text.replace("\r", r"\r").replace("\n", r"\n")


def test_a_plan_leads_with_what_needs_a_person_and_keeps_its_status(example):
    example.export(example.folder / "sent.csv", recipient="@First | Title")
    example.edit("Village centre", "Village core", "districts.csv")
    example.write("survey.csv", (example.folder / "survey.csv").read_text().splitlines()[0] + "\n")
    stored, plan = example.files(), example.build(plan=True)
    text = example.cli("build", "--plan", *MARKDOWN, status=3).stdout
    headings, rows, codes = parsed(text)
    assert headings[0].startswith(f"This would change {plan.plan.values} values")
    assert headings[1] == "Held" and {"Deliveries that need repair", "By field", "Samples"} <= set(headings)
    assert "**1 held, 1 delivery to repair" in text and "it holds no records" in text
    assert 'muniment accept survey --reason "…"' in codes
    assert ["export sent.csv", "@First | Title", str(plan.deliveries[0].repaired)] in [row[2:5] for row in rows]
    change = plan.plan.changes[0]
    assert [change.entity, change.field, change.before.value, change.after.value, "rule"] in rows
    assert example.files() == stored


def test_a_build_with_nothing_to_say_and_one_format_too_many(example):
    assert parsed(example.cli("build", "--plan", *MARKDOWN).stdout)[0] == ["This would change 0 values"]
    assert parsed(example.cli("build", *MARKDOWN).stdout)[0] == ["Nothing to do"]
    assert "Leave out one" in example.cli("diff", "--json", *MARKDOWN, status=2).stderr


def test_published_values_keys_and_names_stay_text(town):
    town.roll(table(["id", "zone", "year"], *([text, "R", "1"] for text in AWKWARD)))
    town.edit('zone = "text"', 'zone = "text"\n_year_ = "integer"')
    town.edit('zone = "zone"', 'zone = "zone"\n_year_ = "year"')
    town.edit('key = "id"', 'key = "id"\nguards = { blank_rise = 2 }')
    town.build()
    names = [text for text in AWKWARD if "\n" not in text]
    town.write("roll.csv", table(["id", "zone", "year", *names], *([text, text, text, *names] for text in AWKWARD)))
    plan = parsed(town.cli("build", "--plan", *MARKDOWN).stdout)[1]
    assert len([row for row in plan if row[1:3] == ["zone", "R"] and row[0] == f"j/{row[3]}"]) == 5
    town.build()
    runs, releases = (parsed(town.cli("diff", name, *MARKDOWN).stdout)[1] for name in ("2", "roll"))
    for text in map(shown, AWKWARD):
        assert [f"j/{text}", "zone", "R", text, "source"] in runs
        assert [text, "zone", "R", text] in releases
        assert any(row[:3] == [text, "_year_", "1"] and row[3].startswith(f"{text} (in quar") for row in releases)
    assert [row[0] for row in releases if row[1] == "new"] == names


@pytest.mark.parametrize("name", [text for text in AWKWARD if "\n" not in text])
def test_a_reason_that_quotes_a_file_stays_text(town, name):
    town.roll(table(["id", name], ["1", "R"]), mapping=f"zone = '''{name}'''", name="@a #1 `b`.csv").build()
    town.write("@a #1 `b`.csv", table(["id", "x", "y"], ["1", "2", "3"]))
    for command, status in ((["build", "--plan"], 3), (["build"], 3), (["diff", "roll"], 0)):
        text = town.cli(*command, *MARKDOWN, status=status).stdout
        assert "@a #1 `b`.csv" in parsed(text)[2]
        [held] = [token for token in MarkdownIt().parse(text) if "the mapped column" in token.content]
        assert f'the mapped column "{name}" is gone' in "".join(child.content for child in held.children)


def test_any_report_fits_in_a_comment_and_says_what_it_leaves_out(town):
    names = [f"field_{n}_{'x' * 70}" for n in range(60)]
    mapping = "\n".join(f'{name} = "{name}"' for name in names)

    def roll(letter):
        return table(["id", *names], *([f"{n}{'🏠' * 90}", *[f"{letter}|" * 90] * len(names)] for n in range(30)))

    town.roll(roll("🏠"), "\n".join(f'{name} = "text"' for name in names), mapping).build()
    town.write("roll.csv", roll("🏡"))
    for command in (["build", "--plan"], ["build"], ["diff", "--limit", "9999"], ["diff", "roll", "--limit", "9999"]):
        text = town.cli(*command, *MARKDOWN).stdout
        assert len(text.encode()) <= 60_000
        if command != ["build"]:
            rows = parsed(text)[1]
            samples = [row for row in rows if "🏠" in row[0]]
            assert samples and f"… and {1800 - len(samples):,} more." in text
            assert len([row for row in rows if row[0].startswith("field_")]) == 60
