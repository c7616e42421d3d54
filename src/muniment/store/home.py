"""What a user keeps on this machine, outside any store: a signing key, and each store's last checkpoint."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from muniment.errors import InputError, StoreError
from muniment.store.checkpoints import Key, origin_of, sign_note
from muniment.store.folder import Folder

HOME, SIGNING_KEY = "MUNIMENT_HOME", "MUNIMENT_SIGNING_KEY"
_FILE = "signing-key.pem"


def home() -> Path:
    from platformdirs import user_data_path

    return Path(os.environ.get(HOME) or user_data_path("muniment")).absolute()


def cache() -> Path:
    from platformdirs import user_cache_path

    return home() / "cache" if os.environ.get(HOME) else user_cache_path("muniment")


class Signer(NamedTuple):
    public: bytes
    sign: Callable[[bytes], bytes]
    kept: str
    """Where the private key is."""

    def key(self, store: str) -> Key:
        return Key(origin_of(store), self.public)

    def note(self, store: str, text: str) -> str:
        return sign_note(text, self.key(store), self.sign)


def new_key() -> bytes:
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.generate().private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


def signer_of(pem: bytes, kept: str) -> Signer:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_private_key(pem, None), Ed25519PrivateKey):
            return Signer(key.public_key().public_bytes_raw(), key.sign, kept)
    advice = "Restore it, or make one with `openssl genpkey -algorithm ed25519`."
    raise InputError(f"{kept} does not hold an unencrypted Ed25519 key in PEM.", advice)


def present_signer() -> Signer | None:
    if given := os.environ.get(SIGNING_KEY):
        return signer_of(given.replace("\\n", "\n").encode(), f"${SIGNING_KEY}")
    if not (path := home() / _FILE).is_file():
        return None
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise StoreError(f"Other users can read the signing key {path}.", f"Run `chmod 600 {path}`.")
    return signer_of(path.read_bytes(), str(path))


def signer() -> Signer:
    """Made on first use."""
    if not (found := present_signer()):
        _keep(_FILE, new_key())
    found = found or present_signer()
    assert found
    return found


def replace_key(pem: bytes) -> Signer:
    """The old one stays beside it, since it may still be the key of other stores."""
    _keep(f"earlier-keys/{secrets.token_hex(4)}.pem", (home() / _FILE).read_bytes())
    _keep(_FILE, pem, replace=True)
    return signer()


def own_keys() -> set[bytes]:
    earlier = (signer_of(path.read_bytes(), str(path)) for path in home().glob("earlier-keys/*.pem"))
    return {one.public for one in (present_signer(), *earlier) if one}


def seen(store: str) -> str | None:
    try:
        return (home() / "seen" / f"{store}.checkpoint").read_text(encoding="utf-8")
    except OSError:
        return None


def see(store: str, note: str) -> None:
    with suppress(StoreError):  # `verify` says when it had none
        _keep(f"seen/{store}.checkpoint", note.encode(), replace=True)


def _keep(name: str, data: bytes, *, replace: bool = False) -> None:
    folder = Folder(home())
    try:
        if not folder.exists(".gitignore"):
            folder.create(".gitignore", b"*\n")
        with folder.draft(mode=0o600) as draft:
            draft.file.write(data)
            draft.publish(name, mend=replace)
    except StoreError as error:
        advice = f"Point ${HOME} at a private folder that lasts, or put a key in ${SIGNING_KEY}."
        raise StoreError(f"Cannot keep a signing key in {folder.root}: {error.__cause__}.", advice) from None
