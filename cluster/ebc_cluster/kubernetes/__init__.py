"""What a kubeadm cluster keeps outside the profile: objects in its API, and kubelet's files."""
