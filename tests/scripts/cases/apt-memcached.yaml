- id: apt-memcached
  group: script
  inputs:
    - {name: cache_mb, value: "256"}
  config: |
    #!/bin/bash -v
    apt-get update -y
    apt-get install -y memcached
    sed -i "s/^-m 64/-m $cache_mb/" /etc/memcached.conf
    sed -i 's/-l 127.0.0.1/-l 0.0.0.0/' /etc/memcached.conf
    service memcached restart
