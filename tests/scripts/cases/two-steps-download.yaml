- id: two-steps-download-1
  group: script
  config: |
    #!/bin/sh -e
    curl -sf -o /tmp/release.tgz http://127.0.0.1:8000/shop-2.1.tar.gz
- id: two-steps-download-2
  group: script
  config: |
    #!/bin/sh -e
    mkdir -p /srv/shop
    tar -xzf /tmp/release.tgz --strip-components=1 -C /srv/shop
    rm /tmp/release.tgz
