- id: unit-timer
  group: script
  config: |
    #!/bin/sh
    set -eu
    cat > /usr/local/sbin/backup-etc <<'EOF'
    #!/bin/sh
    tar czf /var/backups/etc-$(date +%F).tgz /etc
    EOF
    chmod +x /usr/local/sbin/backup-etc
    printf '[Service]\nType=oneshot\nExecStart=/usr/local/sbin/backup-etc\n' > /etc/systemd/system/backup-etc.service
    printf '[Timer]\nOnCalendar=weekly\n[Install]\nWantedBy=timers.target\n' > /etc/systemd/system/backup-etc.timer
    systemctl daemon-reload
    systemctl enable --now backup-etc.timer
