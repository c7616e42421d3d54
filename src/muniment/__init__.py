"""Muniment: for any value, which published bytes said so, when, through which rule, and who disagreed."""

from muniment.api import Project
from muniment.stamp.terms import Field, Rule
from muniment.support.errors import (
    BehindError,
    DamageError,
    DatabaseError,
    ErasedError,
    FetchError,
    InputError,
    LockedError,
    MunimentError,
    NotFoundError,
    ProtectedError,
    PurgedError,
    StaleError,
    StoreError,
    SuppressedError,
    UnapprovedError,
    UncheckedError,
)
from muniment.support.version import __version__

__all__ = [
    "BehindError",
    "DamageError",
    "DatabaseError",
    "ErasedError",
    "FetchError",
    "Field",
    "InputError",
    "LockedError",
    "MunimentError",
    "NotFoundError",
    "Project",
    "ProtectedError",
    "PurgedError",
    "Rule",
    "StaleError",
    "StoreError",
    "SuppressedError",
    "UnapprovedError",
    "UncheckedError",
    "__version__",
]
