"""Says why a certificate is refused."""

import ssl

# OpenSSL's X509_V_ERR_ codes for the checks of VERIFY_X509_STRICT, which Python makes from 3.13.
_STRICT_CODES = range(78, 95)
_REMEDY = (
    "From 3.13, Python wants certificates to follow RFC 5280. Make the CA anew, adding to `openssl req -x509`: "
    "-addext keyUsage=critical,keyCertSign,cRLSign. Sign the others with it, each with an authorityKeyIdentifier."
)


def tls_failure(error: ssl.SSLCertVerificationError) -> str:
    text = f"certificate verify failed: {error.verify_message.rstrip('.')}."
    return f"{text} {_REMEDY}" if error.verify_code in _STRICT_CODES else text
