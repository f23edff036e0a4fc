- id: apt-purge
  group: script
  config: |
    #!/bin/bash
    systemctl stop cron || true
    DEBIAN_FRONTEND=noninteractive apt-get -y purge logrotate wget
    apt-get clean
