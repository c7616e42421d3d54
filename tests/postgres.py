"""A PostgreSQL of our own, on loopback, that asks for a password."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "hunter2-s3cret"


def programs():
    """The folder of a server that has PostGIS."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    for folder in [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), *on_path]:
        shares = [
            Path("/usr/share/postgresql", folder.parent.name),
            folder.parent / "share",
            folder.parent / "share/postgresql",
        ]
        if (folder / "initdb").exists() and any((share / "extension/postgis.control").exists() for share in shares):
            return folder
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Database:
    def __init__(self, dsn):
        self.dsn, self.connection = dsn, psycopg.connect(dsn, autocommit=True)

    def __call__(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def one(self, query, *parameters):
        return self(query, *parameters)[0][0]

    def close(self):
        self.connection.close()


class Cluster:
    def __init__(self, folder, settings="-c fsync=off"):
        self._programs, self._settings, self._numbers = folder, settings, itertools.count()

    def __enter__(self):
        self._home, self.port = Path(tempfile.mkdtemp(prefix="muniment-postgres-")), free_port()
        (self._home / "password").write_text(PASSWORD)
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._home, self._user)
        self._run(
            "initdb", "-U", "app", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-locale", "-N"
        )
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= {self._settings}"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")
        shutil.rmtree(self._home)

    def database(self):
        server, name = f"postgresql://app:{PASSWORD}@127.0.0.1:{self.port}", f"land{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return Database(f"{server}/{name}")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._home, user=self._user, check=True, stdout=subprocess.DEVNULL)
