"""The manual: its code runs, the output that it shows is real, and it leaves nothing out.

In a page, a block marked `sh`, `python` or `sql` is run in the demo town. A block marked `console` is a transcript:
each line that starts with `$ ` is run, and must print the lines below it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from standin import Layer

from muniment import Project
from muniment.cli import app

README = ROOT / "README.md"
INDEX = ROOT / "docs/README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
DOCS = [README, *sorted((ROOT / "docs").glob("*.md"))]

# What differs from one reader to the next. Tokens, hashes and publication dates do not, so they are compared.
VARYING = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d UTC": "TIME",
    r"\d{4}-\d\d-\d\d(?=, rule:)": "TODAY",
    r"(?<=\()[0-9a-f]{16}(?=\))": "RUN",
    r"muniment/[0-9a-f]{32}\+\S+": "KEY",
}


@pytest.fixture(autouse=True)
def muniment_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def steady(output):
    for pattern, placeholder in VARYING.items():
        output = re.sub(pattern, placeholder, output)
    return [line.rstrip() for line in output.strip().splitlines()]


def check_transcript(transcript, folder):
    """A command must succeed, unless it ends with a comment such as `# exits 3`."""
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        status = int(command.partition("# exits ")[2] or 0)
        done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True, check=False)
        assert steady(done.stdout + done.stderr) == steady(shown), command
        assert done.returncode == status, command


def apply_diff(diff, path):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    after = "".join(line[1:] for line in lines if not line.startswith("-"))
    assert path.read_text().count(before) == 1
    path.write_text(path.read_text().replace(before, after))


def test_the_tutorial_prints_what_it_shows(tmp_path, machine):
    """Any block but a transcript is a file, or a change to one, and the sentence before it ends with the name."""
    machine("newcomer")
    folder = tmp_path / "larch"
    folder.mkdir()
    steps = re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    for name, language, content in steps:
        if language == "console":
            check_transcript(content, folder)
        elif language == "diff":
            apply_diff(content, folder / name)
        else:
            (folder / name).write_text(content)
    assert (folder / "evidence/report.html").is_file()


def test_the_readme_shows_what_make_demo_prints(demo):
    question = re.search(r"muniment -C demo (.*)", (ROOT / "Makefile").read_text())[1]
    assert steady(demo.cli(*question.split()).stdout) == steady(blocks(README, "text")[0])


def test_the_api_reference_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/api_reference.py", tmp_path / "api.md"], check=True)
    assert (ROOT / "docs/api.md").read_text() == (tmp_path / "api.md").read_text(), "Run `make api`."


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", INDEX.read_text()))
    assert listed == {page.name for page in INDEX.parent.glob("*.md") if page != INDEX}


@pytest.mark.parametrize(
    "page", [page for page in DOCS if blocks(page, "console") and page != TUTORIAL], ids=lambda page: page.name
)
def test_the_transcripts_in_the_docs_are_real(page, demo):
    for transcript in blocks(page, "console"):
        check_transcript(transcript, demo.folder)


@pytest.mark.parametrize("page", [page for page in DOCS if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, demo, monkeypatch, request, server):
    monkeypatch.chdir(demo.folder)
    if page == README:
        (demo.folder / "muniment.toml").unlink()
        shutil.rmtree(demo.folder / ".muniment")
    if "$DATABASE_URL" in page.read_text():
        monkeypatch.setenv("DATABASE_URL", (db := request.getfixturevalue("db")).dsn)
    parcels = [{"PIN": f"0785-{number}", "ZONE": "r-4", "DEED_ACRES": number / 50} for number in range(10, 15)]
    server.routes["/FeatureServer/0"] = Layer(parcels, cap=2)
    monkeypatch.setenv("COUNTY_URL", f"{server.url}/FeatureServer/0")
    names = {"__name__": "docs"}
    for number, (language, code) in enumerate(re.findall(r"```(sh|python|sql)\n(.*?)```", page.read_text(), re.DOTALL)):
        if language == "python":
            exec(compile(code, demo.write(f"block{number}.py", code), "exec"), names)
        elif language == "sql":
            assert db(code) != []
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, check=False)
            assert (done.returncode, bool(done.stdout)) == (0, True), done.stdout + done.stderr


def test_every_command_is_documented_and_is_a_method():
    text = (ROOT / "docs/commands.md").read_text()
    for name, command in app.commands.items():
        assert re.search(f"`{name}[ `]", text), name
        steps = [f"{name}_{step}" for step in getattr(command, "commands", ())]
        assert all(callable(getattr(Project, method)) for method in steps or [name] if not method.endswith("serve"))


def test_links_in_the_docs_lead_somewhere():
    for page in DOCS:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, (page.name, target, anchor)


@pytest.mark.parametrize("page", ["development.md", "code-walk.md"])
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?!tests/|src/)\w+/[\w/]+\.py)`", (ROOT / "docs" / page).read_text())
    missing = {name for name in named if "KEY" not in name and not (ROOT / "src/muniment" / name).is_file()}
    assert named and not missing
