"""Write the API reference from the signatures and docstrings of the public API. `make api` runs this.

Usage: python scripts/api_reference.py FILE
"""

import inspect
import logging
import re
import sys
import tempfile
import types
import typing
from contextlib import suppress
from pathlib import Path

import msgspec

import muniment

WIDTH = 116

INTRODUCTION = """\
# Python API

<!-- `make api` writes this page from the docstrings. Edit those. -->

```python
from muniment import Project

project = Project(".")
project.build()
answer = project.why("01-014", "year_built")
print(answer.value, answer.token)
```

Each [command](commands.md) but `serve` is a method of `Project`. It returns what the command prints with `--json`, as
an object with the same members, and raises one of the [errors](#errors) if it cannot.
"""

TASKS = {
    "Add sources and build": "demo add add_recipe recipes sources build",
    "Ask about values": "why show history search conflicts excerpts evidence",
    "Look after a project": "status health review quarantine log diff diff_runs diff_releases impact",
    "Query": "of_kind table sql sql_rows sql_export",
    "Record decisions": "accept withdraw correct correct_table match unmatch merge split revert dismiss",
    "Forget a person": "suppress suppress_table erase erase_table",
    "Deliver": "export publish publish_field_map deliveries export_prov export_openlineage",
    "Prove": "verify replay replay_sample replay_all audit audit_table bundle verify_bundle replay_bundle",
    "Checkpoints and keys": "checkpoint key_show key_add key_retire key_rotate",
    "Keep the store": "store_check store_copy mend retain hold purge",
    "Add provenance to your own code and tables": (
        "run stamp attest attest_table backfill_plan backfill_show backfill_approve backfill_apply backfill_undo"
    ),
    "Map tiles": (
        "tiles tiles_record tiles_run tiles_build tiles_stamp tiles_why tiles_stale tiles_diff tiles_coverage"
        " tiles_list tiles_log tiles_of_run"
    ),
}

# These objects have other members, which only the package itself uses.
WORKER_MEMBERS = {
    "run": "source",
    "source": "capture complete",
    "page": "record stamp_table",
    "record": "stamp refuse values quarantined rejected provenance source_key source_url fetched_at raw_source",
}
TILE_RUN_MEMBERS = "source stamp done done_all"


class NothingToRecord(Exception):
    """Ends a run without a commit, which would make a signing key on this machine."""


def type_text(annotation):
    """An annotation without module names, spelt the same under every version of Python."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, str):
        return annotation
    if isinstance(annotation, typing.ForwardRef):
        return annotation.__forward_arg__
    if isinstance(annotation, list):
        return f"[{', '.join(map(type_text, annotation))}]"
    if annotation is None or annotation is types.NoneType:
        return "None"
    if annotation is Ellipsis:
        return "..."
    if origin is typing.Literal:
        return " | ".join(map(repr, arguments))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_text, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(type_text, arguments))}]"
    return annotation.__name__


def parameter_text(parameter):
    text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
    if parameter.annotation is not parameter.empty:
        text += f": {type_text(parameter.annotation)}"
    if parameter.default is parameter.empty:
        return text
    if callable(parameter.default):
        return f"{text} = ..."
    return f"{text} = {parameter.default!r}"


def signature_text(name, function):
    signature = inspect.signature(function)
    parts = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name not in ("self", "cls"):
            parts.append(parameter_text(parameter))
    returns = ""
    if signature.return_annotation is not signature.empty and not inspect.isclass(function):
        returns = f" -> {type_text(signature.return_annotation)}"
    one_line = f"{name}({', '.join(parts)}){returns}"
    if len(one_line) <= WIDTH:
        return one_line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def describe(name, member):
    """The paragraphs that describe a class, a method or a property."""
    if isinstance(member, property):
        code = f"{name}: {type_text(inspect.signature(member.fget).return_annotation)}"
    else:
        code = signature_text(name, member)
    paragraphs = [f"### `{name}`", f"```python\n{code}\n```", inspect.getdoc(member)]
    if inspect.isclass(member) and inspect.isfunction(member.__init__):
        paragraphs.append(inspect.cleandoc(member.__init__.__doc__ or ""))
    return [paragraph for paragraph in paragraphs if paragraph]


def describe_members(label, kind, names):
    for name in names.split():
        yield from describe(f"{label}.{name}", getattr(kind, name))


def classes_of_runs():
    """The classes that `Project.run` and `Project.tiles` hand out, which are not exported by name."""
    with tempfile.TemporaryDirectory() as folder:
        project = muniment.Project(store=f"{folder}/store")
        run = project.run()
        tile_run = project.tiles("tiles", renderer="renderer@1")
        logging.disable()  # or the run would warn that it failed
        with suppress(NothingToRecord), run:
            source = run.source("roll", jurisdiction="county", fields={"zone": "ZONE"})
            page = source.capture(b"ID,ZONE\n1,R1\n", name="roll.csv")
            record = page.record("1", {"ZONE": "R1"}, line=2)
            raise NothingToRecord
    objects = {"run": run, "source": source, "page": page, "record": record, "tile_run": tile_run}
    return {label: type(value) for label, value in objects.items()}


def error_table():
    rows = ["| Error | A kind of | Exit status | Meaning |", "|---|---|--:|---|"]
    for name in sorted(muniment.__all__):
        error = getattr(muniment, name)
        if inspect.isclass(error) and issubclass(error, Exception):
            meaning = " ".join(inspect.getdoc(error).split())
            rows.append(f"| `{name}` | `{error.__base__.__name__}` | {error.exit_status} | {meaning} |")
    return "\n".join(rows)


def structs_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, msgspec.Struct):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from structs_in(argument)


def result_table():
    """The members of each result, and of the results within it."""
    methods = (getattr(muniment.Project, name) for name in " ".join(TASKS.values()).split())
    waiting = [kind for method in methods for kind in structs_in(inspect.signature(method).return_annotation)]
    rows = {}
    while waiting:
        kind = waiting.pop()
        if kind.__name__ not in rows:
            fields = msgspec.structs.fields(kind)
            members = ", ".join(member_text(field) for field in fields)
            rows[kind.__name__] = f"| `{kind.__name__}` | {members} |"
            waiting += [inner for field in fields for inner in structs_in(field.type)]
    return "\n".join(["| Result | Members |", "|---|---|", *(rows[name] for name in sorted(rows))])


def member_text(field):
    """Its name, and the result that it holds, if any."""
    inner = [kind.__name__ for kind in structs_in(field.type)]
    return f"`{field.name}` ({', '.join(inner)})" if inner else f"`{field.name}`"


def check_that_every_method_has_a_task():
    public = {name for name, _ in inspect.getmembers(muniment.Project, inspect.isroutine) if not name.startswith("_")}
    listed = set(" ".join(TASKS.values()).split())
    if public != listed:
        raise SystemExit(f"TASKS in {__file__} and the methods of Project differ in: {sorted(public ^ listed)}")


def paragraphs():
    yield "## Open a project"
    yield from describe("Project", muniment.Project)
    for task, names in TASKS.items():
        yield f"## {task}"
        yield from describe_members("project", muniment.Project, names)

    classes = classes_of_runs()
    yield "## In a worker"
    yield "`project.run()` gives a run, which gives a source, a page and a record in turn. See [the guide](worker.md)."
    for label, names in WORKER_MEMBERS.items():
        yield from describe_members(label, classes[label], names)
    yield from describe("Field", muniment.Field)
    yield from describe("Rule", muniment.Rule)

    yield "## In a renderer"
    yield "`project.tiles()` gives a run of tiles. See [the guide](tiles.md#recording-as-it-happens)."
    yield from describe_members("tile_run", classes["tile_run"], TILE_RUN_MEMBERS)

    yield "## Results"
    yield result_table()

    yield "## Errors"
    yield "Import them from `muniment`. The exit status is that of a command which ends with the error."
    yield error_table()


def main():
    check_that_every_method_has_a_task()
    body = "\n\n".join(paragraphs())
    titles = re.findall("^## (.*)", body, re.MULTILINE)
    contents = "\n".join(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in titles)
    Path(sys.argv[1]).write_text(f"{INTRODUCTION}\n{contents}\n\n{body}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
