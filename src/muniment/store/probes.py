"""What the place of a store really enforces, found by trying. A server that accepts an option proves nothing."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Literal

from muniment.model.reports import Probe
from muniment.store.folder import Folder
from muniment.store.objects import Objects

if TYPE_CHECKING:
    from muniment.store.bucket import Bucket

_RIVALS = 8
_LOCKED_FOR = timedelta(minutes=2)
_UNDELETABLE = "A stored object cannot be deleted"


def probe(objects: Objects, retain_years: int | None) -> Iterator[Probe]:
    """Try each guarantee that the store relies on, and say whether the place keeps it."""
    if isinstance(objects, Folder):
        key = f"drafts/probe-{secrets.token_hex(8)}"
        yield _race(lambda data: objects.create(key, data))
        objects.remove(key)
        yield Probe(_UNDELETABLE, "absent", "Whoever may write to the folder may remove its files.")
    else:
        yield from _probe_bucket(objects, retain_years)  # type: ignore[arg-type]


def _race(create: Callable[[bytes], bool]) -> Probe:
    with ThreadPoolExecutor(_RIVALS) as pool:
        made = sum(pool.map(create, (b"%d" % number for number in range(_RIVALS)))) + create(b"late")
    detail = f"{made} of {_RIVALS + 1} writers of one name succeeded."
    return Probe("Only one writer can create a name", _verdict(made == 1), detail)


def _verdict(held: bool) -> Literal["enforced", "failed"]:
    return "enforced" if held else "failed"


def _refused(request: Callable[[], object], *codes: str) -> bool:
    """Whether the server refuses a request. With `codes`, any other refusal is raised."""
    from botocore.exceptions import ClientError

    from muniment.store.bucket import code_of

    try:
        request()
    except ClientError as error:
        if codes and code_of(error) not in codes:
            raise
        return True
    return False


def _probe_bucket(bucket: "Bucket", retain_years: int | None) -> Iterator[Probe]:
    client, key = bucket.client, f"probes/{secrets.token_hex(8)}"
    until = datetime.now(UTC) + _LOCKED_FOR
    # With a lock of its own, a probe does not get the bucket's default, which may be years.
    lock = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": until} if bucket.lock else {}

    def create(data: bytes) -> bool:
        put = partial(client.put_object, **bucket.at(key), Body=data, IfNoneMatch="*", **lock)
        return not _refused(put, "PreconditionFailed", "ConditionalRequestConflict")

    with bucket.errors():
        for old in bucket.walk("probes"):
            bucket.remove(old)
        yield _race(create)
        if not bucket.lock:
            bucket.remove(key)
            yield Probe(_UNDELETABLE, "absent", "The bucket has no Object Lock, or may not be asked.")
            return
        version = bucket.at(key, client.head_object(**bucket.at(key))["VersionId"])
        free = bucket.at(f"{key}-free")
        free["VersionId"] = client.put_object(**free, Body=b"", **lock | {"ObjectLockMode": "GOVERNANCE"})["VersionId"]
        # A refusal shows the lock only if this user could delete the same object without it.
        may_delete = not _refused(lambda: client.delete_object(**free, BypassGovernanceRetention=True))
        kept = _refused(lambda: client.delete_object(**version, BypassGovernanceRetention=may_delete))
        if kept and not may_delete:
            yield Probe(_UNDELETABLE, "unchecked", "This user may delete nothing, locked or not.")
            return
        yield Probe(_UNDELETABLE, _verdict(kept), "A delete of a locked version was tried.")
        if kept:
            sooner = {"Mode": "COMPLIANCE", "RetainUntilDate": until - _LOCKED_FOR / 2}
            held = _refused(lambda: client.put_object_retention(**version, Retention=sooner))
            yield Probe("A lock cannot be shortened", _verdict(held), "A shorter compliance lock was tried.")
    yield _probe_default_lock(bucket, retain_years or 0)


def _probe_default_lock(bucket: "Bucket", years: int) -> Probe:
    promise = "New objects are locked"
    if years:
        promise += f" for {years} years"
    lock = bucket.default_lock
    if not lock:
        return Probe(promise, "failed", "The bucket has no default retention.")
    detail = f"By default, {lock.mode.lower()} mode for {lock.period.days:,} days."
    return Probe(promise, _verdict(lock.period.days >= 365 * years), detail)
