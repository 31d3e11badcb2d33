#cloud-config
hostname: web-1
write_files:
  - path: /etc/app.conf
    content: port = 8080
