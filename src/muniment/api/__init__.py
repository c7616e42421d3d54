"""The public API. Each command is one method of `Project`."""

from muniment.api.adding import Adding
from muniment.api.asking import Asking
from muniment.api.bundling import Bundling
from muniment.api.delivering import Delivering
from muniment.api.demo import Demo
from muniment.api.grading import Grading
from muniment.api.keeping import Keeping
from muniment.api.proving import Proving


class Project(Adding, Asking, Bundling, Delivering, Demo, Grading, Keeping, Proving):
    """A folder with muniment.toml, and its store. Every call sees the latest run."""
