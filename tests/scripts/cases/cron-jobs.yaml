- id: cron-jobs
  group: script
  config: |
    #!/bin/bash
    cat > /usr/local/bin/report-load <<'EOF'
    #!/bin/sh
    uptime >> /var/log/load.log
    EOF
    chmod 755 /usr/local/bin/report-load
    (crontab -l 2>/dev/null; echo '*/5 * * * * /usr/local/bin/report-load') | crontab -
    echo '0 3 * * * root find /tmp -mtime +7 -delete' > /etc/cron.d/clean-tmp
    printf '/var/log/load.log {\n  weekly\n  missingok\n}\n' > /etc/logrotate.d/load
    service cron restart
