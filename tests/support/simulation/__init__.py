"""A kubeadm cluster in one process: the real `ebc-cluster`, with models of all that it runs."""
