- id: unit-drop-in
  group: script
  config: |
    #!/bin/bash
    set -e
    mkdir -p /etc/systemd/system/ssh.service.d
    echo -e "[Service]\nLimitNOFILE=65536" > /etc/systemd/system/ssh.service.d/limits.conf
    systemctl daemon-reload
    systemctl restart ssh
    for unit in cron firewalld; do
        if systemctl list-unit-files | grep "^$unit.service"; then
            systemctl stop $unit
            systemctl disable $unit
            systemctl mask $unit
        fi
    done
