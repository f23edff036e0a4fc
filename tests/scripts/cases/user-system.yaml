- id: user-system
  group: script
  config: |
    #!/bin/sh -e
    getent group metrics >/dev/null || groupadd -r metrics
    getent passwd metrics >/dev/null || useradd -r -g metrics -d /var/lib/metrics -s /usr/sbin/nologin metrics
    install -d -o metrics -g metrics -m 750 /var/lib/metrics /var/log/metrics
    install -d /etc/metrics
    echo 'interval: 15s' > /etc/metrics/metrics.yml
    chown root:metrics /etc/metrics/metrics.yml
    chmod 640 /etc/metrics/metrics.yml
