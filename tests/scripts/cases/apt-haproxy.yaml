- id: apt-haproxy
  group: script
  inputs:
    - {name: members, value: "127.0.0.1:8001,127.0.0.1:8002"}
  config: |
    #!/bin/bash
    set -eux
    if command -v yum >/dev/null; then
        yum install -y haproxy
    else
        apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y haproxy
    fi
    cp /etc/haproxy/haproxy.cfg /etc/haproxy/haproxy.cfg.orig
    printf '\nlisten app\n    bind *:8080\n    balance roundrobin\n' >> /etc/haproxy/haproxy.cfg
    n=0
    for member in ${members//,/ }; do
        n=$((n + 1))
        echo "    server app$n $member" >> /etc/haproxy/haproxy.cfg
    done
    haproxy -c -f /etc/haproxy/haproxy.cfg
    systemctl enable haproxy
    systemctl restart haproxy
