- id: unit-health-check
  group: script
  config: |
    #!/bin/bash
    mkdir -p /opt/status
    echo ok > /opt/status/health
    tee /lib/systemd/system/status.service >/dev/null <<EOF
    [Service]
    ExecStart=/usr/bin/busybox httpd -f -p 8082 -h /opt/status
    [Install]
    WantedBy=multi-user.target
    EOF
    systemctl daemon-reload
    systemctl enable --now status
    for i in $(seq 5); do
        curl -sf http://localhost:8082/health && exit 0
        sleep 1
    done
    echo "the service did not come up" >&2
    exit 1
