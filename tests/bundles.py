"""Ways to make a bundle, to check it as an outsider would, and to alter it as its signer could."""

import hashlib
import shutil
import subprocess
import sys
import zipfile

from conftest import Town

from muniment.bundle import verify
from muniment.store import home
from muniment.store.checkpoints import Key, sign_note


def unpacked(town, *arguments):
    result, folder = town.json("bundle", *arguments, "-o", town.folder / "b.zip"), town.folder / "bag"
    shutil.rmtree(folder, ignore_errors=True)
    with zipfile.ZipFile(town.folder / "b.zip") as archive:
        archive.extractall(folder)
    return result, folder


def outsider(folder, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-I", "-S", "verify.py", *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return done.stdout


def both_pass(town, *arguments):
    result, folder = unpacked(town, *arguments)
    assert Town(town.folder / "nowhere").json("verify", town.folder / "b.zip")["ok"]
    return result, folder, outsider(folder)


def problems(folder):
    bundle = verify.Bundle(folder)
    bundle.check()
    return " ".join(f"{what}: {problem}" for what, problem in bundle.problems)


def mend_manifests(folder):
    """Returns their lines."""
    paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    lines = {
        p: f"{hashlib.sha256((folder / p).read_bytes()).hexdigest()}  {p}\n"
        for p in paths
        if p not in ("seal.txt", *verify.MANIFESTS)
    }
    for name, inside in zip(verify.MANIFESTS, (True, False), strict=True):
        (folder / name).write_text("".join(line for path, line in lines.items() if path.startswith("data/") == inside))
    return "".join(lines.values())


def reseal(folder, kind="muniment bundle 2"):
    """As the key's own holder could."""
    signer = home.signer()
    key = Key((folder / "data/checkpoint.txt").read_text().split("\n")[0], signer.public)
    (folder / "seal.txt").write_text(sign_note(f"{kind}\n{key}\n{mend_manifests(folder)}", key, signer.sign))
