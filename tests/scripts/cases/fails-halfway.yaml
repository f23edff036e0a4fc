- id: fails-halfway
  group: script
  config: |
    #!/bin/bash -e
    mkdir -p /etc/agent
    echo 'server = monitor.example.org' > /etc/agent/agent.conf
    apt-get update
    apt-get install -y no-such-agent
    systemctl enable no-such-agent
