"""Keys of the real ssh-keygen and age, and documents that they have signed or encrypted."""

import base64
import subprocess

SIGNERS = "/etc/early-boot-config/allowed-signers"
IDENTITIES = "/etc/early-boot-config/identities"


def tool(*command, stdin=b""):
    words = list(map(str, command))
    return subprocess.run(words, input=as_bytes(stdin), capture_output=True, check=True).stdout


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def mime(*parts):
    """Each part is its content, or its headers and its content."""
    pairs = (part if isinstance(part, tuple) else ("", part) for part in parts)
    body = b"".join(b"--b\n%s\n%s\n" % (head.encode(), as_bytes(data)) for head, data in pairs)
    return b"Content-Type: multipart/mixed; boundary=b\n\n%s--b--\n" % body


class Signer:
    def __init__(self, path, kind="ed25519"):
        tool("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "a comment", "-f", path)
        self.path, self.public = path, path.with_suffix(".pub").read_text().strip()
        self.line = f"{path.name} {self.public}\n"

    def sign(self, data, expires=None, namespace="early-boot-config"):
        """Make the document as the manual describes it, without the product."""
        lines = ["-----BEGIN SIGNED USER DATA-----", "Version: 1"]
        lines += [f"Expires: {expires}"] if expires else []
        lines += base64.encodebytes(as_bytes(data)).decode().split()
        block = "\n".join([*lines, "-----END SIGNED USER DATA-----\n"])
        signature = tool("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", self.path, stdin=block)
        return block + signature.decode()


class Identity:
    def __init__(self, path):
        tool("age-keygen", "-o", path)
        self.path, self.text = path, path.read_text()
        self.recipient = tool("age-keygen", "-y", path).decode().strip()

    def encrypt(self, data, *flags):
        return tool("age", "-r", self.recipient, *flags, stdin=data)
