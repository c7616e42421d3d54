"""What the place of a store really enforces, found by trying. A server that accepts an option proves nothing."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from muniment.model.reports import Probe
from muniment.store.folder import Folder
from muniment.store.objects import Objects

if TYPE_CHECKING:
    from muniment.store.bucket import Bucket

_RIVALS = 8
_LOCKED_FOR = timedelta(minutes=2)


def probe(objects: Objects, retain_years: int | None) -> Iterator[Probe]:
    """Try each guarantee that the store relies on, and say whether the place keeps it."""
    if isinstance(objects, Folder):
        key = f"drafts/probe-{secrets.token_hex(8)}"
        yield _race(lambda data: objects.create(key, data))
        objects.remove(key)
        yield Probe(
            "A stored object cannot be deleted", "absent", "Whoever may write to the folder may remove its files."
        )
    else:
        yield from _probe_bucket(objects, retain_years)  # type: ignore[arg-type]


def _race(create: Callable[[bytes], bool]) -> Probe:
    with ThreadPoolExecutor(_RIVALS) as pool:
        made = sum(pool.map(create, (b"%d" % number for number in range(_RIVALS)))) + create(b"late")
    detail = f"{made} of {_RIVALS + 1} writers of one name succeeded."
    return Probe("Only one writer can create a name", "enforced" if made == 1 else "failed", detail)


def _probe_bucket(bucket: "Bucket", retain_years: int | None) -> Iterator[Probe]:
    from botocore.exceptions import ClientError

    from muniment.store.bucket import code_of

    client, key = bucket.client, f"probes/{secrets.token_hex(8)}"
    until = datetime.now(UTC) + _LOCKED_FOR
    # With a lock of its own, a probe does not get the bucket's default, which may be years.
    lock = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": until} if bucket.lock else {}

    def refused(request: Callable[[], object], *codes: str) -> bool:
        try:
            request()
        except ClientError as error:
            if codes and code_of(error) not in codes:
                raise
            return True
        return False

    def verdict(held: bool) -> Literal["enforced", "failed"]:
        return "enforced" if held else "failed"

    with bucket.errors():
        for old in bucket.walk("probes"):
            bucket.remove(old)
        taken = "PreconditionFailed", "ConditionalRequestConflict"
        yield _race(
            lambda data: (
                not refused(lambda: client.put_object(**bucket.at(key), Body=data, IfNoneMatch="*", **lock), *taken)
            )
        )
        if not bucket.lock:
            bucket.remove(key)
            yield Probe(
                "A stored object cannot be deleted", "absent", "The bucket has no Object Lock, or may not be asked."
            )
            return
        version = bucket.at(key, client.head_object(**bucket.at(key))["VersionId"])
        free = bucket.at(f"{key}-free")
        free["VersionId"] = client.put_object(**free, Body=b"", **lock | {"ObjectLockMode": "GOVERNANCE"})["VersionId"]
        # A refusal shows the lock only if this user could delete the same object without it.
        may_delete = not refused(lambda: client.delete_object(**free, BypassGovernanceRetention=True))
        sooner = {"Mode": "COMPLIANCE", "RetainUntilDate": until - _LOCKED_FOR / 2}
        kept = refused(lambda: client.delete_object(**version, BypassGovernanceRetention=may_delete))
        if kept and not may_delete:
            yield Probe(
                "A stored object cannot be deleted", "unchecked", "This user may delete nothing, locked or not."
            )
            return
        yield Probe("A stored object cannot be deleted", verdict(kept), "A delete of a locked version was tried.")
        if kept:
            held = refused(lambda: client.put_object_retention(**version, Retention=sooner))
            yield Probe("A lock cannot be shortened", verdict(held), "A shorter compliance lock was tried.")
    rule, years = bucket.default_lock, retain_years or 0
    detail = (
        f"By default, {rule[0].lower()} mode for {rule[1].days:,} days."
        if rule
        else "The bucket has no default retention."
    )
    enough = bool(rule and rule[1].days >= 365 * years)
    promise = "New objects are locked"
    if years:
        promise += f" for {years} years"
    yield Probe(promise, verdict(enough), detail)
