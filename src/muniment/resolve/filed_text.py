"""What a document that was filed with a decision says, so that a name can be looked for in it."""

from muniment.read.documents import stored_document
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError
from muniment.support.extras import MissingExtraError


def filed_text(blobs: Blobs, address: str) -> str:
    """Its prose, or else its bytes if they are text. It is empty for any other, such as a scan."""
    blobs = blobs.unmasked
    if blobs.problem(address):
        return ""
    try:
        return "\n".join(page.text for page in stored_document(blobs, address, None).document.pages)
    except (InputError, MissingExtraError):
        content = blobs.get(address)
    if b"\0" in content or content.startswith(b"%PDF"):
        return ""
    return content.decode(errors="replace")
