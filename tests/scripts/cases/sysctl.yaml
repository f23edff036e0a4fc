- id: sysctl
  group: script
  config: |
    #!/bin/bash
    modprobe br_netfilter || true
    echo br_netfilter > /etc/modules-load.d/bridge.conf
    cat > /etc/sysctl.d/90-router.conf <<EOF
    net.ipv4.ip_forward = 1
    net.core.somaxconn = 1024
    EOF
    sysctl -p /etc/sysctl.d/90-router.conf
    echo '* soft nofile 65536' >> /etc/security/limits.conf
