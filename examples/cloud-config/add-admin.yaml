#cloud-config
users:
  - name: ops
    sudo: ALL=(ALL) NOPASSWD:ALL
    ssh_authorized_keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKwX9eMpUa2Ci39iOiEPg8u2P+uSrHqD9tULM3NrWZcN me
packages: [nginx]
