"""The one reader each for SSH keys, password hashes, passwd, sshd_config and sudoers."""
