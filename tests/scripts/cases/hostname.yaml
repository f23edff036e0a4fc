- id: hostname
  group: script
  inputs:
    - {name: name, value: "web-1"}
  config: |
    #!/bin/bash
    set -e
    hostnamectl set-hostname $name
    echo "127.0.1.1 $name" >> /etc/hosts
    ln -sf /usr/share/zoneinfo/Europe/Berlin /etc/localtime
    echo Europe/Berlin > /etc/timezone
