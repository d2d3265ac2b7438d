"""A certificate for servers on loopback."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(host_name=None):
    """Writes `cert.pem` and `key.pem` into the current directory, for 127.0.0.1 and a name."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    loopback = x509.SubjectAlternativeName(hosts + ([x509.DNSName(host_name)] if host_name else []))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    Path("cert.pem").write_bytes(certificate.public_bytes(pem))
    Path("key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def start_tls_node(commands, host_name=None):
    write_certificate(host_name)
    settings = 'tls_certificate = "cert.pem"\ntls_key = "key.pem"'
    Path("config.toml").write_text(f'[chain]\nname = "t"\ndev = true\n[node]\n{settings}\n')
    commands.node("init --config config.toml --data chain")
    return commands.start()
