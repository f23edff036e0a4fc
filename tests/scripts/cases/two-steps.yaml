- id: two-steps-1
  group: script
  config: |
    #!/bin/bash -e
    useradd -r -m -d /var/lib/queue queue
    mkdir -p /etc/queue
    echo "TOKEN=$(openssl rand -hex 16)" > /etc/queue/queue.env
    chmod 600 /etc/queue/queue.env
- id: two-steps-2
  group: script
  config: |
    #!/bin/bash -e
    . /etc/queue/queue.env
    echo -n "$TOKEN" > ~queue/.cookie
    chown queue: ~queue/.cookie
    chmod 400 ~queue/.cookie
    echo "UID=$(id -u queue)" >> /etc/queue/queue.env
