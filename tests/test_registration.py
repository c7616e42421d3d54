"""What holds for every registered format and kind of rule."""

import re
import subprocess
import sys
from importlib import import_module

import pytest
from conftest import ROOT

from muniment import InputError
from muniment.model.rules import RuleDefinition
from muniment.project import settings
from muniment.project.rule_kinds import KINDS
from muniment.read.formats import FORMATS
from muniment.rules.kinds.base import rule_kind


def modules_after(script):
    command = [sys.executable, "-c", f"import sys\n{script}\nprint(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_every_format_has_a_reader_that_is_imported_only_when_needed():
    readers = {entry.module for entry in FORMATS if entry.module}
    assert all(callable(import_module(name).read) for name in readers)
    assert not readers & modules_after("import muniment.read.reading")


def test_a_kind_loads_no_heavy_library_before_it_is_defined_or_run():
    loaded = modules_after("from muniment.project.rule_kinds import *\nfor key in KINDS: kind_named(key)")
    assert {f"muniment.rules.kinds.{key}" for key in KINDS} <= loaded
    assert not {"pyarrow", "numpy", "duckdb", "pint", "shapely", "httpx"} & loaded


def test_every_kind_is_stored_and_those_that_read_columns_come_first():
    assert {entry.member for entry in KINDS.values()} <= set(RuleDefinition.__struct_fields__)
    reads = [rule_kind(key).reads_columns for key in KINDS]
    assert reads == sorted(reads, reverse=True)


def test_every_key_of_the_project_file_is_documented():
    keys = set(KINDS)
    for table in [*vars(settings).values(), *(rule_kind(key).setting for key in KINDS)]:
        if isinstance(table, type) and issubclass(table, settings.Settings):
            keys.update(table.__struct_encode_fields__)
    keys.remove("kinds")  # where a rule holds the settings of its kinds
    text = (ROOT / "docs/project.md").read_text()
    assert [key for key in keys if not re.search(rf"`[^`\n]*\b{key}\b[^`\n]*`", text)] == []


def test_a_project_file_cannot_set_kinds_itself(town):
    with pytest.raises(InputError, match='unknown key "kinds"'):
        town.roll("id,zone\n1,R1\n", mapping='zone = { from = "zone", kinds = { sql = "zone" } }').build()


def test_the_lookup_of_an_address_has_its_encoding_checked(town):
    lookup = 'lookup = { table = "roll.csv", match = "id", take = "zone", encoding = "utf-9" }'
    town.roll("id,zone\n1,R1\n", settings=f'address = {{ from = "id", to = "zone", {lookup} }}')
    with pytest.raises(InputError, match='unknown encoding "utf-9"'):
        town.build()
