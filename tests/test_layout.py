"""How the modules of the package depend on each other."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def imported_by(tree, modules):
    """The modules that a file imports anywhere: at its top, inside functions, or only for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def find_circle(source):
    """Some modules under a folder that import each other in a circle, or an empty list."""
    modules = {}
    for path in source.rglob("*.py"):
        name = ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        modules[name] = ast.parse(path.read_text(encoding="utf-8"))
    graph = {name: set(imported_by(tree, modules)) for name, tree in modules.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_circle():
    assert find_circle(SOURCE) == []


def test_a_circle_through_a_lazy_import_is_found(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.py").write_text("from parts.b import later")
    (tmp_path / "parts/b.py").write_text("def later():\n    from parts import a")
    assert set(find_circle(tmp_path)) == {"parts.a", "parts.b"}


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert names and not [name for name, count in names.items() if count > 1 and not name.startswith("_")]
