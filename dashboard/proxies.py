"""Tells a browser on this machine from a visitor who came through a proxy, declared or not."""

from collections.abc import Mapping
from urllib.parse import urlsplit

_FORWARDING_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")  # Their names start so.


def is_direct(headers: Mapping[str, str], address: str) -> bool:
    """Return whether a WebSocket's headers are from a page at the server's own loopback address."""
    server, host = urlsplit(address), headers.get("Host", "")
    local_hosts = (server.netloc, f"localhost:{server.port}", f"127.0.0.1:{server.port}")
    return (
        # A proxy either passes its own name on as the host, or makes the host and origin differ.
        host in (local_host.removesuffix(":80") for local_host in local_hosts)
        and headers.get("Origin") == f"http://{host}"
        and not any(name.lower().startswith(_FORWARDING_HEADERS) for name in headers)
        # A program can claim any origin. But the manual's nginx block overwrites this header,
        # and in lower case, where browsers write "Upgrade".
        and "Upgrade" in headers.get("Connection", "")
    )
