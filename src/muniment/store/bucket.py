"""Immutable objects in an S3 bucket, with a cache of blobs on this machine.

In a versioned bucket an object is its *first* version. A later one, or a delete marker, changes nothing that is read.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

from muniment.store import home
from muniment.store.folder import ENTRY, FileDraft, Folder
from muniment.support.errors import InputError, StoreError
from muniment.support.extras import needs

with needs("s3"):
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

_ONE_PUT = 4 << 30
_CONFLICTS = 8
_UNUSED_DAYS = 30
_NO_LOCK = ("ObjectLockConfigurationNotFoundError", "NotImplemented")
_BASE_LEAD = timedelta(days=2)
"""A base's lock may be left a day short, and its delta is locked a little later."""
_CURRENT = "(current)"
"""In place of a version, where those are not listed."""


def code_of(error: ClientError) -> str:
    """The code of an S3 error, such as `NoSuchKey`."""
    return str(error.response.get("Error", {}).get("Code"))


def _put_in_cache(draft: FileDraft, key: str) -> None:
    with suppress(PermissionError):  # on Windows: it is there already, and is being read
        draft.publish(key, mend=True)


class _Draft:
    def __init__(self, bucket: "Bucket", local: FileDraft) -> None:
        self._bucket, self._local, self.file = bucket, local, local.file

    def publish(self, key: str, *, mend: bool = False) -> bool:
        self.file.flush()
        if mend and (refusal := self._bucket.remove(key)):
            raise StoreError(f"The damaged {key} cannot be replaced: {refusal}.", "Copy the store to another prefix.")
        with self._local.path.open("rb") as file:
            made = self._bucket.put(key, file)
        if made and self._bucket.caches(key):
            _put_in_cache(self._local, key)
        return made


class DefaultLock(NamedTuple):
    """How a bucket locks new objects. The mode is `COMPLIANCE` or `GOVERNANCE`."""

    mode: str
    period: timedelta


class Bucket:
    """The `Objects` of a store at `s3://BUCKET/PREFIX`. That protocol says what its methods do."""

    def __init__(self, url: str, *, cached: bool = True) -> None:
        self.name, _, prefix = url[len("s3://") :].partition("/")
        if not self.name or "@" in self.name or "?" in url:
            raise InputError(
                "The store is not written s3://BUCKET/PREFIX.", "Give credentials as the AWS tools take them."
            )
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.location, self._cached, self._versioned = f"s3://{self.name}/{self.prefix}".rstrip("/"), cached, True
        with self.errors():
            config = Config(
                retries={"mode": "standard", "max_attempts": 4}, connect_timeout=10, max_pool_connections=32
            )
            self.client: Any = boto3.session.Session().client("s3", config=config)
        place = hashlib.sha256(f"{self.client.meta.endpoint_url} {self.location}".encode()).hexdigest()[:32]
        self._cache = Folder(home.cache() / "s3" / place)
        self.drafts = self._cache.drafts

    def caches(self, key: str) -> bool:
        """A blob is checked against its address wherever it comes from. The ledger is always read from the bucket."""
        return self._cached and key.startswith("blobs/")

    def open(self, key: str) -> BinaryIO:
        if self.caches(key):
            with suppress(FileNotFoundError):
                os.utime(self._cache.root / key)
                return self._cache.open(key)
        if not (version := self._originals(key).get(key)):
            raise FileNotFoundError(key)
        with self.errors(), self._cache.draft() as draft:
            body = self.client.get_object(**self.at(key, version))["Body"]
            if self.caches(key):
                shutil.copyfileobj(body, draft.file, 4 << 20)
                _put_in_cache(draft, key)
                return self._cache.open(key)
            # It outlives this block, and Windows deletes no open file but one of this kind.
            file = tempfile.TemporaryFile(dir=self.drafts)  # noqa: SIM115
            shutil.copyfileobj(body, file, 4 << 20)
            file.seek(0)
            return file

    def exists(self, key: str) -> bool:
        return self.first(key) is not None

    def first(self, *keys: str) -> str | None:
        if self.caches(keys[0]) and (key := self._cache.first(*keys)):
            return key
        found = self._originals(min(keys))
        return next((key for key in keys if key in found), None)

    def rely_on(self, key: str) -> bool:
        if not (version := self._version_of(key)):
            return False
        if lock := self.default_lock:
            # The new run that names an object must not outlive its lock. One that is less than a day short is left.
            self._extend_lock(key, version, lock.mode, datetime.now(UTC) + lock.period)
        return True

    def keep_as_base(self, key: str) -> bool:
        if not (version := self._version_of(key)):
            return False
        if lock := self.default_lock:
            return self._extend_lock(key, version, lock.mode, datetime.now(UTC) + lock.period + _BASE_LEAD)
        return self._lock_configuration is not None

    def _version_of(self, key: str) -> str | None:
        """The version that counts, as the bucket says. A copy here of an object that is gone is dropped."""
        version = self._originals(key).get(key)
        if not version:
            self._cache.remove(key)
        return version

    def _extend_lock(self, key: str, version: str, mode: str, until: datetime) -> bool:
        """Returns whether the object is now locked until then, or until less than a day before."""
        with suppress(ClientError):
            held = self.client.head_object(**self.at(key, version))
            held_until = held.get("ObjectLockRetainUntilDate", datetime.min.replace(tzinfo=UTC))
            if held_until < until - timedelta(days=1):
                retention = {"Mode": held.get("ObjectLockMode", mode), "RetainUntilDate": until}
                self.client.put_object_retention(**self.at(key, version), Retention=retention)
            return True
        return False

    @cached_property
    def _lock_configuration(self) -> dict[str, Any] | None:
        """It is empty if the bucket has none, and None if it may not be asked."""
        with self.errors():
            try:
                return dict(self.client.get_object_lock_configuration(Bucket=self.name)["ObjectLockConfiguration"])
            except ClientError as error:
                return {} if code_of(error) in _NO_LOCK else None

    @property
    def lock(self) -> dict[str, Any] | None:
        """The bucket's Object Lock configuration, if it has one and may be asked."""
        found = self._lock_configuration
        return found if found and found.get("ObjectLockEnabled") == "Enabled" else None

    @property
    def default_lock(self) -> DefaultLock | None:
        """The lock that the bucket gives each new object, if it gives one."""
        rule = (self.lock or {}).get("Rule", {}).get("DefaultRetention", {})
        if not rule.get("Mode"):
            return None
        days = rule.get("Days") or 365 * rule.get("Years", 0)
        return DefaultLock(rule["Mode"], timedelta(days))

    def names(self, folder: str) -> list[str]:
        start = "" if folder == "." else f"{folder}/"
        return sorted({key.removeprefix(start).partition("/")[0] for key, _, live in self._versions(start) if live})

    def last(self, folder: str) -> str | None:
        """A listing gives a thousand names a request, so it starts from the last one that was seen here."""
        hint, known = self._cache.root / f"last-{folder}", ""
        if self._cached:
            with suppress(OSError):
                known = hint.read_text(encoding="utf-8")
        names = [key for key, _, live in self._versions(f"{folder}/", known.removesuffix(".json")) if live]
        if known and not names:  # what was seen is no longer there
            names = [key for key, _, live in self._versions(f"{folder}/") if live]
        found = max((key for key in names if ENTRY.fullmatch(key.rpartition("/")[2])), default="")
        if found != known and self._cached:
            with suppress(StoreError), self._cache.draft() as draft:
                draft.file.write(found.encode())
                draft.publish(hint.name, mend=True)
        return found.rpartition("/")[2] or None

    def walk(self, folder: str) -> Iterator[str]:
        return iter(dict.fromkeys(key for key, _, _ in self._versions(f"{folder}/")))

    @contextmanager
    def draft(self) -> Iterator[_Draft]:
        with self._cache.draft() as local:
            yield _Draft(self, local)

    def create(self, key: str, data: bytes) -> bool:
        with self.draft() as draft:
            draft.file.write(data)
            if draft.publish(key):
                return True
        # A request that is tried again after its answer was lost finds its own object there.
        with self.open(key) as file:
            return file.read() == data

    def put(self, key: str, file: BinaryIO) -> bool:
        """Upload a file unless the key is taken. Returns whether it is now the object under that key."""
        if self._originals(key).get(key):  # a delete marker would let the conditional put through
            return False
        with self.errors():
            # Only a blob is this large, and any rival would fill it with the same bytes.
            if os.fstat(file.fileno()).st_size > _ONE_PUT:
                self.client.upload_fileobj(file, self.name, self.prefix + key)
                return True
            for attempt in range(_CONFLICTS):
                try:
                    file.seek(0)
                    made = self.client.put_object(**self.at(key), Body=file, IfNoneMatch="*").get("VersionId")
                except ClientError as error:
                    if code_of(error) == "PreconditionFailed":
                        return False
                    if code_of(error) != "ConditionalRequestConflict" or attempt == _CONFLICTS - 1:
                        raise
                    time.sleep(0.05 * 2**attempt)
                else:
                    break
        if self.caches(key) or not (made and self._versioned):
            return True
        return bool(self._originals(key).get(key) == made)  # only the first version counts

    def remove(self, key: str) -> str | None:
        self._cache.remove(key)
        with self.errors():
            own = [(version, live) for name, version, live in self._versions(key) if name == key]
            for version, _ in sorted(own, key=lambda one: not one[1]):
                try:
                    self.client.delete_object(**self.at(key, version))
                except ClientError as error:
                    return f"the bucket refuses ({code_of(error)})"
            # Without the right to list versions, a delete only hides them.
            if not self._versioned and own and self._keeps_versions():
                return "its versions cannot be listed"
            return "the bucket still has it" if self._originals(key).get(key) else None

    def anomalies(self) -> Iterator[tuple[str, str]]:
        seen: dict[str, str] = {}
        for key, item in self._listing(""):
            if key.startswith("probes/"):
                continue
            if "ETag" not in item:
                yield key, "A delete marker hides it from other tools."
            elif seen.setdefault(key, item["ETag"]) != item["ETag"]:
                yield key, "A later version was put over it."

    def sweep(self) -> None:
        self._cache.sweep()
        stamp = self._cache.root / "swept"
        with suppress(OSError):
            if not stamp.exists() or time.time() - stamp.stat().st_mtime > 86_400:
                stamp.touch()
                for key in self._cache.walk("blobs"):
                    if time.time() - (self._cache.root / key).stat().st_mtime > _UNUSED_DAYS * 86_400:
                        self._cache.remove(key)

    def forget(self, key: str | None = None) -> None:
        if key:
            self._cache.remove(key)
            return
        for name in [*self._cache.walk("blobs"), *self._cache.walk("drafts")]:
            self._cache.remove(name)

    def forget_once(self, event: str) -> None:
        if not self._cache.exists(f"heard/{event}"):
            for key in self._cache.walk("blobs"):
                self._cache.remove(key)
            self._cache.create(f"heard/{event}", b"")

    def prepare(self) -> None:
        """A server that ignores the condition would let two writers fork the ledger."""
        key = f"probes/{secrets.token_hex(8)}"
        with self.errors():
            self.client.put_object(**self.at(key), Body=b"1", IfNoneMatch="*")
            try:
                self.client.put_object(**self.at(key), Body=b"2", IfNoneMatch="*")
            except ClientError:
                return
            finally:
                self.remove(key)
        raise StoreError(
            f"The server of {self.location} ignores conditional puts.", "Use one that honours If-None-Match."
        )

    def at(self, key: str, version: str | None = None) -> dict[str, str]:
        """The arguments by which a request names an object, or one version of it."""
        arguments = {"Bucket": self.name, "Key": self.prefix + key}
        if version and version != _CURRENT:
            arguments["VersionId"] = version
        return arguments

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn any failure of a request into a StoreError."""
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            advice = "Check the bucket's name, your AWS credentials and $AWS_ENDPOINT_URL, then try again."
            raise StoreError(f"Cannot use the store {self.location}: {str(error).rstrip('.')}.", advice) from None

    def _keeps_versions(self) -> bool:
        with suppress(ClientError):
            return "Status" in self.client.get_bucket_versioning(Bucket=self.name)
        return True

    def _originals(self, start: str) -> dict[str, str]:
        """A key's versions are listed newest first."""
        return {key: version for key, version, live in self._versions(start) if live}

    def _versions(self, start: str, after: str = "") -> Iterator[tuple[str, str, bool]]:
        return ((key, item.get("VersionId") or _CURRENT, "ETag" in item) for key, item in self._listing(start, after))

    def _listing(self, start: str, after: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
        with self.errors():
            if self._versioned:
                operation, marker = "list_object_versions", "KeyMarker"
            else:
                operation, marker = "list_objects_v2", "StartAfter"
            asked = {"Bucket": self.name, "Prefix": self.prefix + start}
            if after:
                asked[marker] = self.prefix + after
            try:
                for page in self.client.get_paginator(operation).paginate(**asked):
                    for item in (*page.get("Versions", ()), *page.get("DeleteMarkers", ()), *page.get("Contents", ())):
                        yield item["Key"].removeprefix(self.prefix), item
            except ClientError as error:
                # Some servers have no versions, and some roles may not list them.
                if not self._versioned or code_of(error) not in ("AccessDenied", "NotImplemented"):
                    raise
                self._versioned = False
                yield from self._listing(start, after)
