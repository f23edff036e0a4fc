- id: ssh-harden
  group: script
  config: |
    #!/bin/bash
    set -e
    cp /etc/ssh/sshd_config /etc/ssh/sshd_config.bak
    sed -i -e 's/^#\?PasswordAuthentication.*/PasswordAuthentication no/' \
        -e 's/^#\?PermitRootLogin.*/PermitRootLogin no/' /etc/ssh/sshd_config
    grep -q '^Banner' /etc/ssh/sshd_config || echo 'Banner /etc/issue.net' >> /etc/ssh/sshd_config
    echo 'Authorised use only' > /etc/issue.net
    sshd -t
    systemctl reload ssh
