"""Connections, through the proxy and with the certificates that the environment names."""

import os
from urllib.request import getproxies, proxy_bypass

import httpx
from socksio import SOCKSError

from muniment.acquire import body
from muniment.acquire.failures import BusyError
from muniment.support.errors import FetchError
from muniment.support.version import __version__

TRANSPORT_ERRORS = (httpx.TransportError, SOCKSError)
_PROXY_VARIABLES = "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY"


def connect(timeout: float) -> httpx.Client:
    """An HTTP client. Raises FetchError if the environment names certificates or a proxy that cannot be used."""
    headers = {"User-Agent": f"muniment/{__version__}", "Accept-Encoding": body.ACCEPTED}
    try:
        return httpx.Client(timeout=timeout, headers=headers)
    except OSError as error:
        problem = f"SSL_CERT_FILE names {os.environ.get('SSL_CERT_FILE')}, which gives no certificates"
        advice = "Set it to a file of PEM certificates, or unset it."
        raise FetchError(f"{problem}: {error.strerror}.", advice) from None
    except (ValueError, httpx.InvalidURL):
        # The address is not repeated, since it may hold a password.
        problem = f"an address in {_PROXY_VARIABLES}, or in NO_PROXY, cannot be used."
        raise FetchError(problem, "Write a proxy as http://HOST:PORT or socks5://HOST:PORT, or unset it.") from None


def broken(error: Exception, url: str) -> FetchError:
    """The failure for one of the TRANSPORT_ERRORS."""
    # The complaint about a malformed reply ends with the bytes at fault, which may be part of a record.
    said = str(error).partition(": bytearray(")[0]
    words = f"{type(error).__name__}: {said.rstrip('.') or 'no answer'}."
    if "CERTIFICATE_VERIFY_FAILED" in words:
        advice = "If your network or the publisher has its own authority, name its certificate with SSL_CERT_FILE."
        return FetchError(f"its certificate is not trusted. {words}", advice)
    busy = BusyError(words)
    unconnected = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | SOCKSError)
    if unconnected and _has_proxy(httpx.URL(url)):
        busy.problem = f"it was not reached through the proxy. {words}"
        busy.advice = f"Check the proxy in {_PROXY_VARIABLES}, or list the host in NO_PROXY."
    return busy


def _has_proxy(url: httpx.URL) -> bool:
    return bool({url.scheme, "all"} & set(getproxies())) and not proxy_bypass(url.host)
