"""C2PA trust lists: the certificate authorities whose signers are reported as trusted."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from modeltell.errors import ModeltellError

PEM_CERTIFICATE_PATTERN = re.compile(
    rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"
)


@dataclass(frozen=True, slots=True)
class TrustList:
    """The root and intermediate certificate authorities that the user trusts.

    Attributes:
        pem: The concatenated certificates, in PEM format.
    """

    pem: str = field(repr=False)


def read_trust_list(path: str | os.PathLike[str]) -> TrustList:
    """Read the certificates in a PEM file. Comments and private keys are ignored.

    Raises:
        ModeltellError: If the file is unreadable, has no certificate or has a corrupt one.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ModeltellError(f"{path}: cannot read the trust list: {error.strerror}") from error
    pem = b"\n".join([*PEM_CERTIFICATE_PATTERN.findall(content), b""]).decode()
    try:
        # With a corrupt list, c2pa would report every manifest as unreadable or untrusted.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError) as error:
        raise ModeltellError(
            f"{path}: not a valid trust list",
            hint="pass a PEM file of X.509 certificates, such as C2PA-TRUST-LIST.pem",
        ) from error
    return TrustList(pem)
