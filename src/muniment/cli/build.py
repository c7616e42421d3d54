"""Commands that get publications in, and values out."""

import re
from pathlib import Path
from typing import Any

import click

from muniment import InputError, Project
from muniment.cli import complete, show_added, show_markdown, show_reports
from muniment.cli.shell import FILE, cluster, command, trust
from muniment.model.reports import Built, Recipe, Recipes, Sources, Written

trial = click.option("--limit", "trial", type=click.IntRange(1), metavar="N", help="Fetch only N records, as a trial.")


def _status(result: Built) -> int:
    return 3 if result.held else 0


@command(show_added.added, lambda result: _status(result) if isinstance(result, Built) else 0)
@click.argument("file", metavar="FILE|URL", type=FILE, required=False)
@click.option(
    "--key", metavar="COLUMN", multiple=True, help="What identifies a record. Repeatable. Default: the obvious one."
)
@click.option("--no-key", is_flag=True, help="Identify a record by all of its cells.")
@click.option(
    "--jurisdiction",
    metavar="J",
    help="Whose ids these are, such as us-nc-wake. Default: the project's only one, or `local`.",
)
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
    if recipe:
        return project.add_recipe(recipe, url=file, jurisdiction=options["jurisdiction"], mirror=mirror)
    if not file:
        raise InputError("`add` needs FILE or URL.", "Or give --recipe; `muniment recipes` lists them.")
    given = file if "://" in file or (project.folder / file).exists() else Path(file).absolute()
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


@command(show_reports.built, _status, formats={"markdown": show_markdown.built})
@click.argument("names", metavar="[SOURCE|JURISDICTION]...", nargs=-1, shell_complete=complete.sources)
@click.option("--plan", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--refresh", is_flag=True, help="Fetch the network sources again.")
@click.option(
    "--undo", type=click.IntRange(0), default=0, metavar="RUN", help="Go ahead although that undoes a colleague's run."
)
@trial
@cluster
def build(project: Project, names: tuple[str, ...], trial: int | None, **options: Any) -> Built:
    """Store new publications, and do whatever is out of date.

    With names, only in their jurisdictions; and only they are refreshed.
    """
    return project.build(*names, limit=trial, **options)


def _worst(result: Sources) -> int:
    checks = {source.check for source in result.sources}
    return 1 if "failed" in checks else 3 if "unchecked" in checks else 0


@command(show_reports.sources, _worst)
@click.option("--check", is_flag=True, help="Compare each field map with what its source offers, and trace a value.")
@trust
def sources(project: Project, **options: Any) -> Sources:
    """Each source, with its link, its fields and its last capture."""
    return project.sources(**options)


@command(show_reports.recipes)
def recipes(project: Project) -> Recipes:
    """Ready definitions of county sources, for `add --recipe`."""
    return project.recipes()


@command(show_reports.demo)
@click.argument("target", metavar="DIR", type=FILE)
def demo(project: Project, target: str) -> Written:
    """Make an invented town to try things on."""
    return Project(project.folder / target, actor="demo").demo()
