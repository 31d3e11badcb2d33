# Takes flannel's place: a DaemonSet that configures Debian's bridge plug-in on its node.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pod-network, namespace: kube-system}
spec:
  selector: {matchLabels: {app: pod-network}}
  template:
    metadata: {labels: {app: pod-network}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      containers:
        - name: configure
          image: registry.k8s.io/busybox:1
          volumeMounts: [{name: cni, mountPath: /cni}]
          command: [busybox, sh, -c, 'echo "$NETWORK" >/cni/10-bridge.conf; exec busybox sleep 1d']
          env:
            - name: NETWORK
              value: >-
                {"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "isDefaultGateway": true,
                "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
