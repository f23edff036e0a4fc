- id: certificate-authority
  group: script
  config: |
    #!/bin/bash
    set -o errexit -o nounset -o pipefail
    dir=/etc/cluster/pki
    mkdir -p $dir && cd $dir
    umask 077
    openssl ecparam -genkey -name prime256v1 -out ca.key
    openssl req -x509 -new -key ca.key -subj /CN=cluster-ca -days 3650 -out ca.crt
    openssl ecparam -genkey -name prime256v1 -out node.key
    openssl req -new -key node.key -subj "/CN=$(hostname)" -out node.csr
    openssl x509 -req -in node.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 365 -out node.crt
    rm node.csr
    umask 022
    install -m 644 ca.crt /usr/local/share/ca-certificates/cluster-ca.crt
    update-ca-certificates
