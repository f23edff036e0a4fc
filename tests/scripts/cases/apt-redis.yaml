- id: apt-redis
  group: script
  inputs:
    - {name: password, value: "s3cret"}
  config: |
    #!/bin/bash
    set -e
    until apt-get update; do sleep 2; done
    sudo DEBIAN_FRONTEND=noninteractive apt-get install -y redis-server
    echo "requirepass $password" | sudo tee -a /etc/redis/redis.conf
    sudo systemctl enable redis-server
    sudo systemctl restart redis-server
    sudo systemctl status redis-server --no-pager
