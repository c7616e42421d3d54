"""The command line."""

import ast
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import shapely
from conftest import ROOT
from samples import layer

from muniment.cli import app

MUNIMENT = [sys.executable, "-m", "muniment"]


def test_why_starts_without_the_heavy_libraries(example):
    command = [sys.executable, "-X", "importtime", "-m", "muniment", "why", "01-014", "year_built"]
    loaded = subprocess.run(command, cwd=example.folder, capture_output=True, text=True, check=True).stderr
    assert "pyarrow.lib" in loaded
    assert not re.findall(r"numpy\._core|duckdb|pint|shapely|httpx|cryptography", loaded)


def test_imports_run_one_way():
    table = (ROOT / "docs/development.md").read_text().split("| Part of")[1].split("\n\n")[0]
    order = re.findall(r"`(\w+)`", "".join(row.split("|")[1] for row in table.splitlines()[2:]))
    for path in (ROOT / "src/muniment").rglob("*.py"):
        part = path.relative_to(ROOT / "src/muniment").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if not part.startswith("__") else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("muniment."):
                assert order.index(node.module.split(".")[1]) <= order.index(part), (path, node.module)


@pytest.mark.parametrize(
    "command",
    [
        "show 01-014",
        "history 01-014",
        "quarantine",
        "log",
        "review",
        "conflicts",
        "diff",
        "verify",
        "mend",
        "audit",
        "impact survey",
        "replay --all",
        "why 01-014 coverage",
        "build",
    ],
)
def test_every_answer_has_a_screen_and_a_document(example, command):
    assert example.cli(*command.split()).stdout.strip()
    assert isinstance(example.json(*command.split()), dict)


@pytest.mark.parametrize(
    ("command", "status", "advice"),
    [
        ("why 01-014 zonning", 2, 'Did you mean "zoning"'),
        ("why 1-14 zoning", 1, "leading zeros"),
        ("why 01-014", 2, "muniment show"),
        ("why lin:abc", 1, "copy it whole"),
        ("show 01-014 --as-of March", 2, "2024-03-14"),
        ("show 01-014 --known-at 99", 1, "muniment log"),
        ("replay", 2, "exactly one"),
        ("evidence sha256:000000 -o x", 1, "address"),
        ("withdraw surveys --reason x", 1, 'Did you mean "survey"'),
        ("conflicts --tolerance lots", 2, "2%"),
        ("impact district.csv", 1, "districts.csv"),
    ],
)
def test_errors_give_a_next_step(example, command, status, advice):
    assert advice in example.cli(*command.split(), status=status).stderr
    assert advice in example.json(*command.split(), status=status)["advice"]


def test_outside_a_project_and_before_a_build(town):
    assert "muniment add" in town.cli("why", "1", "zone", status=2).stderr
    assert "muniment build" in town.roll("id,zone\n1,R1\n").cli("why", "1", "zone", status=1).stderr


def test_published_text_cannot_steer_the_terminal_or_break_an_ascii_one(town):
    town.roll("id,zone\n1,\x1b[2J[bold]é\n", settings='encoding = "utf-8"').build()
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*MUNIMENT, "-C", town.folder, "why", "1", "zone"], capture_output=True, env=environment, check=True
    )
    assert rb"zone = \x1b[2J[bold]\xe9" in done.stdout


def test_progress_goes_to_a_terminal_and_never_into_the_json(town):
    town.roll("id,zone\n1,R1\n")
    screen, terminal = pty.openpty()
    command = [*MUNIMENT, "-C", town.folder, "build", "--json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert b"roll: roll.csv" in os.read(screen, 1 << 16)
    assert done.stdout.startswith(b"{") and done.stdout.endswith(b"}\n")


def test_why_loads_no_database(example):
    check = "import sys, muniment; muniment.Project(sys.argv[1]).why('01-014', 'district'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check, example.folder], capture_output=True, text=True, check=True)
    assert not {"duckdb", "pint", "rich"} & set(loaded.stdout.split())


def test_every_command_has_an_example_that_it_understands(town):
    def leaves(command, words=()):
        inner = getattr(command, "commands", {})
        return [leaf for name in inner for leaf in leaves(inner[name], (*words, name))] or [(words, command)]

    for words, command in leaves(app):
        examples = re.findall(r"^ +muniment (.*)", town.cli(*words, "--help").stdout, re.MULTILINE)
        assert examples, words
        for example in examples:
            command.make_context("", shlex.split(example)[len(words) :])


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ti", ["tiles"]), ("tiles st", ["stale", "stamp"]), ("why 01-014 ye", ["year_built"]), ("build su", ["survey"])],
)
def test_the_shell_completes_commands_and_the_projects_names(example, typed, offered):
    script = f"""eval "$(_MUNIMENT_COMPLETE=bash_source muniment)"
        COMP_WORDS=(muniment {typed}) COMP_CWORD={len(typed.split())}
        _muniment_completion muniment; echo "${{COMPREPLY[@]}}\""""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], cwd=example.folder, env=environment, capture_output=True, check=True)
    assert done.stdout.decode().split() == offered


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("boto3", "log --store s3://land/evidence", "s3"),
        ("psycopg", "publish dbname=x --table t", "postgres"),
        ("distributed", "verify --cluster x", "cluster"),
        ("pyogrio", "add lots.gpkg --key id --jurisdiction j", "gis"),
    ],
)
def test_a_missing_extra_is_named_with_its_install_command(example, module, command, extra):
    layer(example.folder / "lots.gpkg", [shapely.Point(0, 0)], "EPSG:4326", id=["1"])
    script = f"import sys; sys.modules['{module}'] = None; from muniment.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *command.split()], cwd=example.folder, capture_output=True)
    assert (done.returncode, done.stderr.decode().splitlines()[1:]) == (2, [f'Run: pip install "muniment[{extra}]"'])
