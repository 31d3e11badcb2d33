"""A throwaway CA for loopback TLS servers, and a proxy."""

import datetime
import ipaddress
import select
import socket
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# Loopback addresses skip the proxy. This is a host name to a client, and 127.0.0.1 to a resolver.
PROXIED_HOST = "127.1"


def authority(folder):
    """The CA's PEM text, and a server context for 127.0.0.1 and localhost that it signed."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)

    def sign(subject, holder, extension):
        names = [x509.Name.from_rfc4514_string(f"CN={n}") for n in (f"CA {id(ca_key)}", subject)]
        builder = x509.CertificateBuilder(
            names[0],
            names[bool(subject != "ca")],
            holder.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        certificate = builder.add_extension(extension, False).sign(ca_key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    names = [x509.DNSName("localhost"), x509.DNSName(PROXIED_HOST)]
    names.append(x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path = folder / "server.pem"
    path.write_bytes(sign("server", key, x509.SubjectAlternativeName(names)) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return sign("ca", ca_key, x509.BasicConstraints(True, None)).decode(), context


def proxy(request):
    """A handler that tunnels CONNECT to a loopback port, and answers plain requests itself."""
    if request.command != "CONNECT":
        return 200, 'settings.motd = "from the proxy"'
    with socket.create_connection(("127.0.0.1", int(request.path.rpartition(":")[2]))) as far:
        request.send_response(200)
        request.end_headers()
        peer = {far: request.connection, request.connection: far}
        while data := (ready := select.select(list(peer), [], [])[0][0]).recv(65536):
            peer[ready].sendall(data)
    return None
