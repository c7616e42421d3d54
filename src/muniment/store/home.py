"""What a user keeps on this machine, outside any store: a signing key, and the checkpoints that it has seen."""

import hashlib
import logging
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from muniment.store.checkpoints import Key, origin_of, sign_note
from muniment.store.folder import Folder
from muniment.support.errors import InputError, StoreError

HOME, SIGNING_KEY = "MUNIMENT_HOME", "MUNIMENT_SIGNING_KEY"
_FILE, _NEXT = "signing-key.pem", "next-key.pem"
_log = logging.getLogger("muniment")


def home() -> Path:
    """The folder of this user's keys and checkpoints."""
    from platformdirs import user_data_path

    return Path(os.environ.get(HOME) or user_data_path("muniment")).absolute()


def cache() -> Path:
    """The folder of what can be made again."""
    from platformdirs import user_cache_path

    return home() / "cache" if os.environ.get(HOME) else user_cache_path("muniment")


class Signer(NamedTuple):
    """A private key that is ready to sign, with its public half."""

    public: bytes
    sign: Callable[[bytes], bytes]
    kept: str
    """Where the private key is."""

    def key(self, store: str) -> Key:
        """Its public key, under the name of the store with this id."""
        return Key(origin_of(store), self.public)

    def note(self, store: str, text: str) -> str:
        """A text as a note, signed for the store with this id."""
        return sign_note(text, self.key(store), self.sign)


def new_key() -> bytes:
    """A new Ed25519 private key, as PEM."""
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.generate().private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


def signer_of(pem: bytes, kept: str) -> Signer:
    """The signer for a private key. `kept` says where the key is, for messages."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_private_key(pem, None), Ed25519PrivateKey):
            return Signer(key.public_key().public_bytes_raw(), key.sign, kept)
    advice = "Restore it, or make one with `openssl genpkey -algorithm ed25519`."
    raise InputError(f"{kept} does not hold an unencrypted Ed25519 key in PEM.", advice)


def present_signer() -> Signer | None:
    """The signer that the environment gives, or else the one in the home folder, or None."""
    if given := os.environ.get(SIGNING_KEY):
        return signer_of(given.replace("\\n", "\n").encode(), f"${SIGNING_KEY}")
    if not (path := home() / _FILE).is_file():
        return None
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise StoreError(f"Other users can read the signing key {path}.", f"Run `chmod 600 {path}`.")
    return signer_of(path.read_bytes(), str(path))


def signer() -> Signer:
    """This user's signer. Its key is made on first use."""
    if found := present_signer():
        return found
    _keep_key(_FILE, new_key())
    found = present_signer()
    assert found
    return found


def next_signer() -> Signer:
    """The key that `replace_key` will bring in. It is on disk before any ledger names it, so that it cannot be lost."""
    _keep_key(_NEXT, new_key())  # unless one is waiting, from a rotation that did not finish
    return signer_of((home() / _NEXT).read_bytes(), str(home() / _NEXT))


def replace_key() -> Signer:
    """Sign with the next key from now on. The old one stays beside it, since other stores may still have it."""
    present, waiting = home() / _FILE, Path(next_signer().kept)
    _keep_key(f"earlier-keys/{secrets.token_hex(4)}.pem", present.read_bytes())
    try:
        Folder(home()).move(_NEXT, _FILE)
    except OSError as error:
        advice = f"The new key is safe in {waiting}. Close whatever has the old one open, and rotate again."
        raise StoreError(f"Cannot replace the signing key {present}: {error.strerror}.", advice) from None
    return signer()


def own_keys() -> set[bytes]:
    """The public keys that this user signs with, or once did."""
    earlier = (signer_of(path.read_bytes(), str(path)) for path in home().glob("earlier-keys/*.pem"))
    return {one.public for one in (present_signer(), *earlier) if one}


def private_paths() -> list[Path]:
    """The files and folders that nothing else may be written over, or into."""
    return [home() / name for name in (_FILE, _NEXT, "earlier-keys", "seen")]


class Sighting(NamedTuple):
    """The last checkpoint that this machine saw in one copy of a store."""

    place: str
    note: str


def seen(store: str) -> str | None:
    """The store's last checkpoint that this machine remembers, from whichever copy."""
    return _recall(home() / "seen" / f"{store}.checkpoint")


def sightings(store: str, location: str) -> tuple[list[Sighting], list[Sighting]]:
    """What this machine has seen of a store: at this location, and elsewhere."""
    here: list[Sighting] = []
    elsewhere: list[Sighting] = []
    for path in _places(store):
        place, _, note = (_recall(path) or "").partition("\n")
        place = unquote(place, errors="surrogateescape")
        if not note:
            continue
        if _place(place) == _place(location):
            here.append(Sighting(place, note))
        else:
            elsewhere.append(Sighting(place, note))
    return here, elsewhere


def see(store: str, location: str, note: str, *, newest: bool = True) -> None:
    """Remember the checkpoint of one copy. It is for after work that stands either way, so a failure is a warning."""
    try:
        _remember(store, location, note, newest=newest)
    except StoreError as error:
        danger = "`verify` would not notice if the newest runs were cut off."
        _log.warning("warning: %s %s %s", error.problem, danger, error.advice)


def reset(store: str, location: str, note: str) -> None:
    """Remember this checkpoint, and nothing else of the store. Raises StoreError if it cannot."""
    _remember(store, location, note, newest=True)
    for path in _places(store):
        if path != home() / _place_file(store, location):
            path.unlink()


def warn_of_fork(location: str, position: int) -> None:
    """Log that a run was added to a store which lacks runs that this machine has seen."""
    _log.warning(
        "warning: Run %d was added to %s, which lacks runs that this machine has seen of this store. If it is a copy "
        "that was behind, it has now forked, and `store copy` cannot bring it up to date. Write to only one copy, and "
        "run `muniment verify`.",
        position,
        location,
    )


def _place(location: str) -> str:
    return location if "://" in location else os.path.normcase(os.path.realpath(location))


def _places(store: str) -> list[Path]:
    with suppress(OSError):  # `seen` warns of a folder that cannot be read
        return sorted((home() / "seen" / store).iterdir())
    return []


def _place_file(store: str, location: str) -> str:
    return f"seen/{store}/{hashlib.sha256(os.fsencode(_place(location))).hexdigest()[:16]}"


def _recall(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        _log.warning("warning: Cannot read %s: %s. The ledger is not compared with it.", error.filename, error.strerror)
        return None


def _remember(store: str, location: str, note: str, *, newest: bool) -> None:
    place = quote(os.fsencode(_place(location)), safe="/:")
    try:
        _keep(_place_file(store, location), f"{place}\n{note}".encode(), replace=True)
        if newest:
            _keep(f"seen/{store}.checkpoint", note.encode(), replace=True)
    except StoreError as error:
        advice = f"Mend that, or point ${HOME} at a private folder that lasts."
        raise StoreError(f"Cannot remember the checkpoint in {home()}: {error.__cause__}.", advice) from None


def _keep_key(name: str, pem: bytes) -> None:
    try:
        _keep(name, pem)
    except StoreError as error:
        advice = f"Point ${HOME} at a private folder that lasts, or put a key in ${SIGNING_KEY}."
        raise StoreError(f"Cannot keep a signing key in {home()}: {error.__cause__}.", advice) from None


def _keep(name: str, data: bytes, *, replace: bool = False) -> None:
    folder = Folder(home())
    if not folder.exists(".gitignore"):
        folder.create(".gitignore", b"*\n")
    with folder.draft(mode=0o600) as draft:
        draft.file.write(data)
        draft.publish(name, mend=replace)
