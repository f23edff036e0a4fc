- id: unit-runtime-files
  group: script
  config: |
    #!/bin/bash -e
    useradd --system worker
    mkdir -p /var/run/worker
    touch /var/log/worker.log
    chown worker /var/run/worker /var/log/worker.log
    cat > /etc/systemd/system/worker.service <<'EOF'
    [Service]
    Type=oneshot
    RemainAfterExit=yes
    User=worker
    ExecStart=/bin/sh -ec 'date > /var/run/worker/started; echo up >> /var/log/worker.log'
    EOF
    systemctl daemon-reload
    systemctl start worker
