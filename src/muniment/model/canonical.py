"""Addresses and canonical JSON (RFC 8785): how anything gets a name that depends on its content alone."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import Self

import msgspec
import rfc8785

ADDRESS = re.compile(r"sha256:[0-9a-f]{64}")


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A stored type. Defaults are left out, so that a field added later changes no earlier hash."""

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        # msgspec knows a default by its identity, which a pickled text would lose on its way to a cluster.
        names, defaults = self.__struct_fields__, self.__struct_defaults__
        members = msgspec.structs.asdict(self)
        for name, default in zip(reversed(names), reversed(defaults), strict=False):
            if members[name] is default:
                del members[name]
        return partial(type(self), **members), ()


def canonical(value: object) -> bytes:
    """A value as JSON, in the one spelling that RFC 8785 allows."""
    return rfc8785.dumps(msgspec.to_builtins(value))


def address_of(data: bytes) -> str:
    """`sha256:` and the hash of these bytes."""
    return "sha256:" + hashlib.sha256(data).hexdigest()


def version_of(*definition: object) -> str:
    """The address of a definition, or of the list of a step's inputs."""
    return address_of(canonical(definition[0] if len(definition) == 1 else definition))


def short(address: str, length: int = 12) -> str:
    """The first digits of an address."""
    return address.removeprefix("sha256:")[:length]
