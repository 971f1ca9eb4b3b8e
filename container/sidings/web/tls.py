"""TLS on the admin port."""

import hashlib
import re
import ssl

from sidings.deployment.refusals import WrongUsage
from sidings.node.node import Node

_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def admin_tls(node: Node) -> ssl.SSLContext | None:
    """Also leaves the certificate's fingerprint in the home, by which a command on this machine knows the node."""
    settings = node.configuration
    if not settings.admin_certificate:
        if settings.admin_key:
            raise WrongUsage("admin-key is set, and admin-certificate is not. Set both, or neither.")
        return None
    certificate = node.home.path / settings.admin_certificate
    key = node.home.path / (settings.admin_key or settings.admin_certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        pem, _ = certificate.read_text("latin-1"), key.read_bytes()
        # With no password given, OpenSSL would ask for one at the terminal.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        cause = (
            "the key is not this certificate's"
            if error.reason == "KEY_VALUES_MISMATCH"
            else "admin-certificate and admin-key must be in PEM form, and the key must have no password"
        )
        raise WrongUsage(f"The admin port cannot serve TLS with {certificate} and {key}: {cause}.") from None
    except OSError as error:
        raise WrongUsage(f"The admin port cannot serve TLS: {error.filename}: {error.strerror}.") from None
    own = ssl.PEM_cert_to_DER_cert(_CERTIFICATE.findall(pem)[0])
    node.home.write("admin-tls.json", {"sha256": hashlib.sha256(own).hexdigest()})
    return context
