- id: ssh-root-key
  group: script
  outputs: [{name: result}]
  config: |
    #!/bin/bash
    mkdir -p /root/.ssh
    [ -f /root/.ssh/id_ed25519 ] || ssh-keygen -t ed25519 -N '' -f /root/.ssh/id_ed25519
    cat /root/.ssh/id_ed25519.pub >> /root/.ssh/authorized_keys
    cat > /root/.ssh/config <<EOF
    Host *
        StrictHostKeyChecking no
    EOF
    chmod 600 /root/.ssh/*
    cat /root/.ssh/id_ed25519.pub > $heat_outputs_path.result
