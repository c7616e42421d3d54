"""The public API. Each command is one method of `Project`."""

from muniment.api.adding import Adding
from muniment.api.asking import Asking
from muniment.api.deciding import Deciding
from muniment.api.proving import Proving


class Project(Adding, Asking, Deciding, Proving):
    """A folder with muniment.toml, and its store. Every call sees the latest run."""
