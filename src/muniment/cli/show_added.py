"""What `add` chose, as lines of text."""

import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator

import click

from muniment.cli import show_reports
from muniment.cli.shell import SCREENFUL, counted, sections
from muniment.infer.names import KeyRank, key_rank
from muniment.model.added import Added, Choices
from muniment.model.reports import Built, Recipe
from muniment.support.errors import listed


def added(result: Built | Recipe) -> Iterator[str]:
    """A new source's choices come before the report of its build, and a command to try after it."""
    if not isinstance(result, Added):
        yield from show_reports.added(result)
        return
    yield from _choices(result.choices)
    yield ""
    yield from show_reports.built(result)
    if result.choices.example:
        yield f"Try: {_why_command(*result.choices.example)}"


def _choices(choices: Choices) -> Iterator[str]:
    key = ", ".join(choices.key) or "none: a record is identified by all of its cells"
    if "key" in choices.chosen:
        key += ", which is different in every row (--key names another)"
    if "key" in choices.chosen and key_rank(choices.key[0]) == KeyRank.ROW_NUMBER:
        key += ". If it is a row number that changes with each release, use `key = []`."
    place = choices.jurisdiction
    if "jurisdiction" in choices.chosen:
        place += " (--jurisdiction names another)"
    kinds = Counter(field.type for field in choices.fields.values())
    joined = [name for name, field in choices.fields.items() if field.joined]
    doubts = [f"{name}: {field.comment}" for name, field in choices.fields.items() if field.doubtful]
    if len(doubts) > SCREENFUL:
        doubts[SCREENFUL:] = [f"… and {len(doubts) - SCREENFUL:,} more, each with its comment in muniment.toml"]
    yield f"Wrote sources.{choices.source} to muniment.toml."
    yield from sections(
        {
            "columns": [listed([field.column for field in choices.fields.values()], most=12)],
            "key": [key],
            "ids of": [place],
            "fields": [", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())],
            "joins": [f"{counted(len(joined), 'field')} that the project had"] if joined else [],
            "left text": doubts,
        }
    )


def _why_command(entity: str, field: str) -> str:
    """With the options that led to this project, and quoted for the user's shell."""
    context = click.get_current_context()
    words = ["muniment"]
    for flag, option in (("-C", "folder"), ("--store", "store")):
        if given := context.params.get(option) or context.find_root().params.get(option):
            words += [flag, str(given)]
    words += ["why", *(["--"] if re.match("-", entity) else []), entity, field]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
