"""Outbound HTTP that rejects link-local addresses, where cloud hosts serve their credentials."""

import socket
from collections.abc import Mapping
from ipaddress import IPv6Address, ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from conversations.exceptions import CompassError, InvalidInputError

if TYPE_CHECKING:
    import httpx2

# Web application firewalls block requests without this header. A target's own headers may replace it.
USER_AGENT = "Compass"


class UnknownHostError(CompassError):
    pass


def resolve_allowed_addresses(url: str) -> list[str]:
    """Validate `url` and return its host's IP addresses, without connecting. The list is empty if DNS fails."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
            raise ValueError
        address_infos = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_STREAM)
    except ValueError:
        raise InvalidInputError("the URL must be http:// or https:// with a host") from None
    except OSError:
        address_infos = []
    if parts.username or parts.password:
        raise InvalidInputError("the URL must not hold a user name or password; give credentials as a header")
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in address_infos))
    for address in map(ip_address, addresses):
        ipv4_address = address.ipv4_mapped if isinstance(address, IPv6Address) else None
        if (ipv4_address or address).is_link_local:
            raise InvalidInputError("the URL leads to a link-local address, which Compass never calls")
    return addresses


def post_to_allowed_address(
    transport: "httpx2.HTTPTransport", url: str, headers: Mapping[str, str], body: bytes, timeout: float
) -> "httpx2.Response":
    """POST the JSON `body` to the validated IP addresses of `url`, so that DNS rebinding cannot bypass the check.

    A transport, unlike a client, follows no redirects and stores no cookies. The caller must close the response.
    """
    import httpx2

    addresses, parsed_url = resolve_allowed_addresses(url), httpx2.URL(url)
    request_headers = httpx2.Headers(
        {"Host": parsed_url.netloc.decode(), "Content-Type": "application/json", "User-Agent": USER_AGENT}
    )
    request_headers.update(headers)
    extensions = {"timeout": httpx2.Timeout(timeout).as_dict(), "sni_hostname": parsed_url.raw_host.decode()}
    last_error: Exception = UnknownHostError("the host's name does not resolve")
    for address in addresses:
        request = httpx2.Request(
            "POST", parsed_url.copy_with(host=address), headers=request_headers, content=body, extensions=extensions
        )
        try:
            return transport.handle_request(request)
        except httpx2.ConnectError as error:
            last_error = error
    raise last_error
