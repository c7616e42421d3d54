"""The public API. Each command is one method of `Project`, which is all in `project.py`.

A method opens the store or a view of it, and calls the part that owns the work. It imports that part in its own body,
so that a question does not wait for libraries that only a build needs. A question adds no run to the ledger.
"""

from muniment.api.project import Project

__all__ = ["Project"]
