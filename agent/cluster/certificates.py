"""A lab's certificates, which each machine makes for itself from the node token.

The token gives the authority's key. So whoever has the token can issue a certificate, and can tell
that the other end has the token too before sending it.
"""

import hashlib
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchfleet.agent.cluster.addresses import LOOPBACK

_AUTHORITY = x509.Name.from_rfc4514_string("CN=benchfleet lab")
# They hold whatever a node's clock says. A new token ends them all.
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
_PEM = serialization.Encoding.PEM


def issue(token: bytes, host: str) -> tuple[bytes, bytes, bytes]:
    """Return the authority's certificate, and a new certificate and key for a numeric address."""
    authority, key = _authority_key(token), ec.generate_private_key(ec.SECP256R1())
    addresses = [x509.IPAddress(ip_address(address)) for address in sorted({host, LOOPBACK})]
    of_authority = _certificate(_AUTHORITY, authority).add_extension(
        x509.BasicConstraints(ca=True, path_length=0), critical=True
    )
    of_host = _certificate(x509.Name.from_rfc4514_string(f"CN={host}"), key).add_extension(
        x509.SubjectAlternativeName(addresses), critical=False
    )
    return (
        of_authority.sign(authority, hashes.SHA256()).public_bytes(_PEM),
        of_host.sign(authority, hashes.SHA256()).public_bytes(_PEM),
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def is_from_a_token(certificate: bytes) -> bool:
    """Return whether a certificate, in DER, claims to come from some lab's token."""
    return x509.load_der_x509_certificate(certificate).issuer == _AUTHORITY


def _authority_key(token: bytes) -> ec.EllipticCurvePrivateKey:
    # Anyone who sees a certificate can test guesses at the token, so make each guess slow.
    secret = hashlib.scrypt(token, salt=b"benchfleet lab authority", n=2**14, r=8, p=1, dklen=31)
    return ec.derive_private_key(int.from_bytes(secret) + 1, ec.SECP256R1())


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial, *_VALID)
