"""Removing the blobs that are no longer needed, without harm to those that are deltas of them.

First each needed delta whose base must go is stored whole. Only then is anything removed. So wherever a sweep is
stopped, every needed blob can be read, and another sweep finishes the work.
"""

from collections.abc import Collection, Container

from muniment.store import Store, deltas
from muniment.store.blobs import Blobs
from muniment.support.errors import DamageError
from muniment.support.work import in_parallel


def dependants(blobs: Blobs, needed: Container[str], keys: Collection[str]) -> list[str]:
    """The addresses of the needed blobs, among those with these keys, whose bases are not needed."""
    found = []
    patches = [key for key in keys if key.endswith(deltas.SUFFIX) and blobs.address_at(key) in needed]
    for key, base in zip(patches, in_parallel(blobs.base_at, patches), strict=True):
        if base and base not in needed:
            found.append(blobs.address_at(key))
    return found


def remove_all_but(store: Store, needed: Container[str], keys: Collection[str]) -> tuple[int, list[str]]:
    """Remove each of these objects whose blob is not needed. Returns how many went, and why each other could not.

    Raises DamageError, and removes nothing, if a blob that depends on one of them cannot be read.
    """
    blobs, objects = store.blobs, store.objects
    for address in dependants(blobs, needed, keys):
        try:
            blobs.make_whole(address)
        except DamageError as error:
            raise DamageError(error.problem, "Mend it, and run this command again.") from None
    doomed = [key for key in keys if blobs.address_at(key) not in needed]
    reasons = in_parallel(objects.remove, doomed)
    refusals = [f"{key}: {why}" for key, why in zip(doomed, reasons, strict=True) if why]
    objects.forget()
    return len(doomed) - len(refusals), refusals
