import gc
import json
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import buckets
import postgres
import pytest
from click.testing import CliRunner
from hypothesis import settings
from standin import Server

from muniment import Project
from muniment.cli import app
from muniment.model.layout import ReadOptions
from muniment.read.reading import open_reading

ROOT = Path(__file__).resolve().parent.parent
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
# Keys and checkpoints go to a scratch home, and AWS's libraries look for nothing beyond the environment.
HOME = tempfile.TemporaryDirectory(prefix="muniment-home-")
os.environ.pop("MUNIMENT_SIGNING_KEY", None)
os.environ.update(MUNIMENT_HOME=HOME.name, AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_CONFIG_FILE=os.devnull)
# No test cuts the power, so none gains by waiting for the disk. A bad handle still fails, and subprocesses still sync.
os.fsync = os.fstat
gc.set_threshold(100_000)  # as on the command line


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage would look through every imported library again


class Town(Project):
    """A project in a scratch folder, with short ways to write its files and to ask about it."""

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(content).encode() if isinstance(content, str) else content)
        return path

    def edit(self, old, new, name="muniment.toml"):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def roll(self, content, fields='zone = "text"', mapping='zone = "zone"', settings="", name="roll.csv"):
        """One source, `roll`, keyed by its column `id`."""
        self.write(name, content)
        source = f'[sources.roll]\npath = "{name}"\njurisdiction = "j"\nkey = "id"\n{settings}'
        self.write("muniment.toml", f"[fields]\n{fields}\n{source}\n[sources.roll.fields]\n{mapping}\n")
        return self

    def at(self, place):
        self.write("muniment.toml", f"store = '{place.url}'\n" + (self.folder / "muniment.toml").read_text())
        return self

    def column(self, field, **when):
        """Each entity's preferred value."""
        rows = self.sql_rows(f'SELECT entity, "{field}" FROM entities', **when).rows
        return {row["entity"]: row[field] for row in rows}

    def tokens(self, field, **when):
        rows = self.sql_rows(f'SELECT entity, "{field}_token" AS token FROM entities', **when).rows
        return {row["entity"]: row["token"] for row in rows}

    def reasons(self):
        return {item.key: item.reason for item in self.quarantine().items}

    def cli(self, *arguments, status=0):
        result = CliRunner().invoke(app, ["-C", str(self.folder), *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self.cli(*arguments, "--json", status=status).stdout)

    def unpacked(self):
        return buckets.Directory(self.folder / ".muniment").unpacked()

    def files(self):
        return sorted(path for path in (self.folder / ".muniment").rglob("*") if path.is_file())


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path / "town", actor="tester")


@pytest.fixture
def example(tmp_path):
    town = Town(shutil.copytree(ROOT / "tests/town", tmp_path / "example", ignore=shutil.ignore_patterns(".muniment")))
    town.build()
    return town


@pytest.fixture(scope="session")
def built_demo(tmp_path_factory):
    Town(folder := tmp_path_factory.mktemp("demo")).cli("demo", "town")
    return Town(folder / "town")


@pytest.fixture
def demo(built_demo, tmp_path, machine):
    """Each copy has its own history, and so needs its own memory of checkpoints."""
    store = json.loads((built_demo.folder / ".muniment/store.json").read_text())["id"]
    shutil.copytree(Path(HOME.name, "seen", store), tmp_path / "homes/own/seen" / store)
    for name in ("signing-key.pem", f"seen/{store}.checkpoint"):
        shutil.copy(Path(HOME.name, name), tmp_path / "homes/own" / name)
    machine("own")
    return Town(shutil.copytree(built_demo.folder, tmp_path / "demo"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the public data and test vectors are not in ../shared")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Position to cells, or to the fault of a row that is not a record."""
    folder = tmp_path_factory.mktemp("read")

    def read(data, name="file", hints=("id",), reader=None, **options):
        path = folder / "file" if isinstance(data, bytes) else data
        if isinstance(data, bytes):
            path.write_bytes(data)
        reading, found = open_reading(path, name, ReadOptions(**options), hints, folder), {}
        assert reader in (None, reading.reader)
        for batch in reading.batches(reading.columns):
            for position, fault, *cells in zip(*(c.to_pylist() for c in (batch[0], batch[2], *batch[1])), strict=True):
                found[position] = fault or dict(zip(reading.columns, cells, strict=True))
        return found

    return read


@pytest.fixture(scope="session")
def cluster():
    if not (programs := postgres.programs()):
        pytest.skip("PostgreSQL with PostGIS is not installed")
    with postgres.Cluster(programs) as cluster:
        yield cluster


@pytest.fixture
def db(cluster):
    with closing(cluster.database()) as database:
        yield database


@pytest.fixture(scope="session")
def s3():
    with buckets.serve() as client:
        yield client


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """Where a store can be kept, with raw access to its objects."""
    return (
        buckets.Directory(tmp_path / "store")
        if request.param == "folder"
        else buckets.Prefix(request.getfixturevalue("s3"))
    )


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Switches to another user's home."""
    return lambda name: monkeypatch.setenv("MUNIMENT_HOME", str(tmp_path / "homes" / name))


@pytest.fixture
def server():
    with closing(Server()) as server:
        yield server
