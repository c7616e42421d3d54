"""Reading a checkpoint that a person has kept, which a shell, an editor or a mail program may have saved."""

import codecs
import re
from pathlib import Path

from muniment.store.checkpoints import Checkpoint

_MOST_BYTES = 1 << 20
_SIGNATURE_MARK = re.compile(r"^[^ \n]+(?= \S+ \S+$)", re.MULTILINE)


def read_kept(path: Path) -> str:
    """The signed note, as it was written. Raises ValueError if the file holds no checkpoint.

    Windows PowerShell saves output as UTF-16, after reading it in the console's code page. That spoils the dash before
    each signature, which is the only character beyond ASCII. The dash is not signed, so it is simply put back.
    """
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES)
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    saved = re.sub(r"\r\n?", "\n", data.decode(encoding, errors="replace")).strip()
    text, _, signatures = saved.rpartition("\n\n")
    note = f"{text}\n\n{_SIGNATURE_MARK.sub('—', signatures)}\n"
    Checkpoint.parse(note)
    return note
