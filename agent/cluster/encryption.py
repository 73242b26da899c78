"""Sets up TLS for one machine, and tries it before Ray does, which names no cause if it fails."""

import logging
import socket
import ssl
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchfleet.agent.cluster import certificates
from benchfleet.agent.cluster.access import TLS_FILES, Access
from benchfleet.agent.cluster.addresses import CONNECT_SECONDS, LOOPBACK, split
from benchfleet.agent.errors import BadInput, BenchfleetError

_log = logging.getLogger(__name__)


def secured(access: Access, host: str, folder: Path, head: str | None) -> Access:
    """Return the access for Ray on `host`, with its certificates in `folder` unless it has some.

    Only where `head` is a cluster of the user's own that does not encrypt, it has none.
    """
    is_own = bool(access.tls_folder)
    if access.tls_folder:
        _check_own(tls := access.tls_folder, host)
    else:
        (tls := folder / "tls").mkdir(mode=0o700)
        for name, content in zip(TLS_FILES, certificates.issue(access.token(), host), strict=True):
            (tls / name).write_bytes(content)
    if not head:
        return replace(access, tls_folder=tls)
    if not (shown := _certificate_of(head, tls)):
        if is_own or access.is_for_tls_only():
            raise BadInput(
                f"{head} does not answer in TLS, so it gets no token: check the port, and that "
                "the head has this version of benchfleet"
            )
        _log.warning("the cluster at %s does not encrypt, so its token travels in clear", head)
        return access
    try:
        _shake_hands(head, _context(ssl.PROTOCOL_TLS_CLIENT, tls))
    except ssl.SSLCertVerificationError as error:
        raise BadInput(f"the head at {head} {_mismatch(shown, is_own, error)}") from None
    return replace(access, tls_folder=tls)


def _mismatch(shown: bytes, is_own: bool, error: ssl.SSLCertVerificationError) -> str:
    if not certificates.is_from_a_token(shown):
        if is_own:
            return f"has a certificate that fails against ca.crt: {error.verify_message}"
        return "has certificates from its own authority: give this machine's with --tls"
    if is_own:
        return "makes its certificates from the token: leave out --tls"
    return "has another token, or another address: copy its token file, and the address it printed"


def _context(side: ssl._SSLMethod, tls: Path) -> ssl.SSLContext:
    authority, certificate, key = (tls / name for name in TLS_FILES)
    context = ssl.SSLContext(side)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(authority)
    context.load_cert_chain(certificate, key, password=b"")
    context.set_alpn_protocols(["h2"])  # As gRPC demands.
    return context


def _certificate_of(head: str, tls: Path) -> bytes | None:
    """Return the certificate that the head shows, unchecked; None if it does not speak TLS."""
    context = _context(ssl.PROTOCOL_TLS_CLIENT, tls)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        return _shake_hands(head, context)
    except ssl.SSLEOFError:  # So does a head that is stopping.
        raise BenchfleetError(f"{head} hung up: check that it is the head's port") from None
    except ssl.SSLError:
        return None


def _shake_hands(head: str, context: ssl.SSLContext) -> bytes | None:
    host, port = split(head)
    try:
        with (
            socket.create_connection((host, port), CONNECT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host) as connection,
        ):
            return connection.getpeercert(binary_form=True)
    except ssl.SSLError:
        raise
    except OSError as error:
        raise BenchfleetError(f"{head} does not answer as a Ray head: {error}") from None


def _check_own(tls: Path, host: str) -> None:
    """Refuse certificates with which this machine could not even talk to itself."""
    try:
        for address in (host, LOOPBACK):
            there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
            client = _context(ssl.PROTOCOL_TLS_CLIENT, tls).wrap_bio(back, there, False, address)
            server = _context(ssl.PROTOCOL_TLS_SERVER, tls).wrap_bio(there, back, True)
            for end in (client, server) * 3:
                with suppress(ssl.SSLWantReadError):
                    end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        raise BadInput(f"{tls}/node.crt cannot be used: {error.verify_message}") from None
    except ssl.SSLError as error:
        raise BadInput(
            f"{tls} must hold ca.crt, node.crt and that one's key node.key, in PEM with no "
            f"password: {error.reason or error}"
        ) from None
