"""The TLS settings of the health and metrics server."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from descheduler.errors import InputError
from descheduler.files import file_in_memory

_VERSIONS = {"VersionTLS13": ssl.TLSVersion.TLSv1_3}  # Older ones than 1.2 are raised to it.
_TLS_1_3_SUITES = ("TLS_AES_", "TLS_CHACHA20_")


@dataclass(frozen=True)
class TlsSettings:
    cert_file: str | None
    key_file: str | None
    cert_dir: str | None
    min_version: str | None
    cipher_suites: list[str]

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS.get(self.min_version or "", ssl.TLSVersion.TLSv1_2)
        for suite in (suites := [s for s in self.cipher_suites if not s.startswith(_TLS_1_3_SUITES)]):
            _set_ciphers(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), [suite])
        if suites:
            _set_ciphers(context, suites)
        if bool(self.cert_file) != bool(self.key_file):
            raise InputError("--tls-cert-file and --tls-private-key-file go together")
        stored = [Path(self.cert_dir or "", f"descheduler.{ending}") for ending in ("crt", "key")]
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
            elif self.cert_dir and all(path.is_file() for path in stored):
                context.load_cert_chain(stored[0], stored[1])
            else:
                with file_in_memory(self_signed_pem()) as pem:
                    context.load_cert_chain(pem)
        except OSError as error:
            where = self.cert_file or self.cert_dir
            raise InputError(f"{where}: cannot load the certificate and its key: {error.strerror}") from error
        return context


def _set_ciphers(context: ssl.SSLContext, suites: list[str]) -> None:
    try:
        context.set_ciphers(":".join(map(_openssl_name, suites)))
    except ssl.SSLError as error:
        raise InputError(f"--tls-cipher-suites: {suites[0]} is unknown or not available") from error


def _openssl_name(suite: str) -> str:
    """Go uses IANA's names, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."""
    name = suite.removeprefix("TLS_").removeprefix("RSA_WITH_")
    for iana, openssl in (("WITH_", ""), ("AES_", "AES"), ("CBC_", ""), ("POLY1305_SHA256", "POLY1305"), ("_", "-")):
        name = name.replace(iana, openssl)
    return name


def self_signed_pem() -> bytes:
    """A key and its certificate. RSA, because any cipher suite that a user lists works with it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "descheduler")])
    validity = now - timedelta(hours=1), now + timedelta(days=365)
    hosts = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
