- id: certificate-self-signed
  group: script
  inputs:
    - {name: domain, value: "shop.example.org"}
  config: |
    #!/bin/bash
    set -e
    openssl req -x509 -nodes -days 365 -newkey rsa:2048 -subj "/CN=$domain" \
        -keyout /etc/ssl/private/$domain.key -out /etc/ssl/certs/$domain.crt
    cat /etc/ssl/certs/$domain.crt /etc/ssl/private/$domain.key > /etc/ssl/private/$domain.pem
    chmod 600 /etc/ssl/private/$domain.*
