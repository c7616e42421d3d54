"""Places for a store, with raw access to their objects: a folder, or a bucket of moto's S3 server on loopback."""

import io
import logging
import os
import secrets
import threading
from contextlib import contextmanager
from functools import cache

import pyarrow.parquet as pq
import zstandard


def new_client():
    """Later clients of this process reuse its parsed description of S3, but find their own credentials and settings."""
    import boto3
    import botocore.session

    botocore.session.create_loader = cache(botocore.session.create_loader)
    return boto3.client("s3")


@contextmanager
def serve():
    from moto.s3.models import FakeKey
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    # For each listing moto copies every object in the bucket, bytes and all, only to mark afresh which are the latest.
    FakeKey.__deepcopy__ = lambda key, _: key

    app, lock = create_backend_app("s3"), threading.Lock()

    def one_at_a_time(environ, start):
        """moto checks a put's condition and stores its object in two steps, which S3 does in one."""
        with lock:
            return list(app(environ, start))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
    yield new_client()
    server.shutdown()


def content(place, name, data):
    """A blob's object, unpacked. A delta needs its base from the same place."""
    if name.endswith(".zst"):
        return zstandard.open(io.BytesIO(data)).read()
    if not name.endswith(".patch"):
        return data
    digits = data.splitlines()[-1].split()[0].decode().removeprefix("sha256:")
    keys = [key for key in place.keys() if digits in key]  # noqa: SIM118
    if not keys:
        return data
    base = content(place, keys[-1], place.get(keys[-1]))
    dictionary = zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    return zstandard.ZstdDecompressor(dictionary).stream_reader(io.BytesIO(data), read_across_frames=True).read()


def readable(place, name, data):
    data = content(place, name, data)
    return data + str(pq.read_table(io.BytesIO(data)).to_pydict()).encode() if data.startswith(b"PAR1") else data


class Directory:
    def __init__(self, root):
        self.root, self.url = root, str(root)

    def keys(self):
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file())

    def get(self, key):
        return (self.root / key).read_bytes()

    def put(self, key, data):
        (self.root / key).parent.mkdir(exist_ok=True)
        (self.root / key).write_bytes(data)

    def delete(self, key):
        (self.root / key).unlink()

    def unpacked(self):
        """Every file, as a search would have to see it."""
        return b"\n".join(readable(self, key, self.get(key)) for key in self.keys())


class Prefix:
    def __init__(self, client, *, versioned=False, days=None):
        self._client, self._bucket = client, {"Bucket": f"land-{secrets.token_hex(4)}"}
        self.url = f"s3://{self._bucket['Bucket']}/evidence"
        client.create_bucket(**self._bucket, ObjectLockEnabledForBucket=bool(days))
        if versioned:
            client.put_bucket_versioning(**self._bucket, VersioningConfiguration={"Status": "Enabled"})
        if days:
            rule = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": days}}}
            client.put_object_lock_configuration(**self._bucket, ObjectLockConfiguration=rule)

    def keys(self):
        return sorted({version["Key"].removeprefix("evidence/") for version in self._versions()})

    def get(self, key, **version):
        return self._client.get_object(**self._bucket, Key=f"evidence/{key}", **version)["Body"].read()

    def put(self, key, data):
        self._client.put_object(**self._bucket, Key=f"evidence/{key}", Body=data)

    def delete(self, key):
        self._client.delete_object(**self._bucket, Key=f"evidence/{key}")

    def unpacked(self):
        found = ((v["Key"].removeprefix("evidence/"), v["VersionId"]) for v in self._versions())
        return b"\n".join(readable(self, key, self.get(key, VersionId=version)) for key, version in found)

    def _versions(self):
        return self._client.list_object_versions(**self._bucket).get("Versions", [])
