"""Muniment: for any value, which published bytes said so, when, through which rule, and who disagreed."""

from muniment.api import Project
from muniment.errors import (
    DamageError,
    FetchError,
    InputError,
    MunimentError,
    NotFoundError,
    StaleError,
    StoreError,
    UncheckedError,
)
from muniment.version import __version__

__all__ = [
    "DamageError",
    "FetchError",
    "InputError",
    "MunimentError",
    "NotFoundError",
    "Project",
    "StaleError",
    "StoreError",
    "UncheckedError",
    "__version__",
]
