# A pod that serves its own service account's folder, behind an address of the service range.
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  tolerations: [{operator: Exists}]
  containers:
    - name: web
      image: registry.k8s.io/busybox:1
      command: [busybox, httpd, -f, -h, /var/run/secrets/kubernetes.io/serviceaccount]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]}
