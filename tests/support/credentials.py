"""A well-formed public key and password hash. Nobody has the private key."""

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKwX9eMpUa2Ci39iOiEPg8u2P+uSrHqD9tULM3NrWZcN me"
HASH = (
    "$6$ab$pjYD974cc6rxcrCW8KDRyxPoqfdt1FYRq5F7QrcSe/wADC6kKM2nwVARR1I9Uufa/AWTr/lgGBUZId8Aw3Efn."
)


def hash_with(salt):
    """A password hash of the right shape, which matches no password."""
    return f"$6${salt}${'A' * 86}"
