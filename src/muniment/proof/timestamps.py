"""RFC 3161 timestamps. One shows that some bytes existed by its time, and nothing else."""

import hashlib
import warnings
from contextlib import suppress
from pathlib import Path

import certifi
import httpx
from asn1crypto import tsp  # type: ignore[import-untyped]
from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from muniment.model import clock
from muniment.project.urls import check_url
from muniment.support.errors import DamageError, FetchError, InputError, UncheckedError


def _decoded(reply: bytes) -> TimeStampResponse:
    """Raises ValueError if it is no authority's reply."""
    return decode_timestamp_response(_plainly_granted(_in_der_order(reply)))


def _plainly_granted(reply: bytes) -> bytes:
    """A copy for the verifier, which knows only `granted`. The status is not signed, and the token is checked anyway.

    `grantedWithMods` also brings a token, as when the authority stamps under a policy of its own.
    """
    with suppress(ValueError, TypeError, KeyError):
        status = tsp.TimeStampResp.load(reply)["status"]["status"]
        if status.native == "granted_with_mods":
            return reply.replace(status.dump(), tsp.PKIStatus("granted").dump(), 1)  # it is the reply's first value
    return reply


def _in_der_order(reply: bytes) -> bytes:
    """A copy for the strict decoder, with the token's unsigned sets sorted. Nothing that is signed moves.

    CMS lets a set come in any order, and authorities such as DigiCert list their certificates as a chain.
    """
    with suppress(ValueError, TypeError, KeyError):  # a refusal or no reply at all, which the decoder will name
        signed_data = tsp.TimeStampResp.load(reply)["time_stamp_token"]["content"]
        for name in ("digest_algorithms", "certificates", "crls"):
            if members := signed_data[name]:
                received = members.contents
                reply = reply.replace(received, b"".join(sorted(member.dump() for member in members)), 1)
    return reply


def request_timestamp(url: str, data: bytes) -> tuple[bytes, str]:
    """The authority's whole reply, and its time."""
    check_url(url)
    request = (
        TimestampRequestBuilder()
        .data(data)
        .hash_algorithm(HashAlgorithm.SHA256)
        .cert_request(cert_request=True)
        .build()
    )
    try:
        headers = {"Content-Type": "application/timestamp-query"}
        reply = httpx.post(url, content=request.as_bytes(), headers=headers, timeout=30).raise_for_status().content
        response = _decoded(reply)
        if response.status != 0:
            raise ValueError(f"it refused: {' '.join(response.status_string)}")
        info = response.tst_info
        if (info.nonce, info.message_imprint.message) != (request.nonce, hashlib.sha256(data).digest()):
            raise ValueError("it answered another request")
    except (httpx.HTTPError, ValueError) as error:
        problem = f"{url} gave no timestamp: {str(error).splitlines()[0].rstrip('.')}."
        raise FetchError(problem, "Nothing was written. Check the address, and try again.") from None
    return reply, clock.stamp(info.gen_time)


def check_timestamp(reply: bytes, data: bytes, roots: Path | None) -> str:
    """Its time. Certificates are judged as of that time, so a timestamp outlives its authority's certificate."""
    try:
        response = _decoded(reply)
        info = response.tst_info
    except ValueError:
        raise DamageError("It is not a timestamp.") from None
    if info.message_imprint.message != hashlib.sha256(data).digest():
        raise DamageError("It is a timestamp of other bytes.")
    try:
        with warnings.catch_warnings(action="ignore"):  # some public roots break the rules for serial numbers
            certificates = x509.load_pem_x509_certificates(Path(roots or certifi.where()).read_bytes())
    except ValueError:
        raise InputError(
            f"{roots} holds no certificate in PEM.", "Give the root certificate of the authority."
        ) from None
    try:
        VerifierBuilder(roots=certificates).build().verify_message(response, data)
    except VerificationError as error:
        if roots:
            raise DamageError(f"It was not signed under {roots.name}: {str(error)[:200].rstrip('.')}.") from None
        raise UncheckedError(
            "Its authority is not a public one.", "Give its root certificate with --authority."
        ) from None
    return clock.stamp(info.gen_time)
