"""Starting a project: `add`, `recipes` and `demo`."""

import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import complete
from muniment.cli.commands.build import build_lines, build_status
from muniment.cli.options import FILE, trial
from muniment.cli.phrases import some_names
from muniment.cli.shell import command
from muniment.cli.text import SCREENFUL, grid, sections
from muniment.infer.names import KeyRank, key_rank
from muniment.model.added import Added, Choices
from muniment.model.reports import Built, Recipe, Recipes, Written
from muniment.support.errors import counted, listed


def _add_lines(result: Built | Recipe) -> Iterator[str]:
    """A new source's choices come before the report of its build, and a command to try after it."""
    if isinstance(result, Recipe):
        yield f"Wrote {some_names(result.sources)} to muniment.toml."
        yield from _how_checked(result)
        yield "Recipes have not been run against the live servers, so start with a trial:"
        yield "`muniment build --limit 200`, `muniment sources --check`, and then `muniment build --refresh`."
        return
    if not isinstance(result, Added):
        if result.also_added_to:
            yield from (f"The file is shared, so it is also a release of {some_names(result.also_added_to)}.", "")
        yield from build_lines(result)
        return
    yield from _choices(result.choices)
    yield ""
    yield from build_lines(result)
    for heading, lines in result.choices.to_paste.items():
        yield f"To use the reference, paste this under [{heading}] in muniment.toml, and build:"
        yield from (f"  {line}" for line in lines)
    if result.choices.example:
        yield f"Try: {_why_command(*result.choices.example, result.choices.kind)}"


def _key(choices: Choices) -> str:
    key = ", ".join(choices.key)
    if not key:
        return "none: a record is identified by its cells"
    if choices.repeats:
        return f"none, so a {choices.kind or 'record'} is identified by {key} (--key names one)"
    if "key" in choices.chosen and any(one.refers == choices.kind for one in choices.references):
        return f"{key}, whose values another kind holds (--key names another)"
    if "key" in choices.chosen:
        key += ", which is different in every row (--key names another)"
    if "key" in choices.chosen and key_rank(choices.key[0]) == KeyRank.ROW_NUMBER:
        key += ". If it is a row number that changes with each release, use `key = []`."
    return key


def _kind(choices: Choices) -> dict[str, list[str]]:
    """What was chosen because of `--kind`, and what the user may have to add."""
    said: dict[str, list[str]] = {"kind": [], "mode": [], "effective": [], "refers": [], "apart": [], "slots": []}
    if choices.kind:
        said["kind"].append(choices.kind)
    if choices.kind and choices.mode == "updates":
        said["mode"].append(f"updates: a {choices.kind} stays when a later file no longer lists it")
    if choices.effective:
        said["effective"].append(choices.effective)
    for one in choices.references:
        counts = f"{one.dangling:,} of {one.stated:,} name nothing"
        said["refers"].append(f"{one.kind}.{one.field} to {one.refers}: {counts}")
        if one.sql:
            said["refers"].append(f"It is {one.sql}")
    if choices.mode and not choices.references:
        said["refers"].append("to nothing: no column holds the ids of another kind. If one should, give it `refers`.")
    for name, field in choices.fields.items():
        if choices.kind and (usual := field.instead_of):
            said["apart"].append(f'"{field.column}" is {name}, so whatever reads {usual} leaves it out.')
    if choices.slots:
        said["slots"].append(f"{', '.join(choices.slots)} seem to hold several sales in each row.")
        said["slots"].append('To make an entity of each, write a source with `kind = "sale"` and `slots`.')
    return said


def _choices(choices: Choices) -> Iterator[str]:
    place = choices.jurisdiction
    if "jurisdiction" in choices.chosen:
        place += " (--jurisdiction names another)"
    kinds = Counter(field.type for field in choices.fields.values())
    joined = [name for name, field in choices.fields.items() if field.joined]
    doubts = [f"{name}: {field.comment}" for name, field in choices.fields.items() if field.doubtful]
    if len(doubts) > SCREENFUL:
        doubts[SCREENFUL:] = [f"… and {len(doubts) - SCREENFUL:,} more, each with its comment in muniment.toml"]
    put_together = {one.field for one in choices.references if one.sql}
    columns = [field.column for name, field in choices.fields.items() if name not in put_together]
    yield f"Wrote sources.{choices.source} to muniment.toml."
    yield from sections(
        {
            "columns": [listed(columns, most=12)],
            "key": [_key(choices)],
            "ids of": [place],
            **_kind(choices),
            "fields": [", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())],
            "joins": [f"{counted(len(joined), 'field')} that the project had"] if joined else [],
            "personal": list(_personal(choices)),
            "left text": doubts,
        }
    )


def _personal(choices: Choices) -> Iterator[str]:
    """Every personal field is named, since the user has to spot one that is missing."""
    fields = choices.fields
    marked = [name for name, field in fields.items() if field.personal]
    if marked:
        yield ", ".join(marked)
        yield "Each has `personal = true`. Give that to any other field that is about a person."
    else:
        yield "none found. Give `personal = true` to any field that is about a person."
    for name, field in fields.items():
        if field.looks_personal and not field.personal:
            yield f"{name} looks personal, but keeps the `personal = false` that it had."


def _why_command(entity: str, field: str, kind: str | None) -> str:
    """With the options that led to this project, and quoted for the user's shell."""
    context = click.get_current_context()
    words = ["muniment"]
    for flag, option in (("-C", "folder"), ("--store", "store")):
        if given := context.params.get(option) or context.find_root().params.get(option):
            words += [flag, str(given)]
    words.append("why")
    if kind:
        words += ["--kind", kind]
    if entity.startswith("-"):
        words.append("--")
    words += [entity, field]
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    return shlex.join(words)


def _add_status(result: Built | Recipe) -> int:
    if isinstance(result, Recipe):
        return 0
    return build_status(result)


@command(
    _add_lines,
    _add_status,
    examples=[
        "add parcels.csv --key PIN --jurisdiction us-nc-wake",
        "add parcels_june.csv --name parcels --published 2026-06-01",
        "add sales.csv --kind sale",
        "add --recipe wake_nc",
    ],
)
@click.argument("file", metavar="FILE|URL", type=FILE, required=False)
@click.option(
    "--key", metavar="COLUMN", multiple=True, help="What identifies a record. Repeatable. Default: the obvious one."
)
@click.option("--no-key", is_flag=True, help="Identify a record by its cells.")
@click.option(
    "--jurisdiction",
    metavar="J",
    help="Whose ids these are, such as us-nc-wake. Default: the project's only one, or `local`.",
)
@click.option("--kind", metavar="KIND", help="What its rows are, such as sale or district. Default: the main kind.")
@click.option("--text", is_flag=True, help="Make every field text, whatever its column holds.")
@click.option(
    "--recipe",
    metavar="NAME",
    shell_complete=complete.recipes,
    help="Write a ready definition instead, and fetch nothing yet.",
)
@click.option("--mirror", metavar="URL", help="With --recipe: use this host in place of the publisher's.")
@trial
@click.option("--token-env", metavar="VARIABLE", help="The environment variable that holds the service's token.")
@click.option("--pattern", metavar="REGEX", help="For a PDF: its named groups are the columns.")
@click.option(
    "--name",
    shell_complete=complete.sources,
    help="The source's name; default: from the file's. An existing one gets a new release.",
)
@click.option("--published", metavar="DATE", help="When the file was published.")
@click.option("--sheet", help="Which sheet of a workbook, if several could be meant.")
@click.option("--member", help="Which file of an archive, if several could be meant.")
@click.option("--layer", help="Which layer, or list of a JSON document, if several could be meant.")
@click.option("--encoding", help="If it is not UTF-8, UTF-16 or Windows-1252.")
@click.option("--separator", help="If it is not a comma, semicolon, tab or bar.")
@click.option("--quote", help="The character around cells that hold a separator; '' if the file never quotes.")
@click.option("--columns", metavar="NAME,NAME,...", help="The columns' names, for a file without a header.")
@click.option("--skip-lines", type=click.IntRange(0, 10**6), metavar="N", help="How many lines come before the table.")
@click.option("--short-rows", type=click.Choice(["pad"]), help="Take the missing last cells of a row to be blank.")
@click.option("--crs", help="The coordinate system of its shapes, such as EPSG:2264, if it does not say or is wrong.")
def add(
    project: Project,
    file: str | None,
    key: tuple[str, ...],
    recipe: str | None,
    mirror: str | None,
    trial: int | None,
    **options: Any,
) -> Built | Recipe:
    """Add a file, a URL or a recipe to muniment.toml.

    For a file or URL, each column becomes a field of its own type, and the project is built.
    """
    if recipe and click.get_current_context().params["kind"]:
        raise InputError("A recipe has its own kinds.", "Leave out --kind.")
    if recipe:
        return project.add_recipe(recipe, url=file, jurisdiction=options["jurisdiction"], mirror=mirror)
    if not file:
        raise InputError("`add` needs FILE or URL.", "Or give --recipe; `muniment recipes` lists them.")
    given: str | Path = file
    if "://" not in file and not (project.folder / file).exists():
        given = Path(file).absolute()
    if options["columns"]:
        options["columns"] = [name.strip() for name in options["columns"].split(",")]
    try:
        return project.add(given, key=list(key), limit=trial, **options)
    except InputError as error:
        # A reader's advice names settings of the project file, which a failed `add` has not written.
        named = [name for name in options if re.search(f"`{name}[` ]", error.advice)]
        if named:
            error.advice += f" With `add`, give {' or '.join('--' + name.replace('_', '-') for name in named)}."
        raise


def _recipes_lines(result: Recipes) -> Iterator[str]:
    for recipe in result.recipes:
        yield f"{recipe.name}: {recipe.description}, {counted(len(recipe.fields), 'field')}"
        yield from _how_checked(recipe)
        yield ""
    yield "Recipes were checked against public code and notes on GitHub. No live service was contacted."


def _how_checked(recipe: Recipe) -> Iterator[str]:
    rows = [["checked against", f"{one.repository}: {one.file}"] for one in recipe.checked_against]
    rows += [
        ["not confirmed", f"{', '.join(one.columns) or 'Every column'}: {one.doubt}"] for one in recipe.unconfirmed
    ]
    return grid(rows, indent="  ")


@command(_recipes_lines, examples=["recipes --json"])
def recipes(project: Project) -> Recipes:
    """Ready definitions of county sources, for `add --recipe`."""
    return project.recipes()


def _demo_lines(made: Written) -> Iterator[str]:
    yield from (f"warning: {warning}" for warning in made.warnings)
    yield from (f"The invented town of Alder Creek is in {made.path}. There, try:", "")
    yield from ("  muniment why 01-014 year_built", "  muniment serve")


@command(_demo_lines, examples=["demo town"])
@click.argument("target", metavar="DIR", type=FILE)
def demo(project: Project, target: str) -> Written:
    """Make an invented town to try things on."""
    return Project(project.folder / target, actor="demo").demo()
